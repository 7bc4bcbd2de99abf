"""PBM, PGM and PPM. Pillow reduces colour to 8 bits, and rescales samples in a Python loop."""

import re
from pathlib import Path

import numpy as np

from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.photo import Pixels, from_float, map_rows
from restorelab.photo.validation import translate_data_errors


class NetpbmDecoder(PillowDecoder):
    def __init__(self, path: Path) -> None:
        super().__init__(open_image(path, "PPM"))
        self.path = path

    def decode_pixels(self) -> Pixels:
        codec, _, offset, arguments = self.image.tile[0]  # type: ignore[attr-defined]
        if self.mode == "1" or arguments in ("L", "RGB"):
            return super().decode_pixels()
        max_value = 65535 if codec == "raw" else arguments[-1]
        dtype = np.dtype(np.uint8 if max_value < 256 else np.uint16)
        shape = (self.image.height, self.image.width, len(self.image.getbands()))
        sample_count = int(np.prod(shape))
        data = self.path.read_bytes()
        with translate_data_errors():
            if codec == "ppm_plain":
                tokens = re.sub(rb"#.*", b"", data[offset:]).split()
                samples = np.array(tokens[:sample_count], dtype)
            else:
                samples = np.frombuffer(data, dtype.newbyteorder(">"), sample_count, offset)
            samples = samples.reshape(shape)
        return map_rows(lambda rows: from_float(rows / max_value, dtype), samples, dtype)
