"""Tensor operations that the scene stages share: input features, flip averaging and map filters."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

QUANTILES = (0.0, 0.002, 0.01, 0.04, 0.15, 0.5, 0.85, 0.96, 0.99, 0.998, 1.0)
TONE_FEATURE_COUNT = 4 * len(QUANTILES)
CELL_FEATURE_COUNT = 19


def compute_cell_statistics(thumbnails: Tensor, cell_size: int) -> Tensor:
    """Return (B,9,h,w): each cell's mean, maximum and minimum RGB.

    Haze raises the minima, and low light lowers the maxima.
    """

    def pool_cells(reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        # Rows and then columns, which is several times faster than PyTorch's pooling.
        rows = reduce(thumbnails.unfold(2, cell_size, cell_size).movedim(-1, 3), 3)
        return reduce(rows.unfold(3, cell_size, cell_size), 4)

    return torch.cat([pool_cells(reduce) for reduce in (torch.mean, torch.amax, torch.amin)], 1)


def compute_cell_features(cells: Tensor) -> Tensor:
    """Return (B,19,h,w): the cell statistics, linear and logarithmic, and the row coordinate."""
    row = torch.linspace(-1, 1, cells.shape[2], device=cells.device)[:, None]
    return torch.cat([_encode_linear_and_log(cells), row.expand_as(cells[:, :1])], 1)


def compute_tone_features(cells: Tensor) -> Tensor:
    """Return (B,44): quantiles of the cells' minima and maxima, linear and logarithmic."""
    extremes = torch.stack([cells[:, 6:].amin(1), cells[:, 3:6].amax(1)], 1)
    ordered = extremes.flatten(2).sort().values
    last_index = int(ordered.shape[2]) - 1  # In a trace, a size is a tensor.
    quantiles = [ordered[:, :, round(q * last_index)] for q in QUANTILES]
    return _encode_linear_and_log(torch.stack(quantiles, 2).flatten(1))


def _encode_linear_and_log(x: Tensor) -> Tensor:
    return torch.cat([4 * x - 2, (x + 0.01).log() + 1.5], 1)


def append_flipped(thumbnails: Tensor) -> Tensor:
    """Double the batch with its horizontal flips, for test-time augmentation."""
    return torch.cat([thumbnails, thumbnails.flip(3)])


def average_flipped(outputs: Tensor) -> Tensor:
    """Average (2B,C) or (2B,C,h,w) `outputs` for a batch from `append_flipped`."""
    unflipped, flipped = outputs.chunk(2)
    return (unflipped + (flipped.flip(3) if outputs.ndim == 4 else flipped)) / 2


def upsample_maps(
    maps: Tensor, crop: Tensor, size: tuple[int, int] | None, corner: tuple[int, int]
) -> Tensor:
    """Interpolate `maps`, which span a photo of `size`, at the pixels of its `crop` at `corner`."""

    def compute_weights(cell_count: int, photo_length: int, start: int, length: int) -> Tensor:
        positions = torch.arange(start, start + length, device=crop.device) + 0.5
        positions = (positions * (cell_count / photo_length) - 0.5).clamp(0, cell_count - 1)
        distances = (positions[:, None] - torch.arange(cell_count, device=crop.device)).abs()
        return (1 - distances).relu()

    crop_size = crop.shape[2:]
    rows, columns = map(compute_weights, maps.shape[2:], size or crop_size, corner, crop_size)
    return rows @ maps @ columns.T


def box_filter(maps: Tensor) -> Tensor:
    """Return the mean of each 3x3 neighbourhood, without counting the padding."""

    # With channels last, CUDA gets avg_pool2d's gradient wrong (seen in PyTorch 2.11), and the
    # compiler may choose that layout. So it is written as sums.
    def sum_neighbours(x: Tensor) -> Tensor:
        x = F.pad(x, (1, 1, 1, 1))
        x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
        return x[..., :-2] + x[..., 1:-1] + x[..., 2:]

    return sum_neighbours(maps) / sum_neighbours(torch.ones_like(maps[:1, :1]))
