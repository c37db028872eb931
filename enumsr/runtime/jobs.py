"""Jobs, whose results depend on nothing but their input, and the workers that run them."""

import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from enumsr.fitting.warm_up import warm_up
from enumsr.runtime.cache import CandidateCache

Output = TypeVar("Output", covariant=True)
_POLL_SECONDS = 0.03  # the longest wait before the search can notice a limit or a signal


class Abandoned(Exception):
    """A job's output is no longer wanted."""


class WorkerContext(NamedTuple):
    """What a job may use of the process that runs it."""

    cache: CandidateCache
    is_abandoned: Callable[[], bool] = lambda: False

    def check(self) -> None:
        """Raise `Abandoned` if the job should stop."""
        if self.is_abandoned():
            raise Abandoned


class Job(Protocol[Output]):
    """A piece of work that can be pickled, and gives the same output wherever it runs."""

    @property
    def is_compiled(self) -> bool:
        """Return whether it spends its time in kernels, so that threads can run it in parallel."""

    def __call__(self, data: Any, context: WorkerContext, /) -> Output:
        """Return the output, which is never None. `data` is what many jobs share."""


def run_job(job: Job[Output], data: Any, context: WorkerContext) -> Output:
    """Run a job in this thread, and return its output."""
    with np.errstate(all="ignore"):  # candidates overflow and leave their domains all the time
        return job(data, context)


@cache
def set_up_worker(cache_bytes: int) -> WorkerContext:
    """Prepare a process that does nothing but run jobs, once, and return its context."""
    warm_up()
    threadpool_limits(1)
    return WorkerContext(CandidateCache(cache_bytes))


@dataclass(eq=False)
class PendingJob(Generic[Output]):
    """A job that was submitted, and its output once there is one."""

    job: Job[Output]
    data: Any
    future: Future[Any] | None = None  # None: it runs in the thread that polls it
    output: Output | None = None
    is_cancelled: bool = False


class Workers:
    """Runs each job in the thread that polls it. Subclasses start it elsewhere on submission."""

    def __init__(self, context: WorkerContext) -> None:
        self.context = context
        self.horizon = math.inf  # the count of work beyond which no job will be needed
        self._pending: dict[PendingJob[Any], None] = {}  # a set, in the order of submission

    @property
    def count(self) -> int:
        """Return how many compiled jobs can run at once."""
        return 1

    def prepare(self) -> None:
        """Get ready for jobs that are not compiled, which will come soon."""

    def submit(self, job: Job[Output], data: Any) -> PendingJob[Output]:
        """Queue a job, and return the handle by which to poll or cancel it."""
        pending = PendingJob(job, data)
        pending.future, self._pending[pending] = self._start(pending), None
        return pending

    def poll(self, pending: PendingJob[Output]) -> Output | None:
        """Work or wait a little, and return the job's output if it is ready."""
        if pending.future is not None and not pending.future.done():
            if unstarted := self._take_back(pending):
                self._run_here(unstarted)
                return None
            self._wait(pending.future)
            if not pending.future.done():
                return None
        if pending.future is not None:
            pending.output, pending.future = self._fetch(pending.future), None
        if pending.output is None:
            self._run_here(pending)
        if pending.output is not None:
            del self._pending[pending]
        return pending.output

    def cancel(self, pending: PendingJob[Any]) -> None:
        """Drop a job whose output is no longer wanted."""
        pending.is_cancelled = True
        self._pending.pop(pending, None)
        if pending.future is not None:
            pending.future.cancel()

    def close(self) -> None:
        """Drop all pending jobs, and free the cache."""
        for pending in list(self._pending):
            self.cancel(pending)
        self.context.cache.clear()

    def _run_here(self, pending: PendingJob[Any]) -> None:
        with suppress(Abandoned):
            pending.output = run_job(pending.job, pending.data, self.context)

    def _start(self, pending: PendingJob[Any]) -> Future[Any] | None:
        """Start a job elsewhere and return its future, or return None to leave it here."""
        return None

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        """Return a job that no worker has begun, without its future, to run instead of waiting."""
        return None

    def _wait(self, future: Future[Any]) -> None:
        wait([future], _POLL_SECONDS)

    def _fetch(self, future: Future[Any]) -> Any:
        """Return a finished job's output, or None if it failed: it then runs here."""
        return None if future.exception() else future.result()
