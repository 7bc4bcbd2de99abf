"""Background reads and writes that overlap with the processing of the current item."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self


class Prefetcher[Item, Input]:
    """A context manager with at most one pending read and one pending write. Exit awaits both."""

    def __init__(self, read: Callable[[Item], Input]) -> None:
        self._read = read
        self._pool = ThreadPoolExecutor(2)
        self._pending_reads: dict[Item, Future[Input]] = {}
        self._pending_write: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._pool:
            self.wait()

    def read(self, item: Item, next_item: Item | None = None) -> Input:
        """Return the input for `item`, and start reading `next_item` even if that raises."""
        future = self._pending_reads.get(item)
        self._pending_reads = {}
        try:
            return future.result() if future else self._read(item)
        finally:
            if next_item is not None:
                self._pending_reads[next_item] = self._pool.submit(self._read, next_item)

    def write(self, write: Callable[[], None]) -> None:
        """Wait for the pending write, then start `write` in the background."""
        self.wait()
        self._pending_write = self._pool.submit(write)

    def wait(self) -> None:
        """Wait for the pending write, and re-raise its exception."""
        future = self._pending_write
        self._pending_write = None
        if future:
            future.result()
