"""The curves and their charts, against plain NumPy in float64."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from analysis import SWAPS, Pair, charts
from analysis.curves import SwapCurves
from analysis.study import PairStatistics, average_statistics
from analysis.swaps import FULL_BAND, SVD_SWAPS

sizes = st.integers(1, 20)
fractions = st.integers(0, 20).map(lambda step: step / 20)


def make_images(height, width):
    """Return (C,H,W) degraded and clean images, whose swaps need clipping."""
    return np.random.default_rng(height * width).random((2, 3, height, width))


def make_pair(degraded, clean):
    return Pair(np.moveaxis(degraded, 0, 2), np.moveaxis(clean, 0, 2))


def compute_psnr(image, clean):
    return -10 * np.log10(max(np.mean((image.clip(0, 1) - clean) ** 2), 1e-10))


def compute_patterns(image):
    """Return the singular values (C,K), and the rank-one matrices (C,K,H,W) that they weigh."""
    u, values, vt = np.linalg.svd(image, full_matrices=False)
    return values, np.einsum("chk,ckw->ckhw", u, vt)


@given(height=sizes, width=st.integers(2, 20))
@example(height=150, width=13)  # More than one band of rows.
def test_rank_gains_equal_their_definition(height, width):
    degraded, clean = make_images(height, width)
    values, patterns = compute_patterns(degraded)
    clean_values, clean_patterns = compute_patterns(clean)
    rank_counts, gains = make_pair(degraded, clean).rank_gains
    rank = min(height, width)
    assert rank_counts.tolist() == [*(k for k in (1, 2, 3, 4, 6, 8, 12, 16) if k < rank), rank]
    terms = values[..., None, None] * patterns
    swapped_terms = {
        "clean_vectors": values[..., None, None] * clean_patterns,
        "clean_values": clean_values[..., None, None] * patterns,
    }
    for name, swapped in swapped_terms.items():
        scores = [
            compute_psnr(swapped[:, :k].sum(1) + terms[:, k:].sum(1), clean) for k in rank_counts
        ]
        np.testing.assert_allclose(gains[name] + compute_psnr(degraded, clean), scores, atol=2e-3)


def test_mean_gains_end_at_the_mean_scores():
    study = [PairStatistics.from_pair(make_pair(*make_images(size, 20))) for size in (5, 14, 9)]
    mean = average_statistics(study)
    assert mean.rank_gains.rank_counts.tolist() == [1, 2, 3, 4, 6, 8, 12, 14]
    for name, gains in mean.rank_gains.gains.items():
        assert gains[0] == pytest.approx(
            np.mean([item.rank_gains.gains[name][0] for item in study])
        )
        assert gains[-1] == pytest.approx(mean.scores[name] - mean.scores["input"], abs=1e-4)


@given(height=sizes, width=sizes, amount=fractions, band=st.tuples(sizes, sizes))
def test_rank_curves_equal_their_definitions(height, width, amount, band):
    degraded, clean = make_images(height, width)
    values, patterns = compute_patterns(degraded)
    clean_values, clean_patterns = compute_patterns(clean)
    ranks = np.arange(1, min(height, width) + 1)
    weights = amount * ((ranks >= min(band)) & (ranks <= max(band)))
    swapped_patterns = patterns + weights[:, None, None] * (clean_patterns - patterns)
    expected = {
        "clean_values": [values, values + weights * (clean_values - values), clean_values],
        "clean_vectors": np.linalg.norm(
            np.array([patterns, swapped_patterns, clean_patterns]) - clean_patterns, axis=(3, 4)
        ),
    }
    curves = SwapCurves(make_pair(degraded, clean))
    for name, by_channel in expected.items():
        actual = curves.compute_curves(name, amount, band)
        np.testing.assert_allclose(actual, [ranks, *np.mean(by_channel, 1)], atol=2e-3)


@given(height=sizes, width=sizes, amount=fractions, band=st.tuples(fractions, fractions))
def test_frequency_curves_are_those_of_the_swapped_image(height, width, amount, band):
    # Low contrast, so that nothing is clipped. At 0.5, opposite coefficients would cancel.
    amount = 0.49 if amount == 0.5 else amount
    degraded, clean = 0.4 + 0.2 * make_images(height, width)
    pair = make_pair(degraded, clean)
    curves = SwapCurves(pair)
    curves.compute_curves("clean_phase", 0.3, FULL_BAND)  # Must not be reused.
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(width), np.fft.fftfreq(height))) * 2**0.5
    rings = np.ceil(np.round(100 * frequency, 6))
    for name in ("clean_amplitude", "clean_phase"):
        spectra = np.fft.fft2([degraded, np.moveaxis(pair.swap(name, amount, band), 2, 0), clean])
        quantities = abs(spectra) * 255 / (height * width)
        if name == "clean_phase":
            quantities = abs(np.angle(spectra / spectra[2], deg=True))
        expected = [
            [ring / 100, *quantities[..., rings == ring].mean((1, 2))] for ring in np.unique(rings)
        ]
        actual = np.transpose(curves.compute_curves(name, amount, band))
        np.testing.assert_allclose(actual, expected, atol=0.05 if name == "clean_phase" else 1e-3)


def parse_chart(svg):
    """Return the shaded range of x, and each series' points, as fractions of the plot area."""
    root = ElementTree.fromstring(svg)
    origin = np.array([charts.LEFT, charts.BOTTOM])
    size = np.array([charts.RIGHT, charts.TOP]) - origin
    series = {
        line.get("data-name"): [point.split(",") for point in line.get("points").split()]
        for line in root.findall(".//{*}polyline")
    }
    if circles := root.findall(".//{*}circle"):
        series["markers"] = [[circle.get("cx"), circle.get("cy")] for circle in circles]
    shade = root.find("{*}rect")
    start = float(shade.get("x")) - charts.LEFT
    shaded_range = np.array([start, start + float(shade.get("width"))]) / size[0]
    return shaded_range, {name: (np.float64(xy) - origin) / size for name, xy in series.items()}


@pytest.mark.parametrize("name", SWAPS)
def test_the_swap_leaves_the_degraded_curve_only_where_it_is_shaded(name):
    degraded, clean = make_images(20, 24)
    curves = SwapCurves(make_pair(degraded / 2, clean))
    band = (3, 7) if name in SVD_SWAPS else (0.305, 0.6)
    (start, end), series = parse_chart(charts.draw_swap_chart(curves, name, 0.8, band))
    x = series["swap"][:, 0]
    is_changed = series["swap"][:, 1] != series["degraded"][:, 1]
    assert 5 <= is_changed.sum() < len(x)
    assert is_changed.tolist() == ((x >= start) & (x <= end + 1e-6)).tolist()


def test_the_phase_chart_is_drawn_to_scale():
    curves = SwapCurves(make_pair(*make_images(20, 24)))
    _, series = parse_chart(charts.draw_swap_chart(curves, "clean_phase", 1, FULL_BAND))
    x, degrees, *_ = curves.compute_curves("clean_phase", 1, FULL_BAND)
    np.testing.assert_allclose(series["degraded"].T, [x, degrees / 180], atol=1e-3)


def test_gain_markers_are_on_their_curves_only_for_a_full_blend():
    degraded, clean = make_images(20, 24)
    pair = make_pair(degraded / 2, clean)
    for amount in (1, 0.3):
        _, series = parse_chart(charts.draw_gain_chart(pair, amount, (1, 6)))
        points = [series[name][4] for name in ("clean vectors", "clean values")]
        assert np.allclose(series["markers"], points, atol=2e-3) == (amount == 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 9, 3), (8, 8, 3)])
@pytest.mark.parametrize("level", [0, 1])
def test_charts_of_flat_images_stay_in_the_plot_area(shape, level):
    pair = Pair(np.full(shape, level), np.full(shape, level))
    svgs = [charts.draw_swap_chart(SwapCurves(pair), name, 1, (1, 512)) for name in SWAPS]
    for svg in [*svgs, charts.draw_gain_chart(pair, 1, (512, 512))]:
        points = np.vstack([*parse_chart(svg)[1].values()])
        assert ((points >= 0) & (points <= 1)).all()
