import io

import numpy as np
import pytest
import torch
from PIL import Image

from analysis import psnr
from restorelab import degradations
from restorelab.degradations import RandomSampler
from restorelab.degradations.mixture import degrade_photo
from restorelab.photo import Photo, read_photo
from restorelab.photo.tensors import to_array, to_tensor
from tests.support import EXAMPLE, compute_psnr, make_small_photo, save_image
from train.synthesis.ringing import blur_and_deconvolve
from train.synthesis.steps import DECONVOLVED, TRANSFORMS

# TRANSFORMS has no transform for this step, which returns both a target and an input.
APPLICABLE_STEPS = TRANSFORMS | {
    DECONVOLVED: TRANSFORMS[DECONVOLVED]._replace(
        on_patch=lambda *args: blur_and_deconvolve(*args)[1]
    )
}


@pytest.mark.parametrize("name", APPLICABLE_STEPS)
@pytest.mark.parametrize("size", [(1, 1), (19, 33)])
def test_steps_are_deterministic_and_preserve_the_shape(name, size):
    image = 0.7 * torch.rand(3, 3, *size)
    distance = torch.rand(3, 1, *size)
    step = APPLICABLE_STEPS[name]
    first, same_seed, other_seed = (
        step.apply(image, distance, RandomSampler(seed)) for seed in (1, 1, 2)
    )
    assert first.shape == image.shape
    assert first.isfinite().all()
    assert torch.equal(first, same_seed)
    assert size == (1, 1) or not torch.equal(first, other_seed)


@pytest.mark.parametrize(
    "noise", [degradations.GaussianNoise((25, 25)), degradations.CameraNoise((25, 25))]
)
def test_noise_has_the_requested_sigma(noise):
    noisy = noise(torch.full((4, 3, 128, 128), 0.5), RandomSampler(0))
    assert 255 * noisy.std().item() == pytest.approx(25, rel=0.03)


@pytest.mark.parametrize("blur", [degradations.MotionBlur(gamma=(1, 1)), degradations.Defocus()])
def test_blur_kernel_is_centred_and_normalised(blur):
    impulse = torch.zeros(8, 3, 41, 41)
    impulse[..., 20, 20] = 1
    kernel = blur(impulse, RandomSampler(0))[:, 0]
    torch.testing.assert_close(kernel.sum((1, 2)), torch.ones(8), atol=1e-4, rtol=0)
    for axis in (1, 2):
        assert ((kernel.sum(axis) * torch.arange(41)).sum(1) - 20).abs().max() < 0.1
    assert kernel.max() < 0.7


def test_rain_and_haze_brighten_and_low_light_darkens():
    image = torch.rand(4, 3, 32, 32) * 0.6
    assert (degradations.Rain()(image, RandomSampler(0)) - image).min() > -1e-5
    assert (degradations.Haze()(image, RandomSampler(0)) > image).all()
    assert (degradations.LowLight()(image, RandomSampler(0)) <= image).all()


def test_heavy_rain_has_vertical_streaks_and_zero_median():
    image = torch.full((32, 3, 64, 64), 0.3)
    rain = degradations.HeavyRain()(image, RandomSampler(0)) - image
    assert rain.diff(dim=3).square().mean() > 1.5 * rain.diff(dim=2).square().mean()
    assert rain.flatten(1).median(1).values.abs().max() < 0.02
    assert rain.flatten(1).std(1).min() > 0.004


def test_heavy_rain_is_attenuated_on_the_foreground_of_the_same_seed():
    image = torch.rand(16, 3, 48, 48)
    scene = degradations.Foreground()(image, RandomSampler(0))
    is_foreground = (scene - image.flip(2, 3)).abs() < 1e-4
    rain = (degradations.HeavyRain()(scene, RandomSampler(0)) - scene).abs()
    assert 0.1 < is_foreground.float().mean() < 0.7
    assert rain[is_foreground].mean() < 0.3 * rain[~is_foreground].mean()


def test_random_shift_moves_the_jpeg_blocks_but_not_the_image():
    image = torch.rand(2, 3, 24, 40)
    compression = degradations.JpegCompression((20, 20))
    for seed in range(4):
        assert torch.equal(
            degradations.RandomShift(lambda x, rng: x)(image, RandomSampler(seed)), image
        )
    aligned = compression(image, RandomSampler(0))
    shifted = degradations.RandomShift(compression)(image, RandomSampler(0))
    assert (aligned - shifted).abs().mean() > 0.02


def test_smooth_noise_is_bicubic_and_preserve_state_repeats_the_draws():
    rng = RandomSampler(0)
    image = torch.zeros(2, 3, 19, 33)
    with rng.preserve_state():
        expected = torch.nn.functional.interpolate(rng.normal(2, 1, 4, 4), (19, 33), mode="bicubic")
    torch.testing.assert_close(rng.sample_smooth_noise(4, image), expected)


def test_jpeg_compression_matches_the_psnr_of_a_real_encoder(tmp_path):
    pixels = make_small_photo(128, 128)
    encoded = np.asarray(Image.open(save_image(tmp_path / "a.jpg", pixels, quality=75))) / 255
    simulated = to_array(
        degradations.JpegCompression((7, 7))(to_tensor(Photo(pixels).to_rgb()), RandomSampler(0))
    )
    assert psnr(simulated, pixels / 255) == pytest.approx(psnr(encoded, pixels / 255), abs=1.5)


@pytest.mark.parametrize("name", ["haze", "blur", "low light", "noise", "rain"])
def test_degrade_reproduces_the_bundled_examples(name):
    example = EXAMPLE[name]
    reproduced = degrade_photo(read_photo(example.clean), {name: example.level})
    assert compute_psnr(example.degraded, example.clean) == pytest.approx(
        compute_psnr(reproduced, example.clean), abs=0.5
    )
    assert compute_psnr(reproduced, example.clean) < 32


def test_impulse_noise_replaces_the_requested_fraction_and_keeps_the_rest():
    image = torch.full((16, 3, 64, 64), 0.5)
    noisy = degradations.ImpulseNoise((0.05, 0.05))(image, RandomSampler(0))
    is_replaced = noisy != image
    assert is_replaced.float().mean().item() == pytest.approx(0.05, rel=0.1)
    assert torch.isin(noisy[is_replaced], torch.tensor([0.0, 1.0])).float().mean() > 0.5


@pytest.mark.parametrize("quality", [10, 30])
def test_standard_jpeg_matches_libjpeg(quality):
    pixels = read_photo(EXAMPLE["noise"].clean).colour[96:224, 192:320]
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    expected = np.asarray(Image.open(buffer)) / 255
    image = torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    compressed = degradations.StandardJpeg((quality, quality))(image, RandomSampler(0))
    assert psnr(to_array(compressed.clamp(0, 1)), expected) > psnr(pixels / 255, expected) + 8
