"""The batch loop: read, process and write each item, isolating its errors from the others."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import zip_longest

from restorelab.batch.prefetcher import Prefetcher
from restorelab.errors import PhotoError


def run_batch[Item, Input, Output, Step](
    items: Sequence[Item],
    *,
    read: Callable[[Item], Input],
    process: Callable[[Item, Callable[[], Input]], Generator[Step, None, Output]],
    write: Callable[[Item, Output], None],
    on_failure: Callable[[Item, str], None],
    can_overlap: Callable[[], bool] = lambda: True,
) -> Generator[Step, None, None]:
    """Process `items` in order, yielding whatever `process` yields.

    `write` and `on_failure` run on a background thread, one call at a time, in the order of
    `items`. Closing the generator waits for the pending call, so no finished item is lost.

    Args:
        items: Hashable descriptions of the inputs.
        read: Returns an item's input. It runs on a background thread when prefetching.
        process: A generator function of an item and `load`, which returns the item's input.
            It may yield before it calls `load`, for example to reserve memory.
        write: Stores the value that `process` returned for an item.
        on_failure: Receives the message of a `PhotoError` from any of the three functions
            above. Other exceptions abort the batch.
        can_overlap: Whether the next item may be prefetched and this item's write left pending,
            which holds up to three photos in memory. It is called before each of the two.
    """

    def write_or_report(item: Item, output: Output) -> None:
        try:
            write(item, output)
        except PhotoError as error:
            on_failure(item, str(error))

    def load(item: Item, next_item: Item | None) -> Input:
        return prefetcher.read(item, next_item if can_overlap() else None)

    with Prefetcher(read) as prefetcher:
        for item, next_item in zip_longest(items, items[1:]):
            try:
                output = yield from process(item, partial(load, item, next_item))
            except PhotoError as error:
                prefetcher.write(partial(on_failure, item, str(error)))
            else:
                prefetcher.write(partial(write_or_report, item, output))
                del output  # Otherwise it stays in memory while the next item is processed.
            if not can_overlap():
                prefetcher.wait()
