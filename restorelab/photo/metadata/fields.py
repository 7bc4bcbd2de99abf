"""The allowlist of text fields, with their names in each metadata standard."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from PIL.ExifTags import Base


class LocalizedText(NamedTuple):
    text: str
    language: str = ""  # Empty for the default text, which comes first.


class FieldSpec(NamedTuple):
    xmp: str | None = None
    array: Literal["Seq", "Bag", "Alt"] | None = None  # A list, a set, or translations.
    iptc: tuple[int, int] | None = None  # The data set in record 2, and its maximum bytes.
    exif: int | None = None
    windows: int | None = None
    png: str | None = None
    is_location: bool = False  # If so, it is written only with `keep_location`.

    @property
    def is_list(self) -> bool:
        return self.array in ("Seq", "Bag")


TextFields = Mapping[str, tuple[LocalizedText, ...]]  # By key of `FIELDS`.

COMMENT = "comment"
FIELDS = {
    "author": FieldSpec("dc:creator", "Seq", (80, 32), Base.Artist, Base.XPAuthor, "Author"),
    "rights": FieldSpec("dc:rights", "Alt", (116, 128), Base.Copyright, png="Copyright"),
    "caption": FieldSpec(
        "dc:description", "Alt", (120, 2000), Base.ImageDescription, png="Description"
    ),
    "title": FieldSpec("dc:title", "Alt", (5, 64), windows=Base.XPTitle, png="Title"),
    COMMENT: FieldSpec("exif:UserComment", "Alt", windows=Base.XPComment, png="Comment"),
    "subject": FieldSpec(windows=Base.XPSubject),
    "headline": FieldSpec("photoshop:Headline", iptc=(105, 256)),
    "credit": FieldSpec("photoshop:Credit", iptc=(110, 32)),
    "source": FieldSpec("photoshop:Source", iptc=(115, 32)),
    "created": FieldSpec("photoshop:DateCreated"),
    "identifier": FieldSpec("dc:identifier"),
    "terms": FieldSpec("xmpRights:UsageTerms", "Alt", png="Disclaimer"),
    "licence": FieldSpec("xmpRights:WebStatement"),
    "copyrighted": FieldSpec("xmpRights:Marked"),
    "keywords": FieldSpec("dc:subject", "Bag", (25, 64), windows=Base.XPKeywords, is_location=True),
    "place": FieldSpec("Iptc4xmpCore:Location", iptc=(92, 32), is_location=True),
    "city": FieldSpec("photoshop:City", iptc=(90, 32), is_location=True),
    "state": FieldSpec("photoshop:State", iptc=(95, 32), is_location=True),
    "country": FieldSpec("photoshop:Country", iptc=(101, 64), is_location=True),
}
XML_INVALID_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def decode_text(value: bytes | str) -> str:
    """Decode text of unspecified encoding as UTF-8, or else as Windows-1252.

    A `str` is taken to be bytes that Pillow decoded as Latin-1.
    """
    if isinstance(value, str):
        if max(value, default="") > "\xff":
            return value
        value = value.encode("latin-1")
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")


def decode_raw_profile(info: Mapping[Any, Any], block_name: str) -> bytes:
    """Return a block that ImageMagick, GIMP or ExifTool stored as PNG text: name, size, hex."""
    return bytes.fromhex("".join(info.get(f"Raw profile type {block_name}", "").split()[2:]))


def normalize_texts(texts: Iterable[LocalizedText]) -> tuple[LocalizedText, ...]:
    """Remove padding, invalid characters, blank values and duplicates."""
    stripped = (
        LocalizedText(XML_INVALID_CHARACTERS.sub("", text).strip(), language)
        for text, language in texts
    )
    return tuple(dict.fromkeys(value for value in stripped if value.text))


def parse_line(field: FieldSpec, line: str) -> tuple[LocalizedText, ...]:
    """Invert `format_line`."""
    return normalize_texts(map(LocalizedText, line.split(";") if field.is_list else [line]))


def format_line(field: FieldSpec, texts: tuple[LocalizedText, ...]) -> str:
    """Return one string, for the standards that have neither lists nor translations."""
    return "; ".join(text for text, _ in texts) if field.is_list else texts[0].text
