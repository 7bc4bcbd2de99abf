"""Runs the Numba kernels over a batch, as an autograd function."""

import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mtair.scan import numba_kernels
from mtair.scan.numba_kernels import FloatArray
from mtair.scan.numba_simd import LANES
from mtair.scan.torch_backend import DIRECTIONS, get_scan_order


def _to_flat_array(tensor: Tensor) -> FloatArray:
    """Return (B,H,W,...) as a contiguous (B,H*W,...) array."""
    return tensor.detach().contiguous().flatten(1, 2).numpy()


def _run_kernel(
    kernel: Callable[..., None],
    operands: tuple[Tensor, ...],
    get_extra_args: Callable[[int, int, FloatArray], tuple[object, ...]],
) -> Tensor:
    """Call `kernel` for each image i and direction k, appending `get_extra_args(i, k, output)`.

    Returns the sum of what it added to each `output`, which has the shape of one image of u.
    """
    u, delta, a, b, c = operands
    # An image's directions are split between threads only if some would idle, since each split
    # needs its own accumulator.
    thread_count = torch.get_num_threads()
    split_count = min(math.ceil(thread_count / len(u)), DIRECTIONS)
    order = get_scan_order(u.shape[1], u.shape[2], u.device).numpy()
    flat_u, flat_delta, flat_b, flat_c = map(_to_flat_array, (u, delta, b, c))
    accumulators = [np.empty_like(flat_u) for _ in range(split_count)]
    a_array = a.detach().contiguous().numpy()

    def run_job(job: tuple[int, int]) -> None:
        i, split = job
        output = accumulators[split][i]
        output.fill(0)
        for k in range(split, DIRECTIONS, split_count):
            arrays = flat_u[i], flat_delta[i], a_array[k], flat_b[i], flat_c[i]
            kernel(*arrays, order[k], k, *get_extra_args(i, k, output))

    # Python threads follow PyTorch's thread count; Numba's own pool is not safe in a server.
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(run_job, product(range(len(u)), range(split_count))))
    return torch.from_numpy(reduce(operator.iadd, accumulators).reshape(u.shape))


class FusedScan(torch.autograd.Function):
    """`mtair.four_way_scan` for float32 tensors on the CPU.

    Not a `torch.library` operator, whose first call spends a second importing the compiler.
    """

    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> Tensor:
        ctx.save_for_backward(*operands)
        return _run_kernel(numba_kernels.forward, operands, lambda i, k, y: (y, False))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        operands = ctx.saved_tensors
        u, delta, a, b, c = operands
        grad_a = a.new_zeros(len(u), *a.shape)  # One per image, since images run concurrently.
        grad_delta, grad_b, grad_c = (t.new_empty(t.shape) for t in (delta, b, c))
        dy, d_delta, db, dc = map(_to_flat_array, (grads[0], grad_delta, grad_b, grad_c))
        da = grad_a.numpy()
        grad_u = _run_kernel(
            numba_kernels.backward,
            operands,
            lambda i, k, du: (dy[i], du, d_delta[i], da[i, k], db[i], dc[i]),
        )
        return grad_u, grad_delta, grad_a.sum(0), grad_b, grad_c


def scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, fuse_softplus: bool = False
) -> Tensor:
    """Compute `mtair.four_way_scan`.

    With `fuse_softplus`, the kernel applies softplus to `delta`, and the result has no gradient.
    """
    batch_size, height, width, channels = u.shape
    states = a.shape[1]
    prefix = batch_size, height, width, DIRECTIONS
    expected = [(*prefix, channels), (DIRECTIONS, states, channels), *[(*prefix, states)] * 2]
    if [tensor.shape for tensor in (delta, a, b, c)] != expected:  # The kernels check no bounds.
        raise ValueError(
            f"For u of shape {tuple(u.shape)}, delta, a, b and c must have the shapes {expected}."
        )
    if padding := -channels % LANES:
        u, delta, a = (F.pad(tensor, (0, padding)) for tensor in (u, delta, a))
    if fuse_softplus:
        y = _run_kernel(numba_kernels.forward, (u, delta, a, b, c), lambda i, k, y: (y, True))
        return y[..., :channels]
    return FusedScan.apply(u, delta, a, b, c)[..., :channels]
