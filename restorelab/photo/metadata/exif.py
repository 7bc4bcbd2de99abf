"""Filters EXIF tags by allowlist, and serialises them for output."""

import struct
from collections.abc import Mapping
from typing import Any

from PIL import Image, TiffImagePlugin, TiffTags
from PIL.ExifTags import GPS, IFD, Base

from restorelab.photo.metadata.fields import (
    COMMENT,
    FIELDS,
    FieldSpec,
    LocalizedText,
    TextFields,
    decode_text,
    format_line,
    parse_line,
)

MAIN_ALLOWLIST = frozenset(
    Base[name]
    for name in """ImageDescription Make Model Software DateTime Artist Copyright XResolution
    YResolution ResolutionUnit""".split()
)
# Dates, exposure, lens model and rendering. Nothing here identifies one device or its owner.
EXIF_ALLOWLIST = frozenset(
    Base[name]
    for name in """ExifVersion FlashPixVersion ComponentsConfiguration ColorSpace Gamma
    DateTimeOriginal DateTimeDigitized OffsetTime OffsetTimeOriginal OffsetTimeDigitized
    SubsecTime SubsecTimeOriginal SubsecTimeDigitized
    ExposureTime FNumber ExposureProgram ExposureMode ExposureBiasValue ExposureIndex
    ShutterSpeedValue ApertureValue BrightnessValue MaxApertureValue MeteringMode
    ISOSpeedRatings ISOSpeed SensitivityType StandardOutputSensitivity RecommendedExposureIndex
    Flash FlashEnergy LightSource WhiteBalance SubjectDistance SubjectDistanceRange
    FocalLength FocalLengthIn35mmFilm DigitalZoomRatio LensMake LensModel LensSpecification
    FocalPlaneXResolution FocalPlaneYResolution FocalPlaneResolutionUnit SensingMethod FileSource
    SceneType SceneCaptureType CustomRendered GainControl Contrast Saturation Sharpness
    CompositeImage""".split()
)
# Written only with `keep_location`.
GPS_ALLOWLIST = frozenset(
    GPS[f"GPS{name}"]
    for name in """VersionID Latitude LatitudeRef Longitude LongitudeRef Altitude AltitudeRef
    MapDatum HPositioningError ImgDirection ImgDirectionRef DateStamp TimeStamp""".split()
)
CACHE_KEY_TAG = Base.ProcessingSoftware
EXIF_PREFIX = b"Exif\0\0"
# The character codes that start a user comment.
ASCII_CODE = b"ASCII\0\0\0"
UNICODE_CODE = b"UNICODE\0"
JIS_CODE = b"JIS\0\0\0\0\0"
JPEG_COMPRESSION = 6

# Pillow does not know this tag's type, and would write one that strict readers skip.
TiffTags.TAGS_V2_GROUPS[IFD.Exif].setdefault(
    Base.UserComment, TiffTags.TagInfo(Base.UserComment, "UserComment", TiffTags.UNDEFINED, 1)
)


def filter_exif(source: Image.Exif) -> Image.Exif:
    """Return the allowlisted tags of `source`, in a copy that does not depend on its file."""
    exif = Image.Exif()
    exif.update(select_writable_tags(_select_tags(source, MAIN_ALLOWLIST), None))
    exif_directory = source.get_ifd(IFD.Exif)
    # TIFF/EP and DNG files may have the exposure tags in the main directory.
    camera_tags = _select_tags(source, EXIF_ALLOWLIST) | _select_tags(
        exif_directory, EXIF_ALLOWLIST
    )
    comment = exif_directory.get(Base.UserComment)
    if isinstance(comment, bytes) and comment.startswith(JIS_CODE):  # Others become text fields.
        camera_tags[Base.UserComment] = comment
    gps_tags = _select_tags(source.get_ifd(IFD.GPSInfo), GPS_ALLOWLIST)
    for directory, tags in ((IFD.Exif, camera_tags), (IFD.GPSInfo, gps_tags)):
        if writable_tags := select_writable_tags(tags, directory):
            exif[directory] = writable_tags
    return exif


def _select_tags(tags: Mapping[int, Any], allowlist: frozenset[int]) -> dict[int, Any]:
    return {tag: tags[tag] for tag in tags if tag in allowlist}


def select_writable_tags(tags: dict[int, Any], group: int | None) -> dict[int, Any]:
    """Drop the tags whose values have the wrong type for directory `group` (None is the main)."""
    writable_tags = {}
    for tag, value in tags.items():
        directory = TiffImagePlugin.ImageFileDirectory_v2(group=group)
        try:
            # Pillow reads text as Latin-1 but writes only ASCII; bytes pass through unchanged.
            if isinstance(value, str) and not value.isascii():
                value = value.encode("latin-1")
            directory[tag] = value
            directory.tobytes()
        except (ValueError, TypeError, AttributeError, struct.error):
            continue
        writable_tags[tag] = value
    return writable_tags


def read_text_fields(source: Image.Exif) -> list[TextFields]:
    """Return the text fields in the standard tags, and those in the Windows tags."""
    comment = _decode_user_comment(source.get_ifd(IFD.Exif).get(Base.UserComment), source.endian)
    standard = {COMMENT: parse_line(FIELDS[COMMENT], comment)}
    windows = {}
    for name, field in FIELDS.items():
        if field.exif:
            standard[name] = _read_standard_tag(source, field)
        if field.windows and isinstance(utf16 := source.get(field.windows), bytes):
            windows[name] = parse_line(field, utf16.decode("utf-16-le", "ignore"))
    return [standard, windows]


def _read_standard_tag(exif: Image.Exif, field: FieldSpec) -> tuple[LocalizedText, ...]:
    line = exif.get(field.exif or 0)
    if not isinstance(line, str | bytes):
        return ()
    # A NUL separates the photographer's copyright from the editor's.
    return parse_line(field, decode_text(line).replace("\0", " "))


def _decode_user_comment(value: object, endian: str | None) -> str:
    if not isinstance(value, bytes):
        return decode_text(value) if isinstance(value, str) else ""
    code = value[:8]
    content = value[8:]
    if code == UNICODE_CODE:
        # The byte order often differs from the file's. High bytes have fewer distinct values.
        even_count = len(set(content[::2]))
        odd_count = len(set(content[1::2]))
        is_little_endian = odd_count < even_count if odd_count != even_count else endian == "<"
        encoding = "utf-16-le" if is_little_endian else "utf-16-be"
        return content.decode(encoding, "ignore").lstrip("\ufeff")
    if code in (ASCII_CODE, bytes(8)):
        return decode_text(content.partition(b"\0")[0])
    return ""


def build_output_exif(
    source: Image.Exif, texts: TextFields, keep_location: bool, cache_key: str
) -> Image.Exif:
    """Return `source` with `texts` and `cache_key` added, and GPS tags only if `keep_location`."""
    exif = Image.Exif()
    exif.endian = "<"
    exif.update({tag: v for tag, v in source.items() if keep_location or tag != IFD.GPSInfo})
    for name, values in texts.items():
        field = FIELDS[name]
        line = format_line(field, values)
        if field.exif and not _read_standard_tag(exif, field):  # An existing value is kept.
            exif[field.exif] = line.encode()
        if field.windows:
            exif[field.windows] = f"{line}\0".encode("utf-16-le")
        if name == COMMENT:
            code, encoding = (
                (ASCII_CODE, "ascii") if line.isascii() else (UNICODE_CODE, "utf-16-le")
            )
            directory = exif.get(IFD.Exif, {Base.ExifVersion: b"0232"})
            exif[IFD.Exif] = directory | {Base.UserComment: code + line.encode(encoding)}
    if cache_key:
        exif[CACHE_KEY_TAG] = cache_key
    return exif


def serialize_exif(exif: Image.Exif, thumbnail: bytes = b"") -> bytes:
    """Return the EXIF block without `EXIF_PREFIX`. `thumbnail` is an optional JPEG file."""
    if not exif and not thumbnail:
        return b""
    block = bytearray(exif.tobytes().removeprefix(EXIF_PREFIX))
    if thumbnail:  # Pillow does not write IFD1, the directory of the thumbnail.
        byte_order = ">" if block[:2] == b"MM" else "<"
        ifd1 = TiffImagePlugin.ImageFileDirectory_v2(prefix=bytes(block[:2]))
        ifd1_offset = len(block) + len(thumbnail) + len(thumbnail) % 2
        ifd1[Base.Compression] = JPEG_COMPRESSION
        ifd1[Base.JpegIFOffset] = len(block)
        ifd1[Base.JpegIFByteCount] = len(thumbnail)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", block, 8)
        struct.pack_into(f"{byte_order}L", block, 10 + 12 * entry_count, ifd1_offset)
        block = (block + thumbnail).ljust(ifd1_offset, b"\0") + ifd1.tobytes(ifd1_offset)
    return bytes(block)
