"""Every plot, in one style. They use no global Matplotlib state, so they are thread-safe."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from analysis.metrics import Array
from analysis.study import PairStatistics, average_statistics, compute_mean_error

# Okabe and Ito's colour-blind-safe palette.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
BLUE = PALETTE[0]
ORANGE = PALETTE[1]
SKY = PALETTE[4]
GREY = "#666666"
RANK_LABEL = "Rank (1 is the strongest pattern)"


def _escape_mathtext(text: str) -> str:
    """Escape dollar signs, which Matplotlib would parse as a formula."""
    return text.replace("$", r"\$")


def render_figure(figure: Figure) -> Array:
    """Return the pixels of `figure`, (H,W,3) uint8."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _create_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((5, 3.2), dpi=144)
    axes = figure.add_axes((0.16, 0.17, 0.81, 0.71))
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    return figure, axes


def _add_legend(axes: Axes) -> None:
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.46, 1),
        ncols=4,
        frameon=False,
        fontsize=9,
        columnspacing=1,
        handlelength=1.5,
    )


def _get_ranks(curve: Array) -> Array:
    return np.arange(1, len(curve) + 1)


def _set_log_rank_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def plot_prompt_weights(weights: Mapping[str, Mapping[str, float]]) -> Figure:
    """Plot `weights[level][codebook]` as a group of bars per codebook, with a bar per level."""
    figure, axes = _create_axes("Prompt codebook", "Weight")
    names = list(next(iter(weights.values())))
    width = 0.8 / len(weights)
    for i, (level, level_weights) in enumerate(weights.items()):
        positions = np.arange(len(names)) - 0.4 + (i + 0.5) * width
        axes.bar(
            positions,
            [level_weights[name] for name in names],
            width,
            label=level,
            color=PALETTE[i % len(PALETTE)],
        )
    axes.axhline(1 / len(names), color=GREY, linestyle="--", label="uniform")
    axes.set_xticks(range(len(names)), names)
    axes.set_ylim(0, 0.42)
    _add_legend(axes)
    return figure


def plot_spectra(statistics: PairStatistics) -> Figure:
    """Plot the degraded and the clean singular values by rank (DASL, Fig. 2b)."""
    figure, axes = _create_axes(RANK_LABEL, "Singular value")
    curves = (
        (statistics.degraded_values, "degraded", ORANGE, "-"),
        (statistics.clean_values, "clean", BLUE, "--"),
    )
    for values, label, colour, line_style in curves:
        axes.plot(_get_ranks(values), values.clip(1e-3), line_style, color=colour, label=label)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    _set_log_rank_axis(axes)
    _add_legend(axes)
    return figure


def plot_vector_difference(statistics: PairStatistics) -> Figure:
    """Plot the difference of the singular vectors by rank (DASL, Fig. 2c)."""
    figure, axes = _create_axes(RANK_LABEL, "Vector difference")
    curve = statistics.vector_difference
    axes.plot(_get_ranks(curve), curve, color=BLUE, label="degraded against clean")
    axes.axhline(np.sqrt(2), color=GREY, linestyle="--", label="unrelated")
    axes.set_ylim(0, 2)
    _set_log_rank_axis(axes)
    _add_legend(axes)
    return figure


def plot_swap_scores(study: Sequence[PairStatistics]) -> Figure:
    """Plot the distribution of each swap's PSNR over `study` (DASL, Fig. 2a)."""
    figure, axes = _create_axes("", "PSNR against clean (dB)")
    keys = list(study[0].scores)
    axes.boxplot(
        [[statistics.scores[key] for statistics in study] for key in keys],
        tick_labels=[key.replace("_", "\n") for key in keys],
        patch_artist=True,
        boxprops={"facecolor": SKY},
        medianprops={"color": "black"},
    )
    axes.set_title(f"Each swap over {len(study)} pairs", fontsize=10)
    return figure


def plot_swap_study(studies: Mapping[str, Sequence[PairStatistics]]) -> Figure:
    """Plot `studies`, keyed by the name of their degradation, side by side (DASL, Fig. 2)."""
    figure = Figure((14, 4), dpi=144, layout="constrained")
    error_axes, value_axes, vector_axes = figure.subplots(1, 3)
    names = [*map(_escape_mathtext, studies)]
    positions = np.arange(len(studies))
    for i, key in enumerate(("input", "clean_vectors", "clean_values")):
        heights = [compute_mean_error(study, key) for study in studies.values()]
        error_axes.bar(
            positions + (i - 1) / 4, heights, 1 / 4, color=PALETTE[i], label=key.replace("_", " ")
        )
    means = [*map(average_statistics, studies.values())]
    for shift, label, colour in ((-0.2, "degraded", ORANGE), (0.2, "clean", BLUE)):
        value_axes.boxplot(
            [getattr(mean, f"{label}_values").clip(1e-3) for mean in means],
            positions=positions + shift,
            widths=0.35,
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "black"},
            showfliers=False,
            label=label,
        )
    for i, mean in enumerate(means):
        curve = mean.vector_difference
        vector_axes.plot(_get_ranks(curve), curve, color=PALETTE[i % len(PALETTE)])
    error_axes.set(title="(a) What each swap leaves", ylabel="RMS error, in levels")
    value_axes.set(title="(b) Singular values", yscale="log")
    vector_axes.set(title="(c) Vector difference", xlabel=RANK_LABEL)
    for axes in (error_axes, value_axes):
        axes.set_xticks(positions, names)
        axes.legend(frameon=False)
    vector_axes.legend(vector_axes.lines, names, frameon=False)
    _set_log_rank_axis(vector_axes)
    return figure


def plot_image_grid(rows: Sequence[Sequence[tuple[str, Array]]]) -> Figure:
    """Plot `rows` of (caption, image), where all images have the same shape."""
    height, width = rows[0][0][1].shape[:2]
    row_inches = 3 * min(height / width, 2) + 0.4
    figure = Figure((3 * len(rows[0]), row_inches * len(rows)), dpi=144, layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for axes_row, row in zip(grid, rows, strict=True):
        for axes, (caption, image) in zip(axes_row, row, strict=True):
            axes.imshow(image)
            axes.set_title(caption, fontsize=10)
            axes.set_axis_off()
    return figure
