"""Writes `Photo`s as PNG, JPEG and TIFF files."""

import io
import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base

from restorelab.atomic import atomic_write
from restorelab.errors import PhotoError
from restorelab.photo.metadata.exif import EXIF_PREFIX, build_output_exif, serialize_exif
from restorelab.photo.metadata.fields import COMMENT, FIELDS, format_line
from restorelab.photo.metadata.iptc import build_jpeg_segment, serialize_iptc
from restorelab.photo.metadata.resolution import INCH_UNIT, get_dpi
from restorelab.photo.metadata.xmp import serialize_xmp
from restorelab.photo.photo import Photo, Pixels, convert_dtype, get_max_value, to_pillow

FORMAT_BY_SUFFIX = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".tif": "tiff", ".tiff": "tiff"}
# The largest width or height that libjpeg, libpng and TIFF accept.
MAX_DIMENSIONS = {"png": 1_000_000, "jpeg": 65_500, "tiff": 2**32 - 1}
PNG_HEADER_BYTES = 33  # The signature and IHDR.
PNG_LINEAR_GAMMA = struct.pack(">L", 100_000)
JPEG_QUALITY = 95
JPEG_MAX_SEGMENT_BYTES = 65500
THUMBNAIL_SIZE = 160
INCHES_PER_METRE = 1 / 0.0254


@dataclass(frozen=True)
class SaveOptions:
    """Optional metadata for an output file."""

    keep_location: bool = False  # The GPS position, place names and keywords.
    thumbnail: bool = False
    cache_key: str = ""  # The cache key by which a batch recognises an up-to-date result.


class OutputMetadata(NamedTuple):
    """A photo's metadata in each standard that an output format may need."""

    exif: Image.Exif
    text_lines: dict[str, str]  # By key of `FIELDS`.
    xmp: bytes
    iptc: bytes

    @classmethod
    def from_photo(cls, photo: Photo, options: SaveOptions) -> "OutputMetadata":
        texts = {
            name: values
            for name, values in photo.texts.items()
            if options.keep_location or not FIELDS[name].is_location
        }
        return cls(
            build_output_exif(photo.exif, texts, options.keep_location, options.cache_key),
            {name: format_line(FIELDS[name], values) for name, values in texts.items()},
            serialize_xmp(texts),
            serialize_iptc(texts),
        )


def write_photo(photo: Photo, path: Path, options: SaveOptions = SaveOptions()) -> None:
    """Write `photo` atomically, in the format that the extension of `path` names."""
    file_format = FORMAT_BY_SUFFIX.get(path.suffix.lower())
    if file_format is None:
        suffixes = ", ".join(FORMAT_BY_SUFFIX)
        raise PhotoError(f"{path.name}: the extension must be one of {suffixes}.")
    check_output_format(photo, path, file_format, options)
    metadata = OutputMetadata.from_photo(photo, options)
    try:
        with atomic_write(path) as temp_path, temp_path.open("wb") as file:
            if file_format == "tiff":
                _write_tiff(photo, metadata, file)
            else:
                thumbnail = _encode_thumbnail(photo) if options.thumbnail else b""
                write = _write_png if file_format == "png" else _write_jpeg
                write(photo, metadata, serialize_exif(metadata.exif, thumbnail), file)
    except (OSError, ValueError, imagecodecs.PngError) as error:
        reason = getattr(error, "strerror", "") or error
        raise PhotoError(f"Cannot write {path}: {reason}.") from error


def check_output_format(photo: Photo, path: Path, file_format: str, options: SaveOptions) -> Photo:
    """Return `photo` if `file_format` ("png", "jpeg" or "tiff") can store it with `options`.

    Raises:
        PhotoError: Something would be lost. The message starts with the name of `path`.
    """
    if reason := _find_incompatibility(photo, file_format, options):
        raise PhotoError(f"{path.name}: {reason}.")
    return photo


def _find_incompatibility(photo: Photo, file_format: str, options: SaveOptions) -> str | None:
    height, width = photo.size
    if max(height, width) > MAX_DIMENSIONS[file_format]:
        others = (name.upper() for name, size in MAX_DIMENSIONS.items() if max(photo.size) <= size)
        return (
            f"{width}×{height} is too large for {file_format.upper()}, which holds at most "
            f"{MAX_DIMENSIONS[file_format]:,} px a side; choose {' or '.join(others)}"
        )
    if file_format == "tiff" and options.thumbnail:
        return "a TIFF result cannot carry a thumbnail; choose PNG or JPEG"
    if file_format == "jpeg":
        if photo.alpha is not None and photo.alpha.min() < get_max_value(photo.alpha.dtype):
            return "JPEG cannot hold the photo's transparency; choose PNG or TIFF"
        metadata = OutputMetadata.from_photo(photo, options)
        segments = (serialize_exif(metadata.exif), metadata.xmp, metadata.iptc)
        if max(map(len, segments)) > JPEG_MAX_SEGMENT_BYTES:
            return "its caption and other text are too long for JPEG; choose PNG or TIFF"
    return None


def _get_integer_pixels(photo: Photo) -> Pixels:
    """Return contiguous uint8 or uint16 pixels: (H,W) for grey, otherwise (H,W,C)."""
    pixels = photo.pixels
    pixels = convert_dtype(pixels, np.uint8 if pixels.dtype == np.uint8 else np.uint16)
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _encode_thumbnail(photo: Photo) -> bytes:
    file = io.BytesIO()
    to_pillow(replace(photo, alpha=None).resize_to_fit(THUMBNAIL_SIZE).colour).save(file, "JPEG")
    return file.getvalue()


def _write_png(photo: Photo, metadata: OutputMetadata, exif: bytes, file: BinaryIO) -> None:
    # Pillow cannot write 16-bit colour. On photos, zlib's run-length strategy compresses as well
    # as the default one, and is several times faster.
    png = imagecodecs.PNG
    encoded = imagecodecs.png_encode(
        _get_integer_pixels(photo), 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.AVG
    )
    file.write(encoded[:PNG_HEADER_BYTES])
    if photo.profile:
        PngImagePlugin.putchunk(file, b"iCCP", b"ICC profile\0\0", zlib.compress(photo.profile))
    if photo.linear_dtype is not None:  # For readers that ignore ICC profiles.
        PngImagePlugin.putchunk(file, b"gAMA", PNG_LINEAR_GAMMA)
    if exif:
        PngImagePlugin.putchunk(file, b"eXIf", exif)
    if dpi := get_dpi(metadata.exif):
        pixels_per_metre = (round(value * INCHES_PER_METRE) for value in dpi)
        PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">LLB", *pixels_per_metre, 1))
    text = PngImagePlugin.PngInfo()
    for name, line in metadata.text_lines.items():
        if keyword := FIELDS[name].png:
            (text.add_text if line.isascii() else text.add_itxt)(keyword, line)
    if metadata.xmp:
        text.add_itxt("XML:com.adobe.xmp", metadata.xmp)
    for chunk_type, content, _ in text.chunks:
        PngImagePlugin.putchunk(file, chunk_type, content)
    file.write(memoryview(encoded)[PNG_HEADER_BYTES:])


def _write_jpeg(photo: Photo, metadata: OutputMetadata, exif: bytes, file: BinaryIO) -> None:
    to_pillow(replace(photo, alpha=None).pixels).save(
        file,
        "JPEG",
        quality=JPEG_QUALITY,
        subsampling=0,
        icc_profile=photo.profile,
        dpi=get_dpi(metadata.exif) or (0, 0),
        exif=exif and EXIF_PREFIX + exif,
        xmp=metadata.xmp,
        extra=build_jpeg_segment(metadata.iptc),
        comment=metadata.text_lines.get(COMMENT),
    )


def _write_tiff(photo: Photo, metadata: OutputMetadata, file: BinaryIO) -> None:
    """Write Pillow's tag directory, followed by tifffile's whole file.

    Pillow cannot write 16-bit colour, and tifffile cannot write an EXIF directory. Pillow shifts
    the strip offsets by its directory's length, so they point into tifffile's data.
    """
    encoded = io.BytesIO()
    tifffile.imwrite(
        encoded,
        _get_integer_pixels(photo),
        photometric="rgb" if photo.colour.shape[2] == 3 else "minisblack",
        extrasamples=None if photo.alpha is None else ["unassalpha"],
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        metadata=None,
        byteorder="<",
        bigtiff=False,
    )
    encoded.seek(0)
    directory = TiffImagePlugin.ImageFileDirectory_v2(encoded.read(8))
    encoded.seek(directory.next)
    directory.load(encoded)
    layout_tags = dict(directory)  # Pillow writes only the tags that have been accessed.
    if get_dpi(metadata.exif):
        layout_tags[Base.ResolutionUnit] = INCH_UNIT  # EXIF's default, which it may omit.
    block_tags = {
        Base.Software: "Restoration Lab",
        Base.InterColorProfile: photo.profile,
        Base.XMLPacket: metadata.xmp,
        Base.IPTCNAA: metadata.iptc,
    }
    directory.update(layout_tags | dict(metadata.exif))
    directory.update({tag: value for tag, value in block_tags.items() if value})
    directory.save(file)
    file.write(encoded.getbuffer())
