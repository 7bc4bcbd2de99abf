"""Camera raw files, developed by LibRaw to 16-bit sRGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD

from restorelab.errors import PhotoError
from restorelab.photo.decoders.base import DecodedImage, Decoder
from restorelab.photo.decoders.boxes import find_box
from restorelab.photo.decoders.pillow import open_image
from restorelab.photo.decoders.tiff import LenientTiffImage
from restorelab.photo.metadata.blocks import PARSE_ERRORS, MetadataBlocks, parse_exif
from restorelab.photo.validation import translate_data_errors

SRGB_CURVE = (2.4, 12.92)  # Exponent and toe slope.
TRANSPOSE_FLAG = 4  # In LibRaw's `flip`.
# ORF is TIFF with another magic number.
TIFF_MAGIC = {
    **dict.fromkeys((b"II*\0", b"IIRO", b"IIRS"), b"II*\0"),
    **dict.fromkeys((b"MM\0*", b"MMOR"), b"MM\0*"),
}
CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


class RawDecoder(Decoder):
    format = "RAW"
    mode = "RGB"

    def __init__(self, path: Path) -> None:
        import rawpy  # Imported lazily, to keep the worker's start fast.

        self.data = path.read_bytes()
        with _translate_libraw_errors():
            self.raw = rawpy.imread(io.BytesIO(self.data))
        self.size = (self.raw.sizes.width, self.raw.sizes.height)

    def decode(self) -> DecodedImage:
        with _translate_libraw_errors():
            # The exposure stays as shot: the scene stage decides whether to brighten.
            pixels = self.raw.postprocess(
                use_camera_wb=True, no_auto_bright=True, output_bps=16, gamma=SRGB_CURVE
            )
        return DecodedImage(pixels, bool(self.raw.sizes.flip & TRANSPOSE_FLAG))

    def get_metadata_blocks(self) -> MetadataBlocks:
        import rawpy

        if canon_boxes := find_box(find_box(self.data, b"moov"), b"uuid", CANON_UUID):
            xmp = bytes(find_box(self.data, b"uuid", XMP_UUID))
            return MetadataBlocks(lambda: _read_cr3_exif(canon_boxes), read_xmp=lambda: xmp)
        with suppress(rawpy.LibRawError, PhotoError, *PARSE_ERRORS):
            if magic := TIFF_MAGIC.get(self.data[:4]):
                return MetadataBlocks.from_image(
                    LenientTiffImage(io.BytesIO(magic + self.data[4:]))
                )
            # RAF and RW2 files keep their EXIF in the JPEG preview.
            preview = bytes(self.raw.extract_thumb().data)
            return MetadataBlocks.from_image(open_image(io.BytesIO(preview), "JPEG"))
        return MetadataBlocks()

    def get_profile(self, channel_count: int) -> None:
        return None

    def close(self) -> None:
        self.raw.close()


@contextmanager
def _translate_libraw_errors() -> Iterator[None]:
    import rawpy

    with translate_data_errors():
        try:
            yield
        except rawpy.LibRawUnsufficientMemoryError:
            raise MemoryError from None
        except (rawpy.LibRawFileUnsupportedError, rawpy.LibRawNotImplementedError):
            version = ".".join(map(str, rawpy.libraw_version))
            raise PhotoError(
                f"not a camera raw file that LibRaw {version} supports; if it is intact, "
                "convert it to DNG or TIFF"
            ) from None
        except rawpy.LibRawIOError:  # The data ended early; nothing is wrong with the disk.
            raise PhotoError(
                "the image is truncated or damaged, or is not a camera raw file"
            ) from None


def _read_cr3_exif(boxes: memoryview) -> Image.Exif:
    """A CR3 stores each EXIF directory as a separate TIFF structure."""
    exif = parse_exif(bytes(find_box(boxes, b"CMT1")))
    for directory, box_type in ((IFD.Exif, b"CMT2"), (IFD.GPSInfo, b"CMT4")):
        exif.get_ifd(directory).update(parse_exif(bytes(find_box(boxes, box_type))))
    return exif
