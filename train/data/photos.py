"""A dataset of photos: on the device if it fits in memory, and otherwise read on demand."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restorelab.degradations import RandomSampler
from restorelab.photo import read_trusted_photo
from restorelab.photo.photo import convert_dtype

FileGroup = tuple[Path, ...]  # One photo, or an input and its target.


def read_rgb(path: Path) -> Tensor:
    """Return the photo at `path` as (H,W,3) uint8."""
    colour = convert_dtype(read_trusted_photo(path).colour, np.uint8)
    return torch.from_numpy(np.broadcast_to(colour, (*colour.shape[:2], 3)).copy())


def get_stored_thumbnail_size(input_size: int) -> int:
    """Thumbnails are stored larger than the network's `input_size`, so that crops stay sharp."""
    return input_size * 4 // 3


class PhotoRecord(NamedTuple):
    files: FileGroup
    size: tuple[int, int]  # Height and width.
    pixels: Tensor | None  # (H,W,C) uint8, or None if the memory budget was exceeded.


class PhotoDataset:
    """Stores all pixels in one tensor, so that one gather extracts any number of patches."""

    def __init__(
        self,
        items: Sequence[PhotoRecord],
        read_pixels: Callable[[FileGroup], Tensor],
        device: torch.device,
    ) -> None:
        """`read_pixels` is called only if the `pixels` of some item are None."""
        self.files = [item.files for item in items]
        self.read_pixels = read_pixels
        self.device = device
        self.sizes = torch.tensor([item.size for item in items], device=device)
        # The square root of the area favours large photos without excluding small ones.
        self.cumulative_weights = self.sizes.prod(1).double().sqrt().cumsum(0)
        loaded = [item.pixels for item in items if item.pixels is not None]
        self.resident = self._concatenate_pixels(loaded) if len(loaded) == len(items) else None

    def _concatenate_pixels(self, photos: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return all pixels as (N,C), and each photo's offset into them."""
        areas = torch.tensor([photo.shape[0] * photo.shape[1] for photo in photos])
        pixels = torch.cat([photo.flatten(0, 1) for photo in photos])
        return pixels.to(self.device), (areas.cumsum(0) - areas).to(self.device)

    def sample_patches(
        self, count: int, size: int, rng: RandomSampler, flip: bool, transpose: bool = False
    ) -> Tensor:
        """Return (count,C,size,size) random patches in 0..1, with reflection padding.

        `flip` and `transpose` each enable that augmentation with probability 0.5.
        """
        bounds = self.cumulative_weights
        photo_indices = torch.bucketize(rng.uniform((0, 1), count) * bounds[-1], bounds[:-1])
        if self.resident:
            pixels, offsets = self.resident
            offsets = offsets[photo_indices]
        else:
            with ThreadPoolExecutor() as pool:
                files = [self.files[index] for index in photo_indices.tolist()]
                pixels, offsets = self._concatenate_pixels(list(pool.map(self.read_pixels, files)))

        sizes = self.sizes[photo_indices][:, :, None]  # (count, 2, 1)
        coordinates = torch.arange(size, device=self.device).expand(count, 2, size)
        if flip:
            is_flipped = rng.uniform((0, 1), count, 2, 1) < 0.5
            coordinates = torch.where(is_flipped, size - 1 - coordinates, coordinates)
        corner = (rng.uniform((0, 1), count, 2, 1) * (sizes - size + 1)).long()
        last = sizes - 1
        rows, columns = (last - (last - (corner + coordinates).abs()).abs()).clamp(min=0).unbind(1)
        index = (offsets[:, None] + rows * sizes[:, 1])[:, :, None] + columns[:, None, :]
        if transpose:
            index = torch.where(rng.uniform((0, 1), count, 1, 1) < 0.5, index.mT, index)
        patches = pixels.index_select(0, index.flatten()).view(count, size, size, -1)
        return patches.permute(0, 3, 1, 2).contiguous() / 255
