"""Reads and writes the text fields as IPTC data sets. Pillow only reads them."""

import io
import struct

from PIL import Image, ImageFile, IptcImagePlugin
from PIL.ExifTags import Base

from restorelab.photo.metadata.fields import (
    FIELDS,
    LocalizedText,
    TextFields,
    decode_raw_profile,
    decode_text,
    normalize_texts,
)

UTF8_AND_VERSION_DATA_SETS = b"\x1c\x01\x5a\0\3\x1b%G\x1c\x02\0\0\2\0\4"
RESOURCE_HEADER = b"8BIM\4\4\0\0"  # Starts the Photoshop resource that holds IPTC data.


def read_text_fields(image: Image.Image) -> TextFields:
    data_sets = (
        IptcImagePlugin.getiptcinfo(image) if isinstance(image, ImageFile.ImageFile) else None
    )
    data_sets = data_sets or _parse_embedded_block(image) or {}
    texts = {}
    for name, field in FIELDS.items():
        if field.iptc and (stored := data_sets.get((2, field.iptc[0]))):
            values = stored if isinstance(stored, list) else [stored]
            texts[name] = normalize_texts(
                LocalizedText(decode_text(value)) for value in values if value
            )
    return texts


def _parse_embedded_block(image: Image.Image) -> dict[tuple[int, int], bytes | list[bytes]] | None:
    """Pillow parses a PNG's block, or a TIFF's Photoshop resources, only if a JPEG holds it."""
    resources = getattr(image, "tag_v2", {}).get(Base.ImageResources, b"")
    block = decode_raw_profile(image.info, "iptc") or resources
    if not block:
        return None
    start = block.find(RESOURCE_HEADER)
    if start >= 0:
        (size,) = struct.unpack_from(">L", block, start + len(RESOURCE_HEADER))
        block = block[start + len(RESOURCE_HEADER) + 4 :][:size]
    elif block.startswith(RESOURCE_HEADER[:4]):
        return None
    jpeg_file = io.BytesIO()
    Image.new("L", (1, 1)).save(jpeg_file, "JPEG", extra=build_jpeg_segment(block))
    return IptcImagePlugin.getiptcinfo(Image.open(jpeg_file))


def serialize_iptc(texts: TextFields) -> bytes:
    """Return the IPTC block. Values are truncated to the standard's lengths; XMP has them whole."""
    block = b""
    for name, values in texts.items():
        field = FIELDS[name]
        if field.iptc:
            number, max_bytes = field.iptc
            for text, _ in values if field.is_list else values[:1]:
                value = text.encode()[:max_bytes].decode(errors="ignore").encode()
                block += struct.pack(">3BH", 0x1C, 2, number, len(value)) + value
    block = block and UTF8_AND_VERSION_DATA_SETS + block
    return block + b"\0" * (-len(block) % 4)  # Some TIFF readers require whole 32-bit words.


def build_jpeg_segment(block: bytes) -> bytes:
    """Return an APP13 segment that holds `block`, or nothing if `block` is empty."""
    content = b"Photoshop 3.0\0" + RESOURCE_HEADER + struct.pack(">L", len(block)) + block
    return block and b"\xff\xed" + struct.pack(">H", len(content) + 2) + content
