"""Input photos of standard sizes."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from restorelab.examples import EXAMPLES
from restorelab.photo import Photo, read_photo

# Height and width, chosen independently of the tile size.
SIZES = {
    "0.2 MP": (375, 500),
    "1 MP": (867, 1153),
    "2.4 MP": (1265, 1897),
    "12 MP": (3024, 4032),
    "24 MP": (4000, 6000),
    "100 MP": (8736, 11648),
}


def make_mosaic(path: Path, size: str) -> Photo:
    """Repeat the photo at `path` to `SIZES[size]`, which keeps its detail, unlike upsampling."""
    height, width = SIZES[size]
    tile = read_photo(path).colour
    repeats = math.ceil(height / tile.shape[0]), math.ceil(width / tile.shape[1]), 1
    return Photo(np.tile(tile, repeats)[:height, :width])


def save_jpeg(photo: Photo, path: Path) -> Path:
    Image.fromarray(photo.colour).save(path, quality=92)
    return path


def write_example(directory: Path, size: str, example_index: int = 0) -> Path:
    """Write a JPEG mosaic of a degraded example, by default the noisy one, and return its path."""
    mosaic = make_mosaic(EXAMPLES[example_index].degraded, size)
    return save_jpeg(mosaic, directory / f"{size} {example_index}.jpg")
