"""The server-side state of each browser tab, stored under a token that only that tab knows."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import TTLCache

from restorelab.ui.jobs import Job, JobQueue
from restorelab.ui.uploads import touch_files

MAX_SESSIONS = 300


class ViewRequest(NamedTuple):
    request_id: int = 0
    job: Job | None = None


@dataclass
class ViewState:
    """The state of one view in one session."""

    request: ViewRequest = field(default_factory=ViewRequest)  # The latest.
    fallback_job: Job | None = None  # The latest with a result; shown if a later one fails.
    storage: dict[Any, Any] = field(default_factory=dict)  # The view's own, kept between jobs.


@dataclass
class Session:
    views: dict[object, ViewState] = field(default_factory=lambda: defaultdict(ViewState))
    lock: threading.Lock = field(default_factory=threading.Lock)
    last_seen: float = 0

    @property
    def jobs(self) -> list[Job]:
        with self.lock:
            pairs = [(view.request.job, view.fallback_job) for view in self.views.values()]
        return [job for pair in pairs for job in pair if job]

    def cancel_jobs(self) -> None:
        for job in self.jobs:
            job.cancel()


class _SessionCache(TTLCache[str, Session]):
    """Cancels the jobs of each session that expires or is evicted."""

    def expire(self, time: float | None = None) -> list[tuple[str, Session]]:
        expired = super().expire(time)
        for _, session in expired:
            session.cancel_jobs()
        return expired

    def popitem(self) -> tuple[str, Session]:
        token, session = super().popitem()
        session.cancel_jobs()
        return token, session


class SessionStore:
    """A session expires `ttl_seconds` after the last request or heartbeat from its page."""

    def __init__(
        self,
        ttl_seconds: int,
        queues: Sequence[JobQueue],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.heartbeat_seconds = min(ttl_seconds / 5, 5)
        self._queues = queues
        self._clock = clock
        self._sessions = _SessionCache(MAX_SESSIONS, ttl_seconds, clock)
        self._lock = threading.RLock()
        threading.Thread(target=self._run_sweeper, daemon=True).start()

    def get_or_create(self, token: str) -> Session:
        """Return the token's session, and restart its time to live."""
        with self._lock:
            # Removed first, because `sweep` touches the sessions in their order of insertion.
            session = self._sessions.pop(token, None) or Session()
            session.last_seen = self._clock()
            self._sessions[token] = session
            return session

    def record_heartbeat(self, token: str) -> bool:
        """Restart the session's time to live. Returns False if there is no such session."""
        with self._lock:
            if exists := token in self._sessions:
                self.get_or_create(token)
            return exists

    def sweep(self, since: float) -> None:
        """Expire sessions, and touch the files of queued jobs and of sessions seen `since` then."""
        with self._lock, self._sessions.timer:  # The timer stands still, so that no key expires.
            self._sessions.expire()
            active = [session for session in self._sessions.values() if session.last_seen >= since]
        owners: list[Session | JobQueue] = [*active, *self._queues]
        touch_files([(job.inputs, job.updates) for owner in owners for job in owner.jobs])

    def _run_sweeper(self) -> None:
        while True:
            start_time = self._clock()
            time.sleep(self.heartbeat_seconds)
            self.sweep(start_time)
