"""Synthesises the artefacts of the shake stage's deconvolution, for a network to remove."""

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab import degradations as make
from restorelab.degradations import RandomSampler, convolve, quantise
from restorelab.degradations.filters import convolve_normalised, make_gaussian_kernel
from restorelab.inference.deconvolution.kernel import SATURATION_LEVEL
from restorelab.inference.deconvolution.non_blind import deconvolve, get_tv_weight

KERNEL_RADIUS = 16
_CAMERA_MOTION = make.MotionBlur((8, 48), (0.03, 0.6), gamma=(1, 1))
_SPURIOUS_MOTION = make.MotionBlur((25, 70), (0, 0.3), gamma=(1, 1))


def blur_and_deconvolve(sharp: Tensor, rng: RandomSampler) -> tuple[Tensor, Tensor]:
    """Return (B,3,H,W) `sharp` motion-blurred, and that deconvolved with an inexact kernel.

    Half of the patches follow the deconvolution's blur model. The others are realistic: blurred
    in linear light by a spatially varying kernel, with clipped highlights and JPEG compression.
    """
    is_realistic = rng.sample_bernoulli(0.5, sharp)
    kernel = _sample_kernels(_CAMERA_MOTION, sharp, rng)
    gamma = 1 + is_realistic * rng.sample_uniform((-0.3, 1.8), sharp).clamp(0, 1.2)
    highlight_gain = is_realistic * rng.sample_uniform((-6, 6), sharp).relu()
    highlights = highlight_gain * (sharp - SATURATION_LEVEL).relu() / (1 - SATURATION_LEVEL)
    linear = sharp**gamma + highlights
    warp_strength = is_realistic * rng.sample_uniform((0, 0.12), sharp)
    warped_blur = convolve_normalised(linear, _warp_kernel(kernel, warp_strength, rng))
    warp_mask = (2 * rng.sample_smooth_noise(2, sharp)).sigmoid()
    blurred = convolve(linear, kernel).lerp(warped_blur, warp_mask).clamp(0, 1) ** (1 / gamma)

    noisy = make.CameraNoise((0.4, 3.5), (0.2, 0.8))(blurred, rng)
    noisy = noisy.where(is_realistic | rng.sample_bernoulli(0.4, sharp), blurred)
    compressed = make.RandomShift(make.JpegCompression((1.5, 8)))(noisy, rng)
    shaken = quantise(compressed.where(is_realistic & rng.sample_bernoulli(0.7, sharp), noisy))
    sigma = (shaken - blurred).mean(1, keepdim=True).std((2, 3), correction=0, keepdim=True)
    tv_weight = get_tv_weight((sigma + 1e-3) * rng.sample_log_uniform((0.6, 1.4), sharp))
    kernel_error = rng.sample_uniform((0.4, 1), sharp)
    kernel_error = kernel_error.where(is_realistic, rng.sample_uniform((0.15, 0.85), sharp))
    estimate = kernel.lerp(_perturb_kernel(kernel, rng), kernel_error)
    return shaken, deconvolve(shaken, estimate, tv_weight).clamp(0, 1)


def _sample_kernels(motion: make.MotionBlur, batch: Tensor, rng: RandomSampler) -> Tensor:
    impulses = F.pad(torch.ones_like(batch[:, :1, :1, :1]), [KERNEL_RADIUS] * 4)
    return motion(impulses, rng)


def _warp_kernel(kernel: Tensor, strength: Tensor, rng: RandomSampler) -> Tensor:
    affine = torch.eye(2, 3, device=kernel.device)
    affine = affine + F.pad(strength[:, 0] * rng.normal(len(kernel), 2, 2), (0, 1))
    grid = F.affine_grid(affine, list(kernel.shape), align_corners=False)
    return F.grid_sample(kernel, grid, "bicubic", align_corners=False).relu()


def _perturb_kernel(kernel: Tensor, rng: RandomSampler) -> Tensor:
    """Add a blind estimate's errors: uneven weights, blur, lost tails and a spurious streak."""
    for cell_count in (7, 20):
        strength = rng.sample_uniform((0.04, 0.28), kernel)
        kernel = kernel * (strength * rng.sample_smooth_noise(cell_count, kernel)).exp()
    kernel = convolve_normalised(
        kernel, make_gaussian_kernel(rng.sample_uniform((0.2, 0.55), kernel), 2)
    )
    threshold = rng.sample_uniform((0.02, 0.1), kernel) * kernel.amax((2, 3), keepdim=True)
    kernel = (kernel - threshold / 3) * (kernel > threshold)
    kernel = kernel / kernel.sum((2, 3), keepdim=True)
    streak = _sample_kernels(_SPURIOUS_MOTION, kernel, rng)
    return kernel.lerp(streak, rng.sample_uniform((-0.3, 0.13), kernel).relu())
