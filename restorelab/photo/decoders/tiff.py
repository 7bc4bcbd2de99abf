"""TIFF. Pillow parses the tags, and tifffile decodes the pixels that Pillow cannot."""

import io
import struct
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD, Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from restorelab.errors import PhotoError
from restorelab.photo import colour
from restorelab.photo.decoders.base import describe_frames, expand_bit_depth, unpremultiply_alpha
from restorelab.photo.decoders.pillow import PillowDecoder
from restorelab.photo.metadata.blocks import MetadataBlocks
from restorelab.photo.photo import Pixels, convert_dtype
from restorelab.photo.validation import translate_data_errors

# The Pillow mode of each photometric interpretation that tifffile's path supports.
MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


class RawContainerError(PhotoError):
    """The TIFF holds a camera's sensor data."""


class LenientTiffImage(TiffImagePlugin.TiffImageFile):
    """A TIFF page whose tags are readable even if Pillow has no mode for its pixels."""

    def _setup(self) -> None:
        tags = self.tag_v2
        # Hide the XMP while Pillow caches the EXIF, or it would apply the XMP's orientation.
        xmp = self.info.pop("xmp", b"")
        self.has_pillow_mode = True
        try:
            super()._setup()
        except (SyntaxError, OSError, KeyError, TypeError, ValueError):
            self.has_pillow_mode = False
            self._mode = MODES.get(tags.get(Base.PhotometricInterpretation, -1), "RGB")
            # The first directory of an ARW file has no dimensions.
            self._size = (tags.get(Base.ImageWidth, 1), tags.get(Base.ImageLength, 1))
            self.info["icc_profile"] = tags.get(Base.InterColorProfile)
        self.info["xmp"] = xmp


class TiffDecoder(PillowDecoder):
    """Decodes the first page that is not a thumbnail."""

    def __init__(self, path: Path) -> None:
        self.source: Path | io.BytesIO = path
        self.page_count = 1
        with translate_data_errors():
            self.first_page = LenientTiffImage(path)
            try:
                super().__init__(self._open_main_page(path))
            except BaseException:
                self.first_page.close()
                raise

    def _open_main_page(self, path: Path) -> Image.Image:
        tags = self.first_page.tag_v2
        if Base.DNGVersion in tags or tags.get(Base.PhotometricInterpretation) in RAW_PHOTOMETRICS:
            raise RawContainerError
        is_thumbnail = tags.get(Base.NewSubfileType) == tifffile.FILETYPE.REDUCEDIMAGE
        if not (is_thumbnail or self.first_page.is_animated or Base.SubIFDs in tags):
            return self.first_page
        with tifffile.TiffFile(path) as file:
            pages = [page.aspage() for page in (*file.pages, *(file.pages.first.pages or ()))]
        if any(page.photometric in RAW_PHOTOMETRICS for page in pages):
            raise RawContainerError
        main_pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
        self.page_count = len(main_pages)
        if main_pages[0] is pages[0]:
            return self.first_page
        # Point the header at the main page, which also reaches one in a SubIFD.
        data = bytearray(path.read_bytes())
        struct.pack_into(file.tiff.offsetformat, data, file.tiff.offsetsize, main_pages[0].offset)
        self.source = io.BytesIO(data)
        main_page = LenientTiffImage(io.BytesIO(data))
        if Base.Orientation in main_page.tag_v2:  # It must not be applied twice.
            self.first_page.getexif().pop(Base.Orientation, None)
        return main_page

    @property
    def needs_tifffile(self) -> bool:
        return (
            not getattr(self.image, "has_pillow_mode", True)
            or self.tiff_tags.get(Base.Compression) == COMPRESSION.WEBP
            or (8 < self.tiff_bit_depth <= 16 and self.mode not in ("I", "CMYK"))
        )

    @property
    def is_inverted(self) -> bool:
        is_white_zero = self.tiff_tags.get(Base.PhotometricInterpretation) == PHOTOMETRIC.MINISWHITE
        return is_white_zero if self.needs_tifffile else super().is_inverted

    def decode_pixels(self) -> Pixels:
        if not self.needs_tifffile:
            return super().decode_pixels()
        with translate_data_errors(), tifffile.TiffFile(self.source) as file:
            page = file.pages.first
            if page.photometric not in MODES:
                name = getattr(page.photometric, "name", page.photometric)
                raise PhotoError(
                    f"a {page.bitspersample}-bit TIFF with the photometric interpretation {name} "
                    "is not supported; save it as 8- or 16-bit RGB"
                )
            if page.dtype is None or not page.size or len(page.axes) != len(page.shape):
                raise ValueError("its dimensions or sample format are missing or invalid")
            pixels = page.asarray()
        pixels = expand_bit_depth(pixels, page.bitspersample)
        if "S" not in page.axes:
            return pixels
        mode = MODES[PHOTOMETRIC(page.photometric)]
        channel_count = Image.getmodebands(mode)
        alpha_type = page.extrasamples[0] if page.extrasamples else None
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
        pixels = pixels[..., : channel_count + (alpha_type != EXTRASAMPLE.UNSPECIFIED)]
        if alpha_type == EXTRASAMPLE.ASSOCALPHA:
            pixels = unpremultiply_alpha(pixels)
        if mode not in colour.CONVERTED_MODES:
            return pixels
        if pixels.dtype.name not in ("uint8", "uint16") or pixels.shape[2] < channel_count:
            raise PhotoError(
                f"{mode} in {pixels.shape[2]} {pixels.dtype} channels is not supported"
            )
        channels, alpha = np.dsplit(pixels, [channel_count])
        if mode == "LAB":
            rgb = colour.convert_lab_to_srgb(channels, page.photometric == PHOTOMETRIC.CIELAB)
        else:
            size = (page.imagewidth, page.imagelength)
            cmyk = Image.frombytes(mode, size, convert_dtype(channels, np.uint8).tobytes())
            rgb = colour.convert_to_srgb(cmyk, page.iccprofile)
        return np.dstack([rgb, convert_dtype(alpha, rgb.dtype)])

    def describe_omissions(self) -> tuple[str, ...]:
        return describe_frames(self.page_count)

    def get_metadata_blocks(self) -> MetadataBlocks:
        blocks = super().get_metadata_blocks()
        if self.image is self.first_page or IFD.Exif in self.tiff_tags:
            return blocks

        def read_merged_exif() -> Image.Exif:
            """TIFF/EP puts the camera's tags on the thumbnail's page."""
            exif = self.first_page.getexif()
            exif.update(self.image.getexif())
            return exif

        return blocks._replace(read_exif=read_merged_exif)

    def close(self) -> None:
        super().close()
        self.first_page.close()
