"""Sparse rain streaks and dense rain. Each `length` and `width` is a streak's, in pixels."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations.filters import convolve, convolve_valid, make_offset_grid
from restorelab.degradations.processing import Enlargement, Sharpening
from restorelab.degradations.sampler import RandomSampler, Range
from restorelab.degradations.tone import LOW_CONTRAST


@dataclass(frozen=True)
class Rain:
    """y = x + f (k * p): impulses p of random brightness on a fraction `density` of the pixels,
    convolved with a line kernel k and modulated by noise f."""

    density: Range = (0.003, 0.016)
    brightness: Range = (0.05, 0.24)
    length: Range = (20, 70)
    width: Range = (0.42, 0.95)
    tilt_degrees: Range = (-33, 33)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        batch_size, _, height, width = image.shape
        radius = math.ceil(self.length[1] * 0.6)
        # Layers from long streaks to drops, so that the streaks of one image differ.
        length_scales = image.new_tensor([1, 0.85, 0.65, 0.4, 0.15])[:, None, None]
        layer_count = len(length_scales)

        def sample_jitter(limit: float) -> Tensor:
            return rng.uniform((-limit, limit), batch_size, layer_count, 1, 1)

        tilt = rng.sample_uniform(self.tilt_degrees, image).deg2rad() + sample_jitter(0.05)
        length = rng.sample_uniform(self.length, image) * length_scales * (1 + sample_jitter(0.3))
        thickness = rng.sample_log_uniform(self.width, image) * sample_jitter(0.4).exp()
        shift = sample_jitter(0.5)
        falloff = rng.sample_log_uniform((1.5, 6), image)
        kernels, position = _make_line_kernels(radius, tilt, length, thickness, shift, falloff)
        amplitude = sample_jitter(0.6)
        phase = 6 * sample_jitter(1) * position + sample_jitter(math.pi)
        kernels = kernels * (1 + amplitude * phase.sin())

        padded_size = height + 2 * radius, width + 2 * radius
        uniform = rng.uniform((1e-9, 1), batch_size, layer_count, *padded_size)
        density = rng.sample_log_uniform(self.density, image) / layer_count * (1 + sample_jitter(1))
        streaks = convolve_valid(_make_impulses(uniform, density), kernels).sum(1, keepdim=True)
        streaks = (streaks - rng.sample_uniform((0, 0.15), image)).relu()
        noise = rng.normal(batch_size, 1, height // 8 + 2, width // 3 + 2)
        noise = F.interpolate(noise, (height, width), mode="bilinear")
        modulation = (rng.sample_uniform((0, 0.4), image) * noise).exp()
        return image + rng.sample_log_uniform(self.brightness, image) * modulation * streaks


@dataclass(frozen=True)
class HeavyRain:
    """y = x + v (r - median r): dense layers r of short streaks and drops, as cameras record rain.

    The median of r is haze, which is the scene stage's task. The visibility v, scaled by
    `contrast`, is greatest in front of dark and distant objects.
    """

    contrast: Range = (0.022, 0.11)
    density: Range = (0.02, 3)
    length: Range = (4, 42)
    width: Range = (0.33, 1.5)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        foreground = _sample_foreground_mask(image, rng)  # Drawn first, as in `Foreground`.
        rain = _warp_horizontally(self._sample_streaks(image, rng), rng)
        rain = rain - rain.flatten(1).median(1).values[:, None, None, None]
        noise_std = rng.sample_uniform((0, 0.25), image) * (1 + rain.abs())
        rain = rain + noise_std * rng.normal(*rain.shape)
        rain = _normalise_variance(Sharpening((-0.5, 2.5))(rain, rng))
        visibility = _sample_visibility(image, foreground, rng)
        return image + rng.sample_log_uniform(self.contrast, image) * visibility * rain

    def _sample_streaks(self, image: Tensor, rng: RandomSampler) -> Tensor:
        """Return the weighted sum of the layers, (B,1,H,W)."""
        batch_size, _, height, width = image.shape
        radius = math.ceil(self.length[1] * 0.7)
        # The columns are far rain, three layers in focus, near rain out of focus, and splashes.
        length_scales, width_scales, density_scales, weights = image.new_tensor(
            [
                [0.5, 0.8, 1, 1.2, 1.7, 0.12],
                [0.9, 1, 1, 1, 2.2, 1.2],
                [3, 1, 0.5, 0.25, 0.1, 0.25],
                [0.7, 1, 1, 1, 0.6, 0.4],
            ]
        )[:, :, None, None]
        layer_count = len(weights)

        def sample_jitter(limit: Tensor | float) -> Tensor:
            return limit * rng.uniform((-1, 1), batch_size, layer_count, 1, 1)

        mean_tilt = rng.sample_uniform((-0.7, 0.7), image) * rng.sample_uniform((0.2, 1), image)
        tilt = mean_tilt + sample_jitter(rng.sample_log_uniform((0.02, 0.25), image))
        length = rng.sample_log_uniform(self.length, image) * length_scales
        length = (length * sample_jitter(0.3).exp()).clamp(min=1.5)
        thickness = rng.sample_log_uniform(self.width, image) * width_scales
        thickness = thickness * sample_jitter(0.25).exp()
        shift = sample_jitter(0.5)
        falloff = 4 + sample_jitter(2.5)
        kernels, _ = _make_line_kernels(radius, tilt, length, thickness, shift, falloff)
        # A falling drop oscillates, so its brightness varies along the streak.
        noise = rng.normal(batch_size, layer_count, radius, 1)
        noise = F.interpolate(noise, (2 * radius + 1, 1), mode="bilinear")
        kernels = kernels * (rng.sample_uniform((0, 0.9), image) * noise).exp()

        padded_size = height + 2 * radius, width + 2 * radius
        uniform = rng.uniform((1e-9, 1), batch_size, layer_count, *padded_size)
        density = rng.sample_log_uniform(self.density, image) * density_scales / 3
        impulses = _make_impulses(uniform, density) ** rng.sample_uniform((0.7, 1.5), image)
        layers = _normalise_variance(convolve_valid(impulses, kernels))
        return (layers * weights * sample_jitter(0.9).exp()).sum(1, keepdim=True)


@dataclass(frozen=True)
class Foreground:
    """Composites a sharp region of the image, rotated by 180°, over a soft, low-contrast copy.

    Given the same draws, `HeavyRain` is attenuated in that region, as real rain is on near objects.
    """

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        foreground = _sample_foreground_mask(image, rng)
        background = LOW_CONTRAST(Enlargement((1, 2))(image, rng), rng)
        return background.lerp(image.flip(2, 3), foreground)


def _sample_foreground_mask(image: Tensor, rng: RandomSampler) -> Tensor:
    """Return a mask (B,1,H,W) with a sharp, irregular edge, covering none to most of the image."""
    noise = rng.sample_smooth_noise(3, image) + 0.15 * rng.sample_smooth_noise(12, image)
    noise = noise + rng.sample_uniform((-1.6, 0.7), image)
    return (rng.sample_log_uniform((10, 60), image) * noise).sigmoid()


def _sample_visibility(image: Tensor, foreground: Tensor, rng: RandomSampler) -> Tensor:
    """Return the gain of the rain at each pixel, (B,3,H,W)."""
    # A random projection of the colours selects objects to treat as near, with little rain.
    projection = (image * rng.normal(len(image), 3, 1, 1)).sum(1, keepdim=True)
    projection = projection - projection.mean((2, 3), keepdim=True)
    projection = _normalise_variance(convolve(projection, image.new_ones(1, 1, 7, 7)))
    near_mask = (4 * (projection + rng.sample_smooth_noise(3, image) - 0.5)).sigmoid()
    visibility = 1 - rng.sample_uniform((-0.5, 0.9), image).relu() * near_mask
    visibility = visibility * (1 - rng.sample_uniform((0.5, 1.3), image).clamp(max=1) * foreground)
    log_variation = rng.sample_uniform((0, 0.4), image) * rng.sample_smooth_noise(4, image)
    visibility = visibility * log_variation.exp()
    drop_colour = 1.5 + 0.06 * rng.normal(len(image), 3, 1, 1)
    return visibility * (drop_colour - rng.sample_uniform((0.6, 1.6), image) * image)


def _make_line_kernels(
    radius: int, tilt: Tensor, length: Tensor, thickness: Tensor, shift: Tensor, falloff: Tensor
) -> tuple[Tensor, Tensor]:
    """Return soft line kernels, and each pixel's position along its line, whose ends are at ±1.

    `tilt` is in radians, `shift` is across the line, and a larger `falloff` makes the ends sharper.
    """
    y, x = make_offset_grid(radius, tilt.device)
    along = (y * tilt.cos() + x * tilt.sin()) / (length / 2)
    across = (x * tilt.cos() - y * tilt.sin() + shift) / thickness
    return (-1.5 * along.abs() ** falloff - across.square() / 2).clamp(min=-30).exp(), along


def _make_impulses(uniform: Tensor, density: Tensor) -> Tensor:
    """Map `uniform` noise in 0..1 to exponential values at a fraction `density`, else to 0."""
    return (density / uniform).clamp(1, 100).log()


def _warp_horizontally(planes: Tensor, rng: RandomSampler) -> Tensor:
    """Displace each pixel by a small random offset in x, so that no two streaks are identical."""
    width = planes.shape[3]
    offset = rng.sample_uniform((0, 1.2), planes) * rng.sample_smooth_noise(5, planes)
    offset = offset + rng.sample_uniform((0, 0.3), planes) * rng.normal(*planes.shape)
    x = torch.arange(width, device=planes.device) + offset
    left, right = (planes.gather(3, (x.floor().long() + i) % width) for i in (0, 1))
    return left.lerp(right, x % 1)


def _normalise_variance(planes: Tensor) -> Tensor:
    variance = (planes - planes.mean((2, 3), keepdim=True)).square().mean((2, 3), keepdim=True)
    return planes / (variance + 1e-4).sqrt()
