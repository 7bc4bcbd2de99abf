"""Locates a degradation in singular values or vectors, and in Fourier amplitude or phase.

Images are (H,W,C) arrays in 0..1. `analysis.figures` draws the results.
"""

from analysis.description import describe_swaps
from analysis.metrics import psnr, ssim
from analysis.region import select_analysis_region
from analysis.swaps import SWAPS, Pair

__all__ = ["SWAPS", "Pair", "describe_swaps", "psnr", "select_analysis_region", "ssim"]
