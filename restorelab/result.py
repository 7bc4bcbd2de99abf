"""The return value of `restorelab.restore`."""

import os
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from restorelab.photo import Photo, SaveOptions, write_photo
from restorelab.photo.photo import Pixels, to_pillow


@dataclass(frozen=True, eq=False)
class Result:
    """A restored photo and its diagnosis."""

    photo: Photo
    diagnosis: str
    found: tuple[str, ...]  # The degradations that were detected, by descending probability.
    scores: dict[str, float]  # Each degradation's probability, in 0..1.
    amounts: dict[str, float]  # The applied amount, in 0..2, of each steerable degradation.
    kernel: Pixels | None  # The (K,K) blur kernel, summing to 1, if the shake stage ran.
    prompt_weights: dict[str, dict[str, float]]  # By level, then degradation. Empty for DASL.

    @property
    def image(self) -> Image.Image:
        """The restored photo as a PIL image, in which colour has only 8 bits."""
        pixels = self.pixels
        is_16_bit_grey = pixels.ndim == 2 and pixels.dtype.name == "uint16"
        image = Image.fromarray(pixels) if is_16_bit_grey else to_pillow(self.photo.pixels)
        if self.photo.profile:
            image.info["icc_profile"] = self.photo.profile
        return image

    @property
    def pixels(self) -> Pixels:
        """The restored photo at the input's bit depth: (H,W) for grey, otherwise (H,W,C)."""
        pixels = self.photo.pixels
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    def save(
        self, path: str | os.PathLike[str], *, keep_location: bool = False, thumbnail: bool = False
    ) -> None:
        """Write a .png, .jpg or .tif file with the colour profile and camera metadata.

        Args:
            path: The output file, which is replaced if it exists.
            keep_location: Also write the GPS position, place names and keywords.
            thumbnail: Embed an EXIF thumbnail. TIFF does not support it.
        """
        write_photo(self.photo, Path(path), SaveOptions(keep_location, thumbnail))
