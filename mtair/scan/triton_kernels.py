"""Triton kernels of the scan.

Each sequence is split into chunks, for parallelism. `reduce_chunks` computes each chunk's
contribution to the state, `propagate_states` turns those into each chunk's initial state, and
`forward` or `backward` then processes all chunks in parallel. A program holds an (N, BLOCK) tile
of states for one chunk, image, direction and block of channels.

Shapes: u, y (B,L,D); delta (B,L,4,D); a (4,N,D); b, c (B,L,4,N); order (4,L);
initial_states (B,4,chunks,N,D); delta_sums (B,4,chunks,D). Steps past the end load zeros, and
have no effect.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _get_tile(N: constexpr, D: constexpr, STATES: constexpr, BLOCK: constexpr) -> tuple:
    """Return this program's state and channel indices, their offsets in (N,D), and their mask."""
    n = tl.arange(0, STATES)[:, None]
    d = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)[None, :]
    return n, d, n * D + d, (n < N) & (d < D)


@triton.jit
def _get_rows(order: tensor, length: tensor, t: tensor) -> tuple:
    """Return step t's row in u, its row in delta, and whether t is within `length`."""
    sequence = tl.program_id(1).to(tl.int64)
    direction = sequence % 4
    valid = t < length
    pixel = sequence // 4 * length + tl.load(order + direction * length + t, valid, 0)
    return pixel, pixel * 4 + direction, valid


@triton.jit
def _get_chunk_index() -> tensor:
    return tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def _get_mask(columns: tensor, width: constexpr, valid: tensor) -> tensor:
    # The interpreter of Triton 3.9 evaluates `& valid` incorrectly.
    return columns < tl.where(valid, width, 0)


@triton.jit
def _load_row(
    matrix: tensor, row: tensor, columns: tensor, width: constexpr, valid: tensor
) -> tensor:
    return tl.load(matrix + row * width + columns, _get_mask(columns, width, valid), 0.0)


@triton.jit
def _add_to_row(
    matrix: tensor, row: tensor, columns: tensor, width: constexpr, valid: tensor, value: tensor
) -> None:
    tl.atomic_add(
        matrix + row * width + columns, value, _get_mask(columns, width, valid), sem="relaxed"
    )


@triton.jit
def reduce_chunks(
    u: tensor, delta: tensor, a: tensor, b: tensor, order: tensor, length: tensor,
    initial_states: tensor, delta_sums: tensor,
    N: constexpr, D: constexpr, STATES: constexpr, BLOCK: constexpr, CHUNK: constexpr,
    REVERSE: constexpr,
) -> None:  # fmt: skip
    """With REVERSE, `u` and `b` are the output's gradient and c, and the state is h's gradient."""
    n, d, offsets, mask = _get_tile(N, D, STATES, BLOCK)
    rate = tl.load(a + tl.program_id(1) % 4 * N * D + offsets, mask, 0.0)
    state = tl.zeros((STATES, BLOCK), tl.float32)
    delta_sum = tl.zeros((1, BLOCK), tl.float32)
    for i in range(CHUNK):
        t = tl.program_id(0) * CHUNK + (CHUNK - 1 - i if REVERSE else i)
        pixel, row, valid = _get_rows(order, length, t)
        dt = _load_row(delta, row, d, D, valid)
        increment = _load_row(u, pixel, d, D, valid) * _load_row(b, row, n, N, valid)
        decay = tl.exp(dt * rate)
        state = decay * (state + increment) if REVERSE else decay * state + dt * increment
        delta_sum += dt
    tl.store(initial_states + _get_chunk_index() * N * D + offsets, state, mask)
    tl.store(delta_sums + _get_chunk_index() * D + d, delta_sum, d < D)


@triton.jit
def propagate_states(
    a: tensor, initial_states: tensor, delta_sums: tensor, chunk_count: tensor,
    N: constexpr, D: constexpr, STATES: constexpr, BLOCK: constexpr, CHUNK: constexpr,
    REVERSE: constexpr,
) -> None:  # fmt: skip
    _, d, offsets, mask = _get_tile(N, D, STATES, BLOCK)
    rate = tl.load(a + tl.program_id(1) % 4 * N * D + offsets, mask, 0.0)
    state = tl.zeros((STATES, BLOCK), tl.float32)
    i = 0
    while i < chunk_count:
        position = chunk_count - 1 - i if REVERSE else i
        chunk = tl.program_id(1).to(tl.int64) * chunk_count + position
        increment = tl.load(initial_states + chunk * N * D + offsets, mask, 0.0)
        decay = tl.exp(tl.load(delta_sums + chunk * D + d, d < D, 0.0) * rate)
        tl.store(initial_states + chunk * N * D + offsets, state, mask)
        state = decay * state + increment
        i += 1


@triton.jit
def forward(
    u: tensor, delta: tensor, a: tensor, b: tensor, c: tensor, order: tensor, length: tensor,
    initial_states: tensor, y: tensor,
    N: constexpr, D: constexpr, STATES: constexpr, BLOCK: constexpr, CHUNK: constexpr,
) -> None:  # fmt: skip
    n, d, offsets, mask = _get_tile(N, D, STATES, BLOCK)
    rate = tl.load(a + tl.program_id(1) % 4 * N * D + offsets, mask, 0.0)
    h = tl.load(initial_states + _get_chunk_index() * N * D + offsets, mask, 0.0)
    for i in range(CHUNK):
        pixel, row, valid = _get_rows(order, length, tl.program_id(0) * CHUNK + i)
        dt = _load_row(delta, row, d, D, valid)
        x = _load_row(u, pixel, d, D, valid)
        h = tl.exp(dt * rate) * h + dt * x * _load_row(b, row, n, N, valid)
        out = tl.sum(h * _load_row(c, row, n, N, valid), 0, keep_dims=True)
        _add_to_row(y, pixel, d, D, valid, out)


@triton.jit
def backward(
    u: tensor, delta: tensor, a: tensor, b: tensor, c: tensor, order: tensor, length: tensor,
    initial_states: tensor, grad_final_states: tensor, grad_y: tensor, scratch: tensor,
    grad_u: tensor, grad_delta: tensor, grad_a: tensor, grad_b: tensor, grad_c: tensor,
    N: constexpr, D: constexpr, STATES: constexpr, BLOCK: constexpr, CHUNK: constexpr,
) -> None:  # fmt: skip
    """Recompute the chunk, storing each decayed state in `scratch`, then iterate in reverse."""
    n, d, offsets, mask = _get_tile(N, D, STATES, BLOCK)
    rate = tl.load(a + tl.program_id(1) % 4 * N * D + offsets, mask, 0.0)
    h = tl.load(initial_states + _get_chunk_index() * N * D + offsets, mask, 0.0)
    saved_states = scratch + _get_chunk_index() * CHUNK * N * D + offsets
    for i in range(CHUNK):
        pixel, row, valid = _get_rows(order, length, tl.program_id(0) * CHUNK + i)
        dt = _load_row(delta, row, d, D, valid)
        h *= tl.exp(dt * rate)
        tl.store(saved_states + i * N * D, h, mask)
        h += dt * _load_row(u, pixel, d, D, valid) * _load_row(b, row, n, N, valid)
        _add_to_row(
            grad_c, row, n, N, valid, tl.sum(h * _load_row(grad_y, pixel, d, D, valid), 1, True)
        )
    tl.debug_barrier()

    grad_h = tl.load(grad_final_states + _get_chunk_index() * N * D + offsets, mask, 0.0)
    grad_rate = tl.zeros((STATES, BLOCK), tl.float32)
    for j in range(CHUNK):
        i = CHUNK - 1 - j
        pixel, row, valid = _get_rows(order, length, tl.program_id(0) * CHUNK + i)
        dt = _load_row(delta, row, d, D, valid)
        x = _load_row(u, pixel, d, D, valid)
        grad_h += _load_row(grad_y, pixel, d, D, valid) * _load_row(c, row, n, N, valid)
        grad_exponent = grad_h * tl.load(saved_states + i * N * D, mask, 0.0)
        grad_delta_u = tl.sum(grad_h * _load_row(b, row, n, N, valid), 0, keep_dims=True)
        grad_dt = tl.sum(grad_exponent * rate, 0, keep_dims=True) + grad_delta_u * x
        tl.store(grad_delta + row * D + d, grad_dt, _get_mask(d, D, valid))
        _add_to_row(grad_u, pixel, d, D, valid, grad_delta_u * dt)
        _add_to_row(grad_b, row, n, N, valid, tl.sum(grad_h * (dt * x), 1, keep_dims=True))
        grad_rate += grad_exponent * dt
        grad_h *= tl.exp(dt * rate)
    tl.atomic_add(grad_a + tl.program_id(1) % 4 * N * D + offsets, grad_rate, mask, sem="relaxed")
