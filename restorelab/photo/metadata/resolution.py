"""Normalises a photo's resolution into the EXIF tags, whichever standard declared it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import IFDRational

from restorelab.photo.metadata.xmp import XmpPacket

Dpi = tuple[float, float]  # Horizontal and vertical.
AXIS_TAGS = (Base.XResolution, Base.YResolution)
INCH_UNIT = 2
UNITS_PER_INCH = {INCH_UNIT: 1, 3: 2.54}
PLACEHOLDER_DPI = (72, 72)  # EXIF requires a resolution, and uses this for an unknown one.
MAX_DPI = 65535  # The limit of JFIF.
PHOTOSHOP_RESOLUTION_ID = 0x03ED


def get_dpi(exif: Image.Exif) -> Dpi | None:
    return _parse_dpi(*map(exif.get, (*AXIS_TAGS, Base.ResolutionUnit)))


def update_resolution(
    exif: Image.Exif, info: Mapping[Any, Any], xmp: XmpPacket, is_transposed: bool
) -> None:
    """Store the file's resolution in `exif`, with the axes swapped if `is_transposed`."""
    candidates = [dpi for dpi in (get_dpi(exif), *_iterate_other_sources(info, xmp)) if dpi]
    best = min(candidates, key=lambda dpi: dpi == PLACEHOLDER_DPI, default=None)
    if best and best != get_dpi(exif):
        for tag, value in zip(AXIS_TAGS, best, strict=True):
            exif[tag] = IFDRational(round(value * 100), 100)
        exif[Base.ResolutionUnit] = INCH_UNIT
    if is_transposed and all(tag in exif for tag in AXIS_TAGS):
        exif.update(dict(zip(AXIS_TAGS, [exif[tag] for tag in AXIS_TAGS[::-1]], strict=True)))


def _iterate_other_sources(info: Mapping[Any, Any], xmp: XmpPacket) -> Iterator[Dpi | None]:
    yield _parse_dpi(*info.get("dpi", (0, 0)))
    if photoshop := info.get("photoshop", {}).get(PHOTOSHOP_RESOLUTION_ID):
        yield _parse_dpi(*(photoshop[tag.name] for tag in AXIS_TAGS))
    yield _parse_dpi(*(xmp.get_value(f"tiff:{t.name}") for t in (*AXIS_TAGS, Base.ResolutionUnit)))


def _parse_dpi(x: Any, y: Any, unit: Any = None) -> Dpi | None:
    with suppress(TypeError, ValueError, KeyError, ArithmeticError):
        x, y = (float(Fraction(str(n))) * UNITS_PER_INCH[int(unit or INCH_UNIT)] for n in (x, y))
        # PNG stores integer pixels per metre, which turns 600 dpi into 599.9988.
        x, y = (round(n) if abs(n - round(n)) < 0.02 else n for n in (x, y))
        if 1 <= min(x, y) <= max(x, y) <= MAX_DPI:
            return x, y
    return None
