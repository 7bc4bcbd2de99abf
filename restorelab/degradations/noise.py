"""White, correlated and impulse noise. Each `sigma` is a standard deviation in 8-bit levels."""

import math
from dataclasses import dataclass

from torch import Tensor

from restorelab.degradations.filters import convolve_valid, make_gaussian_kernel
from restorelab.degradations.sampler import RandomSampler, Range


@dataclass(frozen=True)
class GaussianNoise:
    """y = x + n, with n ~ N(0, σ²)."""

    sigma: Range = (4, 54)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        return image + rng.sample_uniform(self.sigma, image) / 255 * rng.normal(*image.shape)


@dataclass(frozen=True)
class CameraNoise:
    """y = x + σ(x) (k * n): signal-dependent noise, correlated between pixels and channels as after
    demosaicing and resizing. `grain_size` is the σ of the Gaussian k, in pixels."""

    sigma: Range = (3, 28)
    grain_size: Range = (0.3, 1.0)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        grain_size = rng.sample_uniform(self.grain_size, image)
        mixing_angle = rng.sample_uniform((0.1, math.pi / 2), image)
        luma = _sample_correlated_noise(image, 1, grain_size, rng)
        chroma_grain_size = grain_size * rng.sample_uniform((1, 1.8), image)
        chroma = _sample_correlated_noise(image, 3, chroma_grain_size, rng)
        noise = mixing_angle.cos() * luma + mixing_angle.sin() * chroma
        signal = image.clamp(min=0) + 0.02
        exponent = rng.sample_uniform((-0.2, 0.5), image)
        modulation = (signal / signal.mean((1, 2, 3), keepdim=True)) ** exponent
        return image + rng.sample_log_uniform(self.sigma, image) / 255 * modulation * noise


@dataclass(frozen=True)
class Grain:
    """The residual of in-camera denoising: fine and coarse luma noise, and coarse chroma noise,
    usually strongest in the shadows."""

    sigma: Range = (2, 11)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        def sample_layer(channels: int, size: Range, weight: Range) -> Tensor:
            grain_size = rng.sample_log_uniform(size, image)
            layer = _sample_correlated_noise(image, channels, grain_size, rng, radius=8)
            return rng.sample_uniform(weight, image) * layer

        chroma = sample_layer(3, (0.6, 3), (0.1, 1.3))
        luma = sample_layer(1, (0.3, 1.1), (0.5, 1)) + sample_layer(1, (1.2, 3), (0, 0.45))
        noise = luma + chroma - chroma.mean(1, keepdim=True)
        signal = image.mean(1, keepdim=True).clamp(min=0) + 0.08
        modulation = (signal / 0.4) ** rng.sample_uniform((-0.6, 0.2), image)
        return image + rng.sample_log_uniform(self.sigma, image) / 255 * modulation * noise


@dataclass(frozen=True)
class ImpulseNoise:
    """Replaces a fraction `density` of the pixels, or in 40% of the images of each channel's.

    The new values are 0 or 1 (salt and pepper), or in 20% of the images uniform in 0..1.
    """

    density: Range = (0.002, 0.08)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        draws = rng.uniform((0, 1), 2, *image.shape)
        selector, values = draws.where(rng.sample_bernoulli(0.4, image), draws[:, :, :1])
        is_salt = values < rng.sample_uniform((-0.1, 1.3), image)
        values = values.where(rng.sample_bernoulli(0.2, image), is_salt.to(image.dtype))
        return values.where(selector < rng.sample_log_uniform(self.density, image), image)


def _sample_correlated_noise(
    image: Tensor, channels: int, grain_size: Tensor, rng: RandomSampler, radius: int = 4
) -> Tensor:
    """Return unit-variance noise (B,channels,H,W), filtered by a Gaussian of σ = `grain_size`."""
    batch_size, _, height, width = image.shape
    kernel = make_gaussian_kernel(grain_size, radius)
    kernel = kernel / kernel.square().sum((2, 3), keepdim=True).sqrt()
    white_noise = rng.normal(batch_size, channels, height + 2 * radius, width + 2 * radius)
    return convolve_valid(white_noise, kernel)
