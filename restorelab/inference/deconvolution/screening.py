"""Quick tests of whether a grayscale (H,W) image in 0..1 may be shaken."""

import math

import torch
from torch import Tensor

from restorelab.inference.deconvolution.kernel import SATURATION_LEVEL
from restorelab.inference.noise_level import estimate_fine_noise_level

BLOCK_SIZE = 32
MIN_EDGE_SHARPNESS = 0.14  # Below this there are no edges to estimate a kernel from.
MAX_EDGE_SHARPNESS = 0.68
MIN_CONTRAST = 0.04
MAX_NOISE_LEVEL = 2.3 / 255  # With more, the estimate follows the noise.


def has_contrast(gray: Tensor) -> bool:
    return float(gray.std()) >= MIN_CONTRAST


def is_noisy(gray: Tensor) -> bool:
    return estimate_fine_noise_level(gray) >= MAX_NOISE_LEVEL


def is_soft(gray: Tensor) -> bool:
    """Shake leaves no sharp edge in at least one direction, so a sharp subject rules it out."""
    return MIN_EDGE_SHARPNESS < measure_edge_sharpness(gray) < MAX_EDGE_SHARPNESS


def measure_edge_sharpness(gray: Tensor) -> float:
    """Return the fraction of its height that a steep edge rises in 2 px, in the worst direction."""
    smooth = apply_box_filter(gray)
    dy = smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    dx = smooth[1:-1, 2:] - smooth[1:-1, :-2]
    high, low = (sign * _get_block_maxima(sign * smooth[1:-1, 1:-1]) for sign in (1, -1))
    contrast = (high - low).clamp(min=0.4 * float(high.max() - low.min()) + 0.01)
    slopes = (
        (math.cos(angle) * dy).add_(dx, alpha=math.sin(angle)).abs_()
        for angle in (i * math.pi / 6 for i in range(6))
    )
    # A saturated light's trail has hard edges, however blurred the rest is.
    weights = torch.where(high > SATURATION_LEVEL, 0.7, 1)
    sharpness = torch.stack([*map(_get_block_maxima, slopes)]) / contrast * weights
    return float(sharpness.flatten(1).topk(2).values[:, -1].min())


def apply_box_filter(gray: Tensor) -> Tensor:
    """Return the means of 2×2 pixels, (H-1,W-1)."""
    rows = gray[:-1] + gray[1:]
    return (rows[:, :-1] + rows[:, 1:]).div_(4)


def _get_block_maxima(gray: Tensor) -> Tensor:
    rows = gray.unfold(0, BLOCK_SIZE, BLOCK_SIZE).movedim(2, 1).amax(1)
    return rows.unfold(1, BLOCK_SIZE, BLOCK_SIZE).amax(2)
