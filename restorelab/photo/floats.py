"""Distinguishes floats that slightly overshoot 0..1 from floats on another scale."""

import numpy as np
from PIL import Image

from restorelab.errors import PhotoError
from restorelab.photo.photo import Pixels

ROUNDING_TOLERANCE = 0.5 / 255
MAX_PEAK_OVERSHOOT = 1
# Additive noise overshoots far but sparsely: at σ = 50/255, by at most 0.08 on average.
MAX_MEAN_OVERSHOOT = 0.1
BLOCK_SIZE = 32


def clip_to_unit_range(array: Pixels) -> tuple[Pixels, tuple[str, ...]]:
    """Return (H,W,C) `array` as float32 in 0..1, with a note if clipping exceeded rounding."""
    minimum = float(array.min())
    maximum = float(array.max())
    if not np.isfinite([minimum, maximum]).all():
        raise PhotoError("it contains NaN or infinite values")
    clipped = array.clip(0, 1).astype(np.float32, copy=False)
    peak_overshoot = max(-minimum, maximum - 1)
    if peak_overshoot <= ROUNDING_TOLERANCE:
        return clipped, ()
    span = f"from {minimum:.4g} to {maximum:.4g}"
    if (
        peak_overshoot > MAX_PEAK_OVERSHOOT
        or _get_block_overshoot(array, clipped) > MAX_MEAN_OVERSHOOT
    ):
        raise PhotoError(f"floats must lie in 0..1, but these range {span}; rescale them first")
    return clipped, (f"The photo's values ranged {span}, and were clipped to 0..1.",)


def _get_block_overshoot(array: Pixels, clipped: Pixels) -> float:
    """Return the largest mean overshoot of any block in any channel."""
    height, width, channel_count = array.shape
    grid_size = (max(width // BLOCK_SIZE, 1), max(height // BLOCK_SIZE, 1))
    errors = (abs(array[..., c].astype(np.float32) - clipped[..., c]) for c in range(channel_count))
    means = (Image.fromarray(error).resize(grid_size, Image.Resampling.BOX) for error in errors)
    return max(float(np.max(np.asarray(mean))) for mean in means)
