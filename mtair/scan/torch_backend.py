"""The scan in plain PyTorch, and the order in which each direction visits the pixels."""

from collections.abc import Callable

import torch
from torch import Tensor

DIRECTIONS = 4
CHUNK_SIZE = 64


def get_scan_order(height: int, width: int, device: torch.device) -> Tensor:
    """Return the row-major pixel index at each step of each direction, (4, H*W)."""
    row_major = torch.arange(height * width, device=device)
    column_major = row_major.view(height, width).T.flatten()
    return torch.stack([row_major, column_major, row_major.flip(0), column_major.flip(0)])


def to_sequences(pixels: Tensor) -> Tensor:
    """Reorder (B,H,W,4,C) to (B,L,4,C), with each direction in its own scan order."""
    order = get_scan_order(pixels.shape[1], pixels.shape[2], pixels.device).T
    return pixels.flatten(1, 2)[:, order, torch.arange(DIRECTIONS, device=pixels.device)]


def merge_directions(sequences: Tensor, height: int, width: int) -> Tensor:
    """Reorder (B,L,4,C) to (B,H,W,C), summing over the directions."""
    inverse_order = get_scan_order(height, width, sequences.device).T.argsort(0)
    pixels = sequences[:, inverse_order, torch.arange(DIRECTIONS, device=sequences.device)]
    return pixels.sum(2).unflatten(1, (height, width))


def run_recurrence(delta: Tensor, delta_u: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return y (B,L,4,D) for `delta`, `delta_u` (B,L,4,D), `a` (4,N,D) and `b`, `c` (B,L,4,N)."""
    last_state = a.new_zeros(len(delta), 1, *a.shape)
    outputs = []
    chunks = zip(*(tensor.split(CHUNK_SIZE, 1) for tensor in (delta, delta_u, b, c)), strict=True)
    for delta_chunk, delta_u_chunk, b_chunk, c_chunk in chunks:
        decay = torch.exp(delta_chunk[..., None, :] * a)  # (B, T, 4, N, D)
        decay, states = _run_prefix_scan(decay, delta_u_chunk[..., None, :] * b_chunk[..., None])
        states = states + decay * last_state
        last_state = states[:, -1:]
        outputs.append((states * c_chunk[..., None]).sum(-2))
    return torch.cat(outputs, 1)


def scan(
    u: Tensor,
    delta: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    recurrence: Callable[..., Tensor] = run_recurrence,
) -> Tensor:
    """Compute `mtair.four_way_scan` on any device and in any precision."""
    delta, delta_u, b, c = map(to_sequences, (delta, delta * u[..., None, :], b, c))
    return merge_directions(recurrence(delta, delta_u, a, b, c), u.shape[1], u.shape[2])


def _run_prefix_scan(decay: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Solve the recurrence along axis 1 in log2(T) iterations, without dividing by a decay."""
    offset = 1
    while offset < decay.shape[1]:
        suffix = decay[:, offset:]
        state = torch.cat([state[:, :offset], state[:, offset:] + suffix * state[:, :-offset]], 1)
        decay = torch.cat([decay[:, :offset], suffix * decay[:, :-offset]], 1)
        offset *= 2
    return decay, state
