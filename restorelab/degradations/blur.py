"""Motion blur and defocus."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from restorelab.degradations.filters import convolve_normalised, make_offset_grid
from restorelab.degradations.sampler import RandomSampler, Range

TRAJECTORY_POINTS = 64
KERNEL_RADIUS = 16


@dataclass(frozen=True)
class MotionBlur:
    """y = k * x, where k is a random camera trajectory of about `length` pixels.

    `curvature` scales the turn at each point, in radians. With `unevenness`, in 0..1,
    parts of the frame move less by that fraction, and some in another direction.
    """

    length: Range = (4, 36)
    curvature: Range = (0, 0.55)
    unevenness: Range | None = None
    # Clamped to 1..2.2. A sensor integrates linear light (2.2); averaged video frames do not (1).
    gamma: Range = (-2, 4)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        batch_size = len(image)
        trajectory = self._sample_trajectory(batch_size, rng)
        _, offsets = make_offset_grid(KERNEL_RADIUS, image.device)
        sigma = rng.uniform((0.35, 0.9), batch_size, 1, 1)
        gamma = rng.sample_uniform(self.gamma, image).clamp(1, 2.2)
        linear = image.clamp(min=0) ** gamma

        def blur_along(points: Tensor) -> Tensor:
            exponent = -((points[..., None] - offsets) / sigma).square() / 2
            rows, columns = exponent.clamp(min=-30).exp()
            return convolve_normalised(linear, (rows.mT @ columns)[:, None])

        blurred = blur_along(trajectory)
        if self.unevenness:
            angle = 1.5 * rng.uniform((-1, 1), batch_size, 1) ** 3
            perpendicular = torch.stack([trajectory[1], -trajectory[0]])
            rotated = trajectory * angle.cos() + perpendicular * angle.sin()
            less_blurred = blur_along(rotated * (1 - rng.uniform(self.unevenness, batch_size, 1)))
            steepness = rng.sample_uniform((3, 12), image)
            mask = (steepness * (rng.sample_smooth_noise(3, image) - 0.2)).sigmoid()
            blurred = blurred.lerp(less_blurred, mask)
        return blurred.clamp(min=0) ** (1 / gamma)

    def _sample_trajectory(self, batch_size: int, rng: RandomSampler) -> Tensor:
        """Return (y, x) offsets, (2, B, TRAJECTORY_POINTS), that fit within KERNEL_RADIUS."""
        shape = batch_size, TRAJECTORY_POINTS
        turns = rng.normal(*shape) + rng.uniform((-0.3, 0.3), batch_size, 1)
        turns = turns * rng.uniform(self.curvature, batch_size, 1)
        heading = rng.uniform((0, math.tau), batch_size, 1) + turns.cumsum(1)
        min_length, max_length = self.length
        speed = (rng.uniform((0, 0.25), batch_size, 1) * rng.normal(*shape).cumsum(1)).softmax(1)
        speed = speed * rng.uniform((0, 1), batch_size, 1).pow(1.5).mul(max_length - min_length)
        speed = speed + min_length / TRAJECTORY_POINTS
        points = torch.stack([speed * heading.sin(), speed * heading.cos()]).cumsum(2)
        points = points - points.mean(2, keepdim=True)  # A centred kernel does not shift the image.
        return points / (points.abs().amax((0, 2), keepdim=True) / (KERNEL_RADIUS - 1)).clamp(min=1)


@dataclass(frozen=True)
class Defocus:
    """y = k * x, where k is a soft-edged disc of `radius` pixels."""

    radius: Range = (1.2, 3.6)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        y, x = make_offset_grid(math.ceil(self.radius[1]) + 3, image.device)
        radius = rng.sample_uniform(self.radius, image)
        edge_width = rng.sample_uniform((0.2, 0.6), image)
        return convolve_normalised(image, ((radius - torch.hypot(y, x)) / edge_width).sigmoid())
