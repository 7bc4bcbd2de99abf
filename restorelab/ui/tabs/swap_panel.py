"""A degraded photo, its reference and their four swaps, in the lab and under a result."""

from collections.abc import Sequence
from dataclasses import replace

import gradio as gr
import numpy as np

from analysis import SWAPS, Pair
from analysis.description import format_psnr
from analysis.swaps import FULL_BAND, Band
from restorelab.photo.comparison import PhotoPair
from restorelab.ui.jobs import Updates
from restorelab.ui.pictures import Picture, PictureGroup

SWAP_TITLES = {name: name.replace("_", " ").capitalize() for name in SWAPS}
PSNR_HELP = (
    "Scores are PSNR in decibels (dB): higher is closer to the clean photo, and each 6 dB halves "
    "the error."
)
NO_REFERENCE_MESSAGE = "There is no clean reference, so the restored photo is used instead."
TRANSPARENCY_MESSAGE = "Transparency is ignored: every pixel is shown and scored as opaque."


class SwapPanel:
    def __init__(self, elem_id: str, other_group_ids: Sequence[str] = ()) -> None:
        """The viewer offers the six pictures, and those of the groups `other_group_ids`."""
        self.group_ids = [f"{elem_id}-photos", f"{elem_id}-swaps", *other_group_ids]
        photo_titles = {"degraded": "Degraded", "clean": "Clean"}
        with gr.Row(elem_id=elem_id, elem_classes="swap-panel"):
            self.photos = PictureGroup(self.group_ids[0], photo_titles, self.group_ids)
            self.swaps = PictureGroup(self.group_ids[1], SWAP_TITLES, self.group_ids)
        self.outputs = [self.photos.channel, self.swaps.channel]

    def render_photos(self, photos: PhotoPair, pair: Pair) -> Updates:
        """Render `photos` without alpha, as `pair` has them."""
        caption = f"Degraded {format_psnr(pair.input_psnr)}"
        degraded = Picture(replace(photos.degraded, alpha=None), caption)
        clean = Picture(replace(photos.clean, alpha=None), "Clean")
        return self.photos.render({"degraded": degraded, "clean": clean})


def create_swap_picture(
    photos: PhotoPair, pair: Pair, name: str, amount: float = 1, band: Band = FULL_BAND
) -> Picture:
    """Return `pair.swap(name, amount, band)`, with its score and the degraded photo's profile."""
    template = photos.degraded
    if template.colour.shape[2] == 1 and np.ptp(pair.clean.planes, axis=0).any():
        # A colour reference adds colour to a grey photo's swaps, and the scores include it.
        template = replace(template, colour=template.colour.repeat(3, 2), profile=None)
    image, score = pair.evaluate_swap(name, amount, band)
    return Picture(template.with_rgb(image), f"{SWAP_TITLES[name]} {format_psnr(score)}")


def describe_pixels(photos: PhotoPair) -> str:
    """Return sentences on which pixels are shown and scored."""
    has_alpha = photos.degraded.alpha is not None or photos.clean.alpha is not None
    return (
        f"{photos.region_description} {TRANSPARENCY_MESSAGE}"
        if has_alpha
        else photos.region_description
    )
