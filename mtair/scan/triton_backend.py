"""Runs the Triton kernels, as custom operators that support autograd and `torch.compile`."""

from typing import Any

import torch
import triton
from torch import Tensor

from mtair.scan import triton_kernels as kernels
from mtair.scan.torch_backend import DIRECTIONS, get_scan_order

CHUNK_SIZE = 32
BLOCK_SIZE = 32


class _LaunchConfig:
    """The grid, sizes and scan order that the kernels of one call share."""

    def __init__(self, delta: Tensor, a: Tensor) -> None:
        batch_size, height, width, _, channels = delta.shape
        self.delta = delta
        self.a = a
        self.order = get_scan_order(height, width, a.device)
        self.length = height * width
        self.chunk_count = triton.cdiv(height * width, CHUNK_SIZE)
        self.grid = self.chunk_count, batch_size * DIRECTIONS, triton.cdiv(channels, BLOCK_SIZE)
        self.options = {
            "N": a.shape[1],
            "D": channels,
            "STATES": triton.next_power_of_2(a.shape[1]),
            "BLOCK": BLOCK_SIZE,
            "CHUNK": CHUNK_SIZE,
            "num_warps": 1,
        }

    def compute_boundary_states(self, u: Tensor, b: Tensor, reverse: bool = False) -> Tensor:
        """Return the state that enters each chunk, or with `reverse` the gradient that does."""
        states = u.new_empty(self.grid[1], self.chunk_count, *self.a.shape[1:])
        delta_sums = u.new_empty(self.grid[1], self.chunk_count, self.a.shape[2])
        options = self.options | {"REVERSE": reverse}
        kernels.reduce_chunks[self.grid](
            u, self.delta, self.a, b, self.order, self.length, states, delta_sums, **options
        )
        kernels.propagate_states[1, *self.grid[1:]](
            self.a, states, delta_sums, self.chunk_count, **options
        )
        return states


@torch.library.custom_op("mtair::scan", mutates_args=())
def scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    u, delta, a, b, c = (t.contiguous() for t in (u, delta, a, b, c))
    config = _LaunchConfig(delta, a)
    y = torch.zeros_like(u)
    initial_states = config.compute_boundary_states(u, b)
    kernels.forward[config.grid](
        u, delta, a, b, c, config.order, config.length, initial_states, y, **config.options
    )
    return y


@torch.library.custom_op("mtair::scan_backward", mutates_args=())
def _scan_backward(operands: list[Tensor], grad_y: Tensor) -> list[Tensor]:
    operands = [t.contiguous() for t in operands]
    u, delta, a, b, c = operands
    config = _LaunchConfig(delta, a)
    grad_y = grad_y.contiguous()
    initial_states = config.compute_boundary_states(u, b)
    grad_final_states = config.compute_boundary_states(grad_y, c, reverse=True)
    scratch = u.new_empty(CHUNK_SIZE * initial_states.numel())
    grads = [torch.zeros_like(t) for t in operands]
    kernels.backward[config.grid](
        *operands,
        config.order,
        config.length,
        initial_states,
        grad_final_states,
        grad_y,
        scratch,
        *grads,
        **config.options,
    )
    return grads


def _save_operands(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


scan.register_fake(lambda u, *others: u.new_empty(u.shape))
_scan_backward.register_fake(lambda operands, grad_y: [t.new_empty(t.shape) for t in operands])
scan.register_autograd(
    lambda ctx, grad_y: tuple(_scan_backward(list(ctx.saved_tensors), grad_y)),
    setup_context=_save_operands,
)
