"""JPEG 2000, as a JP2 file or a bare codestream."""

from pathlib import Path

import imagecodecs

from restorelab.photo.decoders.base import expand_bit_depth
from restorelab.photo.decoders.boxes import find_box
from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.photo import Pixels
from restorelab.photo.validation import translate_data_errors

EXIF_UUID = b"JpgTiffExif->JP2"


class Jpeg2000Decoder(PillowDecoder):
    def __init__(self, path: Path) -> None:
        super().__init__(open_image(path, "JPEG2000"))
        self.data = path.read_bytes()
        with translate_data_errors():
            properties = imagecodecs.jpeg2k_info(self.data)
        self.bit_depth = properties["bitspersample"]
        # The codestream's size is the one that is decoded, whatever the JP2 header declares.
        self.size = (properties["shape"][1], properties["shape"][0])
        self.image.info["icc_profile"] = properties["iccprofile"]
        self.image.info["exif"] = bytes(find_box(self.data, b"uuid", EXIF_UUID))
        self.image.info.pop("comment", None)  # It names the encoder.

    def decode_pixels(self) -> Pixels:
        if self.mode in ("P", "PA", "CMYK"):
            return super().decode_pixels()
        with translate_data_errors():
            pixels = imagecodecs.jpeg2k_decode(self.data)
        return expand_bit_depth(pixels, self.bit_depth)
