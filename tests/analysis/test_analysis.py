import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis import SWAPS, Pair, figures, psnr, select_analysis_region
from analysis.swaps import SVD
from tests.support import make_small_photo


def make_random_pair(height=12, width=17):
    return np.random.default_rng(0).random((2, height, width, 3))


def compute_reference_swaps(degraded, clean):
    ud, sd, vd = np.linalg.svd(degraded, full_matrices=False)
    uc, sc, vc = np.linalg.svd(clean, full_matrices=False)
    fd = np.fft.fft2(degraded)
    fc = np.fft.fft2(clean)
    return {
        "clean_vectors": uc @ np.diag(sd) @ vc,
        "clean_values": ud @ np.diag(sc) @ vd,
        "clean_phase": np.fft.ifft2(abs(fd) * np.exp(1j * np.angle(fc))).real,
        "clean_amplitude": np.fft.ifft2(abs(fc) * np.exp(1j * np.angle(fd))).real,
    }


@given(height=st.integers(1, 20), width=st.integers(1, 20))
def test_swaps_equal_their_definitions(height, width):
    degraded, clean = make_random_pair(height, width)
    pair = Pair(degraded, clean)
    for name, expected in compute_reference_swaps(degraded[..., 1], clean[..., 1]).items():
        np.testing.assert_allclose(pair.swap(name)[..., 1], expected.clip(0, 1), atol=2e-4)


@pytest.mark.parametrize("name", SWAPS)
def test_swaps_of_disjoint_bands_sum_to_the_full_swap(name):
    degraded, clean = 0.4 + 0.2 * make_random_pair()
    pair = Pair(degraded, clean)
    bands = [(1, 3), (4, 99)] if "_v" in name else [(0, 0.3), (0.300001, 1)]
    band_residuals = [pair.swap(name, 1, band) - degraded for band in bands]
    full_residual = pair.swap(name) - degraded
    assert all(abs(residual).max() > 1e-3 for residual in band_residuals)
    np.testing.assert_allclose(sum(band_residuals), full_residual, atol=1e-5)
    np.testing.assert_allclose(pair.swap(name, 0.25) - degraded, full_residual / 4, atol=1e-5)


def test_vector_difference_ignores_signs_and_scale():
    clean = make_random_pair()[0]
    pair = Pair(clean / 2, clean)
    u, values, vt = pair.degraded.svd
    pair.degraded.svd = SVD(-u, values, -vt)
    assert pair.vector_difference().max() < 2e-3
    unrelated = Pair(*make_random_pair(60, 60))
    assert unrelated.vector_difference()[20:].mean() == pytest.approx(1.41, abs=0.03)


def test_progressive_reconstructions_approach_the_image():
    image = make_small_photo() / 255
    decomposition = Pair(image, image).clean
    by_rank = [psnr(decomposition.reconstruct_from_ranks(n), image) for n in (1, 4, 16, 40)]
    by_frequency = [
        psnr(decomposition.reconstruct_from_frequencies(s), image) for s in (0.01, 0.1, 0.5, 1)
    ]
    for scores in (by_rank, by_frequency):
        assert scores == sorted(scores)
        assert scores[0] < 30 < 90 < scores[-1]


def test_selected_region_covers_the_detail_error():
    clean = np.zeros((300, 400, 3), np.uint8)
    degraded = clean + 50
    degraded[250:, 350::2] = 99
    assert select_analysis_region(degraded, clean, 64) == (slice(236, 300), slice(336, 400))


def test_prompt_plot_has_a_bar_for_each_weight():
    weights = {"level 2": {"noise": 0.4, "rain": 0.1}, "level 3": {"noise": 0.15, "rain": 0.3}}
    axes = figures.plot_prompt_weights(weights).axes[0]
    assert [bar.get_height() for bar in axes.patches] == [0.4, 0.1, 0.15, 0.3]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["noise", "rain"]
    assert axes.get_ylim()[0] == 0
