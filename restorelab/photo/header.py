"""The properties of an image file that are known without decoding its pixels."""

from dataclasses import dataclass, field

from PIL import Image


@dataclass(frozen=True)
class ImageHeader:
    """`format`, `mode`, `size` and `getexif` follow Pillow's conventions."""

    format: str
    mode: str
    size: tuple[int, int]  # Width and height, before the EXIF orientation is applied.
    exif_text: dict[int, str] = field(default_factory=dict)  # By tag number.

    @property
    def width(self) -> int:
        return self.size[0]

    @property
    def height(self) -> int:
        return self.size[1]

    def getexif(self) -> Image.Exif:
        """Return the text tags of the main EXIF directory."""
        exif = Image.Exif()
        exif.update(self.exif_text)
        return exif
