"""HEIF and AVIF, which share a container: 8 to 12 bits, with auxiliary images."""

from pathlib import Path

import imagecodecs
import numpy as np

from restorelab.photo.decoders.base import describe_auxiliary_images, expand_bit_depth
from restorelab.photo.decoders.boxes import find_box
from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.photo import Pixels
from restorelab.photo.validation import translate_data_errors


class HeifContainerDecoder(PillowDecoder):
    def __init__(self, path: Path, format_name: str) -> None:
        super().__init__(open_image(path, format_name))
        self.data = path.read_bytes()

    def describe_omissions(self) -> tuple[str, ...]:
        item_table = bytes(find_box(self.data, b"meta"))
        return super().describe_omissions() + describe_auxiliary_images(item_table)


class HeifDecoder(HeifContainerDecoder):
    def __init__(self, path: Path) -> None:
        import pillow_heif  # Imported lazily, so that other formats do not depend on it.

        pillow_heif.register_heif_opener()
        super().__init__(path, "HEIF")
        if nclx := self.image.info.get("nclx_profile"):
            self.colour_codes = (nclx["color_primaries"], nclx["transfer_characteristics"])

    def decode_pixels(self) -> Pixels:
        import pillow_heif

        if self.image.info["bit_depth"] <= 8:
            return super().decode_pixels()
        with translate_data_errors():
            return np.array(pillow_heif.open_heif(self.data, convert_hdr_to_8bit=False))


class AvifDecoder(HeifContainerDecoder):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "AVIF")
        with translate_data_errors():
            properties = imagecodecs.avif_info(self.data, 0)
        self.bit_depth = properties["bitspersample"]
        self.colour_codes = (properties["primaries"], properties["transfer"])

    def decode_pixels(self) -> Pixels:
        if self.bit_depth <= 8:
            return super().decode_pixels()
        with translate_data_errors():
            pixels = imagecodecs.avif_decode(self.data, 0)
        return expand_bit_depth(pixels, self.bit_depth)
