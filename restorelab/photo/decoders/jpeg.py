"""JPEG, including 12-bit files, auxiliary images and a missing end-of-image marker."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageSequence

from restorelab.errors import PhotoError
from restorelab.photo.decoders.base import describe_auxiliary_images, expand_bit_depth
from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.metadata.blocks import PARSE_ERRORS
from restorelab.photo.photo import Pixels
from restorelab.photo.validation import translate_data_errors

MARKER = re.compile(rb"\xff([^\0\x01\xd0-\xd8\xff])")  # Any but fill, restart and start of image.
START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
START_OF_SCAN = 0xDA
END_OF_IMAGE = 0xD9
END_MARKER = b"\xff\xd9"
# Arbitrary entropy-coded data, with each of the eight restart markers.
PROBE_PADDING = b"".join(bytes([*range(1, 255), 0xFF, 0xD0 + index]) for index in range(8))


class JpegDecoder(PillowDecoder):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.bit_depth = 8
        try:
            image = open_image(path, "JPEG")
        except PhotoError:
            # Pillow parses the metadata only if the frame header declares 8 bits.
            data = bytearray(path.read_bytes())
            for marker, offset in _iterate_segments(data):
                if marker in START_OF_FRAME and offset < len(data):
                    self.bit_depth = data[offset]
                    data[offset] = 8
                    break
            image = open_image(io.BytesIO(data), "JPEG")
        super().__init__(image)

    def decode_pixels(self) -> Pixels:
        if self.bit_depth == 8:
            try:
                return super().decode_pixels()
            except PhotoError:
                if _has_end_marker(self.path.read_bytes()):
                    raise
        data = self.path.read_bytes()
        if _has_end_marker(data):
            return self._decode_bytes(data)
        # libjpeg fills missing data with grey. Only a complete stream ignores what follows it.
        with suppress(PhotoError):
            data = data.removesuffix(b"\xff")
            pixels = self._decode_bytes(data + END_MARKER)
            padded = self._decode_bytes(data + PROBE_PADDING + END_MARKER)
            if np.array_equal(pixels, padded) and self._has_all_scans(data):
                return pixels
        raise PhotoError("the image is truncated: its JPEG data ends early")

    def describe_omissions(self) -> tuple[str, ...]:
        segments = _get_application_segments(self.image)
        if self.format == "MPO":  # Some files declare an auxiliary image only in that image.
            with (
                suppress(EOFError, PhotoError, *PARSE_ERRORS),
                open_image(self.path, "JPEG") as mpo,
            ):
                for frame in ImageSequence.Iterator(mpo):
                    segments += _get_application_segments(frame)
        return super().describe_omissions() + describe_auxiliary_images(b"".join(segments))

    def _decode_bytes(self, data: bytes) -> Pixels:
        if self.bit_depth == 8:
            return PillowDecoder(open_image(io.BytesIO(data), "JPEG")).decode_pixels()
        if self.mode == "CMYK":
            raise PhotoError(f"a {self.bit_depth}-bit CMYK JPEG is not supported")
        with translate_data_errors():
            pixels = imagecodecs.jpeg_decode(data)
        return expand_bit_depth(pixels, self.bit_depth)

    def _has_all_scans(self, data: bytes) -> bool:
        """Return whether a progressive file's scans deliver the last bit of every coefficient."""
        if not self.image.info.get("progressive"):
            return True
        coefficient_count = 0
        for marker, offset in _iterate_segments(data):
            if marker == START_OF_SCAN and offset < len(data):
                component_count = data[offset]
                selection = data[offset + 1 + 2 * component_count :][:3]
                if len(selection) == 3 and selection[2] & 0x0F == 0:
                    coefficient_count += component_count * (selection[1] - selection[0] + 1)
        return coefficient_count >= 64 * len(self.image.getbands())


def _iterate_segments(data: bytes | bytearray) -> Iterator[tuple[int, int]]:
    """Yield each segment's marker code and payload offset, skipping embedded thumbnails."""
    position = 0
    while match := MARKER.search(data, position):
        yield match[1][0], match.end() + 2
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])


def _has_end_marker(data: bytes) -> bool:
    return any(marker == END_OF_IMAGE for marker, _ in _iterate_segments(data))


def _get_application_segments(image: Image.Image) -> list[bytes]:
    """Return the APP1 and APP2 payloads, except for EXIF and ICC data."""
    return [
        payload
        for name, payload in getattr(image, "applist", ())
        if name in ("APP1", "APP2") and not payload.startswith((b"Exif", b"ICC_PROFILE"))
    ]
