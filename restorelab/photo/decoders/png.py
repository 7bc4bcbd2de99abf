"""PNG, including 16-bit samples and the cICP chunk."""

from pathlib import Path

import imagecodecs

from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.formats import SIGNATURE_BYTES
from restorelab.photo.photo import Pixels
from restorelab.photo.validation import translate_data_errors

BIT_DEPTH_OFFSET = 24
CICP_CHUNK_HEADER = b"\0\0\0\4cICP"


class PngDecoder(PillowDecoder):
    def __init__(self, path: Path) -> None:
        super().__init__(open_image(path, "PNG"))
        self.path = path
        with path.open("rb") as file:
            prefix = file.read(SIGNATURE_BYTES)
        self.bit_depth = prefix[BIT_DEPTH_OFFSET]
        if len(cicp := prefix.partition(CICP_CHUNK_HEADER)[2]) >= 2:
            self.colour_codes = (cicp[0], cicp[1])

    def decode_pixels(self) -> Pixels:
        if self.bit_depth < 16:
            return super().decode_pixels()
        with translate_data_errors():
            self.image.load()  # This reads the text chunks that follow the pixels.
            return imagecodecs.png_decode(self.path.read_bytes())
