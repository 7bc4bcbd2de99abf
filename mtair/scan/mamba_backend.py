"""The scan through mamba-ssm's CUDA kernel, with the four directions as its groups."""

from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor

from mtair.scan.torch_backend import DIRECTIONS, merge_directions, to_sequences


def scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Compute `mtair.four_way_scan`."""
    height, width = u.shape[1:3]
    u, delta, b, c = (
        to_sequences(t).movedim(1, -1).contiguous()  # (B, 4, D or N, L)
        for t in (u[..., None, :].expand_as(delta), delta, b, c)
    )
    y = selective_scan_fn(u.flatten(1, 2), delta.flatten(1, 2), a.mT.flatten(0, 1), b, c)
    return merge_directions(y.unflatten(1, (DIRECTIONS, -1)).movedim(-1, 1), height, width)
