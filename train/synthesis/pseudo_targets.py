"""Targets for real hazy and dark photos, which have no reference image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations.tone import apply_soft_gain
from train.synthesis.tasks import DARK, HAZY

GRID_SIZE = 64
AIRLIGHT_FRACTION = 0.03
HAZE_REMOVAL = 0.88
MIN_TRANSMISSION = 0.25
MIN_FLAT_TRANSMISSION = 0.55  # Amplifying a sky shows only its JPEG blocks.
TEXTURE_GRADIENT = 0.01


def dehaze_dark_channel(image: Tensor) -> Tensor:
    """Dehaze (B,3,H,W) images in 0..1 with the dark channel prior (He et al. 2009).

    The result is desaturated, white-balanced and brightened, since the prior alone
    oversaturates, keeps the airlight's tint and darkens.
    """
    cells = F.adaptive_avg_pool2d(image, GRID_SIZE)
    haziest = _compute_dark_channel(cells).flatten(2).topk(int(AIRLIGHT_FRACTION * GRID_SIZE**2))
    airlight = cells.flatten(2).gather(2, haziest.indices.expand(-1, 3, -1)).mean(2)
    airlight = airlight[:, :, None, None].clamp(min=0.1)

    grey = cells.mean(1, keepdim=True)
    gradient = torch.hypot(*torch.gradient(grey, dim=(2, 3)))
    texture = (_apply_box_filter(gradient, 9) / TEXTURE_GRADIENT).clamp(max=1)
    lower_bound = MIN_FLAT_TRANSMISSION + texture * (MIN_TRANSMISSION - MIN_FLAT_TRANSMISSION)
    transmission = (1 - HAZE_REMOVAL * _compute_dark_channel(cells / airlight)).maximum(lower_bound)
    transmission = _upsample_guided(transmission, grey, image.mean(1, keepdim=True))
    result = airlight + (image - airlight) / transmission.clamp(MIN_TRANSMISSION, 1)

    result = result.lerp(result.mean(1, keepdim=True), 0.15)
    result = (result * (airlight.mean(1, keepdim=True) / airlight) ** 0.6).clamp(0, 1)
    gain = _compute_gain(_compute_mean(result), _compute_mean(image).clamp(max=0.52))
    return apply_soft_gain(result, gain.clamp(1, 1.5), torch.ones_like(gain))


def brighten_night(image: Tensor) -> Tensor:
    """Brighten (B,3,H,W) images in 0..1, keeping their hue, black and white.

    A photo with highlights is a night scene, and gets a modest gain. One without is
    underexposed, and gets a normal exposure.
    """
    mean = _compute_mean(image) + 1e-3
    value = image.amax(1, keepdim=True)
    highlight = value[..., ::4, ::4].flatten(1).quantile(0.995, dim=1)[:, None, None, None]
    underexposure = ((0.6 - highlight) / 0.4).clamp(0, 0.7)
    target_mean = (0.72 * mean.sqrt()).lerp(torch.full_like(mean, 0.4), underexposure)
    gain = _compute_gain(mean, target_mean).clamp(1.7, 10)
    result = image * gain / (1 + (gain - 1) * value)
    # The gain would otherwise amplify the tint of street lamps.
    return result.lerp(result.mean(1, keepdim=True), 1 - gain**-0.15)


PSEUDO_TARGETS = {HAZY: dehaze_dark_channel, DARK: brighten_night}


def _compute_mean(image: Tensor) -> Tensor:
    return image.mean((1, 2, 3), keepdim=True)


def _compute_gain(level: Tensor, target_level: Tensor) -> Tensor:
    """Return the gain g for which g x / (1 + (g - 1) x) maps `level` to `target_level`."""
    return target_level * (1 - level) / (level * (1 - target_level) + 1e-6)


def _compute_dark_channel(image: Tensor) -> Tensor:
    """Apply a 5x5 minimum, then a 3x3 maximum that shrinks the halo around dark objects."""
    minimum = -F.max_pool2d(-image.amin(1, keepdim=True), 5, 1, 2)
    return F.max_pool2d(minimum, 3, 1, 1)


def _apply_box_filter(image: Tensor, size: int) -> Tensor:
    return F.avg_pool2d(image, size, 1, size // 2, count_include_pad=False)


def _upsample_guided(values: Tensor, guide: Tensor, full_guide: Tensor) -> Tensor:
    """Fit a guided filter (He et al. 2010) on `guide`, and evaluate it on `full_guide`."""
    moments = torch.cat([guide, values, guide * values, guide.square()], 1)
    guide_mean, value_mean, product_mean, square_mean = _apply_box_filter(moments, 9).split(1, 1)
    slope = (product_mean - guide_mean * value_mean) / (square_mean - guide_mean.square() + 2e-3)
    coefficients = _apply_box_filter(torch.cat([slope, value_mean - slope * guide_mean], 1), 9)
    slope, intercept = F.interpolate(coefficients, full_guide.shape[2:], mode="bilinear").split(
        1, 1
    )
    return slope * full_guide + intercept
