"""The transforms that a task of a recipe's mix can name."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from restorelab import degradations as make
from restorelab.degradations import Degradation, DepthDegradation, RandomSampler

DECONVOLVED = "deconvolved"  # Motion blur and its deconvolution, after all other transforms.


class DepthTransform(NamedTuple):
    """Marks a degradation that takes a distance map."""

    degradation: DepthDegradation


class Transform(NamedTuple):
    label: str | None  # The class in DEGRADATIONS that it belongs to, if any.
    on_patch: Degradation | DepthTransform
    on_thumbnail: Degradation | None = None  # Its effect after downsampling, if that differs.
    is_degradation: bool = True  # If False, it is an augmentation and applies to the target too.
    shares_rng_state: bool = False  # With the next transform, which needs the same horizon or mask.

    def apply(
        self, image: Tensor, distance: Tensor, rng: RandomSampler, is_thumbnail: bool = False
    ) -> Tensor:
        """Transform (B,3,H,W) images in 0..1, given their (B,1,H,W) `distance` in 0..1."""
        function = (is_thumbnail and self.on_thumbnail) or self.on_patch
        if isinstance(function, DepthTransform):
            return function.degradation(image, distance, rng)
        return function(image, rng)


_make_augmentation = partial(Transform, None, is_degradation=False)


def _add_thumbnail_noise(image: Tensor, rng: RandomSampler) -> Tensor:
    """Noise averages out in a thumbnail, but its clipping raises the black level, as haze does."""
    sigma = rng.sample_uniform((4, 54), image) / 255

    def compute_expected_excess(z: Tensor) -> Tensor:
        return sigma * (z * torch.special.ndtr(z) + 0.3989 * (-z.square() / 2).exp())

    mean = compute_expected_excess(image / sigma) - compute_expected_excess((image - 1) / sigma)
    return mean + sigma * rng.sample_uniform((0.05, 0.75), image) * rng.normal(*image.shape)


def _identity(image: Tensor, rng: RandomSampler) -> Tensor:
    return image


_THUMBNAIL_RAIN = make.Rain((0.008, 0.09), (0.02, 0.15), length=(12, 48), width=(0.35, 0.65))
_THUMBNAIL_BLUR = make.Defocus(radius=(0.5, 4))
_MOTION = make.MotionBlur(length=(3, 24), curvature=(0, 0.08), unevenness=(0.1, 0.95))

TRANSFORMS = {
    "enlarged": _make_augmentation(make.Enlargement(), _identity),
    "soft": _make_augmentation(make.Enlargement((1.3, 2.7)), _identity),
    "close": _make_augmentation(make.Enlargement((2, 8))),
    "grainy": _make_augmentation(make.Grain((0.7, 5))),
    "exposed": _make_augmentation(make.Exposure((0.38, 0.48))),
    "bright": _make_augmentation(make.Exposure((0.55, 0.75))),
    "deep": _make_augmentation(make.Gamma((1.15, 1.9))),
    "nocturnal": _make_augmentation(make.Gamma((1.8, 3.2))),
    "high_key": _make_augmentation(DepthTransform(make.ReplaceBackground((0.72, 1.08)))),
    "low_key": _make_augmentation(DepthTransform(make.ReplaceBackground((-0.03, 0.07)))),
    "dull": _make_augmentation(make.LOW_CONTRAST),
    "sharpened": _make_augmentation(make.Sharpening(), _identity),
    "saved": _make_augmentation(make.JpegCompression((2.5, 12)), _identity),
    "foreground": _make_augmentation(make.Foreground(), shares_rng_state=True),
    "backdrop": _make_augmentation(make.FlatBackground()),
    "noise": Transform("noise", make.GaussianNoise(), _add_thumbnail_noise),
    **{
        f"noise_{sigma}": Transform(
            "noise", make.GaussianNoise((sigma, sigma)), _add_thumbnail_noise
        )
        for sigma in (15, 25, 50)
    },
    "mild_noise": Transform("noise", make.GaussianNoise((2, 18)), make.GaussianNoise((0.5, 10))),
    "camera_noise": Transform(
        "noise", make.CameraNoise(grain_size=(0.3, 1.3)), _add_thumbnail_noise
    ),
    "grain": Transform("noise", make.Grain(), _identity),
    "impulse_noise": Transform("noise", make.ImpulseNoise(), _identity),
    "heavy_jpeg": Transform("noise", make.StandardJpeg(), _identity),
    "shadow_noise": Transform("noise", make.CameraNoise(sigma=(0.7, 5)), _identity),
    "sensor_noise": Transform(None, make.CameraNoise(sigma=(0.4, 3.5)), _identity),
    "patchy_noise": Transform("noise", make.RandomMask(make.GaussianNoise((8, 35))), _identity),
    "patchy_rain": Transform("rain", make.RandomMask(make.Rain()), _identity),
    "rain": Transform("rain", make.Rain(), _THUMBNAIL_RAIN),
    "downpour": Transform("rain", make.HeavyRain(), _identity),
    "shake": Transform("blur", make.MotionBlur(), _THUMBNAIL_BLUR),
    "motion": Transform("blur", _MOTION, _THUMBNAIL_BLUR),
    DECONVOLVED: Transform("blur", _identity),
    "defocus": Transform("blur", make.Defocus(), _THUMBNAIL_BLUR),
    "haze": Transform("haze", make.Haze()),
    "tinted_haze": Transform("haze", make.Haze((0.4, 1.4), (0.55, 0.95), (0.01, 0.08), (0.2, 0.8))),
    "patchy_haze": Transform(
        "haze", make.Haze((0.2, 0.7), tint=(0, 0.008), patchiness=(0.1, 0.35))
    ),
    "fog": Transform("haze", make.Fog()),
    # The farthest regions cannot be recovered, so the target keeps their fog.
    "distance": _make_augmentation(make.Fog((0, 0), (0.7, 3)), shares_rng_state=True),
    "thin_haze": Transform("haze", DepthTransform(make.ThinHaze())),
    "mist": Transform("haze", DepthTransform(make.Mist())),
    "horizon": _make_augmentation(
        DepthTransform(make.Mist(unrecoverable_only=True)), shares_rng_state=True
    ),
    "backlight": Transform("low light", DepthTransform(make.Backlight())),
    "dusk": Transform("low light", make.LowLight((2.2, 6), (0.3, 1.1), (0, 0.4))),
    "low_light": Transform("low light", make.LowLight()),
    "night": Transform("low light", make.LowLight((3, 14), (0.9, 1.3), (0.2, 0.7))),
    "jpeg": Transform(None, make.JpegCompression(), make.JpegCompression((1, 6))),
    "cropped_jpeg": Transform(None, make.RandomShift(make.JpegCompression((2, 9))), _identity),
}
