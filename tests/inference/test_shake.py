"""The shake stage: its maths, what it restores, and what it must not change."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import restorelab
from restorelab.degradations import Defocus, RandomSampler, convolve
from restorelab.degradations.mixture import degrade_photo
from restorelab.inference import shake
from restorelab.inference.cache import StageCache
from restorelab.inference.classification import multi_scale
from restorelab.inference.deconvolution import fourier, search, solvers
from restorelab.inference.deconvolution.kernel import center_kernel, compute_kernel_spread
from restorelab.inference.deconvolution.metrics import (
    MAX_GAIN_RATIO,
    KernelMetrics,
    estimate_effective_noise,
    is_tailed_point,
)
from restorelab.inference.deconvolution.non_blind import deconvolve, solve_tv_deconvolution
from restorelab.inference.deconvolution.refinement import refine_kernel
from restorelab.inference.execution import run_local, run_to_completion
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.pipeline import restore_stepwise
from restorelab.models.classifier import HeadOutput
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_network, load_networks, save_network
from restorelab.photo import Photo, read_photo
from restorelab.photo.tensors import to_array, to_tensor
from tests.shaking import SHARP, make_hook_kernel, shake_photo
from tests.support import EXAMPLE, compute_psnr
from train.data.rendering.surfaces import render_sky

STREAK = F.pad(torch.ones(1, 17) / 17, (0, 0, 8, 8))


def start_stage(photo, amount=None):
    model = ModelPaths("mtair")
    return shake.plan_shake(LazyImage(photo), model, amount, run_local, StageCache(photo), "key")


def run_stage(photo, amount=None):
    """Return the kernel in the photo's pixels, and the result. No classifier protects it."""
    with mock.patch.object(shake, "is_blurred", return_value=True):
        plan = run_to_completion(start_stage(photo, amount))
    if plan.kernel is None:
        assert plan.residual is None
        return None, None
    image = LazyImage(photo).add_residual(plan.residual)
    return center_kernel(plan.kernel, plan.factor, 1), Photo(
        to_array(image.read(image.full_region))
    )


def compute_aligned_psnr(photo, reference, radius=2):
    shifts = [(y, x) for y in range(-radius, radius + 1) for x in range(-radius, radius + 1)]
    return max(
        compute_psnr(np.roll(photo.colour, s, (0, 1))[9:-9, 9:-9], reference.colour[9:-9, 9:-9])
        for s in shifts
    )


def compute_similarity(found, true):
    """The cosine between two kernels, at the best shift."""
    overlap = F.conv2d(F.pad(found, [len(true)] * 4)[None, None], true[None, None]).max()
    return overlap / found.norm() / true.norm()


@given(seed=st.integers(0, 1000))
def test_the_solvers_find_the_least_squares(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(30, 6))
    observed = rng.normal(size=30)
    gram = torch.from_numpy(matrix.T @ matrix)
    target = torch.from_numpy(matrix.T @ observed)
    free = solvers.solve_conjugate_gradients(gram.mv, target, 0 * target, 6, 1 / gram.diag())
    np.testing.assert_allclose(free, np.linalg.lstsq(matrix, observed)[0], atol=1e-6)
    bound = solvers.solve_non_negative(gram.mv, target, 0 * target, 200, torch.linalg.norm(gram, 2))
    np.testing.assert_allclose(bound, nnls(matrix, observed)[0], atol=1e-4)


def test_refining_keeps_the_true_kernel_and_improves_an_approximate_one():
    gray = to_tensor(shake_photo().to_rgb())[0].mean(0)
    true = make_hook_kernel()
    assert compute_similarity(refine_kernel(gray, true), true) > 0.99
    thick = true + F.avg_pool2d(true[None], 3, 1, 1)[0]
    cut_short = true * (torch.arange(len(true)) > true.nonzero()[:, 1].min() + 2)
    for near in (thick, cut_short):
        error = 1 - compute_similarity(near, true)
        assert 1 - compute_similarity(refine_kernel(gray, near / near.sum()), true) < 0.8 * error


@given(height=st.integers(2, 20), width=st.integers(2, 20))
def test_the_gradient_has_its_adjoint_and_its_spectrum(height, width):
    image = torch.rand(height, width)
    gradients = torch.rand(2, height, width)
    forward = fourier.gradient(image) * gradients
    adjoint = image * fourier.gradient_adjoint(gradients)
    assert float(forward.sum()) == pytest.approx(float(adjoint.sum()), abs=1e-3)
    spectrum = torch.fft.rfft2(image) * fourier.laplacian_spectrum(image.shape)
    twice = fourier.gradient_adjoint(fourier.gradient(image))
    torch.testing.assert_close(torch.fft.irfft2(spectrum, image.shape), twice, atol=1e-4, rtol=0)


@given(zoom=st.floats(0.5, 3))
def test_a_zoomed_kernel_keeps_its_sum_and_scales_its_length(zoom):
    zoomed = center_kernel(make_hook_kernel(), zoom, 1)
    assert float(zoomed.sum()) == pytest.approx(1)
    assert compute_kernel_spread(zoomed)[1] == pytest.approx(
        zoom * compute_kernel_spread(make_hook_kernel())[1], rel=0.1
    )


def test_a_known_kernel_is_undone_up_to_the_borders():
    region = np.s_[40:168, 60:188]
    blurred = shake_photo().crop(region)
    sharp = SHARP.crop(region)
    result = sharp.with_rgb(
        to_array(deconvolve(to_tensor(blurred.to_rgb()), make_hook_kernel(), 2e-4))
    )
    assert compute_psnr(result, sharp) > compute_psnr(blurred, sharp) + 8


@pytest.mark.parametrize("noise", [0.003, 0.008])
def test_noise_and_a_wrong_kernel_raise_the_effective_noise(noise):
    gray = to_tensor(shake_photo().to_rgb())[0].mean(0)
    noisy = gray + noise * RandomSampler(0).normal(*gray.shape)
    assert estimate_effective_noise(noisy, make_hook_kernel()) == pytest.approx(noise, rel=0.35)
    assert estimate_effective_noise(gray, make_hook_kernel()) < 0.7 * estimate_effective_noise(
        gray, make_hook_kernel().T
    )


def test_a_plain_surface_stays_plain_while_the_rest_is_sharpened():
    sharp = to_tensor(SHARP.to_rgb()).mean(1, keepdim=True)
    sharp[..., :100] = 0.5
    blurred = convolve(sharp, make_hook_kernel()[None, None]) + 0.004 * RandomSampler(0).normal(
        *sharp.shape
    )
    uniform, adapted = (
        solve_tv_deconvolution(blurred, make_hook_kernel(), 6e-4, 9, blurred > 1, adaptive) - sharp
        for adaptive in (False, True)
    )
    assert adapted[..., 20:80].diff().std() < 0.7 * uniform[..., 20:80].diff().std()
    assert adapted[..., 120:].std() < 1.1 * uniform[..., 120:].std()


def test_a_point_with_a_long_faint_tail_is_skipped_for_the_next_estimate(monkeypatch):
    tailed = torch.eye(41) / 41 * 0.7
    tailed[0, 0] += 0.3
    assert is_tailed_point(tailed)
    assert not is_tailed_point(torch.eye(41) / 41)
    estimates = iter([tailed, make_hook_kernel(), tailed])
    monkeypatch.setattr(search, "estimate_kernel", lambda gray, max_length: (next(estimates), 1.0))
    assert compute_similarity(run_stage(shake_photo())[0], make_hook_kernel()) > 0.95


def test_each_image_of_a_batch_is_deconvolved_as_it_would_be_alone():
    images = (
        to_tensor(shake_photo().to_rgb()[:80, :128])
        .unflatten(3, (2, 64))[0]
        .movedim(2, 0)
        .contiguous()
    )
    kernels = torch.stack([make_hook_kernel(), make_hook_kernel().T])[:, None]
    weights = torch.tensor([2e-4, 2e-3])
    alone = [deconvolve(x[None], k, w) for x, k, w in zip(images, kernels, weights, strict=True)]
    together = deconvolve(images, kernels, weights.view(2, 1, 1, 1))
    torch.testing.assert_close(together, torch.cat(alone), atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", ["mtair", "dasl"])
def test_shake_is_undone_and_credited_to_neither_paper(model):
    results = []

    def restore_and_keep():
        results.append((yield from restore_stepwise(shake_photo(), ModelPaths(model))))

    progress = [step.fraction for step in restore_and_keep()]
    (result,) = results
    assert progress == sorted(progress)
    assert len(progress) > 3
    assert progress[-1] == 1
    assert (
        compute_aligned_psnr(result.photo, SHARP) > compute_aligned_psnr(shake_photo(), SHARP) + 6
    )
    assert (result.found[0], result.amounts["blur"]) == ("blur", 1)
    assert "The shake stage (from neither paper) undid" in result.diagnosis
    assert compute_similarity(torch.from_numpy(result.kernel), make_hook_kernel()) > 0.8


def test_only_a_network_trained_for_it_removes_ringing(tmp_path):
    network = load_network(ModelPaths("dasl").network)
    photo = Photo(shake_photo().to_rgb())  # Floats, so that rounding hides no difference.
    results = {}
    for enabled in (False, True):
        network.config = network.config.with_overrides({"mends_ringing": enabled})
        directory = tmp_path / str(enabled)
        save_network(network, directory)
        results[enabled] = restorelab.restore(photo, directory, noise=0, haze=0, low_light=0)
        assert ("cleaned up after it" in results[enabled].diagnosis) == enabled
    assert np.array_equal(results[True].kernel, results[False].kernel)
    # The network gets the deconvolved photo, the shaken one, and an amount for blur alone.
    inputs = to_tensor(results[False].photo.to_rgb()), to_tensor(photo.colour)
    with torch.no_grad():
        output = network.predict(*inputs, torch.tensor([[0.0, 0, 0, 1, 0]])).image
    expected_psnr = compute_psnr(results[True].photo, photo.with_rgb(to_array(output)))
    assert expected_psnr > max(45, compute_psnr(results[True].photo, results[False].photo) + 10)


def test_a_photo_that_is_not_classified_as_blurred_is_not_searched(monkeypatch):
    sharp = HeadOutput(*(torch.full((1, 3), value) for value in (-1.0, 0.0, 1.0)))
    monkeypatch.setattr(shake.FittedClassifier, "classify", lambda classifier: sharp)
    with pytest.raises(StopIteration) as finished:
        next(start_stage(shake_photo()))
    assert finished.value.value.kernel is None


@pytest.mark.parametrize(("score_at_a_third", "blurred"), [(0.35, False), (0.47, True)])
def test_blur_that_shows_only_at_a_third_of_the_size_needs_a_higher_score(
    score_at_a_third, blurred, monkeypatch
):
    def make_crops(image, network, crop_count):
        small = image.size[0] < SHARP.size[0] / 2.5
        return SimpleNamespace(scores={"blur": score_at_a_third if small else 0.1})

    monkeypatch.setattr(multi_scale, "CropBatch", make_crops)
    network = load_networks(ModelPaths("mtair"))[0]
    assert multi_scale.is_blurred(LazyImage(SHARP), network, StageCache(SHARP)) == blurred


def test_shake_under_noise_is_left_and_the_diagnosis_says_why():
    result = restorelab.restore(degrade_photo(shake_photo(), {"noise": 0.3}), blur="on")
    assert result.kernel is None
    assert "because the noise hides its path" in result.diagnosis
    assert "shake" not in restorelab.restore(degrade_photo(SHARP, {"noise": 0.3})).diagnosis


def test_the_blur_amount_scales_the_residual():
    photo = shake_photo()
    off, half, whole = (restorelab.restore(photo, blur=amount) for amount in ("off", 0.5, "on"))
    assert off.kernel is None
    assert compute_psnr(off.photo, photo) > 40
    assert compute_psnr(half.photo, photo) == pytest.approx(
        compute_psnr(whole.photo, photo) + 6, abs=1
    )


def test_noise_and_saturated_lights_do_not_prevent_deconvolution():
    bright = Photo(SHARP.to_rgb() * 1.3)
    blurred = convolve(to_tensor(bright.colour), make_hook_kernel()[None, None])
    photo = SHARP.with_rgb(to_array(blurred + 0.008 * RandomSampler(0).normal(*blurred.shape)))
    sharp = SHARP.with_rgb(bright.colour)
    assert compute_aligned_psnr(run_stage(photo)[1], sharp) > compute_aligned_psnr(photo, sharp) + 4


def test_a_large_photo_is_undone_on_a_downsampled_copy_in_seamless_tiles(monkeypatch):
    sharp, photo = (p.resize(720, 720) for p in (SHARP, shake_photo()))
    monkeypatch.setattr(shake, "MAX_THUMBNAIL_PIXELS", 288**2)
    monkeypatch.setattr(search, "MAX_WORKING_PIXELS", 400**2)
    kernel, whole = run_stage(photo)
    assert compute_aligned_psnr(whole, sharp) > compute_aligned_psnr(photo, sharp) + 5
    length = compute_kernel_spread(kernel)[1]
    assert length == pytest.approx(2.5 * compute_kernel_spread(make_hook_kernel())[1], rel=0.15)
    monkeypatch.setattr(shake, "TILE_SIZE", 300)
    assert compute_psnr(run_stage(photo)[1], whole) > 40


def paste_subject(background, subject):
    photo = background.colour.copy()
    photo[60:190, 90:210] = subject.colour[60:190, 90:210]
    return Photo(photo)


@pytest.mark.parametrize(
    "kind", ["sharp", "panned", "moving", "soft background", "defocused", "flat"]
)
def test_what_is_not_shaken_is_not_deconvolved(kind):
    streaked = shake_photo(kernel=STREAK)
    soft = SHARP.with_rgb(to_array(Defocus((3, 3))(to_tensor(SHARP.to_rgb()), RandomSampler(0))))
    photo = {
        "sharp": SHARP,
        "panned": paste_subject(streaked, SHARP),
        "moving": paste_subject(SHARP, streaked),
        "soft background": paste_subject(soft, SHARP),
        "defocused": soft,
        "flat": Photo(np.full((200, 200, 3), 90, np.uint8)),
    }[kind]
    assert run_stage(photo) == (None, None)


def measure_kernel(photo, kernel):
    return KernelMetrics.measure(to_tensor(photo.to_rgb())[0].mean(0), kernel)


def test_a_sharp_subject_without_strong_edges_gains_more_than_any_shaken_part():
    streaked = shake_photo(kernel=STREAK)
    panned = streaked.to_rgb()
    panned[96:192, 96:192] = 0.5 + 0.1 * np.sin(np.arange(96) * 2 * np.pi / 12)[:, None]
    assert measure_kernel(streaked, STREAK).gain_ratio < MAX_GAIN_RATIO
    assert measure_kernel(SHARP.with_rgb(panned), STREAK).gain_ratio > MAX_GAIN_RATIO


def test_a_small_gain_must_be_uniform():
    panned = KernelMetrics(
        gain=1.4, sparsity_ratio=0.93, error_ratio=1.4, overshoot=0, gain_ratio=1.7, steepness=0.6
    )
    assert panned.counter_evidence == "it is not the same across the photo"
    assert not panned._replace(gain_ratio=1.3).counter_evidence
    assert not panned._replace(gain=2.4).counter_evidence


@pytest.mark.parametrize("seed", range(3))
def test_clouds_are_rejected_for_their_lack_of_edges(seed):
    clouds = shake_photo(Photo(np.array(render_sky(np.random.default_rng(seed), SHARP.size))))
    assert (
        measure_kernel(clouds, make_hook_kernel()).counter_evidence
        == "undoing it brings out no edges"
    )
    assert not measure_kernel(shake_photo(), make_hook_kernel()).counter_evidence


@pytest.mark.parametrize("size", [(160, 160), (160, 2000), (1, 400)])
@pytest.mark.parametrize("content", ["sharp", "noise", "two tones"])
def test_forcing_it_on_an_unshaken_photo_invents_no_path(size, content):
    colour = {
        "sharp": np.tile(SHARP.colour, (1, 7, 1))[: size[0], : size[1]],
        "noise": np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8),
        "two tones": np.broadcast_to(
            np.uint8(255) * (np.arange(size[1]) > 70)[:, None], (*size, 3)
        ),
    }[content]
    assert run_stage(Photo(colour.copy()), 1.0)[0] is None


def test_a_kernel_with_a_defect_is_rejected_with_the_reason(monkeypatch):
    wrong = center_kernel(make_hook_kernel().flip(0, 1), 1.5)
    monkeypatch.setattr(search, "estimate_kernel", lambda gray, max_length: (wrong, 1.0))
    result = restorelab.restore(shake_photo())
    assert result.kernel is None
    assert "camera shake was left, because undoing it would have left ringing" in result.diagnosis


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_a_soft_and_noisy_photo_is_not_deconvolved(noise):
    photo = degrade_photo(read_photo(EXAMPLE["blur"].clean), {"blur": 0.6, "noise": noise})
    assert run_stage(photo)[0] is None
