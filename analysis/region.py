"""Selects the crop of a large image to analyse. Downsampling would remove noise and rain."""

import numpy as np

from analysis.metrics import Array

POSITIONS_PER_AXIS = 7
ROW_STRIDE = 8


def select_analysis_region(degraded: Array, clean: Array, size: int) -> tuple[slice, slice]:
    """Return the window, at most `size` pixels square, where the images differ most in fine detail.

    `degraded` and `clean` must have the same shape, dtype and value range.
    """

    def get_windows(length: int) -> list[slice]:
        window_size = min(size, length)
        starts = np.unique(np.linspace(0, length - window_size, POSITIONS_PER_AXIS).astype(int))
        return [slice(start, start + window_size) for start in starts.tolist()]

    def measure_detail_error(region: tuple[slice, slice]) -> float:
        degraded_rows, clean_rows = (
            image[region][::ROW_STRIDE].astype(np.float32) for image in (degraded, clean)
        )
        return float(np.abs(np.diff(degraded_rows - clean_rows, axis=1)).sum())

    height, width = degraded.shape[:2]
    regions = [(rows, columns) for rows in get_windows(height) for columns in get_windows(width)]
    centre = regions[len(regions) // 2]
    return max([centre, *regions], key=measure_detail_error)  # A tie selects the centre.
