"""`Photo.resize` as differentiable, traceable tensor operations, for a scene stage's thumbnail.

In fog and darkness a scene stage responds to differences of one level in 255, so another filter,
or omitting the rounding, would change its correction.
"""

import torch
from torch import Tensor

REDUCING_GAP = 3  # Pillow's parameter, as `Photo.resize` sets it.


def make_thumbnail(image: Tensor, size: int) -> Tensor:
    """Resize (B,3,H,W) in 0..1 to (B,3,size,size): a box filter, then a triangle filter."""
    row_box, row_triangle = _make_filters(image.shape[2], size, image)
    column_box, column_triangle = _make_filters(image.shape[3], size, image)
    with torch.autocast(image.device.type, enabled=False):
        blocks = _round(row_box @ (255 * image) @ column_box.T)
        thumbnail = _round(row_triangle @ _round(blocks @ column_triangle.T)) / 255
    return thumbnail.reshape(-1, 3, size, size)  # Tells an exporter that the size is now fixed.


def _make_filters(length: int, size: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Return one axis's box filter (blocks, length) and triangle filter (size, blocks)."""
    pixels = torch.arange(length, device=like.device)
    # At least 1. A trace for export would not follow `max` to other sizes.
    factor = length // (size * REDUCING_GAP) + (length < size * REDUCING_GAP)
    blocks = torch.arange((length + factor - 1) // factor, device=like.device)
    box = (pixels // factor == blocks[:, None]).to(like.dtype)
    scale = (pixels[-1] + 1) / (factor * size)
    centres = (torch.arange(size, device=like.device)[:, None] + 0.5) * scale
    triangle = (scale.clamp(min=1) - (blocks + 0.5 - centres).abs()).relu().to(like.dtype)
    return box / box.sum(1, keepdim=True), triangle / triangle.sum(1, keepdim=True)


def _round(x: Tensor) -> Tensor:
    """Round half up, with a straight-through gradient."""
    return x + ((x + 0.5).floor() - x).detach()
