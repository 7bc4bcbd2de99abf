"""The selective scan's workload, for the CPU and GPU benchmarks."""

from collections.abc import Callable

import torch
from torch import Tensor

# The top level of `mtair-paper` on a training patch.
PATCH_SIZE = 128
CHANNEL_COUNT = 48
STATE_COUNT = 16
DIRECTION_COUNT = 4


def make_scan_operands(batch_size: int, device: torch.device) -> list[Tensor]:
    """Return random `u`, `delta`, `A`, `B` and `C` for `four_way_scan`."""
    shape = batch_size, PATCH_SIZE, PATCH_SIZE
    u = torch.randn(*shape, CHANNEL_COUNT)
    b, c = torch.randn(2, *shape, DIRECTION_COUNT, STATE_COUNT)
    delta = torch.rand(*shape, DIRECTION_COUNT, CHANNEL_COUNT) / 2
    a = -16 * torch.rand(DIRECTION_COUNT, STATE_COUNT, CHANNEL_COUNT)
    return [operand.to(device) for operand in (u, delta, a, b, c)]


def run_forward_and_backward(scan: Callable[..., Tensor], *operands: Tensor) -> None:
    leaves = [operand.detach().requires_grad_() for operand in operands]
    torch.autograd.grad(scan(*leaves).sum(), leaves)
