"""The decoder interface, and the pixel operations that decoders share."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from restorelab.photo.header import ImageHeader
from restorelab.photo.metadata.blocks import PARSE_ERRORS, MetadataBlocks
from restorelab.photo.photo import Pixels, convert_dtype, get_max_value

TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
GAIN_MAP_NOTE = "The file's HDR gain map was left out; the result is the SDR image."
DEPTH_MAP_NOTE = "The file's depth map was left out."
# XMP names, auxiliary image types and item types, as Adobe, Apple, Google and ISO define them.
AUXILIARY_IMAGE_MARKERS = {
    GAIN_MAP_NOTE: (b"hdrgm:Version", b"aux:hdrgainmap", b"iso:ts:21496", b"\0\0tmap"),
    DEPTH_MAP_NOTE: (
        b"ns.google.com/photos/1.0/depthmap",
        b"ns.google.com/photos/dd/1.0/depthmap",
        b'Semantic="Depth"',
        b"ns.apple.com/depthData",
        b"2015:auxid:2",
        b"auxiliary:depth",
    ),
}


class DecodedImage(NamedTuple):
    pixels: Pixels  # (H,W) or (H,W,C), upright: grey or RGB, then alpha if there is any.
    is_transposed: bool = False  # Whether the orientation swapped width and height.
    notes: tuple[str, ...] = ()  # For the diagnosis.
    is_inverted: bool = False  # Whether zero is white.


class Decoder(ABC):
    """An open image whose header has been parsed. The attributes are those of `ImageHeader`."""

    format: str
    mode: str
    size: tuple[int, int]

    @abstractmethod
    def decode(self) -> DecodedImage:
        """Decode the main image."""

    @abstractmethod
    def get_metadata_blocks(self) -> MetadataBlocks:
        """Return the metadata. Blocks that follow the pixels are present only after `decode`."""

    @abstractmethod
    def get_profile(self, channel_count: int) -> bytes | None:
        """Return the ICC profile of the decoded colour channels (1 or 3), or None for sRGB."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""

    def get_header(self) -> ImageHeader:
        exif_text = {}
        with suppress(*PARSE_ERRORS):
            exif = self.get_metadata_blocks().read_exif()
            exif_text = {tag: value for tag, value in exif.items() if isinstance(value, str)}
        return ImageHeader(self.format, self.mode, self.size, exif_text)


def apply_orientation(pixels: Pixels, orientation: object) -> Pixels:
    """Return `pixels` upright, given an EXIF `orientation` in 1..8. Other values are ignored."""
    if orientation in TRANSPOSING_ORIENTATIONS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def expand_bit_depth(pixels: Pixels, bit_depth: int) -> Pixels:
    """Scale uint8 or uint16 samples of `bit_depth` bits to their dtype's full range."""
    if pixels.dtype.name not in ("uint8", "uint16") or bit_depth >= 8 * pixels.itemsize:
        return pixels
    if bit_depth > 8:
        return (pixels << (16 - bit_depth)) | (pixels >> (2 * bit_depth - 16))
    return np.rint(pixels * (get_max_value(pixels.dtype) / (2**bit_depth - 1))).astype(pixels.dtype)


def unpremultiply_alpha(pixels: Pixels) -> Pixels:
    """Divide (H,W,C) `pixels` by their last channel, which is kept."""
    alpha = pixels[..., -1:]
    colour = pixels[..., :-1] / np.where(alpha > 0, alpha, np.inf).astype(np.float32)
    if pixels.dtype.kind != "f":  # Floats stay unclipped until their range has been checked.
        colour = convert_dtype(colour, pixels.dtype)
    return np.dstack([colour, alpha])


def describe_frames(frame_count: int, frame_index: int = 0) -> tuple[str, ...]:
    """Return a note if the file has frames other than the decoded one."""
    used = f"number {frame_index + 1}" if frame_index else "the first"
    return (f"The file has {frame_count} frames; only {used} was used.",) if frame_count > 1 else ()


def describe_auxiliary_images(metadata: bytes) -> tuple[str, ...]:
    """Return a note for each kind of auxiliary image that the `metadata` bytes declare."""
    return tuple(
        note
        for note, markers in AUXILIARY_IMAGE_MARKERS.items()
        if any(marker in metadata for marker in markers)
    )
