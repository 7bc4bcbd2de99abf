"""Haze, fog, low light and tone curves."""

from dataclasses import dataclass

import torch
from torch import Tensor

from restorelab.degradations.sampler import RandomSampler, Range


@dataclass(frozen=True)
class Haze:
    """y = x t + A (1 - t), with t = exp(-d) and `airlight` A.

    The log of the `optical_depth` d grows by `slope` towards the top of the frame, except on a few
    near objects, and varies at random by `patchiness`. `tint` scales A's colour cast.
    """

    optical_depth: Range = (0.19, 0.9)
    airlight: Range = (0.75, 1.0)
    tint: Range = (0, 0.015)
    slope: Range = (0, 0.45)
    patchiness: Range = (0, 0.14)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        elevation = torch.linspace(1, -1, image.shape[2], device=image.device)[:, None]
        horizon = rng.sample_uniform((0, 0.7), image)
        log_scale = rng.sample_uniform(self.slope, image) * elevation.minimum(horizon)
        patchiness = rng.sample_uniform(self.patchiness, image)
        log_scale = log_scale + patchiness * rng.sample_smooth_noise(4, image)
        foreground = (3 * (rng.sample_smooth_noise(6, image) - elevation - 1.4)).sigmoid()
        log_scale = log_scale - rng.sample_uniform((-0.2, 0.9), image).relu() * foreground
        transmission = (-rng.sample_log_uniform(self.optical_depth, image) * log_scale.exp()).exp()
        # Airlight is blue or yellow far more often than green or magenta.
        warmth, green = rng.normal(2, len(image), 1, 1, 1) * rng.sample_uniform(self.tint, image)
        tint = torch.cat([warmth, green / 3, -warmth], 1)
        airlight = (rng.sample_uniform(self.airlight, image) + tint).clamp(max=1)
        return torch.lerp(airlight.expand_as(image), image, transmission)


@dataclass(frozen=True)
class Fog:
    """Haze with a clear foreground: the optical depth rises from `near` at the bottom of the frame
    to `far` at a horizon, except on a few near objects."""

    near: Range = (0, 0.25)
    far: Range = (0.5, 1.2)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        elevation = torch.linspace(0, 1, image.shape[2], device=image.device).flip(0)[:, None]
        perturbation = rng.sample_uniform((0, 0.15), image) * rng.sample_smooth_noise(4, image)
        horizon = rng.sample_uniform((0.4, 0.9), image)
        exponent = rng.sample_uniform((1, 2), image)
        distance = ((elevation + perturbation) / horizon).clamp(0, 1) ** exponent
        object_score = rng.sample_smooth_noise(6, image) - 2 * elevation
        foreground = (8 * (object_score - rng.sample_uniform((0, 1.5), image))).sigmoid()
        near = rng.sample_uniform(self.near, image)
        far = rng.sample_uniform(self.far, image)
        transmission = (-near.lerp(far, distance * (1 - foreground))).exp()
        warmth = rng.sample_uniform((0, 0.05), image) * rng.normal(len(image), 1, 1, 1)
        tint = torch.cat([warmth, 0 * warmth, -warmth], 1)
        airlight = (rng.sample_uniform((0.6, 0.97), image) + tint).clamp(max=1)
        return torch.lerp(airlight.expand_as(image), image, transmission)


@dataclass(frozen=True)
class LowLight:
    """y = x / (g - s (g - 1) x), with `attenuation` g and `shoulder` s, clamped to at most 1.

    With s near 1, highlights stay bright. log g varies across the frame by `unevenness`.
    """

    attenuation: Range = (3, 30)
    shoulder: Range = (0, 1.15)
    unevenness: Range = (0, 0.25)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        log_scale = rng.sample_uniform(self.unevenness, image) * rng.sample_smooth_noise(3, image)
        log_scale = log_scale + 0.04 * rng.normal(len(image), 3, 1, 1)  # A colour cast.
        attenuation = rng.sample_log_uniform(self.attenuation, image) * log_scale.exp()
        shoulder = rng.sample_uniform(self.shoulder, image).clamp(max=1)
        return invert_soft_gain(image, attenuation.clamp(min=1), shoulder)


def apply_soft_gain(image: Tensor, gain: Tensor, shoulder: Tensor) -> Tensor:
    """Return g x / (1 + s (g - 1) x) for `gain` g and `shoulder` s. At s = 1, 1 maps to 1."""
    return gain * image / (1 + shoulder * (gain - 1) * image)


def invert_soft_gain(image: Tensor, gain: Tensor, shoulder: Tensor) -> Tensor:
    """Return x / (g - s (g - 1) x), the inverse of `apply_soft_gain`."""
    return image / (gain - shoulder * (gain - 1) * image.clamp(0, 1))


@dataclass(frozen=True)
class Gamma:
    """y = x^γ on the luminance: for `gamma` above 1, shadows darken and highlights stay."""

    gamma: Range

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        luminance = image.mean(1, keepdim=True).clamp(min=1e-3)
        return image * luminance ** (rng.sample_uniform(self.gamma, image) - 1)


@dataclass(frozen=True)
class Exposure:
    """Brightens an image whose mean is below `level` towards it, preserving black and white."""

    level: Range

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        mean = image.mean((1, 2, 3), keepdim=True) + 0.01
        target = rng.sample_uniform(self.level, image)
        gain = target * (1 - mean) / (mean * (1 - target))
        return apply_soft_gain(image, gain.clamp(1, 6), torch.ones_like(gain))


# The low contrast of an overcast day. The airlight is too dark to be classified as haze.
LOW_CONTRAST = Haze((0.2, 1.5), (0.05, 0.7), (0, 0.04))
