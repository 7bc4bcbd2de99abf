"""The seeded random sampler, and the type of a degradation."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

Range = tuple[float, float]


class RandomSampler:
    """Draws seeded random tensors on one device.

    The `sample_` methods take their batch size, and any spatial size, from a (B,C,H,W) `batch`.
    """

    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, bounds: Range, *shape: int) -> Tensor:
        """Return a tensor of `shape` that is uniform within `bounds`."""
        return torch.empty(shape, device=self.device).uniform_(*bounds, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        """Return a standard normal tensor of `shape`."""
        return torch.randn(shape, device=self.device, generator=self.generator)

    def sample_uniform(self, bounds: Range, batch: Tensor) -> Tensor:
        """Return one value per image, (B,1,1,1), uniform within `bounds`."""
        return self.uniform(bounds, len(batch), 1, 1, 1)

    def sample_log_uniform(self, bounds: Range, batch: Tensor) -> Tensor:
        """Return one value per image, (B,1,1,1), log-uniform within positive `bounds`."""
        return self.sample_uniform((math.log(bounds[0]), math.log(bounds[1])), batch).exp()

    def sample_bernoulli(self, probability: float, batch: Tensor) -> Tensor:
        """Return one boolean per image, (B,1,1,1), true with `probability`."""
        return self.sample_uniform((0, 1), batch) < probability

    def sample_smooth_noise(self, grid_size: int, batch: Tensor) -> Tensor:
        """Return normal noise on a `grid_size`² grid, upsampled bicubically to (B,1,H,W)."""
        # Upsampling by two matrix products is many times faster than interpolating every pixel.
        identity = torch.eye(grid_size, device=self.device)[None, None]
        row_weights, column_weights = (
            F.interpolate(identity, (size, grid_size), mode="bicubic")[0, 0]
            for size in batch.shape[2:]
        )
        return row_weights @ self.normal(len(batch), 1, grid_size, grid_size) @ column_weights.T

    @contextmanager
    def preserve_state(self) -> Iterator[None]:
        """Restore the generator's state on exit, so that the block's draws are repeated."""
        state = self.generator.get_state()
        yield
        self.generator.set_state(state)


Degradation = Callable[[Tensor, RandomSampler], Tensor]
