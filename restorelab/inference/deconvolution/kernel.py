"""Estimates the kernel that blurred a grayscale image, from coarse to fine.

Each iteration predicts the sharp image's main edges under an L0 prior (Xu et al. 2013), then fits
the kernel that turns those edges into the photo's (Cho and Lee 2009). Images are (H,W) in 0..1.
Kernels are odd, square and non-negative, and sum to 1.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor
from torch.fft import irfft2, rfft2

from restorelab.inference.deconvolution import fourier, solvers
from restorelab.inference.noise_level import estimate_noise_level

SATURATION_LEVEL = 0.96
INITIAL_KERNEL_SIZE = 5
MAX_KERNEL_SIZE = 63  # A longer kernel is undone on a downsampled copy of the photo.
WINDOW_SIZE = 448
ITERATIONS_PER_LEVEL = 5
# The L0 prior's weights, for a window of typical contrast. Lower ones invent kernels on textures.
INITIAL_L0_WEIGHT = 1.2e-2
L0_WEIGHT_DECAY = 1.055
FINAL_L0_WEIGHTS = (1e-3, 4e-4)
TYPICAL_CONTRAST = 0.22
EDGE_FRACTION = 0.035
PRUNE_THRESHOLD = 0.06  # Relative to the kernel's peak.
MIN_COMPONENT_MASS = 0.1


def estimate_kernel(gray: Tensor, max_length: float) -> tuple[Tensor, float]:
    """Return a kernel of up to about `max_length` px, and the downsampling of `gray` it is for."""
    last_level = max(round(2 * math.log2(max_length / INITIAL_KERNEL_SIZE)), 0)
    kernel = F.pad(torch.ones(1, 1), [INITIAL_KERNEL_SIZE // 2] * 4)
    for level in range(last_level + 1):
        factor = 2 ** ((last_level - level) / 2)
        window = crop_most_textured(downsample(gray, factor), WINDOW_SIZE)
        if level:
            kernel = center_kernel(kernel, math.sqrt(2), 2.5 + len(kernel) / 6)
            excess = max(len(kernel) // 2 - math.ceil(max_length / factor), 0)
            kernel = F.pad(kernel, [-excess] * 4)
        weights = [
            INITIAL_L0_WEIGHT / L0_WEIGHT_DECAY ** (level * (ITERATIONS_PER_LEVEL - 1) + i)
            for i in range(ITERATIONS_PER_LEVEL)
        ]
        kernel = _update_kernel(window, kernel, weights)
        if len(kernel) * math.sqrt(2) > MAX_KERNEL_SIZE:
            break
    return _update_kernel(window, center_kernel(kernel, 1, 2), FINAL_L0_WEIGHTS), factor


def _update_kernel(blurred: Tensor, kernel: Tensor, l0_weights: Sequence[float]) -> Tensor:
    """Run one iteration for each of `l0_weights`."""
    size = len(kernel)
    kernel = kernel / kernel.sum()
    image = fourier.pad_periodic(blurred, size + 4)
    spectrum = rfft2(image)
    observed = rfft2(fourier.gradient(image)).conj().resolve_conj()
    mask = get_valid_mask(blurred, size // 2, image.shape)
    contrast_factor = (float(blurred.std()) / TYPICAL_CONTRAST) ** 2
    noise_weight = 40 * estimate_noise_level(blurred) ** 2
    for weight in l0_weights:
        sharp = _solve_l0(image, spectrum, kernel, contrast_factor * weight + noise_weight + 1e-6)
        edges = _select_edges(fourier.gradient(sharp) * mask, size)
        kernel = _prune_kernel(_fit_kernel(rfft2(edges), observed, kernel, image.shape), kernel)
    return center_kernel(kernel)


def get_valid_mask(blurred: Tensor, margin: int, shape: tuple[int, ...]) -> Tensor:
    """Return a mask of `shape` that is 0 in the `margin`, the padding and near saturated pixels.

    A saturated light's trail is brighter than a convolution allows.
    """
    mask = np.zeros(shape, np.float32)
    height, width = blurred.shape
    mask[:height, :width] = ndimage.minimum_filter(blurred.numpy() < SATURATION_LEVEL, 5)
    mask[:margin] = mask[:, :margin] = 0
    mask[height - margin :] = mask[:, width - margin :] = 0
    return torch.from_numpy(mask)


def _solve_l0(image: Tensor, spectrum: Tensor, kernel: Tensor, weight: float) -> Tensor:
    """Return argmin |k * x - y|² + weight |∇x|₀, by half-quadratic splitting."""
    otf = fourier.psf_to_otf(kernel, image.shape)
    data_term = otf.conj() * spectrum
    otf_power = fourier.power_spectrum(otf)
    laplacian = fourier.laplacian_spectrum(image.shape)
    penalty = 2 * weight
    while penalty < 30:
        gradients = fourier.gradient(image)
        gradients *= gradients.square().sum(0) > weight / penalty
        numerator = rfft2(fourier.gradient_adjoint(gradients)).mul_(penalty).add_(data_term)
        image = irfft2(numerator * (otf_power + penalty * laplacian).reciprocal_(), image.shape)
        penalty *= 7
    return image


def _select_edges(gradients: Tensor, kernel_size: int) -> Tensor:
    """Keep enough of the strongest gradients in each of four directions."""
    magnitudes = torch.hypot(*gradients)
    indices = (magnitudes > 0.01).nonzero(as_tuple=True)
    candidates = magnitudes[indices]
    angles = (gradients[0][indices] / (gradients[1][indices] + 1e-9)).atan()
    directions = (angles * 4 / math.pi).round() % 4
    edge_count = int(max(6 * kernel_size, EDGE_FRACTION * magnitudes.numel() / 4))
    thresholds = [
        float(group.topk(min(edge_count, len(group))).values[-1])
        for group in (candidates[directions == direction] for direction in range(4))
        if len(group)
    ]
    return gradients * (magnitudes >= min(thresholds, default=math.inf))


def _fit_kernel(edges: Tensor, observed: Tensor, kernel: Tensor, shape: tuple[int, ...]) -> Tensor:
    target = fourier.otf_to_psf((edges * observed).sum(0), shape, len(kernel) // 2).flip(0, 1)
    gram = compute_gram_spectrum(edges, shape, len(kernel))
    gram_shape = (len(gram),) * 2
    ridge = irfft2(gram, gram_shape)[0, 0] * (2e-3 + 3e-3 * fourier.laplacian_spectrum(gram_shape))
    return solvers.solve_conjugate_gradients(make_gram_operator(gram + ridge), target, kernel, 12)


def compute_gram_spectrum(edges: Tensor, shape: tuple[int, ...], kernel_size: int) -> Tensor:
    """Return the spectrum of the `edges`' autocorrelation, cropped to what a kernel needs."""
    power = fourier.power_spectrum(edges).sum(0).to(edges.dtype)
    autocorrelation = fourier.otf_to_psf(power, shape, kernel_size - 1)
    return fourier.psf_to_otf(autocorrelation, (16 * math.ceil(2 * kernel_size / 16),) * 2).real


def make_gram_operator(gram: Tensor) -> solvers.LinearOperator:
    """Return the function that multiplies a kernel by the Gram matrix with spectrum `gram`."""
    shape = (len(gram),) * 2
    return lambda kernel: irfft2(rfft2(kernel, shape) * gram, shape)[: len(kernel), : len(kernel)]


def _prune_kernel(kernel: Tensor, fallback: Tensor) -> Tensor:
    """A camera's path is connected, so faint values and small components are noise."""
    if not kernel.max() > 0:
        return fallback
    values = kernel.relu().numpy()
    threshold = PRUNE_THRESHOLD * ndimage.uniform_filter(values, 2).max()
    values = (values - threshold / 3) * (values > threshold)
    components = ndimage.label(values > 0, np.ones((3, 3)))[0]
    masses = np.bincount(components.ravel(), values.ravel())
    values *= masses[components] >= min(MIN_COMPONENT_MASS * masses.sum(), masses.max())
    return torch.from_numpy(values / values.sum())


def _get_offsets(size: int) -> Tensor:
    """Return each pixel's row and column relative to the centre, (2,`size`,`size`)."""
    offsets = torch.arange(size) - size // 2
    return torch.stack(torch.meshgrid(offsets, offsets, indexing="ij")).float()


def center_kernel(kernel: Tensor, zoom: float = 1, margin: float = 0) -> Tensor:
    """Return `kernel` scaled by `zoom` about its centre of mass, with `margin` px around it."""
    if zoom < 1:  # Otherwise a thin path would fall between the new pixels.
        sigma = math.sqrt(zoom**-2 - 1) / 2.5
        smoothed = ndimage.gaussian_filter(np.pad(kernel.numpy(), 3), sigma, truncate=2.5)
        kernel = torch.from_numpy(smoothed)
    offsets = _get_offsets(len(kernel))
    centre = (offsets * kernel).sum((1, 2), keepdim=True)
    if zoom == 1:  # A sub-pixel shift would blur it.
        centre = centre.round()
    radius = math.ceil(zoom * float((offsets - centre).abs().amax(0)[kernel > 0].max()) + margin)
    positions = _get_offsets(2 * radius + 1) / zoom + centre
    grid = positions.flip(0).permute(1, 2, 0) * 2 / len(kernel)
    resampled = F.grid_sample(kernel[None, None], grid[None], align_corners=False)[0, 0]
    resampled = resampled * (resampled > 1e-4 * resampled.max())
    return resampled / resampled.sum()


def compute_kernel_spread(kernel: Tensor) -> tuple[float, float]:
    """Return the standard deviations along the kernel's minor and major axes, in pixels."""
    covariance = _get_offsets(len(kernel)).flatten(1).cov(correction=0, aweights=kernel.flatten())
    minor, major = torch.linalg.eigvalsh(covariance).relu().sqrt().tolist()
    return minor, major


def downsample(gray: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return gray
    size = [round(length / factor) for length in gray.shape]
    return F.interpolate(gray[None, None], size, mode="bicubic", antialias=True)[0, 0]


def crop_most_textured(gray: Tensor, size: int) -> Tensor:
    """Return the `size` px window with the most unsaturated edges in both directions."""
    if gray.numel() <= 1.2 * size * size:
        return gray
    cell_size = 16
    pooled = F.avg_pool2d(gray[None], 4)[0]
    energy = fourier.gradient(pooled).square() * (pooled < SATURATION_LEVEL - 0.1)
    energy[0, -1] = energy[1, :, -1] = 0
    cells = F.avg_pool2d(energy, cell_size // 4).sqrt()
    window = [min(size, length) // cell_size for length in gray.shape]
    scores = F.avg_pool2d(cells, window, 1).prod(0)
    top, left = (cell_size * index for index in divmod(int(scores.argmax()), scores.shape[1]))
    return gray[top : top + size, left : left + size]
