"""Writes a reduced copy of the training data, small enough to send to a GPU host."""

from pathlib import Path
from random import Random

import imagecodecs
from rich.progress import track

from restorelab.atomic import write_bytes_atomic
from restorelab.models.config import DetailConfig
from restorelab.photo import Photo
from restorelab.photo.listing import list_photos
from restorelab.photo.photo import Pixels
from train.data.layouts import discover_pairs
from train.data.photos import get_stored_thumbnail_size, read_rgb
from train.errors import TrainingError
from train.recipe import Recipe

JPEG_QUALITY = 93
THUMBNAIL_QUALITY = 97  # Ringing would darken the darkest pixels, which indicate haze.


def pack_training_set(
    root: Path, output: Path, max_bytes: int, recipe: Recipe | None = None
) -> tuple[int, int]:
    """Copy an equal fraction of each training and validation dataset, within `max_bytes`.

    Returns the file count and their total size. The layout is kept, so recipes need no change.
    Given a `recipe`, only its datasets are copied; for a scene stage, as thumbnails.
    """
    if output.exists() and any(output.iterdir()):
        raise TrainingError(f"{output} is not empty; pack into a new directory.")
    directories = sorted(
        path for split in ("train", "validate") for path in root.glob(f"{split}/*") if path.is_dir()
    )
    thumbnail_size = None
    if recipe:
        named = [*recipe.train.model_dump().values(), *recipe.validation.model_dump().values()]
        directories = sorted({root / name for names in named for name in names})
        if not isinstance(recipe.network_config, DetailConfig):
            thumbnail_size = get_stored_thumbnail_size(recipe.stages[-1].patch)
    if not directories:
        raise TrainingError(f"There are no training sets in {root}.")
    queue: list[tuple[float, tuple[Path, ...]]] = []
    for directory in directories:
        groups: list[tuple[Path, ...]] = [*discover_pairs(directory)]
        groups = groups or [(path,) for path in list_photos(directory)]
        Random(0).shuffle(groups)
        queue += [(i / len(groups), group) for i, group in enumerate(groups)]

    file_count = 0
    total_bytes = 0
    for quantile, group in track(sorted(queue), "Packing"):
        files = dict(
            _reencode_photo(path, thumbnail_size, is_input=path != group[-1]) for path in group
        )
        group_bytes = sum(map(len, files.values()))
        if total_bytes + group_bytes > max_bytes:
            if quantile == 0:
                raise TrainingError(
                    f"{max_bytes / 1e6:g} MB is too small for one photo of each dataset."
                )
            break
        for path, content in files.items():
            write_bytes_atomic(output / path.relative_to(root), content)
        file_count += len(files)
        total_bytes += group_bytes
    return file_count, total_bytes


def _reencode_photo(path: Path, thumbnail_size: int | None, is_input: bool) -> tuple[Path, bytes]:
    """Return the new path and content. A pair's input is lossless, to preserve its noise."""
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    if is_jpeg and not thumbnail_size:
        return path, path.read_bytes()
    pixels: Pixels = read_rgb(path).numpy()
    pixels = (
        Photo(pixels).resize(thumbnail_size, thumbnail_size).colour if thumbnail_size else pixels
    )
    quality = THUMBNAIL_QUALITY if thumbnail_size else JPEG_QUALITY
    jpeg = imagecodecs.jpeg8_encode(pixels, quality, subsampling="444", optimize=True)
    needs_lossless = is_input and not is_jpeg
    # Drawings compress better losslessly, which their PNG size reveals.
    if needs_lossless or (not is_jpeg and path.stat().st_size < 2 * len(jpeg)):
        webp = imagecodecs.webp_encode(pixels, 20, lossless=True, method=2)
        return path.with_suffix(".webp"), bytes(webp)
    return path.with_suffix(".jpg"), bytes(jpeg)
