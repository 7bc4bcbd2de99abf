"""Plots of the swaps as SVG, fast enough to redraw whenever a slider moves.

Text and grid use `currentColor`, so an inline chart follows the theme of its page.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from analysis.curves import SwapCurves
from analysis.figures import PALETTE, RANK_LABEL
from analysis.metrics import Array
from analysis.swaps import SVD_SWAPS, Band, Pair, get_rank_slice

WIDTH = 320
HEIGHT = 210
LEFT = 52  # The edges of the plot area.
RIGHT = 312
TOP = 26
BOTTOM = 174
LEGEND_CHARACTER_WIDTH = 6.4
LOG_FLOOR = 1e-3
BLUE = "#2F93D6"  # The palette's is too dim on black.
# SVG attributes. Each colour has a contrast of at least 3:1 on white and on black.
STYLES = {
    "swap": f'stroke="{PALETTE[2]}" stroke-width="4" stroke-opacity="0.7"',
    "degraded": f'stroke="{PALETTE[5]}"',
    "clean": f'stroke="{BLUE}" stroke-dasharray="4 3"',
    "unrelated": 'stroke="currentColor" stroke-dasharray="4 3" stroke-width="1"',
    "clean vectors": f'stroke="{BLUE}"',
    "clean values": f'stroke="{PALETTE[5]}" stroke-dasharray="4 3"',
}


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    is_log: bool = False

    def to_pixels(self, values: ArrayLike, start: float, end: float) -> Array:
        """Map `low`..`high` to `start`..`end`, and clamp the values outside that range."""
        limits = self.low, self.high
        if self.is_log:
            return np.interp(np.log(np.maximum(values, self.low)), np.log(limits), (start, end))
        return np.interp(np.asarray(values), limits, (start, end))

    def get_ticks(self) -> list[float]:
        if self.is_log:
            ticks = 10.0 ** np.arange(math.log10(LOG_FLOOR), math.log10(self.high) + 1)
        else:
            ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
        return [tick for tick in ticks.round(6).tolist() if self.low <= tick <= self.high]


class ChartSeries(NamedTuple):
    name: str  # A key of STYLES.
    x: ArrayLike
    y: ArrayLike
    marker: tuple[float, float] | None = None


FREQUENCY_AXIS = Axis("Frequency (1 is the finest)", 0, 1)
# By swap: the axis of its difference from the clean image, and that of an unrelated image.
DIFFERENCE_AXES = {
    "clean_vectors": (Axis("Vector difference", 0, 2), math.sqrt(2)),
    "clean_phase": (Axis("Phase difference (°)", 0, 180), 90),
}
MAGNITUDE_LABELS = {"clean_values": "Singular value", "clean_amplitude": "Amplitude (levels)"}


def draw_gain_chart(pair: Pair, amount: float, band: Band) -> str:
    """Plot `pair.rank_gains`, with `band` shaded and a marker for each swap of it by `amount`."""
    x_axis, shaded_range = _make_rank_axis("Number of ranks swapped", pair, band)
    rank_counts, gains = pair.rank_gains
    last_rank = get_rank_slice(band, pair.rank_count).stop
    series = []
    extremes = [0.0, 1.0]
    for name in SVD_SWAPS:
        gain = pair.evaluate_swap(name, amount, band).psnr - pair.input_psnr
        series.append(
            ChartSeries(name.replace("_", " "), rank_counts, gains[name], (last_rank, gain))
        )
        extremes += [gain, *gains[name]]
    y_axis = Axis("PSNR gained (dB)", 1.05 * min(extremes), 1.05 * max(extremes))
    return _draw_chart(x_axis, y_axis, series, shaded_range)


def draw_swap_chart(curves: SwapCurves, name: str, amount: float, band: Band) -> str:
    """Plot the component that the swap `name` replaces, with `band` shaded."""
    x, degraded, swapped, clean = curves.compute_curves(name, amount, band)
    x_axis = FREQUENCY_AXIS
    shaded_range = min(band), max(band)
    if name in SVD_SWAPS:
        x_axis, shaded_range = _make_rank_axis(RANK_LABEL, curves.pair, band)
    if name in DIFFERENCE_AXES:
        y_axis, unrelated = DIFFERENCE_AXES[name]
        reference = ChartSeries("unrelated", (x_axis.low, x_axis.high), (unrelated, unrelated))
    else:
        values = np.maximum([degraded, clean], LOG_FLOOR)
        low = max(values.min() / 2, LOG_FLOOR)
        y_axis = Axis(MAGNITUDE_LABELS[name], low, 2 * values.max(), is_log=True)
        reference = ChartSeries("clean", x, clean)
    series = [ChartSeries("swap", x, swapped), ChartSeries("degraded", x, degraded), reference]
    return _draw_chart(x_axis, y_axis, series, shaded_range)


def _make_rank_axis(label: str, pair: Pair, band: Band) -> tuple[Axis, Band]:
    """Return the axis, and the range on it that `band` covers."""
    ranks = get_rank_slice(band, pair.rank_count)
    axis = Axis(label, 0.8, pair.rank_count + 0.5, is_log=True)
    return axis, (ranks.start + 0.5, ranks.stop + 0.5)


def _draw_chart(
    x_axis: Axis, y_axis: Axis, series: Sequence[ChartSeries], shaded_range: Band
) -> str:
    start, end = x_axis.to_pixels(shaded_range, LEFT, RIGHT)
    elements = [
        f'<rect x="{start:.1f}" width="{max(end - start, 1):.1f}" y="{TOP}" '
        f'height="{BOTTOM - TOP}" fill="{PALETTE[4]}" fill-opacity="0.2"/>',
        *_draw_axes(x_axis, y_axis),
        *_draw_series(x_axis, y_axis, series),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'fill="currentColor" font-family="sans-serif" font-size="12" text-anchor="middle">'
        f"{''.join(elements)}</svg>"
    )


def _draw_axes(x_axis: Axis, y_axis: Axis) -> Iterator[str]:
    grid = 'stroke="currentColor" stroke-opacity="0.2"'
    for tick in x_axis.get_ticks():
        x = x_axis.to_pixels(tick, LEFT, RIGHT)
        yield f'<path d="M{x:.1f} {TOP}V{BOTTOM}" {grid}/>'
        yield f'<text x="{x:.1f}" y="{BOTTOM + 15}">{tick:zg}</text>'
    for tick in y_axis.get_ticks():
        y = y_axis.to_pixels(tick, BOTTOM, TOP)
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" {grid}/>'
        yield f'<text x="{LEFT - 4}" y="{y + 4:.1f}" text-anchor="end">{tick:zg}</text>'
    yield f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 5}">{x_axis.label}</text>'
    yield f'<text transform="rotate(-90)" x="{-(TOP + BOTTOM) / 2}" y="11">{y_axis.label}</text>'


def _draw_series(x_axis: Axis, y_axis: Axis, series: Sequence[ChartSeries]) -> Iterator[str]:
    yield '<g stroke-width="1.5" stroke-linejoin="round">'
    legend_x: float = LEFT
    for name, x, y, marker in series:
        xs = x_axis.to_pixels(x, LEFT, RIGHT).tolist()
        ys = y_axis.to_pixels(y, BOTTOM, TOP).tolist()
        points = " ".join(map("{:.1f},{:.1f}".format, xs, ys))
        yield f'<polyline data-name="{name}" points="{points}" fill="none" {STYLES[name]}/>'
        if marker:
            marker_x = x_axis.to_pixels(marker[0], LEFT, RIGHT)
            marker_y = y_axis.to_pixels(marker[1], BOTTOM, TOP)
            yield (
                f'<circle cx="{marker_x:.1f}" cy="{marker_y:.1f}" r="4" fill="none" '
                f'{STYLES[name]} style="stroke-dasharray: none; stroke-width: 2.5"/>'
            )
        yield f'<path d="M{legend_x:.0f} 10h18" {STYLES[name]}/>'
        yield f'<text x="{legend_x + 22:.0f}" y="14" text-anchor="start">{name}</text>'
        legend_x += 36 + LEGEND_CHARACTER_WIDTH * len(name)
    yield "</g>"
