"""Undoes a known kernel, under a total-variation (TV) prior, by ADMM."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import irfft2, rfft2

from restorelab.inference.deconvolution import fourier
from restorelab.inference.deconvolution.kernel import SATURATION_LEVEL

DATA_PENALTY = 0.25
GRADIENT_PENALTY = 25  # Relative to the TV weight.
HUBER_DELTA = 0.02
SATURATED_WEIGHT = 0.05
# Ringing shows on plain surfaces, so the TV weight is this many times higher there...
FLAT_TV_FACTOR = 9
TEXTURE_GRADIENT = 0.01  # ...and half as many at this gradient.
# Luminance and two colour differences. The matrix is orthonormal, so its transpose inverts it.
_OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / torch.tensor([[3], [2], [6]]).sqrt()


def get_tv_weight(noise_level: Tensor | float) -> Tensor:
    """Return the prior's weight for noise of this standard deviation, in 0..1."""
    return 24 * torch.as_tensor(noise_level).clamp(min=1.2e-3) ** 2


def deconvolve(rgb: Tensor, kernel: Tensor, tv_weight: Tensor | float) -> Tensor:
    """Deconvolve (B,3,H,W) in 0..1 by one `kernel` (K,K), or one for each image (B,1,K,K).

    `tv_weight` is a number or (B,1,1,1). The result is not clamped.
    """
    opponent = _OPPONENT.to(rgb.device)
    saturated = rgb.amax(1, keepdim=True) > SATURATION_LEVEL
    luma, chroma = (opponent @ rgb.flatten(2)).view(rgb.shape).split([1, 2], 1)
    luma = solve_tv_deconvolution(luma, kernel, math.sqrt(3) * tv_weight, 9, saturated, True)
    # Colour differences hold little detail, and need fewer iterations.
    chroma = solve_tv_deconvolution(chroma, kernel, tv_weight, 3, saturated, True)
    return (opponent.T @ torch.cat([luma, chroma], 1).flatten(2)).view(rgb.shape)


def solve_tv_deconvolution(
    blurred: Tensor,
    kernel: Tensor,
    tv_weight: Tensor | float,
    iterations: int,
    saturated: Tensor,
    adaptive: bool = False,
) -> Tensor:
    """Return argmin huber(k * x - y) + tv_weight |∇x|, for y = `blurred` (..., H, W).

    Pixels beyond the borders are unknown (Almeida and Figueiredo 2013), and `saturated` ones
    have a low weight. Either would otherwise spread ringing across the photo. An `adaptive` prior
    weakens where the iterations reveal texture.
    """
    height, width = blurred.shape[-2:]
    observed = fourier.pad_periodic(blurred, kernel.shape[-1] + 8)
    shape = observed.shape[-2:]
    weight_mask = torch.where(saturated, SATURATED_WEIGHT, 1)
    weight_mask = F.pad(weight_mask, (0, shape[1] - width, 0, shape[0] - height))
    mu = DATA_PENALTY
    rho = GRADIENT_PENALTY * tv_weight
    data_weight = weight_mask / (weight_mask + mu)
    otf = fourier.psf_to_otf(kernel, shape)
    laplacian = fourier.laplacian_spectrum(shape, observed.device)
    inverse = 1 / (mu * fourier.power_spectrum(otf) + rho * laplacian)
    data_filter = mu * otf.conj() * inverse
    gradient_filter = rho * inverse
    data_dual = torch.zeros_like(observed)
    gradient_dual = observed.new_zeros(2, *observed.shape)
    spectrum = rfft2(observed) * data_filter
    tv_factor: Tensor | float = 1
    for iteration in range(iterations):
        reblurred = irfft2(spectrum * otf, shape).add_(data_dual)
        data_dual = (reblurred - observed).mul_(data_weight)
        data_dual.clamp_(-HUBER_DELTA / mu, HUBER_DELTA / mu)
        gradients = fourier.gradient(irfft2(spectrum, shape))
        if adaptive and iteration % 3 == 0:
            texture = _compute_local_mean(torch.hypot(*gradients))
            tv_factor = FLAT_TV_FACTOR / (1 + texture / TEXTURE_GRADIENT)
        gradients += gradient_dual
        shrinkage = (tv_factor / GRADIENT_PENALTY / torch.hypot(*gradients)).clamp_(max=1)
        gradient_dual = gradients * shrinkage
        spectrum = rfft2(reblurred.sub_(data_dual, alpha=2)).mul_(data_filter)
        divergence = fourier.gradient_adjoint(gradients.sub_(gradient_dual, alpha=2))
        spectrum += rfft2(divergence).mul_(gradient_filter)
    return irfft2(spectrum, shape)[..., :height, :width]


def _compute_local_mean(image: Tensor) -> Tensor:
    """Return the means over 5×5 pixels of a periodic image."""
    for axis in (-2, -1):
        pairs = image + image.roll(1, axis)
        image = pairs.roll(1, axis).add_(pairs.roll(-2, axis)).add_(image)
    return image.div_(25)
