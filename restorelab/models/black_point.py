"""Limits how far a scene stage's correction raises a photo's black point."""

from typing import NamedTuple

import torch
from torch import Tensor

from restorelab.models.scene import Correction

SAMPLE_STRIDE = 4
BLACK_QUANTILE = 0.01
HIGHLIGHT_QUANTILE = 0.998
# Below this highlight level a photo is underexposed, and rounding has crushed its shadows to black.
EXPOSED_HIGHLIGHT = 0.6
RISE_PER_UNDEREXPOSURE = 0.3
# A black point at this level is a shadow and not a true black, and may double.
SHADOW_LEVEL = 60 / 255


class ToeCorrection(NamedTuple):
    """`correction`, followed by the toe y = x L² (1 + c) / (L² + c) of the brightness L.

    The toe darkens the shadows. It keeps hue, saturation, white and the order of the tones.
    """

    correction: Correction
    toe: Tensor  # (B,1,1,1): c, which is 0 for no change

    def apply(
        self, crop: Tensor, size: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)
    ) -> Tensor:
        corrected = self.correction.apply(crop, size, corner)
        squared = corrected.mean(1, keepdim=True).square() + 1e-8
        return corrected * (squared * (1 + self.toe) / (squared + self.toe))


def limit_black_point(
    correction: Correction, thumbnails: Tensor, max_rise: Tensor
) -> ToeCorrection:
    """Return `correction` with a toe that keeps the darkest 1% of each thumbnail dark.

    Args:
        correction: The correction of `thumbnails`.
        thumbnails: (B,3,H,W) in 0..1.
        max_rise: (B,1,1,1) in 0..1. The black point may rise this far, and further in a photo
            without highlights or without a true black.
    """
    start = SAMPLE_STRIDE // 2
    samples = thumbnails[..., start::SAMPLE_STRIDE, start::SAMPLE_STRIDE]
    black = _compute_quantile(samples.mean(1), BLACK_QUANTILE)
    highlight = _compute_quantile(samples.amax(1), HIGHLIGHT_QUANTILE).clamp(min=1e-3)
    allowed_gain = highlight.reciprocal().maximum(1 + black / SHADOW_LEVEL)
    underexposure = (EXPOSED_HIGHLIGHT - highlight).relu()
    limit = allowed_gain * black + max_rise + RISE_PER_UNDEREXPOSURE * underexposure
    corrected_black = _compute_quantile(correction.apply(samples).mean(1), BLACK_QUANTILE)
    # The c that maps `corrected_black` to `limit`. No c takes a level below its cube.
    excess = (corrected_black - limit).relu()
    toe = corrected_black.square() * excess / (limit - corrected_black**3).clamp(min=0.01)
    return ToeCorrection(correction, toe)


def _compute_quantile(values: Tensor, fraction: float) -> Tensor:
    """Return the nearest-rank quantile of each (H,W) map in `values`, as (B,1,1,1)."""
    ordered = torch.sort(values.flatten(1)).values
    last_index = int(ordered.shape[1]) - 1  # In a trace, a size is a tensor.
    return ordered[:, round(fraction * last_index), None, None, None]
