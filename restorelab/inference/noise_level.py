"""Estimates the standard deviation of the noise in a grayscale (H,W) image in 0..1."""

import torch.nn.functional as F
from torch import Tensor


def estimate_fine_noise_level(gray: Tensor) -> float:
    """Estimate it from the highest frequencies of the smoother blocks."""
    blocks = F.adaptive_avg_pool2d(gray.diff(2, 0).diff(2, 1).square()[None], 12)
    return float(blocks.quantile(0.3).sqrt()) / 6


def estimate_noise_level(gray: Tensor) -> float:
    """Estimate it at half size too, since JPEG moves noise to lower frequencies."""
    halved = F.avg_pool2d(gray[None], 2)[0]
    return max(estimate_fine_noise_level(gray), 1.6 * estimate_fine_noise_level(halved))
