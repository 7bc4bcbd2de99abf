"""A correction of haze and low light whose coarse maps follow the photo's edges at full size."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.models.scene_ops import box_filter, upsample_maps

WHITE_POINT = 0.965  # No gain takes a pixel above this, so highlights cannot clip.
GLOBAL_PARAMETER_SIZES = [1, 3, 1, 3, 3, 2]  # As `GuidedCorrection.from_outputs` splits them.
GLOBAL_PARAMETER_COUNT = sum(GLOBAL_PARAMETER_SIZES)
# The guided filter's epsilon, for haze and for low light: a lower variance is texture, not an edge.
EPSILONS = (2e-3, 4e-2)
MAX_OPTICAL_DEPTH = 2.3
MAX_LOG_GAIN = 5.0


def apply_gain(image: Tensor, gain: Tensor) -> Tensor:
    """Apply a gain with a knee: y = g x / sqrt(1 + (g² - 1) (x / w)²) up to w, and y = x above."""
    level = (image / WHITE_POINT).clamp(0, 1)
    return gain * image * (1 + (gain.square() - 1) * level.square()).rsqrt()


def _compute_guide(image: Tensor) -> Tensor:
    return (image.mean(1, keepdim=True).clamp(min=0) + 0.05).log()


class GuidedCorrection(NamedTuple):
    """Inverts the haze model y = x t + A (1 - t), scales the saturation, then applies a gain.

    Optical depth and log gain are each linear in the pixel's log brightness, with a slope and an
    intercept that vary smoothly, as in the guided filter (He et al. 2010).
    """

    coefficients: Tensor  # (B,4,h,w): two slopes, two intercepts
    amounts: Tensor  # (B,2,1,1)
    airlight: Tensor  # (B,3,1,1)
    saturation: Tensor  # (B,1,1,1)
    channel_gain: Tensor  # (B,3,1,1): exposure and white balance

    @classmethod
    def from_outputs(
        cls, cell_means: Tensor, maps: Tensor, contrast: Tensor, parameters: Tensor, amounts: Tensor
    ) -> Self:
        """Create the correction from a network's unbounded outputs.

        Args:
            cell_means: (B,3,h,w), the thumbnail's cells in 0..1.
            maps: (B,2,h,w), optical depth and log gain before their softplus.
            contrast: (B,1,h,w), added to the log gain's slope after a tanh.
            parameters: (B, GLOBAL_PARAMETER_COUNT), for the whole photo.
            amounts: (B,2) in 0..2, for haze and low light.
        """
        amounts = amounts[:, :, None, None]
        guide = _compute_guide(cell_means)
        depth, log_gain = F.softplus(maps).split(1, 1)
        values = torch.cat([depth / 2, 2 * log_gain], 1)
        guide_mean = box_filter(guide)
        value_mean = box_filter(values)
        variance = box_filter(guide.square()) - guide_mean.square()
        covariance = box_filter(guide * values) - guide_mean * value_mean
        slope = covariance / torch.cat([variance + epsilon for epsilon in EPSILONS], 1)
        slope = slope + torch.cat([0 * contrast, contrast.tanh() / 3], 1)
        # Averaging the coefficients too, as the guided filter does, would leave halos at edges.
        coefficients = torch.cat([slope, value_mean - slope * guide_mean], 1)

        groups = parameters[:, :, None, None].split(GLOBAL_PARAMETER_SIZES, 1)
        airlight_level, airlight_tint, exposure, haze_balance, light_balance, saturation = groups
        brightest = F.avg_pool2d(cell_means.mean(1, keepdim=True), 2).amax((2, 3), keepdim=True)
        haze, low_light = amounts.split(1, 1)
        balance = haze * (exposure / 8 + haze_balance / 16) + low_light * light_balance / 8
        return cls(
            coefficients,
            amounts,
            brightest * (airlight_level / 4 + airlight_tint / 16).clamp(-3, 1).exp(),
            ((amounts * saturation.tanh()).sum(1, keepdim=True) / 2).exp(),
            balance.clamp(-1, 2).exp(),
        )

    def apply(
        self, crop: Tensor, size: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)
    ) -> Tensor:
        slopes, intercepts = upsample_maps(self.coefficients, crop, size, corner).chunk(2, 1)
        depth, log_gain = torch.addcmul(intercepts, slopes, _compute_guide(crop)).split(1, 1)
        haze, low_light = self.amounts.split(1, 1)
        dehazed = torch.lerp(self.airlight, crop, (haze * depth.clamp(0, MAX_OPTICAL_DEPTH)).exp())
        dehazed = torch.lerp(dehazed.mean(1, keepdim=True), dehazed, self.saturation)
        gain = self.channel_gain * (low_light * log_gain.clamp(0, MAX_LOG_GAIN)).exp()
        return apply_gain(dehazed, gain)
