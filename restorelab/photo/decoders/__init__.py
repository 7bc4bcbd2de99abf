"""One decoder for each file format. Each gives upright pixels at the file's full bit depth."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from restorelab.photo.decoders.base import Decoder
from restorelab.photo.decoders.heif import AvifDecoder, HeifDecoder
from restorelab.photo.decoders.jpeg import JpegDecoder
from restorelab.photo.decoders.jpeg2000 import Jpeg2000Decoder
from restorelab.photo.decoders.jpegxl import JpegXlDecoder
from restorelab.photo.decoders.netpbm import NetpbmDecoder
from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.decoders.png import PngDecoder
from restorelab.photo.decoders.raw import RawDecoder
from restorelab.photo.decoders.tga import TgaDecoder
from restorelab.photo.decoders.tiff import RawContainerError, TiffDecoder
from restorelab.photo.formats import identify_format
from restorelab.photo.validation import check_pixel_count

__all__ = ["Decoder", "PillowDecoder", "open_decoder"]

# Pillow alone decodes the other formats that `identify_format` returns.
DECODERS: dict[str, Callable[[Path], Decoder]] = {
    "AVIF": AvifDecoder,
    "HEIF": HeifDecoder,
    "JPEG": JpegDecoder,
    "JPEG2000": Jpeg2000Decoder,
    "JPEGXL": JpegXlDecoder,
    "PNG": PngDecoder,
    "PPM": NetpbmDecoder,
    "RAW": RawDecoder,
    "TGA": TgaDecoder,
    "TIFF": TiffDecoder,
}


@contextmanager
def open_decoder(path: Path) -> Iterator[Decoder]:
    """Parse the file's header and check its pixel count, without decoding pixels."""
    with closing(_create_decoder(path)) as decoder:
        check_pixel_count(*decoder.size)
        yield decoder


def _create_decoder(path: Path) -> Decoder:
    format_name = identify_format(path)
    if format_name not in DECODERS:
        return PillowDecoder(open_image(path, format_name))
    try:
        return DECODERS[format_name](path)
    except RawContainerError:
        return RawDecoder(path)
