"""Identifies a file's format from its signature, and lists the extensions of photos."""

import re
from pathlib import Path

from restorelab.errors import PhotoError

SIGNATURE_BYTES = 16384
SUPPORTED_FORMATS = (
    "JPEG, PNG, TIFF, WebP, AVIF, HEIC, JPEG XL, JPEG 2000, GIF, BMP, PPM, TGA and camera raw"
)
RAW_SUFFIXES = frozenset(
    """.3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef
    .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f""".split()
)
PHOTO_SUFFIXES = RAW_SUFFIXES | frozenset(
    """.jpg .jpeg .jpe .jif .jfif .mpo .png .apng .tif .tiff .btf .webp .avif .avifs .heic .heics
    .heif .heifs .hif .jxl .jp2 .j2c .j2k .jpc .jpf .jpx .gif .bmp .pbm .pgm .pnm .ppm
    .tga""".split()
)
# Regular expressions, tried in order. The keys are Pillow's format names where it has one.
SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "RAW": rb"II\*\0.{4}CR|IIR[OS]|MMOR|IIU\0|FUJIFILM|.{4}ftypcrx |.{6}HEAPCCDR|FOVb|\0MRM",
    "TIFF": rb"II[*+]\0|MM\0[*+]|II\0\*|MM\*\0",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftyp(.{4}){0,12}avi[fs]",
    "HEIF": rb".{4}ftyp(.{4}){0,12}(he[iv][cxms]|m[is]f1)",
    "JPEGXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "PPM": rb"P[1-6]\s",
}
UNSUPPORTED_SIGNATURES = {
    "Photoshop (PSD)": rb"8BPS",
    "GIMP (XCF)": rb"gimp xcf",
    "PDF": rb"%PDF",
    "PostScript (EPS)": rb"%!PS|\xc5\xd0\xd3\xc6",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "JPEG XR": rb"II\xbc",
    "ICO": rb"\0\0\x01\0[^\0]",
    "QOI": rb"qoif",
    "DDS": rb"DDS ",
    "PCX": rb"\x0a[\0-\x05]\x01[\x01-\x08]",
    "SGI": rb"\x01\xda",
    "PAM": rb"P7\s",
    "PFM": rb"P[Ff]\s",
    "FITS": rb"SIMPLE  =",
    "DICOM": rb".{128}DICM",
    "MP4 or QuickTime video": rb".{4}ftyp",
    "AVI video": rb"RIFF.{4}AVI ",
    "Matroska or WebM video": rb"\x1aE\xdf\xa3",
    "ZIP": rb"PK\x03\x04",
    "HTML": rb"(?i)\s*<(!doctype )?html",
}
# TGA has no signature. These are its colour map types, image types and pixel depths.
TGA_HEADER = rb".[\0\x01][\x01-\x03\x09-\x0b].{13}[\x01\x08\x0f\x10\x18\x20]"


def identify_format(path: Path) -> str:
    """Return a key of `SIGNATURES`, or "TGA". The extension matters only for camera raw.

    Raises:
        PhotoError: The format is unsupported or unknown.
    """
    with path.open("rb") as file:
        prefix = file.read(SIGNATURE_BYTES)
    has_raw_suffix = path.suffix.lower() in RAW_SUFFIXES
    if name := _match_signature(SIGNATURES, prefix):
        # Most raw formats are TIFF containers, whose first page is only a preview.
        return "RAW" if name == "TIFF" and has_raw_suffix else name
    advice = f"the supported formats are {SUPPORTED_FORMATS}"
    if name := _match_signature(UNSUPPORTED_SIGNATURES, prefix):
        raise PhotoError(f"{name} is not supported; {advice}")
    if b"<svg" in prefix:
        raise PhotoError(f"an SVG is a drawing, not a photo; {advice}")
    if has_raw_suffix:
        return "RAW"
    if re.match(TGA_HEADER, prefix, re.DOTALL):
        return "TGA"
    raise PhotoError(f"not an image in a known format; {advice}")


def _match_signature(signatures: dict[str, bytes], prefix: bytes) -> str | None:
    matches = (name for name, regex in signatures.items() if re.match(regex, prefix, re.DOTALL))
    return next(matches, None)
