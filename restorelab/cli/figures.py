"""`restorelab figures`: the papers' figures for the user's photos, each with its data as CSV."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

import restorelab
from analysis import figures, psnr
from analysis.study import PairStatistics, average_statistics, compute_mean_error
from analysis.swaps import ImageDecomposition
from restorelab.atomic import atomic_write, write_bytes_atomic
from restorelab.cli.pairs import find_pairs, read_pairs
from restorelab.errors import SettingError
from restorelab.photo import read_photo
from restorelab.photo.listing import list_photos
from restorelab.swap_analysis import MAX_ANALYSIS_SIZE
from restorelab.tables import format_csv

Rows = list[dict[str, object]]


def write_swap_figure(set_directories: Sequence[Path], output_directory: Path) -> None:
    """Write DASL's Fig. 2 for `set_directories`, one paired data set for each degradation."""
    names = [directory.resolve().name for directory in set_directories]
    if len(set(names)) < len(names):
        names = [str(directory) for directory in set_directories]
    pairs_by_set = dict(zip(names, map(find_pairs, set_directories), strict=True))
    studies = {
        name: [PairStatistics.from_pair(pair.to_pair()) for pair in read_pairs(pairs)]
        for name, pairs in pairs_by_set.items()
    }
    error_rows: Rows = []
    order_rows: Rows = []
    for name, study in studies.items():
        errors = {swap: compute_mean_error(study, swap) for swap in study[0].scores}
        error_rows.append({"set": name, "pairs": len(study), **errors})
        mean = average_statistics(study)
        order_rows += [
            {
                "set": name,
                "order": index + 1,
                "degraded_value": mean.degraded_values[index],
                "clean_value": mean.clean_values[index],
                "vector_difference": mean.vector_difference[index],
            }
            for index in range(len(mean.clean_values))
        ]
    _write_figure(figures.plot_swap_study(studies), error_rows, output_directory / "swap-study")
    _write_table(order_rows, output_directory / "swap-study-orders")


def write_rank_figure(photo: Path, ranks: Sequence[int], output_directory: Path) -> None:
    """Write DASL's Fig. 5: each rank's SVD approximation, and an FFT one of equal storage."""
    decomposition = ImageDecomposition(read_photo(photo).resize_to_fit(MAX_ANALYSIS_SIZE).to_rgb())
    full_rank = min(decomposition.image.shape[:2])
    if not all(1 <= rank <= full_rank for rank in ranks):
        raise SettingError(f"--rank must be from 1 to {full_rank}, the full rank of this photo.")
    rows: Rows = []
    fft_panels = []
    svd_panels = []
    for rank in ranks:
        fraction = decomposition.get_storage_fraction(rank)
        fft_image = decomposition.reconstruct_from_frequencies(fraction)
        svd_image = decomposition.reconstruct_from_ranks(rank)
        fft_psnr = psnr(fft_image, decomposition.image)
        svd_psnr = psnr(svd_image, decomposition.image)
        fft_panels.append((f"FFT, the lowest {fraction:.1%}: {fft_psnr:.1f} dB", fft_image))
        svd_panels.append((f"SVD, rank {rank}: {svd_psnr:.1f} dB", svd_image))
        rows.append({"rank": rank, "share": fraction, "fft_psnr": fft_psnr, "svd_psnr": svd_psnr})
    figure = figures.plot_image_grid([fft_panels, svd_panels])
    _write_figure(figure, rows, output_directory / "ranks")


def write_prompt_figure(source: Path, model: str, output_directory: Path) -> None:
    """Write MTAIR's prompt weights for the photo `source`, or their means over a directory."""
    weights_by_file = {}
    for path in list_photos(source) if source.is_dir() else [source]:
        prompt_weights = restorelab.restore(path, model).prompt_weights
        if not prompt_weights:
            raise SettingError(f"{model} has no prompts; choose an MTAIR model.")
        name = str(path.relative_to(source)) if source.is_dir() else path.name
        weights_by_file[name] = prompt_weights
    means = {
        level: {
            degradation: fmean(levels[level][degradation] for levels in weights_by_file.values())
            for degradation in weights
        }
        for level, weights in prompt_weights.items()
    }
    rows: Rows = [
        {"file": name, "level": level, **weights}
        for name, levels in weights_by_file.items()
        for level, weights in levels.items()
    ]
    _write_figure(figures.plot_prompt_weights(means), rows, output_directory / "prompts")


def _write_figure(figure: Figure, rows: Rows, stem: Path) -> None:
    _write_table(rows, stem)
    for file_format in ("png", "svg"):
        with atomic_write(stem.with_suffix(f".{file_format}")) as temp_path:
            figure.savefig(temp_path, format=file_format)
    print(f"Wrote {stem}.png, .svg and .csv.")


def _write_table(rows: Rows, stem: Path) -> None:
    content = format_csv(list(rows[0]), (row.values() for row in rows))
    write_bytes_atomic(stem.with_suffix(".csv"), content)
