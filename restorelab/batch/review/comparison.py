"""How much a photo changed, and small images that show it."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from restorelab.photo import Photo
from restorelab.photo.photo import BAND_ROWS, Region, to_float, to_pillow

OVERVIEW_SIZE = 640
CROP_CELLS = (4, 5)  # The crop's height and width, in cells of BAND_ROWS pixels square.
JPEG_QUALITY = 92  # High enough, without chroma subsampling, to keep the noise visible.
BACKGROUND_COLOR = "gray"


class ImagePair(NamedTuple):
    title: str  # Empty for the whole photo.
    size: tuple[int, int]  # Height and width.
    before: bytes  # A JPEG file whose only metadata is the colour profile.
    after: bytes


class Comparison(NamedTuple):
    change: float  # The RMS difference of the visible pixels, in 0..1.
    image_pairs: tuple[ImagePair, ...]


def compare_photos(before: Photo, after: Photo) -> Comparison:
    """Compare two photos of one size.

    Downsampling hides noise and rain, so a photo above OVERVIEW_SIZE also gets a crop at 100%.
    """
    cell_errors, visible_count = _sum_squared_errors(before, after)
    pairs = [_encode_pair("", *(photo.resize_to_fit(OVERVIEW_SIZE) for photo in (before, after)))]
    if max(before.size) > OVERVIEW_SIZE:
        region = _find_most_changed_region(cell_errors)
        pairs.append(_encode_pair(" at 100%", before.crop(region), after.crop(region)))
    return Comparison(math.sqrt(cell_errors.sum() / max(visible_count, 1)), tuple(pairs))


def _sum_squared_errors(before: Photo, after: Photo) -> tuple[np.ndarray, float]:
    """Return each cell's squared error and the pixel count, both weighted by opacity."""
    height, width = before.size
    rows = []
    visible_count = 0.0 if before.alpha is not None else float(height * width)
    for top in range(0, height, BAND_ROWS):
        band = slice(top, top + BAND_ROWS)
        difference = to_float(after.colour[band]) - to_float(before.colour[band])
        if before.alpha is not None:
            opacity = to_float(before.alpha[band])
            difference *= np.sqrt(opacity)
            visible_count += float(opacity.sum())
        column_errors = np.square(difference).sum(0).mean(1, dtype=np.float64)
        rows.append(np.add.reduceat(column_errors, range(0, width, BAND_ROWS)))
    return np.array(rows), visible_count


def _find_most_changed_region(cell_errors: np.ndarray) -> Region:
    row_count, column_count = map(min, CROP_CELLS, cell_errors.shape)
    windows = np.lib.stride_tricks.sliding_window_view(cell_errors, (row_count, column_count))
    row, column = divmod(int(windows.sum((2, 3)).argmax()), windows.shape[1])
    return (
        slice(row * BAND_ROWS, (row + row_count) * BAND_ROWS),
        slice(column * BAND_ROWS, (column + column_count) * BAND_ROWS),
    )


def _encode_pair(title: str, before: Photo, after: Photo) -> ImagePair:
    return ImagePair(title, before.size, _encode_jpeg(before), _encode_jpeg(after))


def _encode_jpeg(photo: Photo) -> bytes:
    image = to_pillow(photo.colour)
    if photo.alpha is not None:
        background = Image.new(image.mode, image.size, BACKGROUND_COLOR)
        image = Image.composite(image, background, to_pillow(photo.alpha))
    # `colour` is gamma-encoded, so a linear file's profile does not describe it.
    profile = photo.profile if photo.linear_dtype is None else None
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0, icc_profile=profile)
    return file.getvalue()
