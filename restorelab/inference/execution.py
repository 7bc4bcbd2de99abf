"""Work that reports its progress, and the executors that run tiles."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple, Protocol

from restorelab.inference.lazy_image import LazyImage
from restorelab.models.files import ModelPaths
from restorelab.models.restorer import Restorer
from restorelab.models.storage import load_networks
from restorelab.photo.photo import Pixels, Region


class Progress(NamedTuple):
    fraction: float  # In 0..1.
    waiting: bool = False  # The executor has no tile yet, so the caller should do other work.


# Yields wherever the caller may report progress or cancel, and returns the result.
type Stepwise[T] = Generator[Progress, None, T]


class TileJob(Protocol):
    """Tiles to compute. A job can be pickled, so that another process may run it."""

    @property
    def model(self) -> ModelPaths: ...

    @property
    def image(self) -> LazyImage: ...

    @property
    def regions(self) -> list[Region]: ...

    def run(self, network: Restorer) -> Iterator[Pixels]:
        """Yield a float32 (h,w,3) array for each region, using `model`'s detail `network`."""


# Yields the job's tiles in order, and None whenever the next one is not ready.
TileExecutor = Callable[[TileJob], Iterator[Pixels | None]]


def run_local(job: TileJob) -> Iterator[Pixels]:
    """The default executor: runs `job` in the calling thread."""
    return job.run(load_networks(job.model)[0])


def run_to_completion[T](steps: Stepwise[T]) -> T:
    """Exhaust `steps` and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as finished:
            return finished.value


def rescale_progress[T](steps: Stepwise[T], start: float, stop: float) -> Stepwise[T]:
    """Run `steps` with its fractions mapped from 0..1 to `start`..`stop`."""
    return map_steps(
        lambda step: Progress(start * (1 - step.fraction) + stop * step.fraction, step.waiting),
        steps,
    )


def map_steps[Step, Mapped, T](
    function: Callable[[Step], Mapped], steps: Generator[Step, None, T]
) -> Generator[Mapped, None, T]:
    """Like `map`, but returns the generator's result, and closes it."""
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                return stop.value
            yield function(step)
