"""Collective operations across the processes that `torchrun` or `accelerate launch` starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files and logs."""
        return self.rank == 0

    def all_reduce_mean(self, tensor: Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite `tensors` with those of the main process."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def all_gather(self, value: Any) -> list[Any]:
        """Return every process's `value`, ordered by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values


@contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    """Join the launcher's process group, or yield a context of size 1 without a launcher."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield DistributedContext()
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Imported later, as optimisers do, this would keep the group's threads alive past its end.
    import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield DistributedContext(dist.get_rank(), dist.get_world_size())
        # A process aborts if it exits while Gloo's threads still hold tensors of the last exchange.
        dist.barrier()
    finally:
        dist.destroy_process_group()
