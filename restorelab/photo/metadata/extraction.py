"""Extracts the allowlisted metadata from all of a file's blocks, and merges it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from PIL import Image, PngImagePlugin
from PIL.ExifTags import GPS, IFD

from restorelab.photo.metadata.blocks import PARSE_ERRORS, MetadataBlocks
from restorelab.photo.metadata.exif import filter_exif, read_text_fields, select_writable_tags
from restorelab.photo.metadata.fields import (
    COMMENT,
    FIELDS,
    XML_INVALID_CHARACTERS,
    LocalizedText,
    TextFields,
    decode_text,
    parse_line,
)
from restorelab.photo.metadata.resolution import update_resolution
from restorelab.photo.metadata.xmp import XmpPacket


class Metadata(NamedTuple):
    exif: Image.Exif
    texts: TextFields
    notes: list[str]  # One for each malformed block.


def extract_metadata(blocks: MetadataBlocks, is_transposed: bool) -> Metadata:
    """Parse `blocks`. `is_transposed` says whether the orientation swapped width and height."""
    notes = []
    info = blocks.info

    def parse_block[T](name: str, parse: Callable[[], T], default: T) -> T:
        try:
            return parse()
        except PARSE_ERRORS:
            notes.append(f"The file's {name} is damaged, and was left out.")
            return default

    def parse_exif() -> tuple[Image.Exif, list[TextFields]]:
        source = blocks.read_exif()
        return filter_exif(source), read_text_fields(source)

    exif, exif_texts = parse_block("camera data", parse_exif, (Image.Exif(), list[TextFields]()))
    xmp = parse_block("XMP", lambda: XmpPacket(blocks.read_xmp()), XmpPacket(""))
    iptc_texts: TextFields = parse_block("IPTC data", blocks.read_iptc, {})
    parse_block("position", lambda: _add_xmp_position(exif, xmp), None)
    parse_block("resolution", lambda: update_resolution(exif, info, xmp, is_transposed), None)
    sources = [
        xmp.get_text_fields(),
        _read_png_text(info),
        # IPTC ranks last since it truncates values, but EXIF's caption is often a camera default.
        {"caption": iptc_texts.get("caption", ())},
        *exif_texts,
        *_read_comments(blocks.comments),
        iptc_texts,
    ]
    return Metadata(exif, _merge_text_fields(sources), notes)


def _add_xmp_position(exif: Image.Exif, xmp: XmpPacket) -> None:
    gps_tags = exif.get(IFD.GPSInfo, {})
    if GPS.GPSLatitude not in gps_tags and (position := xmp.get_gps_tags()):
        exif[IFD.GPSInfo] = gps_tags | select_writable_tags(position, IFD.GPSInfo)


def _merge_text_fields(sources: list[TextFields]) -> TextFields:
    """Take each field from the first source that has it, but concatenate distinct comments."""
    texts = {}
    for name in FIELDS:
        if candidates := [source[name] for source in sources if source.get(name)]:
            texts[name] = candidates[0]
            if name == COMMENT:
                distinct = dict.fromkeys(values[0].text for values in candidates)
                texts[name] = (LocalizedText("\n".join(distinct)), *candidates[0][1:])
    return texts


def _read_png_text(info: Mapping[Any, Any]) -> TextFields:
    chunks = {str(keyword).lower(): value for keyword, value in info.items()}
    return {
        name: parse_line(
            field, text if isinstance(text, PngImagePlugin.iTXt) else decode_text(text)
        )
        for name, field in FIELDS.items()
        if field.png and isinstance(text := chunks.get(field.png.lower()), str)
    }


def _read_comments(comments: Iterable[object]) -> list[TextFields]:
    """Parse JPEG and GIF comments, skipping the binary data that some cameras store there."""
    lines = [decode_text(data.rstrip(b"\0")) for data in comments if isinstance(data, bytes)]
    return [
        {COMMENT: parse_line(FIELDS[COMMENT], line)}
        for line in lines
        if not XML_INVALID_CHARACTERS.search(line)
    ]
