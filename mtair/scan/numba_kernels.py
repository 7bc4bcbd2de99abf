"""Numba kernels for one image and one direction of the scan, 16 channels at a time.

Shapes: u, y (L,D); delta (L,4,D); a (N,D); b, c (L,4,N); order (L,); k is the direction.
All are contiguous, and D is a multiple of 16.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mtair.scan.numba_simd import LANES, exp2, load, prefetch, reduce_sum, softplus, splat, store

FloatArray = NDArray[np.float32]
IndexArray = NDArray[np.int64]

CHECKPOINT_INTERVAL = 16
PREFETCH_DISTANCE = 3
LOG2_E = np.float32(math.log2(math.e))
jit_kernel = njit(nogil=True, cache=True, error_model="numpy")


@jit_kernel
def _make_aligned_zeros(count: int) -> FloatArray:
    """Return `count` zeros aligned to a cache line. Unaligned vector access is twice as slow."""
    buffer = np.zeros(count + LANES, np.float32)
    start = -np.intp(buffer.ctypes.data // 4) % LANES
    return buffer[start : start + count]


@jit_kernel
def _advance_state(
    u: FloatArray, delta: FloatArray, a: FloatArray, b: FloatArray, c: FloatArray,
    order: IndexArray, k: int, h: FloatArray, y: FloatArray, fuse_softplus: bool,
) -> None:  # fmt: skip
    """Advance the state `h` through the pixels of `order`, adding to `y` unless that is empty.

    With `fuse_softplus`, softplus is applied to `delta` first.
    """
    states, channels = a.shape
    deltas = _make_aligned_zeros(channels)
    for t, p in enumerate(order):
        # The hardware prefetcher does not follow a column-major order.
        upcoming = order[min(t + PREFETCH_DISTANCE, len(order) - 1)]
        prefetch(b, (4 * upcoming + k) * states)
        prefetch(c, (4 * upcoming + k) * states)
        b_row = b[p, k]
        c_row = c[p, k]
        for d in range(0, channels, LANES):
            prefetch(delta, (4 * upcoming + k) * channels + d)
            prefetch(u, upcoming * channels + d)
            prefetch(y, upcoming * channels + d)
            dt = load(delta, (4 * p + k) * channels + d)
            store(deltas, d, softplus(dt) if fuse_softplus else dt)
        # A separate loop, so that no block of channels stalls on its softplus.
        for d in range(0, channels, LANES):
            dt = load(deltas, d)
            delta_u = dt * load(u, p * channels + d)
            out = splat(0)
            dt = dt * splat(LOG2_E)
            for n in range(states):
                offset = n * channels + d
                state = exp2(dt * load(a, offset)) * load(h, offset) + delta_u * splat(b_row[n])
                store(h, offset, state)
                out += state * splat(c_row[n])
            if y.size:
                store(y, p * channels + d, load(y, p * channels + d) + out)


@jit_kernel
def forward(
    u: FloatArray, delta: FloatArray, a: FloatArray, b: FloatArray, c: FloatArray,
    order: IndexArray, k: int, y: FloatArray, fuse_softplus: bool,
) -> None:  # fmt: skip
    """Add this direction's output to `y`."""
    _advance_state(u, delta, a, b, c, order, k, _make_aligned_zeros(a.size), y, fuse_softplus)


@jit_kernel
def _recompute_chunk(
    u: FloatArray, delta: FloatArray, a: FloatArray, b: FloatArray, chunk: IndexArray, k: int,
    h: FloatArray, decay: FloatArray,
) -> None:  # fmt: skip
    """From the first state in `h`, recompute the later states and the decays of `chunk`."""
    states, channels = a.shape
    for t, p in enumerate(chunk):
        b_row = b[p, k]
        for d in range(0, channels, LANES):
            dt = load(delta, (4 * p + k) * channels + d)
            delta_u = dt * load(u, p * channels + d)
            dt = dt * splat(LOG2_E)
            for n in range(states):
                factor = exp2(dt * load(a, n * channels + d))
                offset = (t * states + n) * channels + d
                store(decay, offset, factor)
                store(h, offset + a.size, factor * load(h, offset) + delta_u * splat(b_row[n]))


@jit_kernel
def backward(
    u: FloatArray, delta: FloatArray, a: FloatArray, b: FloatArray, c: FloatArray,
    order: IndexArray, k: int, grad_y: FloatArray, grad_u: FloatArray, grad_delta: FloatArray,
    grad_a: FloatArray, grad_b: FloatArray, grad_c: FloatArray,
) -> None:  # fmt: skip
    """Add to `grad_u` and `grad_a`, and fill in this direction's part of the other gradients.

    States are recomputed from checkpoints, to bound memory.
    """
    states, channels = a.shape
    size = a.size
    starts = np.arange(0, len(order), CHECKPOINT_INTERVAL)
    checkpoints = np.empty((len(starts), size), np.float32)
    h = _make_aligned_zeros((CHECKPOINT_INTERVAL + 1) * size)
    decay = _make_aligned_zeros(CHECKPOINT_INTERVAL * size)
    for i, start in enumerate(starts):
        for offset in range(0, size, LANES):
            store(checkpoints, i * size + offset, load(h, offset))
        chunk = order[start : start + CHECKPOINT_INTERVAL]
        _advance_state(u, delta, a, b, c, chunk, k, h, u[:0], False)

    grad_h = _make_aligned_zeros(size)
    grad_b_sums = _make_aligned_zeros(states * LANES)
    grad_c_sums = _make_aligned_zeros(states * LANES)
    for i in range(len(starts) - 1, -1, -1):
        chunk = order[starts[i] : starts[i] + CHECKPOINT_INTERVAL]
        for offset in range(0, size, LANES):
            store(h, offset, load(checkpoints, i * size + offset))
        _recompute_chunk(u, delta, a, b, chunk, k, h, decay)
        for t in range(len(chunk) - 1, -1, -1):
            p = chunk[t]
            upcoming = order[max(starts[i] + t - CHECKPOINT_INTERVAL, 0)]
            b_row = b[p, k]
            c_row = c[p, k]
            for per_state in (b, c, grad_b, grad_c):
                prefetch(per_state, (4 * upcoming + k) * states)
            for d in range(0, channels, LANES):
                for per_pixel in (u, grad_y, grad_u):
                    prefetch(per_pixel, upcoming * channels + d)
                prefetch(delta, (4 * upcoming + k) * channels + d)
                prefetch(grad_delta, (4 * upcoming + k) * channels + d)
                pixel = p * channels + d
                row = (4 * p + k) * channels + d
                dt = load(delta, row)
                x = load(u, pixel)
                grad_out = load(grad_y, pixel)
                delta_u = dt * x
                grad_delta_u = splat(0)
                grad_dt = splat(0)
                for n in range(states):
                    offset = n * channels + d
                    lane = n * LANES
                    h_previous = load(h, t * size + offset)
                    h_current = load(h, (t + 1) * size + offset)
                    grad = load(grad_h, offset) + grad_out * splat(c_row[n])
                    store(grad_c_sums, lane, load(grad_c_sums, lane) + grad_out * h_current)
                    store(grad_b_sums, lane, load(grad_b_sums, lane) + grad * delta_u)
                    grad_delta_u += grad * splat(b_row[n])
                    grad = grad * load(decay, t * size + offset)
                    store(grad_h, offset, grad)
                    grad_exponent = grad * h_previous
                    grad_dt += grad_exponent * load(a, offset)
                    store(grad_a, offset, load(grad_a, offset) + grad_exponent * dt)
                store(grad_delta, row, grad_dt + grad_delta_u * x)
                store(grad_u, pixel, load(grad_u, pixel) + grad_delta_u * dt)
            for n in range(states):
                grad_b[p, k, n] = reduce_sum(load(grad_b_sums, n * LANES))
                grad_c[p, k, n] = reduce_sum(load(grad_c_sums, n * LANES))
                store(grad_b_sums, n * LANES, splat(0))
                store(grad_c_sums, n * LANES, splat(0))
