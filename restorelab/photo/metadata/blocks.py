"""A file's unparsed metadata, in a form that is independent of its decoder."""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from restorelab.photo.metadata import iptc
from restorelab.photo.metadata.fields import TextFields, decode_raw_profile

# What Pillow and ElementTree raise for a malformed block.
PARSE_ERRORS = (
    SyntaxError,
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    OSError,
    struct.error,
)


class MetadataBlocks(NamedTuple):
    """Parsing is deferred, so that a malformed block does not affect the others."""

    read_exif: Callable[[], Image.Exif] = Image.Exif
    read_iptc: Callable[[], TextFields] = dict
    read_xmp: Callable[[], bytes | str] = bytes
    info: Mapping[Any, Any] = {}  # Pillow's `dpi` and `photoshop` entries, and PNG text.
    comments: tuple[object, ...] = ()

    @classmethod
    def from_image(cls, image: Image.Image) -> "MetadataBlocks":
        info = dict(image.info)
        # For a TIFF, or a JPEG whose JFIF header has no unit, Pillow substitutes a default.
        if image.format not in ("PNG", "BMP", "JPEG2000") and info.get("jfif_unit") not in (1, 2):
            info.pop("dpi", None)
        comments = tuple(data for name, data in getattr(image, "applist", ()) if name == "COM")
        return cls(
            partial(_read_image_exif, image),
            partial(iptc.read_text_fields, image),
            lambda: info.get("xmp") or decode_raw_profile(info, "xmp"),
            info,
            comments or (info.get("comment"),),
        )


def parse_exif(block: bytes) -> Image.Exif:
    """Parse a TIFF structure, with or without the `Exif` prefix."""
    exif = Image.Exif()
    exif.load(block)
    return exif


def _read_image_exif(image: Image.Image) -> Image.Exif:
    # `getexif` adds an orientation that only the XMP states, which browsers ignore. It also
    # decodes a PNG's pixels to look for a later block.
    if hasattr(image, "tag_v2") or not ("xmp" in image.info or image.format == "PNG"):
        return image.getexif()
    return parse_exif(image.info.get("exif") or decode_raw_profile(image.info, "exif"))
