"""Searches for the kernel that blurred a photo."""

from typing import NamedTuple

import torch
from torch import Tensor

from restorelab.inference.deconvolution.kernel import center_kernel, downsample, estimate_kernel
from restorelab.inference.deconvolution.metrics import KernelMetrics, is_path, is_tailed_point
from restorelab.inference.execution import Progress, Stepwise
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.tiling import get_row_bands

# A shaken photo has no detail beyond this size.
MAX_WORKING_PIXELS = 4e6
# The longest path, as fractions of the shorter side. A limit that is too high misleads the
# estimate as much as one that is too low, so these are tried until two agree.
LENGTH_LIMITS = (1 / 11, 1 / 5.4, 1 / 8)
# A diverging estimate reaches its limit at a coarse level, where the metrics cannot reject it.
MAX_ZOOM = 1.7
BAND_PIXELS = 1_000_000


class KernelCandidate(NamedTuple):
    kernel: Tensor
    factor: float  # The kernel belongs to the photo downsampled by this factor.
    metrics: KernelMetrics


def search_kernel(image: LazyImage, thumbnail_height: int) -> Stepwise[KernelCandidate | None]:
    """Return the best estimate of the camera's path, or None if no estimate is a path.

    Candidates are measured on `image` downsampled to `thumbnail_height`.
    """
    factor = image.get_downsample_factor(MAX_WORKING_PIXELS)
    gray = read_grayscale(image.downsample(factor))
    candidates: list[KernelCandidate] = []
    for attempt, limit in enumerate(LENGTH_LIMITS, 1):
        kernel, kernel_factor = estimate_kernel(gray, limit * min(gray.shape))
        yield Progress(attempt / len(LENGTH_LIMITS))
        zoom = kernel_factor * thumbnail_height / len(gray)
        if zoom > MAX_ZOOM or is_tailed_point(kernel):
            continue
        if not is_path(kernel, zoom):
            break
        zoom = min(zoom, 1)
        metrics = KernelMetrics.measure(
            downsample(gray, kernel_factor / zoom), center_kernel(kernel, zoom, 1)
        )
        has_converged = any(metrics.agrees_with(earlier.metrics) for earlier in candidates)
        candidates.append(KernelCandidate(kernel, factor * kernel_factor, metrics))
        if has_converged:
            break
    return min(
        candidates, key=lambda c: (bool(c.metrics.defect), c.metrics.sparsity_ratio), default=None
    )


def read_grayscale(image: LazyImage) -> Tensor:
    """Return the mean of the channels, (H,W) in 0..1."""
    gray = torch.empty(image.size)
    for region in get_row_bands(image.size, BAND_PIXELS):
        red, green, blue = image.read(region)[0]
        gray[region] = (red + green + blue) / 3
    return gray
