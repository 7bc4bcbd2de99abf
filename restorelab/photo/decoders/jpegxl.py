"""JPEG XL, as a container or a bare codestream."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from restorelab.errors import PhotoError
from restorelab.photo import colour
from restorelab.photo.decoders import base
from restorelab.photo.decoders.boxes import find_box
from restorelab.photo.metadata.blocks import MetadataBlocks, parse_exif
from restorelab.photo.validation import translate_data_errors

D65_CODE = 1


class JpegXlDecoder(base.Decoder):
    format = "JPEGXL"

    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        with translate_data_errors():
            self.properties = imagecodecs.jpegxl_info(self.data, keeporientation=True)
        shape = self.properties["shape"]
        frame_shape = shape[1:] if self.properties["frames"] > 1 else shape
        height, width, channel_count = (*frame_shape, 1)[:3]
        self.size = (width, height)
        self.extra_channels = [channel.name for channel in self.properties["extrachannels"]]
        self.mode = "RGB" if channel_count - len(self.extra_channels) == 3 else "L"
        self.mode += "A" if "ALPHA" in self.extra_channels else ""

    def decode(self) -> base.DecodedImage:
        colour.check_transfer(self.properties["transfer"])
        if "BLACK" in self.extra_channels:
            raise PhotoError("a CMYK JPEG XL is not supported; export it as RGB, or as TIFF")
        with translate_data_errors():
            pixels = np.atleast_3d(imagecodecs.jpegxl_decode(self.data, 0, keeporientation=True))
        if self.extra_channels:
            names = ["COLOUR"] * (pixels.shape[2] - len(self.extra_channels)) + self.extra_channels
            indices = [i for i, name in enumerate(names) if name in ("COLOUR", "ALPHA")]
            pixels = pixels[..., indices[: len(self.mode)]]
        pixels = base.expand_bit_depth(pixels, self.properties["bitspersample"])

        notes = base.describe_frames(self.properties["frames"])
        if find_box(self.data, b"jhgm"):
            notes += (base.GAIN_MAP_NOTE,)
        if "DEPTH" in self.extra_channels:
            notes += (base.DEPTH_MAP_NOTE,)
        orientation = self.properties["orientation"]  # The standard makes EXIF's irrelevant.
        is_transposed = orientation in base.TRANSPOSING_ORIENTATIONS
        return base.DecodedImage(base.apply_orientation(pixels, orientation), is_transposed, notes)

    def get_metadata_blocks(self) -> MetadataBlocks:
        return MetadataBlocks(self._read_exif, read_xmp=lambda: self._read_box(b"xml "))

    def get_profile(self, channel_count: int) -> bytes | None:
        primaries = self.properties["primaries"] or colour.SRGB_CODES[0]  # Grey has none.
        codes = (primaries, self.properties["transfer"])
        is_srgb = codes == colour.SRGB_CODES and self.properties["whitepoint"] == D65_CODE
        return None if is_srgb else self.properties["iccprofile"]

    def close(self) -> None:
        """The file was closed after reading."""

    def _read_exif(self) -> Image.Exif:
        box = self._read_box(b"Exif")
        return parse_exif(box[4 + int.from_bytes(box[:4]) :])  # It starts with an offset.

    def _read_box(self, box_type: bytes) -> bytes:
        """Return the payload of a plain or Brotli-compressed box."""
        compressed = find_box(self.data, b"brob", box_type)
        try:
            return bytes(
                imagecodecs.brotli_decode(compressed)
                if compressed
                else find_box(self.data, box_type)
            )
        except imagecodecs.BrotliError as error:
            raise ValueError(f"invalid compressed {box_type!r} box") from error
