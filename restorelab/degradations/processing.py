"""Processing that cameras and editors apply after capture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations.filters import convolve_normalised, make_gaussian_kernel
from restorelab.degradations.sampler import Degradation, RandomSampler, Range


def quantise(image: Tensor) -> Tensor:
    """Clamp `image` to 0..1 and round it to 8-bit levels."""
    return (image.clamp(0, 1) * 255).round() / 255


@dataclass(frozen=True)
class Enlargement:
    """Upsamples the image's centre by `factor`, to be as soft as a full-resolution photo."""

    factor: Range = (1.1, 2.0)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        affine = torch.eye(2, 3, device=image.device) / rng.sample_uniform(self.factor, image)[:, 0]
        grid = F.affine_grid(affine, list(image.shape), align_corners=False)
        return F.grid_sample(image, grid, "bicubic", "border", align_corners=False)


@dataclass(frozen=True)
class Sharpening:
    """y = x + a (x - k * x): an unsharp mask of `amount` a, which leaves halos around edges."""

    amount: Range = (0.2, 1.5)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        blurred = convolve_normalised(
            image, make_gaussian_kernel(rng.sample_uniform((0.6, 1.6), image), 4)
        )
        return image + rng.sample_uniform(self.amount, image) * (image - blurred)


@dataclass(frozen=True)
class RandomMask:
    """Applies `degradation` within a random region only, as in a collage or a brightened shadow."""

    degradation: Degradation

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        noise = rng.sample_smooth_noise(2, image)
        std, mean = torch.std_mean(noise, (2, 3), correction=0, keepdim=True)
        threshold = mean + rng.sample_uniform((0, 1.1), image) * std
        mask = (rng.sample_log_uniform((5, 100), image) * (noise - threshold)).sigmoid()
        return image.lerp(self.degradation(image, rng), mask)


@dataclass(frozen=True)
class FlatBackground:
    """Fills all but a superellipse, of `size` relative to the frame, with black, white or grey.

    It imitates a lit object, a scan or a framed picture, which is neither dark nor hazy.
    """

    size: Range = (0.25, 1.0)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        exponent = rng.sample_log_uniform((2, 30), image)
        size = rng.sample_uniform(self.size, image)

        def sample_axis_term(coordinates: Tensor) -> Tensor:
            offset = (coordinates - rng.sample_uniform((-0.2, 0.2), image)).abs()
            return (offset / size / rng.sample_uniform((0.7, 1.4), image)) ** exponent

        y, x = (torch.linspace(-1, 1, count, device=image.device) for count in image.shape[2:])
        is_inside = sample_axis_term(y[:, None]) + sample_axis_term(x) < 1
        return image.where(is_inside, rng.sample_uniform((-1.5, 2), image).clamp(0, 1))


@dataclass(frozen=True)
class RandomShift:
    """Applies `degradation` at an offset of 0-7 pixels, as if the image were cropped afterwards."""

    degradation: Degradation

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        height, width = image.shape[2:]
        # Index tensors, unlike slices, need no synchronisation with the device.
        top, left = rng.uniform((0, 8), 2).long()
        rows = torch.arange(height + 8, device=image.device)
        columns = torch.arange(width + 8, device=image.device)
        padded = image.index_select(2, (rows - top).clamp(0, height - 1))
        padded = padded.index_select(3, (columns - left).clamp(0, width - 1))
        degraded = self.degradation(padded, rng)
        return degraded.index_select(2, rows[:height] + top).index_select(3, columns[:width] + left)
