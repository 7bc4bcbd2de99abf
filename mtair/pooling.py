"""Shares MTAIR's globally pooled statistics between the tiles of one image.

Its attention maps, gates and prompt weights depend on sums over all pixels. If each tile computed
its own, neighbouring tiles would be restored inconsistently.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

Statistics = dict[nn.Module, list[Tensor]]

_shared_statistics: ContextVar[Statistics | None] = ContextVar("shared_statistics", default=None)


@contextmanager
def share_statistics(statistics: Statistics) -> Iterator[None]:
    """Make forward passes in this thread, in eval mode, pool through `statistics`.

    The first pass fills it, treating its batch as crops of one image. Later passes read it.
    """
    token = _shared_statistics.set(statistics)
    try:
        yield
    finally:
        _shared_statistics.reset(token)


def get_statistics(module: nn.Module, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
    """Return `module`'s shared statistics, or the result of `compute` if none are being shared."""
    # torch.compile cannot trace a ContextVar, so training must not read it.
    statistics = None if module.training else _shared_statistics.get()
    if statistics is None:
        return compute()
    if module not in statistics:
        statistics[module] = [tensor.mean(0, keepdim=True) for tensor in compute()]
    return statistics[module]
