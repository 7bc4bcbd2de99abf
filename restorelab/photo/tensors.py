"""Conversions between NumPy pixels and PyTorch tensors."""

import torch
from torch import Tensor

from restorelab.photo.photo import Pixels


def to_tensor(rgb: Pixels) -> Tensor:
    """Return an (H,W,C) array as a (1,C,H,W) tensor that shares its memory."""
    return torch.from_numpy(rgb).permute(2, 0, 1)[None]


def to_array(batch: Tensor) -> Pixels:
    """Return the first image of a (B,C,H,W) batch as an (H,W,C) array."""
    return batch[0].permute(1, 2, 0).contiguous().cpu().numpy()
