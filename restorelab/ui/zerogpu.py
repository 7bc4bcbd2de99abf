"""The tile executor for ZeroGPU Spaces, which run a decorated function on a GPU in a subprocess.

Only the tiles of large photos go there. Everything else runs on the CPU, and uses no quota.
Import this module before PyTorch, which `spaces` has to patch.
"""

import spaces

# isort: split
import contextvars
import copy
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from queue import SimpleQueue

import torch

from restorelab.inference.execution import TileJob, run_local
from restorelab.models.files import ModelPaths
from restorelab.models.restorer import Restorer
from restorelab.models.storage import load_networks
from restorelab.photo.photo import Pixels

STARTUP_SECONDS = 20
# The CPU does less in a few seconds, while any call claims a quarter of a user's daily quota.
MIN_GPU_PIXELS = 4_000_000
FALLBACK_NOTE = "No GPU was available (the daily quota may be spent), so the CPU did the work."

_gpu_networks: dict[tuple[str, str], Restorer] = {}  # By the model's checksums.


def register_models(models: Iterable[ModelPaths]) -> None:
    """Copy the detail networks to CUDA. Call it before launch, when `spaces` collects weights."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for model in models:
        _gpu_networks[model.checksums] = copy.deepcopy(load_networks(model)[0]).to(device)


def run_on_gpu(job: TileJob, on_fallback: Callable[[str], None]) -> Iterator[Pixels | None]:
    """A `TileExecutor` that never blocks on the GPU, once `on_fallback` is bound.

    If the GPU call fails, it passes a note to `on_fallback` and runs the remaining tiles locally.
    """
    tile_pixels = sum((y.stop - y.start) * (x.stop - x.start) for y, x in job.regions)
    tile_count = 0
    if min(math.prod(job.image.size), tile_pixels) >= MIN_GPU_PIXELS:
        try:
            with closing(_poll_in_background(lambda: _compute_tiles(job))) as tiles:
                for tile in tiles:
                    tile_count += tile is not None
                    yield tile
            return
        except Exception as error:  # A spent quota, a timeout and a lost GPU have no common type.
            print(f"Falling back to the CPU: {error}", flush=True)
            on_fallback(FALLBACK_NOTE)
    yield from islice(run_local(job), tile_count, None)


def _estimate_duration(job: TileJob) -> int:
    """Return the call's limit in seconds. A shorter one is served sooner and needs less quota."""
    return STARTUP_SECONDS + len(job.regions) // 3


@spaces.GPU(duration=_estimate_duration)
def _compute_tiles(job: TileJob) -> Generator[Pixels]:
    yield from job.run(_gpu_networks[job.model.checksums])


def _poll_in_background(start: Callable[[], Generator[Pixels]]) -> Generator[Pixels | None]:
    """Drain `start()` in a new thread, and yield its tiles, or None while the next is not ready.

    `spaces` blocks until a GPU is free, and holds it until the generator ends. The buffer is
    therefore unbounded, and closing this generator closes that one after its next tile.
    """
    buffer: SimpleQueue[Pixels] = SimpleQueue()
    completion: Future[None] = Future()
    cancelled = threading.Event()

    def drain_tiles() -> None:
        try:
            with closing(start()) as tiles:
                for tile in tiles:
                    if cancelled.is_set():
                        break
                    buffer.put(tile)
            completion.set_result(None)
        except Exception as error:
            completion.set_exception(error)

    # The context names the request whose quota is charged. A daemon does not delay shutdown.
    threading.Thread(target=contextvars.copy_context().run, args=[drain_tiles], daemon=True).start()
    try:
        while not (completion.done() and buffer.empty()):
            yield None if buffer.empty() else buffer.get()
        completion.result()
    finally:
        cancelled.set()
