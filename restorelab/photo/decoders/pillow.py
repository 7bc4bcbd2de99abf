"""Decodes with Pillow. Subclasses add what it lacks for a format, mostly samples over 8 bits."""

from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from restorelab.errors import PhotoError
from restorelab.photo import colour
from restorelab.photo.decoders.base import (
    TRANSPOSING_ORIENTATIONS,
    DecodedImage,
    Decoder,
    apply_orientation,
    describe_frames,
)
from restorelab.photo.metadata.blocks import PARSE_ERRORS, MetadataBlocks
from restorelab.photo.photo import Pixels
from restorelab.photo.validation import translate_data_errors

MP_ENTRY_TAG = 0xB002
SIGNED_SAMPLE_FORMAT = 2
WHITE_IS_ZERO = 0


def open_image(source: Path | IO[bytes], format_name: str) -> Image.Image:
    """Open `source` with only the plugin for `format_name`: some others start programs."""
    with translate_data_errors():
        try:
            return Image.open(source, formats=[format_name])
        except Image.UnidentifiedImageError:
            raise PhotoError(f"its {format_name} header is truncated or damaged") from None


class PillowDecoder(Decoder):
    """Decodes an opened file, or an image that the caller passed in."""

    colour_codes = colour.SRGB_CODES

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.format = image.format or ""
        self.mode = image.mode
        self.size = image.size

    def decode(self) -> DecodedImage:
        colour.check_transfer(self.colour_codes[1])
        notes = self.describe_omissions()
        # Pillow rotates a TIFF and libheif a HEIF, and both then remove the orientation tag.
        applied_orientation = self.tiff_tags.get(Base.Orientation)
        applied_orientation = applied_orientation or self.image.info.get("original_orientation")
        pixels = self.decode_pixels()
        orientation = None
        with suppress(*PARSE_ERRORS):
            orientation = self.get_metadata_blocks().read_exif().get(Base.Orientation)
        return DecodedImage(
            apply_orientation(pixels, orientation),
            (applied_orientation or orientation) in TRANSPOSING_ORIENTATIONS,
            notes,
            self.is_inverted,
        )

    def decode_pixels(self) -> Pixels:
        """Return the pixels before the remaining EXIF orientation is applied."""
        image = self.image
        if SIGNED_SAMPLE_FORMAT in self.tiff_tags.get(Base.SampleFormat, ()) and image.mode == "L":
            raise PhotoError(
                "its values are int8, not uint8, uint16 or float"
            )  # Pillow wraps them.
        with translate_data_errors():
            image.load()
        if image.mode in colour.CONVERTED_MODES:
            return colour.convert_to_srgb(image, image.info.get("icc_profile"))
        if image.mode in ("I", "F") or image.mode.startswith("I;16"):
            return np.asarray(image)
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def describe_omissions(self) -> tuple[str, ...]:
        """Return notes on the frames and auxiliary images that are not decoded."""
        with translate_data_errors():
            frame_count = getattr(self.image, "n_frames", 1)
        if entries := getattr(self.image, "mpinfo", {}).get(MP_ENTRY_TAG):
            # A JPEG's extra images are previews or auxiliary images, unless it is a stereo pair.
            types = (entry["Attribute"]["MPType"] for entry in entries)
            frame_count = frame_count if any(t.startswith("Multi-Frame") for t in types) else 1
        # A HEIF opens at its primary image, and the caller's image may be at any frame.
        return describe_frames(frame_count, self.image.tell())

    @property
    def tiff_tags(self) -> Any:
        return getattr(self.image, "tag_v2", {})

    @property
    def tiff_bit_depth(self) -> int:
        return (self.tiff_tags.get(Base.BitsPerSample) or (1,))[0]

    @property
    def is_inverted(self) -> bool:
        """Pillow inverts a white-is-zero TIFF only up to 8 bits."""
        is_white_zero = self.tiff_tags.get(Base.PhotometricInterpretation) == WHITE_IS_ZERO
        return is_white_zero and self.tiff_bit_depth > 8

    def get_metadata_blocks(self) -> MetadataBlocks:
        return MetadataBlocks.from_image(self.image)

    def get_profile(self, channel_count: int) -> bytes | None:
        if self.mode in colour.CONVERTED_MODES:
            return None
        return colour.resolve_profile(self.image.info, channel_count, self.colour_codes)

    def close(self) -> None:
        self.image.close()
