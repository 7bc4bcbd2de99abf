"""`restorelab analyse`: the swap report for one pair or a set of pairs, as text or files."""

import json
from pathlib import Path
from typing import Any

from analysis.study import (
    PairStatistics,
    average_statistics,
    count_vector_wins,
    time_decompositions,
)
from restorelab.atomic import atomic_write, write_bytes_atomic
from restorelab.cli.pairs import find_pairs, read_pairs
from restorelab.swap_analysis import Report, make_report
from restorelab.tables import format_csv


def analyse_paths(
    degraded: Path, reference: Path | None = None, output_directory: Path | None = None
) -> Report:
    """Return the report, and write it with tables and plots to `output_directory` if given."""
    is_set = degraded.is_dir()
    pairs = find_pairs(degraded, reference)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)  # Fails before the analysis starts.

    study = []
    rows = []
    for pair, (path, _) in zip(read_pairs(pairs), pairs, strict=True):
        statistics = PairStatistics.from_pair(pair.to_pair())
        study.append(statistics)
        name = str(path.relative_to(degraded)) if is_set else path.name
        rows.append({"file": name, **statistics.scores, **pair.box})

    report = make_report(average_statistics(study), None if is_set else pair)
    if is_set:
        report["pairs"] = len(study)
        report["vectors_help_more"] = count_vector_wins(study)
        report["milliseconds"] = time_decompositions()
    if output_directory:
        _write_study(report, rows, study, output_directory)
    return report


def format_report(report: Report) -> str:
    lines = [f"{name:16}{score:6.2f} dB" for name, score in report["psnr"].items()]
    lines.append(report["verdict"])
    if "pairs" not in report:
        return "\n".join([*lines, report["extent"]])
    lines.append(
        "Clean vectors help more than clean values in "
        f"{report['vectors_help_more']} of {report['pairs']} pairs."
    )
    for name, times in report["milliseconds"].items():
        lines.append(
            f"{name.upper()} of a 64×128×128 tensor: {times['decompose']:.1f} ms to decompose, "
            f"{times['compose']:.1f} ms to compose."
        )
    return "\n".join(lines)


def _write_study(
    report: Report, rows: list[dict[str, Any]], study: list[PairStatistics], directory: Path
) -> None:
    from analysis import figures  # Importing Matplotlib takes longer than analysing a pair.

    mean = average_statistics(study)
    curves = mean.degraded_values, mean.clean_values, mean.vector_difference
    files = {
        "report.json": (json.dumps(report, indent=2) + "\n").encode(),
        "swaps.csv": format_csv(list(rows[0]), (row.values() for row in rows)),
        "orders.csv": format_csv(
            ["order", "degraded_value", "clean_value", "vector_difference"],
            zip(range(1, len(curves[0]) + 1), *curves, strict=True),
        ),
    }
    plots = {
        "swaps.png": figures.plot_swap_scores(study),
        "spectra.png": figures.plot_spectra(mean),
        "vectors.png": figures.plot_vector_difference(mean),
    }
    for name, content in files.items():
        write_bytes_atomic(directory / name, content)
    for name, figure in plots.items():
        with atomic_write(directory / name) as temp_path:
            figure.savefig(temp_path, format="png")
