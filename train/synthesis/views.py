"""Augmentations of the thumbnails that a scene stage trains on. Images are (B,C,H,W) in 0..1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations import RandomSampler

LOW_RESOLUTION_PROBABILITY = 0.25
CLOSE_UP_PROBABILITY = 0.15


def sample_views(thumbnails: Tensor, size: int, rng: RandomSampler) -> Tensor:
    """Return a random crop of each thumbnail, resized to `size`² and possibly mirrored."""
    count = len(thumbnails)
    zoom = rng.uniform((0.62, 1.2), count, 2).clamp(max=1)
    zoom = zoom * rng.uniform((0.4, 0.6 / CLOSE_UP_PROBABILITY + 0.4), count, 1).clamp(max=1)
    shift = (1 - zoom) * rng.uniform((-1, 1), count, 2)
    zoom[:, 0] *= rng.uniform((-1, 1), count).sign()
    centres = (2 * torch.arange(size, device=zoom.device) + 1) / size - 1
    x, y = (shift[:, :, None] + zoom[:, :, None] * centres).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
    return F.grid_sample(thumbnails, grid, "bilinear", "border", align_corners=False)


def lower_resolution(photo: Tensor, rng: RandomSampler) -> Tensor:
    """Downsample and upsample some photos, in place.

    Real hazy photos are often small, and the classifier must not recognise them by their softness.
    """
    for factor in (2, 4):
        rows = rng.sample_bernoulli(LOW_RESOLUTION_PROBABILITY / 2, photo).nonzero()[:, 0]
        if len(rows):
            downsampled = F.avg_pool2d(photo[rows], factor)
            photo[rows] = F.interpolate(downsampled, photo.shape[2:], mode="bilinear")
    return photo


def jitter_colours(photo: Tensor, rng: RandomSampler) -> Tensor:
    """Randomise saturation, black level, gamma and white balance.

    The datasets are more saturated than everyday photos, which would otherwise be classed as hazy.
    """
    grey = photo.mean(1, keepdim=True)
    saturation = rng.sample_uniform((0.5, 1.05), photo)
    # A crop may exclude the photo's darkest pixels, so some crops get their black level reset.
    black = photo.amin((1, 2, 3), keepdim=True).clamp(max=0.15) * rng.sample_bernoulli(0.4, photo)
    photo = (torch.lerp(grey.expand_as(photo), photo, saturation) - black) / (1 - black)
    photo = photo.clamp(min=1e-4) ** rng.sample_log_uniform((0.85, 1.2), photo)
    balance = rng.sample_uniform((0.9, 1.08), photo) + 0.02 * rng.normal(len(photo), 3, 1, 1)
    return (photo * balance).clamp(max=1)
