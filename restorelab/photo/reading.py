"""Reads files, Pillow images and arrays as `Photo`s."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from restorelab.errors import PhotoError
from restorelab.photo.colour import is_linear_profile
from restorelab.photo.decoders import Decoder, PillowDecoder, open_decoder
from restorelab.photo.floats import clip_to_unit_range
from restorelab.photo.header import ImageHeader
from restorelab.photo.metadata.extraction import extract_metadata
from restorelab.photo.photo import Photo, Pixels, get_max_value
from restorelab.photo.validation import check_file_size, check_pixel_count, translate_errors
from restorelab.photo.worker import POOL

PhotoSource = str | os.PathLike[str] | Image.Image | Pixels | Photo


def read_photo(source: PhotoSource) -> Photo:
    """Return `source` as a `Photo`. A path is decoded in a worker process.

    Args:
        source: A path, a Pillow image, a `Photo`, or an (H,W) or (H,W,1..4) array of uint8,
            uint16 or floats in 0..1.

    Raises:
        PhotoError: For any failure, including a decoder's crash or timeout.
    """
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        with _prefix_errors("the array"):
            return _convert_array(source)
    if isinstance(source, Image.Image):
        with _prefix_errors("the image"):
            check_pixel_count(*source.size)
            return _decode_photo(PillowDecoder(source))
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with _prefix_errors(path.name):
            check_file_size(path)
            return POOL.run(_read_file, path.absolute())
    raise PhotoError(f"Expected a path, a PIL image or a NumPy array, not {type(source).__name__}.")


def read_trusted_photo(path: Path) -> Photo:
    """Like `read_photo`, but decode in the calling thread. Use it for data sets, never uploads.

    Concurrency, time and memory are unbounded, and a decoder's crash terminates the process.
    """
    with _prefix_errors(path.name):
        check_file_size(path)
        return _read_file(path)


@contextmanager
def open_file(path: Path) -> Iterator[ImageHeader]:
    """Validate a file and yield its header. Errors, also in the block, become `PhotoError`s."""
    with _prefix_errors(path.name):
        check_file_size(path)
        # Native code parses even the headers of several formats, so this needs a worker too.
        yield POOL.run(_read_header, path.absolute())


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        with translate_errors():
            yield
    except PhotoError as error:
        raise PhotoError(f"{name}: {error}.") from error.__cause__


def _read_header(path: Path) -> ImageHeader:
    with translate_errors(), open_decoder(path) as decoder:
        return decoder.get_header()


def _read_file(path: Path) -> Photo:
    with translate_errors(), open_decoder(path) as decoder:
        return _decode_photo(decoder)


def _convert_array(array: Pixels) -> Photo:
    """Validate `array`, normalise its dtype and split off its alpha channel."""
    if array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] not in (1, 2, 3, 4):
        raise PhotoError(f"its shape is {array.shape}, not (H, W) or (H, W, 1 to 4 channels)")
    check_pixel_count(array.shape[1], array.shape[0])
    array = np.atleast_3d(array)
    notes: tuple[str, ...] = ()
    if array.dtype.kind == "f":
        array, notes = clip_to_unit_range(array)
    elif array.dtype.name in ("uint8", "uint16"):
        array = array.astype(array.dtype.name, copy=False)  # Native byte order.
    else:
        raise PhotoError(f"its values are {array.dtype}, not uint8, uint16 or float")
    if array.shape[2] % 2:
        return Photo(array, notes=notes)
    return Photo(array[..., :-1], array[..., -1:], notes=notes)


def _decode_photo(decoder: Decoder) -> Photo:
    decoded = decoder.decode()
    photo = _convert_array(decoded.pixels)
    if decoded.is_inverted:
        photo = replace(photo, colour=get_max_value(photo.colour.dtype) - photo.colour)
    metadata = extract_metadata(decoder.get_metadata_blocks(), decoded.is_transposed)
    photo = replace(
        photo,
        profile=decoder.get_profile(photo.colour.shape[2]),
        exif=metadata.exif,
        texts=metadata.texts,
        notes=(*decoded.notes, *photo.notes, *metadata.notes),
    )
    return photo.encode_gamma() if photo.profile and is_linear_profile(photo.profile) else photo
