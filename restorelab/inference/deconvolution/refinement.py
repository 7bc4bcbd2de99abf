"""Refines a kernel that is nearly right, by its marginal likelihood (Levin et al. 2011).

The first estimate uses only the main edges. This uses every gradient, weighted by its posterior
variance, and so finds the faint parts of the path.
"""

import torch.nn.functional as F
from torch import Tensor
from torch.fft import irfft2, rfft2

from restorelab.inference.deconvolution import fourier, solvers
from restorelab.inference.deconvolution.kernel import (
    center_kernel,
    compute_gram_spectrum,
    crop_most_textured,
    get_valid_mask,
    make_gram_operator,
)
from restorelab.inference.noise_level import estimate_noise_level

WINDOW_SIZE = 400
ITERATIONS = 6
MIN_GRADIENT_NOISE = 0.004
FLAT_GRADIENT = 0.002
PRUNE_THRESHOLD = 0.025  # Relative to the kernel's peak.
OVER_RELAXATION = 2.5  # Plain iterations converge slowly.


def refine_kernel(gray: Tensor, kernel: Tensor) -> Tensor:
    """Return a better estimate of the (K,K) `kernel` that blurred `gray`, (H,W) in 0..1."""
    window = crop_most_textured(gray, WINDOW_SIZE)
    kernel = F.pad(kernel, [2] * 4)
    noise_variance = max(MIN_GRADIENT_NOISE, 1.5 * estimate_noise_level(window)) ** 2
    observed = fourier.gradient(fourier.pad_periodic(window, len(kernel) + 4))
    shape = observed.shape[1:]
    spectrum = rfft2(observed)
    mask = get_valid_mask(window, len(kernel) // 2, shape)
    otf = fourier.psf_to_otf(kernel, shape)
    sharp = irfft2(spectrum * otf.conj() / (fourier.power_spectrum(otf) + 0.02), shape)
    variance = 0 * mask
    lookahead = kernel
    for _ in range(ITERATIONS):
        precision = noise_variance / (sharp.square().mean(0) + variance + FLAT_GRADIENT**2)
        sharp, variance = _estimate_gradients(spectrum, lookahead, precision, sharp)
        variance *= noise_variance
        kernel = _refit_kernel(lookahead, spectrum, sharp, mask, 2 * (variance * mask).sum())
        lookahead = lookahead.lerp(kernel, OVER_RELAXATION).relu()
        lookahead /= lookahead.sum()
    return center_kernel(kernel)


def _estimate_gradients(
    observed: Tensor, kernel: Tensor, precision: Tensor, initial: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the sharp gradients' posterior means, and their variances over that of the noise."""
    shape = precision.shape
    otf = fourier.psf_to_otf(kernel, shape)
    otf_power = fourier.power_spectrum(otf)
    variance = 1 / (kernel.square().sum() + precision)

    def apply_operator(x: Tensor) -> Tensor:
        return irfft2(rfft2(x).mul_(otf_power), shape).addcmul_(precision, x)

    target = irfft2(observed * otf.conj(), shape)
    return solvers.solve_conjugate_gradients(apply_operator, target, initial, 8, variance), variance


def _refit_kernel(
    kernel: Tensor, observed: Tensor, sharp: Tensor, mask: Tensor, ridge: Tensor
) -> Tensor:
    shape = mask.shape
    edges = rfft2(sharp * mask)
    error = observed - rfft2(sharp) * fourier.psf_to_otf(kernel, shape)
    correlation = fourier.otf_to_psf((error * edges.conj()).sum(0), shape, len(kernel) // 2)
    gram = compute_gram_spectrum(edges, shape, len(kernel))
    target = correlation + make_gram_operator(gram)(kernel)
    gram = gram + ridge
    fitted = solvers.solve_non_negative(make_gram_operator(gram), target, kernel, 60, gram.max())
    fitted *= fitted > PRUNE_THRESHOLD * fitted.max()
    return fitted / fitted.sum() if fitted.sum() > 0 else kernel
