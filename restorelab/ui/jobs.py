"""Jobs, which run whether or not a client is connected, and their round-robin queue."""

import bisect
import contextvars
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from restorelab.errors import RestoreLabError

TIME_SLICE_SECONDS = 1
MAX_QUEUE_LENGTH = 100
# One photo of each size class is in memory at a time. That bounds the memory, and a photo never
# waits for the whole of a much larger one.
SIZE_CLASS_LIMITS = (3_000_000, 25_000_000)
# The total of the photos that stay in memory beside those, because their jobs waited for a GPU.
MAX_OVERFLOW_PIXELS = 250_000_000
CANCELLED_MESSAGE = "Cancelled."

_condition = threading.Condition()  # Guards the state of every job and queue.


class MemoryReservation(NamedTuple):
    """Yielded by a job before it decodes a photo. Replaces the job's previous reservation."""

    pixel_count: int


class Sleep(NamedTuple):
    """Yielded by a job to end its time slice and stay unscheduled for `seconds`."""

    seconds: float
    releases_size_class: bool = False  # For a long wait; see MAX_OVERFLOW_PIXELS.


Updates = dict[Any, Any]  # New values by component. A later value replaces an earlier one.
type JobSteps[T] = Generator[Updates | MemoryReservation | Sleep, None, T]


class NoResult(Exception):
    """Ends a job without a result. It is not an error."""


class JobStatus(NamedTuple):
    updates: Updates  # Merged since the job started.
    done: bool
    queue_message: str


class Job:
    """A generator that a `JobQueue` advances one step at a time.

    `inputs` identify the request. Uploaded files among them do not expire while the job exists.
    """

    def __init__(self, steps: JobSteps[Any], inputs: tuple[Any, ...] = ()) -> None:
        self.steps = steps
        self.inputs = inputs
        self.updates: Updates = {}
        self.result: Any = None
        self.error: Exception | None = None
        self.done = False
        self.queue: JobQueue | None = None
        self.reservation: MemoryReservation | None = None
        self.is_admitted = False  # Whether the reservation has been granted.
        self.is_overflow = False  # Whether it counts against MAX_OVERFLOW_PIXELS, not its class.
        self.is_sleeping = False
        # ZeroGPU reads from the request's context whose quota to charge.
        self._context = contextvars.copy_context()

    @property
    def pixel_count(self) -> int:
        return self.reservation.pixel_count if self.reservation else 0

    @property
    def size_class(self) -> int | None:
        if self.reservation is None or self.is_overflow:
            return None
        return bisect.bisect_left(SIZE_CLASS_LIMITS, self.pixel_count)

    def run_step(self) -> MemoryReservation | Sleep | None:
        """Advance the generator once, and return what it asks of the queue, if anything."""
        try:
            step = self._context.run(next, self.steps)
        except StopIteration as stop:
            self.finish(result=stop.value)
        except (RestoreLabError, NoResult) as error:
            self.finish(type(error)(str(error)))  # Its traceback would keep the photo in memory.
        except Exception as error:
            traceback.print_exc()
            self.finish(RestoreLabError(f"The server failed ({type(error).__name__}). Try again."))
        else:
            if isinstance(step, MemoryReservation | Sleep):
                return step
            with _condition:
                if step and not self.done:
                    self.updates = self.updates | step
                    _condition.notify_all()
        return None

    def cancel(self) -> None:
        self.finish(RestoreLabError(CANCELLED_MESSAGE))

    def finish(self, error: Exception | None = None, result: object = None) -> None:
        """Mark the job as done. Only the first call has an effect."""
        with _condition:
            if not self.done:
                self.error = error
                self.result = result
                self.done = True
                _condition.notify_all()

    def get_status(self) -> JobStatus:
        with _condition:
            message = self.queue.describe_position(self) if self.queue and not self.done else ""
            return JobStatus(self.updates, self.done, message)

    def watch_status(self, is_current: Callable[[], bool]) -> Iterator[JobStatus]:
        """Yield the status now and after each change, until done or `is_current()` is false."""
        yield (previous := self.get_status())
        while not previous.done:
            with _condition:
                while is_current() and (status := self.get_status()) == previous:
                    _condition.wait()
                if not is_current():
                    return
            yield (previous := status)

    def wait(self, timeout: float | None = None) -> bool:
        """Block for up to `timeout` seconds, and return whether the job is done."""
        with _condition:
            return _condition.wait_for(lambda: self.done, timeout)


def notify_watchers() -> None:
    """Make every `Job.watch_status` evaluate its `is_current` again."""
    with _condition:
        _condition.notify_all()


class JobQueue:
    """Runs jobs round-robin in one thread, and switches between them only between steps.

    A job that yields a `MemoryReservation` moves to the back of `next_queue`, or else of this one.
    """

    def __init__(self, next_queue: "JobQueue | None" = None) -> None:
        self.jobs: list[Job] = []  # Copied on write, so any thread may read it.
        self._next_queue = next_queue
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_worker, daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        with _condition:
            if sum(not other.done for other in self.jobs) >= MAX_QUEUE_LENGTH:
                job.finish(RestoreLabError("The queue is full. Try again in a minute."))
            else:
                job.queue = self
                self.jobs = [*self.jobs, job]
            _condition.notify_all()

    def close(self) -> None:
        self._is_closed = True
        for job in self.jobs:
            job.cancel()
        notify_watchers()
        self._thread.join(10)  # Python aborts if it exits under a running PyTorch thread.

    def describe_position(self, job: Job) -> str:
        """Return a sentence on the jobs that delay `job`, or "" if there are none."""
        if job.reservation is None:  # The wait is too brief to mention.
            return ""
        others = [other for other in self.jobs if other is not job and not other.done]
        if job.is_admitted:
            return f"Taking turns with {_format_job_count(len(others))}." if others else ""
        earlier = self.jobs[: self.jobs.index(job)]
        ahead_count = sum(other.is_admitted or other in earlier for other in others)
        if not ahead_count:
            return ""
        return f"Waiting for a turn, behind {_format_job_count(ahead_count)}."

    def _find_runnable_job(self) -> Job | None:
        occupied = {job.size_class for job in self.jobs if job.is_admitted} - {None}
        for job in self.jobs:
            is_blocked = not job.is_admitted and job.size_class in occupied
            if job.done or not (job.is_sleeping or is_blocked):
                return job
        return None

    def _run_worker(self) -> None:
        while not self._is_closed:
            self._run_time_slice()

    def _run_time_slice(self) -> None:
        with _condition:
            _condition.wait_for(lambda: self._is_closed or self._find_runnable_job())
            if (job := self._find_runnable_job()) is None:
                return
            job.is_admitted = job.reservation is not None
            _condition.notify_all()
        request = None
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        while not job.done and request is None and time.monotonic() < deadline:
            request = job.run_step()
        if done := job.done:
            job.steps.close()
        with _condition:
            self.jobs = [other for other in self.jobs if other is not job]
            if not done:
                self._reschedule_job(job, request)
            _condition.notify_all()

    def _reschedule_job(self, job: Job, request: MemoryReservation | Sleep | None) -> None:
        if isinstance(request, MemoryReservation):
            job.reservation = request
            job.is_admitted = False
            job.is_overflow = False
            if self._next_queue:
                self._next_queue.submit(job)
                return
        elif isinstance(request, Sleep):
            overflow_pixels = sum(other.pixel_count for other in self.jobs if other.is_overflow)
            fits = overflow_pixels + job.pixel_count <= MAX_OVERFLOW_PIXELS
            job.is_overflow |= request.releases_size_class and fits
            job.is_sleeping = True
            threading.Timer(request.seconds, _wake_job, [job]).start()
        self.jobs = [*self.jobs, job]


def _wake_job(job: Job) -> None:
    with _condition:
        job.is_sleeping = False
        _condition.notify_all()


def _format_job_count(count: int) -> str:
    return "1 other job" if count == 1 else f"{count} other jobs"
