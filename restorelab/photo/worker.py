"""Runs decoders in worker processes, so that a crash, hang or leak fails only one photo.

The workers are plain subprocesses. multiprocessing would run the user's script again, and neither
it nor loky can start from a daemonic process, such as a worker of a `Pool` or a `DataLoader`.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from restorelab import limits
from restorelab.errors import PhotoError

WORKER_PROGRAM = "from restorelab.photo.worker import serve_requests; serve_requests({})"
READY_MESSAGE = b"The decoder is ready.\n"


class WorkerCrashError(PhotoError):
    """A worker exited before it responded."""


class DecoderWorker:
    def __init__(self) -> None:
        search_path = os.pathsep.join(map(str, [*sys.path, Path(__file__).parents[2]]))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", WORKER_PROGRAM.format(limits.MAX_DECODE_BYTES)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the caller, which then stops the worker.
        )
        assert self.process.stdin and self.process.stdout
        self.requests = self.process.stdin
        self.responses = self.process.stdout
        self.is_ready = False

    def call(self, function: Callable[[Path], Any], path: Path) -> Any:
        """Return `function(path)` from the worker, or the `PhotoError` that it raised."""
        timeout = limits.MAX_DECODE_SECONDS
        start_time = time.monotonic()
        try:
            # Python's start-up hooks may print first.
            self.is_ready = self.is_ready or any(
                line.endswith(READY_MESSAGE) for line in self.responses
            )
            if not self.is_ready:
                raise WorkerCrashError("the decoder's process could not start")
            pickle.dump((function, path, timeout), self.requests)
            self.requests.flush()
            return pickle.load(self.responses)
        except BaseException as error:
            self.stop()
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            if time.monotonic() - start_time >= timeout:
                raise PhotoError(f"decoding took longer than the limit of {timeout:g} s") from None
            raise WorkerCrashError(
                "the decoder crashed; the file may be damaged, or memory ran out"
            ) from None

    def stop(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


class WorkerPool:
    """Starts workers on demand and reuses them, since a start costs more than most decodes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Drop all references to workers without stopping them."""
        self.idle_workers: list[DecoderWorker] = []
        self.semaphore = threading.Semaphore(limits.MAX_DECODERS)

    def start(self) -> None:
        """Start a worker in the background, unless one is idle."""
        if not self.idle_workers:
            self.idle_workers.append(DecoderWorker())

    def run[T](self, function: Callable[[Path], T], path: Path) -> T:
        """Call a module-level function in a worker. It must raise nothing but `PhotoError`."""
        with self.semaphore:
            # An idle worker may have been killed, or corrupted by an earlier file: retry once.
            with suppress(IndexError, WorkerCrashError):
                return self._run_on_worker(self.idle_workers.pop(), function, path)
            return self._run_on_worker(DecoderWorker(), function, path)

    def _run_on_worker[T](
        self, worker: DecoderWorker, function: Callable[[Path], T], path: Path
    ) -> T:
        response = worker.call(function, path)
        self.idle_workers.append(worker)
        if isinstance(response, PhotoError):
            raise response
        return response

    def stop(self) -> None:
        with suppress(IndexError):
            while True:
                self.idle_workers.pop().stop()


POOL = WorkerPool()
atexit.register(POOL.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=POOL.reset)  # A child must not share the pipes.


def serve_requests(max_bytes: int) -> None:
    """Handle requests until stdin closes, with this process's memory limited to `max_bytes`."""
    if sys.platform == "linux":
        import resource

        inherited_limits = set(resource.getrlimit(resource.RLIMIT_DATA)) - {resource.RLIM_INFINITY}
        resource.setrlimit(resource.RLIMIT_DATA, (min({max_bytes, *inherited_limits}),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would contain a photo.
    responses = os.fdopen(os.dup(1), "wb")
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):  # Native libraries print warnings directly.
        os.dup2(null_descriptor, descriptor)
    responses.write(READY_MESSAGE)
    responses.flush()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, path, timeout = pickle.load(sys.stdin.buffer)
        # This watchdog works without the GIL, and after the caller has exited.
        faulthandler.dump_traceback_later(timeout, exit=True)
        try:
            # Protocol 5 streams an array without a copy on either side.
            pickle.dump(function(path), responses, protocol=5)
        except PhotoError as error:
            pickle.dump(error, responses)
        responses.flush()
        faulthandler.cancel_dump_traceback_later()
