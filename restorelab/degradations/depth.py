"""Depth-dependent degradations. `distance` is (B,1,H,W), from 0 (nearest) to 1 (sky)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from restorelab.degradations.sampler import RandomSampler, Range
from restorelab.degradations.tone import invert_soft_gain

DepthDegradation = Callable[[Tensor, Tensor, RandomSampler], Tensor]


@dataclass(frozen=True)
class ThinHaze:
    """y = x t + A (1 - t), with t = exp(-d): white haze whose optical depth d grows slowly with
    distance."""

    optical_depth: Range = (0.16, 0.7)

    def __call__(self, image: Tensor, distance: Tensor, rng: RandomSampler) -> Tensor:
        log_scale = rng.sample_uniform((0, 1.1), image) * (distance.clamp(max=0.75) - 0.45)
        patchiness = rng.sample_uniform((0, 0.2), image)
        log_scale = log_scale + patchiness * rng.sample_smooth_noise(5, image)
        transmission = (-rng.sample_log_uniform(self.optical_depth, image) * log_scale.exp()).exp()
        airlight = rng.sample_uniform((0.76, 1.03), image).clamp(max=1)
        return torch.lerp(airlight.expand_as(image), image, transmission)


@dataclass(frozen=True)
class Mist:
    """Dense haze under dim, tinted light, with an optical depth of `near` at distance 0 and about
    `far` more at distance 1.

    Optical depth beyond `max_recoverable` cannot be removed. With `unrecoverable_only`, only that
    excess is applied, to make the training target. Otherwise the same draws apply the remainder.
    """

    unrecoverable_only: bool = False
    near: Range = (-0.25, 0.9)
    far: Range = (0.9, 4.5)
    max_recoverable: float = 1.7

    def __call__(self, image: Tensor, distance: Tensor, rng: RandomSampler) -> Tensor:
        density = (rng.sample_uniform((0, 0.25), image) * rng.sample_smooth_noise(4, image)).exp()
        far = rng.sample_log_uniform(self.far, image)
        exponent = rng.sample_uniform((0.8, 2), image)
        near = rng.sample_uniform(self.near, image).relu()
        optical_depth = (near + far * distance**exponent) * density
        recoverable = self.max_recoverable * (optical_depth / self.max_recoverable).tanh()
        log_variation = rng.sample_uniform((0, 0.05), image) * rng.sample_smooth_noise(3, image)
        airlight = rng.sample_uniform((0.7, 0.95), image)
        airlight = airlight * (_sample_log_tint(0.03, image, rng) + log_variation).exp()
        transmission = (
            recoverable - optical_depth if self.unrecoverable_only else -recoverable
        ).exp()
        hazy = torch.lerp(airlight.clamp(max=1), image, transmission)
        if self.unrecoverable_only:
            return hazy
        log_tint = _sample_log_tint(0.2, image, rng)
        gain = rng.sample_uniform((0.6, 1.12), image).clamp(max=1)
        return hazy * gain * (log_tint - log_tint.amax(1, keepdim=True)).exp()


@dataclass(frozen=True)
class Backlight:
    """Darkens the foreground by a factor of `attenuation`, as if exposed for the background."""

    attenuation: Range = (3.5, 12)

    def __call__(self, image: Tensor, distance: Tensor, rng: RandomSampler) -> Tensor:
        attenuation = rng.sample_log_uniform(self.attenuation, image)
        attenuation = attenuation ** (1 - _sample_background_mask(distance, rng))
        colour_cast = (0.02 * rng.normal(len(image), 3, 1, 1)).exp()
        shoulder = rng.sample_uniform((0.4, 0.95), image)
        return invert_soft_gain(image, (attenuation * colour_cast).clamp(min=1), shoulder)


@dataclass(frozen=True)
class ReplaceBackground:
    """Replaces the background, or in 30% of images the foreground, with a flat grey of `level`.

    It imitates a studio backdrop, a night sky or snow. The result needs no restoration.
    """

    level: Range

    def __call__(self, image: Tensor, distance: Tensor, rng: RandomSampler) -> Tensor:
        mask = _sample_background_mask(distance, rng, steepness=(150, 600))
        mask = mask.where(rng.sample_bernoulli(0.7, image), 1 - mask)
        level = rng.sample_uniform(self.level, image).clamp(0, 1)
        log_shading = rng.sample_uniform((0, 0.06), image) * rng.sample_smooth_noise(3, image)
        log_shading = log_shading + _sample_log_tint(0.03, image, rng)
        background = (level * log_shading.exp()).clamp(max=1)
        return image.lerp(background, mask * rng.sample_uniform((0.93, 1.2), image).clamp(max=1))


def _sample_background_mask(
    distance: Tensor, rng: RandomSampler, steepness: Range = (8, 40)
) -> Tensor:
    """Return a soft mask (B,1,H,W) of the pixels beyond about the image's mean distance."""
    threshold = distance.mean((2, 3), keepdim=True) + rng.sample_uniform((-0.1, 0.25), distance)
    return (rng.sample_log_uniform(steepness, distance) * (distance - threshold)).sigmoid()


def _sample_log_tint(max_std: float, image: Tensor, rng: RandomSampler) -> Tensor:
    """Return log gains (B,3,1,1). Airlight is blue or yellow far more often than green."""
    noise = rng.normal(2, len(image), 1, 1, 1)
    warmth, green = noise * max_std * rng.sample_uniform((0, 1), image) ** 2
    return torch.cat([warmth, green / 3, -warmth], 1)
