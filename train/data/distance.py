"""A heuristic distance map for a photo, since the datasets have no depth maps."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from skimage.segmentation import felzenszwalb
from torch import Tensor

WORKING_SIZE = 96
SEGMENT_SCALES = (120, 450)


def estimate_distance(photo: Tensor) -> Tensor:
    """Map a (1,3,H,W) photo in 0..1 to (1,1,H,W): 0 at the bottom of the frame, 1 in the sky.

    A segment gets the distance of its lowest row. The ground's distance increases with height.
    """
    downsampled = F.interpolate(photo, (WORKING_SIZE, WORKING_SIZE), mode="area")
    pixels = downsampled[0].permute(1, 2, 0).numpy()
    estimates = [
        _estimate_segment_distances(pixels, felzenszwalb(pixels, scale, 0.6, 30))
        for scale in SEGMENT_SCALES
    ]
    distance = torch.from_numpy(np.mean(estimates, 0)).float()[None, None]
    distance = (distance - distance.min()) / (distance.max() - distance.min()).clamp(min=0.4)
    return _upsample_guided(distance, downsampled, photo).clamp(0, 1)


def _estimate_segment_distances(pixels: np.ndarray, segments: np.ndarray) -> np.ndarray:
    height = np.broadcast_to(np.linspace(1, 0, WORKING_SIZE)[:, None], segments.shape)
    boxes = ndimage.find_objects(segments + 1)
    top, bottom, width = (
        np.array([(r.start, r.stop, c.stop - c.start) for r, c in boxes]).T / WORKING_SIZE
    )

    def average_segments(values: np.ndarray) -> np.ndarray:
        return np.bincount(segments.ravel(), values.ravel()) / np.bincount(segments.ravel())

    grey = pixels.mean(2)
    blueness = pixels[..., 2] - pixels[..., 0]
    is_smooth = average_segments(np.hypot(*np.gradient(grey))) < 0.035
    is_sky_coloured = (average_segments(grey) > 0.6) | (
        (average_segments(blueness) > 0.1) & (average_segments(grey) > 0.3)
    )
    is_sky = is_smooth & is_sky_coloured & (top < 0.25) & (average_segments(height) > 0.55)
    is_ground = (width > 0.6) & (average_segments(height) < 0.45)
    base_height = (1 - bottom)[segments]
    distance = np.where(is_ground[segments], height, 0.8 * base_height + 0.2 * height)
    return np.where(is_sky[segments], 1.1, distance)


def _upsample_guided(values: Tensor, guide: Tensor, photo: Tensor) -> Tensor:
    """Upsample `values` to the size of `photo` with a guided filter for each channel."""

    def box_filter(x: Tensor) -> Tensor:
        return F.avg_pool2d(x, 5, 1, 2, count_include_pad=False)

    guide_mean = box_filter(guide)
    value_mean = box_filter(values)
    slope = (box_filter(guide * values) - guide_mean * value_mean) / (
        box_filter(guide**2) - guide_mean**2 + 4e-3
    )
    slope, intercept = (
        F.interpolate(box_filter(x), photo.shape[2:], mode="bilinear")
        for x in (slope, value_mean - slope * guide_mean)
    )
    return (slope * photo + intercept).mean(1, keepdim=True)
