"""FFT convolutions with one odd, square kernel per image, (B,1,K,K)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def convolve(image: Tensor, kernels: Tensor) -> Tensor:
    """Convolve `image` (B,C,H,W) with `kernels`, with replicate padding that keeps its shape."""
    radius = (kernels.shape[-1] - 1) // 2
    return convolve_valid(F.pad(image, [radius] * 4, "replicate"), kernels)


def convolve_normalised(image: Tensor, kernels: Tensor) -> Tensor:
    """Convolve `image` with `kernels` normalised to sum to 1, which preserves brightness."""
    return convolve(image, kernels / kernels.sum((2, 3), keepdim=True))


def convolve_valid(image: Tensor, kernels: Tensor) -> Tensor:
    """Convolve `image` (B,C,H,W) with `kernels` without padding, giving (B,C,H-K+1,W-K+1)."""
    margin = kernels.shape[-1] - 1
    fft_size = [-(-size // 16) * 16 for size in image.shape[2:]]  # FFTs of prime sizes are slow.
    spectrum = torch.fft.rfft2(image, fft_size) * torch.fft.rfft2(kernels, fft_size)
    circular = torch.fft.irfft2(spectrum, fft_size)
    return circular[..., margin : image.shape[2], margin : image.shape[3]]


def make_offset_grid(radius: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the offsets y (K,1) and x (1,K) from a kernel's centre, where K = 2 `radius` + 1."""
    offsets = torch.arange(-radius, radius + 1.0, device=device)
    return offsets[:, None], offsets[None, :]


def make_gaussian_kernel(sigma: Tensor, radius: int) -> Tensor:
    """Return Gaussian kernels (B,1,K,K) with a peak of 1, for `sigma` (B,1,1,1) in pixels."""
    y, x = make_offset_grid(radius, sigma.device)
    return (-(x * x + y * y) / (2 * sigma * sigma)).exp()
