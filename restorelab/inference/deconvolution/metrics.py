"""Measures whether a kernel is the one that blurred a grayscale (H,W) image in 0..1."""

import math
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations import convolve
from restorelab.inference.deconvolution import fourier
from restorelab.inference.deconvolution.kernel import (
    SATURATION_LEVEL,
    compute_kernel_spread,
    crop_most_textured,
)
from restorelab.inference.deconvolution.non_blind import solve_tv_deconvolution
from restorelab.inference.deconvolution.screening import apply_box_filter
from restorelab.inference.noise_level import estimate_fine_noise_level, estimate_noise_level

MIN_SPREAD = 1.7  # In pixels. A straight path of 6 px has this standard deviation.
MAX_PEAK = 1.4  # A kernel's greatest value times its spread.
MAX_GAIN_RATIO = 2.3
MIN_STEEPNESS = 0.12  # Clouds have gentler slopes, however much they are sharpened.
NOISE_PER_ERROR = 2.3  # A deconvolution explains the rest of white noise as detail.


def is_path(kernel: Tensor, zoom: float) -> bool:
    """Return False for a point at that `zoom`, and for the disc of defocus, clouds or skin."""
    minor, major = compute_kernel_spread(kernel)
    fill_ratio = 1 / float(kernel.square().sum()) / (4 * math.pi * minor * major + 1e-6)
    return zoom * major > MIN_SPREAD and (major > 1.7 * minor or fill_ratio < 0.85)


def is_tailed_point(kernel: Tensor) -> bool:
    """A photo's own straight edges, or too low a length limit, give a point with a faint tail."""
    return float(kernel.max()) * compute_kernel_spread(kernel)[1] > MAX_PEAK


class KernelMetrics(NamedTuple):
    """What a quick deconvolution does to the more textured half of a photo's blocks."""

    gain: float  # Of the gradients' L2 norm, in the median block.
    sparsity_ratio: float  # The change in their L1/L2 there. Ringing takes it above 1.
    error_ratio: float  # The reconstruction error of the worst block, over the median's.
    overshoot: float  # The fraction of pixels that end up beyond black or white.
    gain_ratio: float  # The greatest gain over the median. A block that was sharp gains most.
    steepness: float  # The result's greatest gradient.

    @classmethod
    def measure(cls, gray: Tensor, kernel: Tensor) -> Self:
        tv_weight = 3e-4 + 0.12 * max(estimate_noise_level(gray), 1e-3)
        sharp, error = _deconvolve_with_error(gray, kernel, tv_weight, 5)
        block_size = max(48, min(gray.shape) // 9)
        before, after, error = (_get_block_gradients(x, block_size) for x in (gray, sharp, error))
        textured = before.norm(dim=1) >= before.norm(dim=1).median()
        old_norm, new_norm, error_norm = (
            x[textured].norm(dim=1) + 1e-6 for x in (before, after, error)
        )
        old_sparsity = before[textured].sum(1) / old_norm + 1e-6
        relative_error = error_norm / old_norm + 0.02
        out_of_range = (sharp < -0.04) | ((sharp > 1.04) & (gray < 0.8))
        gain = new_norm / old_norm
        return cls(
            gain=float(gain.median()),
            sparsity_ratio=float((after[textured].sum(1) / new_norm / old_sparsity).median()),
            error_ratio=float(relative_error.max() / relative_error.median()),
            overshoot=float(out_of_range.float().mean()),
            gain_ratio=float(gain.max() / gain.median()),
            steepness=float(after.max()),
        )

    def agrees_with(self, other: Self) -> bool:
        return (
            abs(self.sparsity_ratio - other.sparsity_ratio) < 0.015
            and abs(self.gain / other.gain - 1) < 0.1
        )

    @property
    def defect(self) -> str:
        """What is wrong with the deconvolved image, or "". It rejects even a forced kernel."""
        if self.sparsity_ratio > 0.985 or self.overshoot > 0.045:
            return "undoing it would have left ringing"
        return "undoing it would have gained too little" if self.gain < 1.35 else ""

    @property
    def counter_evidence(self) -> str:
        """Why the photo may not be shaken although the result has no defect, or ""."""
        # Fine texture always has a larger error, so a very clean result is allowed more.
        max_error_ratio = 2.2 + 12 * max(0.95 - self.sparsity_ratio, 0)
        # A blurred background around a sharp subject gains little, and the subject much more.
        max_gain_ratio = min(1.1 * self.gain, MAX_GAIN_RATIO)
        if self.error_ratio > max_error_ratio or self.gain_ratio > max_gain_ratio:
            return "it is not the same across the photo"
        return "undoing it brings out no edges" if self.steepness < MIN_STEEPNESS else ""


def estimate_effective_noise(gray: Tensor, kernel: Tensor) -> float:
    """Return the level of the noise and of all else that `kernel` cannot explain."""
    error = _deconvolve_with_error(crop_most_textured(gray, 400), kernel, 1e-4, 9)[1]
    error = F.pad(error, [-(len(kernel) // 2)] * 4)
    return max(NOISE_PER_ERROR * float(error.abs().mean()), estimate_fine_noise_level(gray))


def _deconvolve_with_error(
    gray: Tensor, kernel: Tensor, tv_weight: float, iterations: int
) -> tuple[Tensor, Tensor]:
    """Return the deconvolved image, and its reconstruction error outside saturated pixels."""
    saturated = gray > SATURATION_LEVEL
    sharp = solve_tv_deconvolution(gray[None], kernel, tv_weight, iterations, saturated)[0]
    return sharp, (gray - convolve(sharp[None, None], kernel[None, None])[0, 0]) * ~saturated


def _get_block_gradients(gray: Tensor, size: int) -> Tensor:
    """Return the smoothed gradient magnitudes of each block, (block count, `size`²)."""
    gradients = fourier.gradient(apply_box_filter(apply_box_filter(gray)))
    magnitudes = torch.hypot(*gradients)[:-1, :-1]
    return magnitudes.unfold(0, size, size).unfold(1, size, size).flatten(2).flatten(0, 1)
