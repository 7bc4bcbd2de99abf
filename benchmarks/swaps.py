"""`python -m benchmarks.swaps`: the table and figure of docs/analysis.md, from the test sets."""

from pathlib import Path

import numpy as np
from PIL import Image

from analysis import Pair, figures
from analysis.study import PairStatistics, average_statistics, count_vector_wins
from train.evaluation.test_sets import TEST_SETS

SET_NAMES = ("rain100l", "cbsd68-25", "levin", "sots", "lol")
DATA_DIRECTORY = Path("data")
FIGURE_PATH = Path("docs/images/swap-study.png")


def main() -> None:
    figure_rows = []
    for name in SET_NAMES:
        test_set = TEST_SETS[name]
        study = [
            PairStatistics.from_pair(Pair(degraded.to_rgb(), clean.to_rgb()))
            for _, degraded, clean in test_set.photos(DATA_DIRECTORY)
        ]
        mean = average_statistics(study)
        scores = " | ".join(f"{score:.2f}" for score in mean.scores.values())
        win_count = count_vector_wins(study)
        print(f"| {test_set.title} | {scores} | {win_count} of {len(study)} |", flush=True)
        plots = (
            figures.plot_swap_scores(study),
            figures.plot_spectra(mean),
            figures.plot_vector_difference(mean),
        )
        plots[0].axes[0].set_title(test_set.title)
        figure_rows.append(np.hstack([figures.render_figure(plot) for plot in plots]))
    Image.fromarray(np.vstack(figure_rows)).quantize(64).save(FIGURE_PATH, optimize=True)


if __name__ == "__main__":
    main()
