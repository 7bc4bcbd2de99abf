"""Full-reference metrics of images in 0..1."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]
MAX_PSNR = 100.0
SSIM_WINDOW_SIZE = 7
ROWS_PER_BAND = 48  # Small enough to stay in the CPU cache.
LUMA_WEIGHTS = np.array([65.481, 128.553, 24.966], np.float32)


def psnr(image: Array, reference: Array) -> float:
    """Return the PSNR in dB over all channels."""
    return convert_mse_to_psnr(float(np.square(image - reference).mean(dtype=np.float64)))


def convert_mse_to_psnr(mse: float) -> float:
    """Return the PSNR in dB, capped at 100 since JSON has no infinity."""
    return -10 * math.log10(max(mse, 10 ** (-MAX_PSNR / 10)))


def ssim(image: Array, reference: Array) -> float:
    """Return scikit-image's default SSIM, with a 7x7 box window, or NaN for a smaller image."""
    window = np.full(SSIM_WINDOW_SIZE, 1 / SSIM_WINDOW_SIZE)
    pixel_count = SSIM_WINDOW_SIZE**2
    return _compute_ssim(image, reference, window, pixel_count / (pixel_count - 1))


def compute_luma_scores(image: Array, reference: Array) -> tuple[float, float]:
    """Return the PSNR and SSIM of (H,W,3) images as deraining papers report them: on BT.601's Y,
    from 16 to 235, with the Gaussian window of Wang et al. (2004)."""
    luma, reference_luma = ((x @ LUMA_WEIGHTS + 16) / 255 for x in (image, reference))
    window = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    return psnr(luma, reference_luma), _compute_ssim(luma, reference_luma, window / window.sum(), 1)


def _compute_ssim(image: Array, reference: Array, window: Array, correction: float) -> float:
    """Return the mean SSIM for a separable `window`, with variances scaled by `correction`.

    scikit-image's implementation takes nearly as long as restoring the image.
    """
    if min(image.shape[:2]) < len(window):
        return math.nan
    taps = window.astype(np.float32)

    def compute_local_mean(x: Array) -> Array:
        for axis in (1, 2):
            shifted = np.moveaxis(sliding_window_view(x, len(taps), axis), -1, 0)
            x = taps[0] * shifted[0]
            for tap, view in zip(taps[1:], shifted[1:], strict=True):
                x += tap * view
        return x

    total = 0.0
    count = 0
    for top in range(0, len(image) - len(taps) + 1, ROWS_PER_BAND):
        rows = slice(top, top + ROWS_PER_BAND + len(taps) - 1)
        x, y = (
            np.moveaxis(np.atleast_3d(array[rows]), 2, 0).astype(np.float32, "C")
            for array in (image, reference)
        )
        mean_x = compute_local_mean(x)
        mean_y = compute_local_mean(y)
        cross = 2 * mean_x * mean_y
        power = mean_x**2 + mean_y**2
        covariance_term = correction * (2 * compute_local_mean(x * y) - cross) + 0.03**2
        variance_term = correction * (compute_local_mean(x * x + y * y) - power) + 0.03**2
        similarity = (cross + 0.01**2) * covariance_term / ((power + 0.01**2) * variance_term)
        total += float(similarity.sum(dtype=np.float64))
        count += similarity.size
    return total / count
