"""The metrics of one result. The reference-free ones are proxies for perceived quality."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from analysis import psnr, ssim
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels

MIN_UNCHANGED_PSNR = 40
MAX_SHIFT = 3
MIN_VISIBLE_GAIN = 1.25
MAX_ADDED_CAST = 0.02
CLIPPING_LEVEL = 250 / 255
MAX_NEWLY_CLIPPED = 0.02


class Metric(NamedTuple):
    # From a result, and its reference or its input, to scores by their key in scorecard.json.
    compute: Callable[[Photo, Photo], dict[str, float]]
    template: str  # Formats the mean scores as a table cell.


def _score_quality(photo: Photo, clean: Photo) -> dict[str, float]:
    image = photo.to_rgb()
    reference = clean.to_rgb()
    return {"psnr": psnr(image, reference), "ssim": ssim(image, reference)}


def _score_aligned_quality(photo: Photo, clean: Photo) -> dict[str, float]:
    """Add the best PSNR over small shifts, since blind deconvolution is ambiguous up to a shift."""
    image = photo.to_rgb()
    reference = clean.to_rgb()[MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT]
    height, width = reference.shape[:2]
    offsets = product(range(2 * MAX_SHIFT + 1), repeat=2)
    best = max(psnr(image[y : y + height, x : x + width], reference) for y, x in offsets)
    return _score_quality(photo, clean) | {"aligned_psnr": best}


def _score_change(photo: Photo, before: Photo) -> dict[str, float]:
    decibels = psnr(photo.to_rgb(), before.to_rgb())
    return {"over_40_db": decibels >= MIN_UNCHANGED_PSNR, "levels": 255 * 10 ** (-decibels / 20)}


def _score_tone_change(photo: Photo, before: Photo) -> dict[str, float]:
    return _score_change(photo.resize(32, 32), before.resize(32, 32))


def _score_dehazing(photo: Photo, hazy: Photo) -> dict[str, float]:
    after, before = (p.resize(64, 64).to_rgb() for p in (photo, hazy))
    has_more_contrast = _compute_contrast(after) > MIN_VISIBLE_GAIN * _compute_contrast(before)
    return {
        "cleared": has_more_contrast
        and _compute_colour_cast(after) < _compute_colour_cast(before) + MAX_ADDED_CAST
    }


def _compute_contrast(rgb: Pixels) -> float:
    return float(np.hypot(*np.gradient(rgb.mean(2))).mean())


def _compute_colour_cast(rgb: Pixels) -> float:
    colour = rgb.mean((0, 1))
    return float(np.linalg.norm(colour - colour.mean()))


def _score_brightening(photo: Photo, dark: Photo) -> dict[str, float]:
    after = photo.to_rgb()
    before = dark.to_rgb()
    shadows = before.mean(2) <= np.median(before.mean(2))
    newly_clipped = (after.max(2) >= CLIPPING_LEVEL).mean() - (
        before.max(2) >= CLIPPING_LEVEL
    ).mean()
    is_brighter = after[shadows].mean() > MIN_VISIBLE_GAIN * before[shadows].mean() + 0.01
    return {"lifted": float(is_brighter), "burnt": float(newly_clipped > MAX_NEWLY_CLIPPED)}


def _score_reversal(darker: Photo, brighter: Photo) -> dict[str, float]:
    """Return by how many levels the darker frame's result is the brighter one."""
    return {"max_reversal": max(_compute_mean_difference(darker, brighter), 0)}


def _score_shift(photo: Photo, other: Photo) -> dict[str, float]:
    levels = abs(_compute_mean_difference(photo, other))
    return {"shift": levels, "max_shift": levels}


def _compute_mean_difference(photo: Photo, other: Photo) -> float:
    return 255 * float(photo.to_rgb().mean() - other.to_rgb().mean())


QUALITY = Metric(_score_quality, "{psnr:.2f} / {ssim:.3f}")
ALIGNED = Metric(_score_aligned_quality, "{aligned_psnr:.2f} aligned, {psnr:.2f} not")
UNCHANGED = Metric(_score_change, "{over_40_db:.0%} at 40 dB+")  # Near-infinite PSNRs have no mean.
CHANGE = Metric(_score_change, "{levels:.1f} levels changed")
TONE = Metric(_score_tone_change, "{over_40_db:.0%} keep their tone")
DEHAZING = Metric(_score_dehazing, "{cleared:.0%} cleared")
BRIGHTENING = Metric(_score_brightening, "{lifted:.0%} lifted, {burnt:.0%} burnt")
REVERSAL = Metric(_score_reversal, "darker comes out brighter by {max_reversal:.1f} at most")
SHIFT = Metric(_score_shift, "{shift:.1f} levels, {max_shift:.1f} at most")
