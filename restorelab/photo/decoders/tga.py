"""Truevision TGA."""

from pathlib import Path

from restorelab.photo.decoders.pillow import PillowDecoder, open_image
from restorelab.photo.photo import Pixels


class TgaDecoder(PillowDecoder):
    def __init__(self, path: Path) -> None:
        super().__init__(open_image(path, "TGA"))

    def decode_pixels(self) -> Pixels:
        pixels = super().decode_pixels()
        # Many programs write 32-bit pixels whose fourth byte is zero padding, not alpha.
        is_padded = self.image.mode == "RGBA" and not pixels[..., 3].any()
        return pixels[..., :3] if is_padded else pixels
