"""Periodic images, their gradients, and kernels' spectra. Images are (..., H, W)."""

import math

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2


def pad_periodic(image: Tensor, margin: int) -> Tensor:
    """Pad the bottom and right by at least `margin`, to a fast FFT size, with ramps that lead
    back to the opposite edges."""
    for _ in range(2):
        height = image.shape[-2]
        padding = 4 * next_fast_len(math.ceil((height + margin) / 4), real=True) - height
        ramp = (torch.arange(padding, device=image.device)[:, None] + 0.5) / padding
        image = torch.cat([image, image[..., -1:, :].lerp(image[..., :1, :], ramp)], -2).mT
    return image.contiguous()


def psf_to_otf(kernel: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return the real FFT, for images of `shape`, of odd square kernels centred on the origin."""
    size = kernel.shape[-1]
    padded = F.pad(kernel, (0, shape[-1] - size, 0, shape[-2] - size))
    return rfft2(padded.roll((-(size // 2), -(size // 2)), (-2, -1)))


def otf_to_psf(spectrum: Tensor, shape: tuple[int, ...], radius: int) -> Tensor:
    """Invert `psf_to_otf`, keeping `radius` pixels around the origin."""
    rows, columns = (torch.arange(-radius, radius + 1) % length for length in shape)
    return irfft2(spectrum, shape)[rows][:, columns]


def gradient(image: Tensor) -> Tensor:
    """Return the periodic forward differences along rows and columns, (2, ..., H, W)."""
    return torch.stack([image.roll(-1, -2), image.roll(-1, -1)]).sub_(image)


def gradient_adjoint(gradients: Tensor) -> Tensor:
    """Apply the transpose of `gradient` to (2, ..., H, W)."""
    dy, dx = gradients
    return dy.roll(1, -2).sub_(dy).add_(dx.roll(1, -1)).sub_(dx)


def laplacian_spectrum(shape: tuple[int, ...], device: torch.device | None = None) -> Tensor:
    """Return the spectrum of `gradient` followed by its adjoint."""
    rows = torch.fft.fftfreq(shape[-2], device=device)[:, None]
    columns = torch.fft.rfftfreq(shape[-1], device=device)
    return 4 * ((math.pi * rows).sin().square() + (math.pi * columns).sin().square())


def power_spectrum(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()
