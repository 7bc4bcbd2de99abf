"""The decoded photo, and conversions of its pixels between dtypes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from restorelab.photo.metadata.fields import TextFields

Pixels = NDArray[Any]
Region = tuple[slice, slice]  # Rows and columns.
FULL_REGION: Region = (slice(None), slice(None))
BAND_ROWS = 64  # Converting in bands avoids a full-size float copy.


def get_max_value(dtype: DTypeLike) -> int:
    """Return the value of white: the maximum of an integer `dtype`, or 1 for floats."""
    return int(np.iinfo(np.dtype(dtype).name).max) if np.issubdtype(dtype, np.integer) else 1


def to_float(pixels: Pixels) -> NDArray[np.float32]:
    """Return `pixels` scaled to 0..1."""
    return np.divide(pixels, get_max_value(pixels.dtype), dtype=np.float32)


def from_float(values: Pixels, dtype: DTypeLike) -> Pixels:
    """Clip `values` to 0..1, then scale and round them to `dtype`."""
    scaled = values.clip(0, 1) * get_max_value(dtype)
    if np.issubdtype(dtype, np.integer):
        np.rint(scaled, out=scaled)
    return scaled.astype(dtype)


def map_rows(function: Callable[[Pixels], Pixels], pixels: Pixels, dtype: DTypeLike) -> Pixels:
    """Apply a shape-preserving `function` to each band of rows, into an array of `dtype`."""
    output = np.empty(pixels.shape, dtype)
    for top in range(0, len(pixels), BAND_ROWS):
        output[top : top + BAND_ROWS] = function(pixels[top : top + BAND_ROWS])
    return output


def convert_dtype(pixels: Pixels, dtype: DTypeLike) -> Pixels:
    """Return `pixels` rescaled to the range of `dtype`, without a copy if it already matches."""
    if pixels.dtype == dtype:
        return pixels
    return map_rows(lambda rows: from_float(to_float(rows), dtype), pixels, dtype)


def to_pillow(pixels: Pixels) -> Image.Image:
    """Return (H,W,C) `pixels` as an 8-bit Pillow image."""
    pixels = convert_dtype(pixels, np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def encode_srgb(linear: Pixels) -> NDArray[np.float32]:
    """Apply the sRGB transfer function to linear pixels, giving values in 0..1."""
    values = to_float(linear)
    return np.where(values <= 0.0031308, 12.92 * values, 1.055 * values ** (1 / 2.4) - 0.055)


def decode_srgb(encoded: Pixels) -> NDArray[np.float32]:
    """Invert `encode_srgb`, giving linear values in 0..1."""
    values = to_float(encoded)
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


@dataclass(frozen=True, eq=False)
class Photo:
    """Upright pixels with their colour profile and metadata.

    Attributes:
        colour: (H,W,1) or (H,W,3), gamma-encoded: uint8, uint16, or float32 in 0..1.
        alpha: (H,W,1), with the dtype of `colour`.
        profile: The ICC profile that describes `pixels`. None means sRGB.
        exif: The allowlisted EXIF tags.
        notes: Sentences for the diagnosis about how the file was read.
        texts: Author, rights, caption and the other text fields.
        linear_dtype: The source's dtype if it was linear, in which case `pixels` is linear too.
    """

    colour: Pixels
    alpha: Pixels | None = None
    profile: bytes | None = None
    exif: Image.Exif = field(default_factory=Image.Exif)
    notes: tuple[str, ...] = ()
    texts: TextFields = field(default_factory=dict)
    linear_dtype: np.dtype[Any] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.colour.shape[0], self.colour.shape[1]

    @property
    def pixels(self) -> Pixels:
        """(H,W,C) in the source's encoding, with the alpha channel last if there is one."""
        colour = self.colour
        if (dtype := self.linear_dtype) is not None:
            colour = map_rows(lambda rows: from_float(decode_srgb(rows), dtype), colour, dtype)
        if self.alpha is None:
            return colour
        return np.dstack([colour, convert_dtype(self.alpha, colour.dtype)])

    def encode_gamma(self) -> Self:
        """Gamma-encode a photo whose `colour` is linear. `pixels` keeps its values."""
        return replace(
            self,
            colour=map_rows(encode_srgb, self.colour, np.float32),
            alpha=None if self.alpha is None else to_float(self.alpha),
            linear_dtype=self.colour.dtype,
        )

    def to_rgb(self, region: Region = FULL_REGION) -> NDArray[np.float32]:
        """Return `region` of `colour` as (H,W,3) in 0..1."""
        values = to_float(self.colour[region])
        return values if values.shape[2] == 3 else values.repeat(3, 2)

    def with_rgb(self, rgb: Pixels) -> Self:
        """Return an opaque copy with `rgb`, (H,W,3) in 0..1, in this photo's dtype and channels."""
        values = rgb.mean(2, keepdims=True) if self.colour.shape[2] == 1 else rgb
        return replace(self, colour=from_float(values, self.colour.dtype), alpha=None)

    def blend(self, colour: Pixels, strength: float) -> Self:
        """Interpolate from `self.colour` (`strength` 0) to `colour` (1) of the same shape."""
        if strength == 1:
            return replace(self, colour=colour)
        blended = np.empty(colour.shape, colour.dtype)
        for top in range(0, len(blended), BAND_ROWS):
            rows = slice(top, top + BAND_ROWS)
            start = to_float(self.colour[rows])
            end = to_float(colour[rows])
            blended[rows] = from_float(start + np.float32(strength) * (end - start), blended.dtype)
        return replace(self, colour=blended)

    def crop(self, region: Region) -> Self:
        """Return a copy of `region`."""
        alpha = None if self.alpha is None else self.alpha[region].copy()
        return replace(self, colour=self.colour[region].copy(), alpha=alpha)

    def resize(self, height: int, width: int) -> Self:
        """Return an 8-bit copy, resampled bilinearly."""

        def resize_pixels(pixels: Pixels) -> Pixels:
            image = to_pillow(pixels).resize((width, height), Image.Resampling.BILINEAR, None, 3)
            return np.atleast_3d(np.array(image))

        alpha = None if self.alpha is None else resize_pixels(self.alpha)
        return replace(self, colour=resize_pixels(self.colour), alpha=alpha)

    def resize_to_fit(self, max_size: int) -> Self:
        """Return this photo, or a downsampled copy if a dimension exceeds `max_size`."""
        scale = max_size / max(self.size)
        return self if scale >= 1 else self.resize(*(max(round(n * scale), 1) for n in self.size))
