"""Prepares two photos for `analysis`: checks that their sizes match, and crops large ones."""

from dataclasses import dataclass

import numpy as np

from analysis import Pair, select_analysis_region
from restorelab.errors import PhotoError
from restorelab.photo.photo import Photo, Region, convert_dtype


@dataclass(frozen=True, eq=False)
class PhotoPair:
    """The same `region` of a degraded photo and its reference, whose size was `full_size`."""

    degraded: Photo
    clean: Photo
    region: Region
    full_size: tuple[int, int]
    degradations: tuple[str, ...] = ()  # Those by which the photos are known to differ.

    @classmethod
    def from_photos(cls, degraded: Photo, clean: Photo, max_size: int) -> "PhotoPair":
        """Crop both photos to at most `max_size` pixels in each dimension."""
        if degraded.size != clean.size:
            sizes = ["{1}×{0}".format(*photo.size) for photo in (degraded, clean)]
            raise PhotoError(
                f"The photo is {sizes[0]} but its reference is {sizes[1]}; "
                "they must be the same size and show the same view."
            )
        dtype = np.promote_types(degraded.colour.dtype, clean.colour.dtype)
        region = select_analysis_region(
            convert_dtype(degraded.colour, dtype), convert_dtype(clean.colour, dtype), max_size
        )
        return cls(degraded.crop(region), clean.crop(region), region, degraded.size)

    def to_pair(self) -> Pair:
        """Return both crops as (H,W,3) floats in 0..1."""
        return Pair(self.degraded.to_rgb(), self.clean.to_rgb())

    @property
    def box(self) -> dict[str, int]:
        """The crop's bounding box, in pixels of the full photo."""
        height, width = self.degraded.size
        rows, columns = self.region
        return {"left": columns.start, "top": rows.start, "width": width, "height": height}

    @property
    def region_description(self) -> str:
        """A sentence that states which region was analysed."""
        if self.degraded.size == self.full_size:
            return "The whole photo was analysed."
        return (
            "A {width}×{height} crop at x = {left}, y = {top} was analysed at full resolution, "
            "because shrinking would erase noise and rain."
        ).format(**self.box)
