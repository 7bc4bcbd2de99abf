"""Decomposes the operations that the exporter lacks, or cannot trace with dynamic sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _movedim(x: Tensor, source: int, destination: int) -> Tensor:
    """The exporter writes a wrong permutation when `source` is negative."""
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return x.permute(order)


def _unflatten(x: Tensor, axis: int, sizes: Sequence[int]) -> Tensor:
    axis %= x.ndim
    return x.reshape([*x.shape[:axis], *sizes, *x.shape[axis + 1 :]])


def _unfold(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    """Only for windows that do not overlap. In a trace, `size` and `step` may be tensors."""
    assert size == step
    count = x.shape[axis] // size
    windows = _unflatten(x.narrow(axis, 0, count * size), axis, (count, size))
    return _movedim(windows, axis + 1, -1)


def _adaptive_avg_pool2d(x: Tensor, size: int) -> Tensor:
    """Only for a square input of static size."""
    length = int(x.shape[2])
    cells = torch.arange(int(size))[:, None]
    starts = torch.arange(length) * size  # In units of 1 / (length * size).
    is_inside = ((starts + size > cells * length) & (starts < (cells + 1) * length)).float()
    means = is_inside / is_inside.sum(1, keepdim=True)
    return means @ x @ means.T


def _quantile(x: Tensor, fractions: Tensor, axis: int) -> Tensor:
    ordered = _movedim(x.sort(axis).values, axis, 0)
    positions = fractions * (x.shape[axis] - 1)
    below = ordered[positions.floor().long()]
    above = ordered[positions.ceil().long()]
    return below + (positions - positions.floor())[:, None] * (above - below)


def _block_diag(*blocks: Tensor) -> Tensor:
    """Only for blocks of equal shape."""
    width = int(blocks[0].shape[1])
    last = len(blocks) - 1
    return torch.cat([F.pad(x, (i * width, (last - i) * width)) for i, x in enumerate(blocks)])


def _solve_ex(matrices: Tensor, right: Tensor) -> tuple[Tensor]:
    """Gauss-Jordan elimination. DGUNet's matrices are positive definite, and need no pivoting."""
    size = int(matrices.shape[1])
    rows = torch.cat([matrices, right], 2)
    for i, unit in enumerate(torch.eye(size)[:, :, None]):
        pivot = rows[:, i : i + 1] / rows[:, i : i + 1, i : i + 1]
        rows = rows - (rows[:, :, i : i + 1] - unit) * pivot
    return (rows[:, :, size:],)


REWRITES: dict[object, Callable[..., Any]] = {
    Tensor.mT.__get__: lambda x: _movedim(x, -1, -2),  # type: ignore[attr-defined]
    Tensor.unflatten: _unflatten,
    Tensor.movedim: _movedim,
    Tensor.unfold: _unfold,
    Tensor.quantile: _quantile,
    F.adaptive_avg_pool2d: _adaptive_avg_pool2d,
    torch.block_diag: _block_diag,
    torch.linalg.solve_ex: _solve_ex,
}


class RewriteMode(TorchFunctionMode):
    """A context in which each function of `REWRITES` is replaced."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return REWRITES.get(function, function)(*args, **kwargs or {})
