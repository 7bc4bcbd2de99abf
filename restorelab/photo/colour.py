"""Colour spaces. RGB and grey pixels keep their primaries, which an ICC profile describes."""

import functools
import io
from collections.abc import Mapping
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

from restorelab.errors import PhotoError
from restorelab.photo.photo import Pixels, from_float, get_max_value, map_rows

D65 = (0.3127, 0.3290)
SRGB_PRIMARIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
# By ITU-T H.273 code. PNG, HEIF, AVIF and JPEG XL files may give codes instead of a profile.
WIDE_GAMUT_PRIMARIES = {
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
SRGB_CODES = (1, 13)  # Primaries and transfer function.
LINEAR_TRANSFER = 8
HDR_TRANSFERS = (16, 18)  # PQ and HLG.
DEFAULT_GAMMA = 2.2
MAX_LINEAR_GAMMA = 1.1
CONVERTED_MODES = ("CMYK", "LAB")  # The Pillow modes that are converted to sRGB.


def check_transfer(transfer_code: int | None) -> None:
    if transfer_code in HDR_TRANSFERS:
        raise PhotoError("PQ and HLG (HDR) encodings are not supported; export it as SDR first")


def convert_to_srgb(image: Image.Image, profile: bytes | None) -> Pixels:
    """Return a CMYK or Lab image as (H,W,3) uint8. `profile` applies only to CMYK."""
    if image.mode != "CMYK" or not profile:
        return np.asarray(image.convert("RGB"))
    srgb = ImageCms.createProfile("sRGB")
    try:
        converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    except ImageCms.PyCMSError as error:
        raise PhotoError(f"its CMYK profile cannot be applied ({error})") from error
    return np.asarray(converted)


def convert_lab_to_srgb(lab: Pixels, is_signed: bool) -> Pixels:
    """Return (H,W,3) uint8 or uint16 Lab as sRGB of the same dtype.

    `is_signed` says whether a* and b* are in two's complement, or else offset by 128.
    """
    max_value = get_max_value(lab.dtype)
    profiles = imagecodecs.cms_profile("lab4"), imagecodecs.cms_profile("srgb")

    def convert_rows(rows: Pixels) -> Pixels:
        chroma = rows[..., 1:] ^ (max_value // 2 + 1) if is_signed else rows[..., 1:]
        values = np.dstack([rows[..., :1] / max_value * 100, chroma / (max_value + 1) * 256 - 128])
        return from_float(
            imagecodecs.cms_transform(values.astype(np.float32), *profiles), lab.dtype
        )

    return map_rows(convert_rows, lab, lab.dtype)


def resolve_profile(
    info: Mapping[Any, Any], channel_count: int, codes: tuple[int, int] = SRGB_CODES
) -> bytes | None:
    """Return the embedded ICC profile, one built from the declared colour space, or None for sRGB.

    Args:
        info: Pillow's `icc_profile`, `srgb`, `gamma` and `chromaticity` entries, where present.
        channel_count: 1 or 3.
        codes: The H.273 codes of the primaries and the transfer function.
    """
    if embedded := info.get("icc_profile"):
        # Viewers reject a profile for another colour space, which some converters leave behind.
        return embedded if embedded[16:20] == (b"RGB " if channel_count == 3 else b"GRAY") else None

    primaries_code, transfer_code = codes
    declared = {} if "srgb" in info else info
    gamma = 1 / (declared.get("gamma") or 1 / DEFAULT_GAMMA)
    if transfer_code == LINEAR_TRANSFER:
        gamma = 1
    coded_primaries = WIDE_GAMUT_PRIMARIES.get(primaries_code, SRGB_PRIMARIES)
    chromaticity = declared.get("chromaticity") or (*D65, *coded_primaries)
    deviations = (abs(a - b) for a, b in zip(chromaticity, (*D65, *SRGB_PRIMARIES), strict=True))
    if max(deviations) < 0.005 and abs(gamma - DEFAULT_GAMMA) < 0.1:
        return None
    whitepoint = [*chromaticity[:2], 1.0]
    if channel_count == 1:
        return bytes(imagecodecs.cms_profile("gray", whitepoint=whitepoint, gamma=gamma))
    primaries = [value for i in (2, 4, 6) for value in (*chromaticity[i : i + 2], 1.0)]
    return bytes(
        imagecodecs.cms_profile("rgb", whitepoint=whitepoint, primaries=primaries, gamma=gamma)
    )


@functools.lru_cache(maxsize=8)
def is_linear_profile(profile: bytes) -> bool:
    """Return whether an RGB or grey ICC profile has a linear transfer function."""
    channel_count = 3 if profile[16:20] == b"RGB " else 1
    mid_grey = np.full((1, 1, channel_count), 0.5, np.float32).squeeze(
        2 if channel_count == 1 else ()
    )
    try:
        xyz = imagecodecs.cms_transform(
            mid_grey,
            profile,
            imagecodecs.cms_profile("xyz"),
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        )
    except imagecodecs.CmsError:  # Viewers ignore an invalid profile.
        return False
    return bool(0.5**MAX_LINEAR_GAMMA < xyz[0, 0, 1] < 0.5 ** (1 / MAX_LINEAR_GAMMA))
