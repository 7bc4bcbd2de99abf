"""A photo with the stages' corrections, which are applied to a region only when it is read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from torch import Tensor

from restorelab.models.scene import Correction
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels, Region, to_float
from restorelab.photo.tensors import to_tensor

Size = tuple[int, int]  # Height and width.


class Residual(NamedTuple):
    """What a stage adds to the photo. It spans the whole photo, at any resolution."""

    planes: tuple[Image.Image, ...]  # Red, green and blue, as floats.
    weight: float = 1

    @classmethod
    def from_array(cls, rgb: Pixels) -> Self:
        """Copy a float32 (H,W,3) array."""
        return cls(tuple(map(Image.fromarray, rgb.transpose(2, 0, 1))))

    @property
    def nbytes(self) -> int:
        return sum(4 * plane.width * plane.height for plane in self.planes)


@dataclass(frozen=True)
class LazyImage:
    """A stage that works on a downsampled copy adds only its residual, which is upsampled on
    demand. The photo keeps its own fine detail, and no full-size float copy is made."""

    photo: Photo
    correction: Correction | None = None  # None if the scene stage does not act.
    residuals: tuple[Residual, ...] = ()

    @property
    def size(self) -> Size:
        return self.photo.size

    @property
    def full_region(self) -> Region:
        return slice(0, self.size[0]), slice(0, self.size[1])

    def get_downsample_factor(self, max_pixels: float) -> float:
        """Return the smallest factor, at least 1, that leaves at most `max_pixels`."""
        return math.sqrt(max(math.prod(self.size) / max_pixels, 1))

    def downsample(self, factor: float) -> Self:
        """Return a float copy that is `factor` times smaller, with the same corrections."""
        height, width = (round(length / factor) for length in self.size)
        if (height, width) == self.size:
            return self
        # One channel at a time, to save memory.
        planes = (Image.fromarray(to_float(c)) for c in self.photo.colour.transpose(2, 0, 1))
        region = slice(0, height), slice(0, width)
        return replace(self, photo=Photo(resample_region(planes, (height, width), region)))

    def add_residual(self, residual: Residual) -> Self:
        return replace(self, residuals=(*self.residuals, residual))

    def read(self, region: Region) -> Tensor:
        """Return `region` with every correction, (1,3,h,w) in 0..1."""
        return self.read_inputs(region)[0]

    def read_inputs(self, region: Region) -> tuple[Tensor, Tensor]:
        """Return the detail network's two (1,3,h,w) inputs for `region`: with the scene stage's
        correction, and without it. Both include the residuals."""
        image = original = to_tensor(self.photo.to_rgb(region))
        if self.correction is not None:
            corner = region[0].start, region[1].start
            image = self.correction.apply(original, self.size, corner).clamp_(0, 1)
        if not self.residuals:
            return image, original
        total = image
        for planes, weight in self.residuals:
            total = total.add(to_tensor(resample_region(planes, self.size, region)), alpha=weight)
        return total.clamp_(0, 1), total + (original - image)


def resample_region(planes: Iterable[Image.Image], size: Size, region: Region) -> Pixels:
    """Return `region` (h,w,C) of the `planes`, as they would be if resized to `size`."""
    rows, columns = region
    shape = columns.stop - columns.start, rows.stop - rows.start
    corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])

    def resample_plane(plane: Image.Image) -> Pixels:
        box = (corners * plane.size / size[::-1]).ravel().tolist()
        return np.asarray(plane.resize(shape, Image.Resampling.BICUBIC, box))

    return np.dstack([*map(resample_plane, planes)])
