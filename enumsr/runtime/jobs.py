"""Coarse pieces of work whose results depend on nothing but their input."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from enumsr.fitting.warm_up import warm_up
from enumsr.runtime.cache import CandidateCache

Report = TypeVar("Report", covariant=True)
_PATIENCE = 0.03  # seconds, after which a wait gives the search loop its turn


class Abandoned(Exception):
    """A job's result is no longer wanted."""


class WorkerContext(NamedTuple):
    """What a job may use of the process that runs it."""

    cache: CandidateCache
    is_abandoned: Callable[[], bool] = lambda: False

    def check(self) -> None:
        """Raise `Abandoned` if the job should stop."""
        if self.is_abandoned():
            raise Abandoned


class Job(Protocol[Report]):
    @property
    def is_compiled(self) -> bool:
        """Whether it spends its time in kernels, so that threads run it side by side."""

    def __call__(self, table: Any, context: WorkerContext) -> Report:
        """`table` is the data that many jobs share."""


def perform(job: Job[Report], table: Any, context: WorkerContext) -> Report:
    """Run the job here, and return its report."""
    with np.errstate(all="ignore"):  # candidates overflow and leave their domains all the time
        return job(table, context)


@cache
def context_of_worker(cache_bytes: int) -> WorkerContext:
    """Set up a process that does nothing but run jobs."""
    warm_up()
    threadpool_limits(1)
    return WorkerContext(CandidateCache(cache_bytes))


@dataclass(eq=False)
class PendingJob(Generic[Report]):
    """A job that was handed in."""

    job: Job[Report]
    table: Any
    future: Future[Any] | None = None  # None: it runs here, once someone waits for it
    report: Report | None = None
    is_cancelled: bool = False


class Workers:
    """Runs each job here, when its result is asked for. Subclasses start it elsewhere at once."""

    def __init__(self, context: WorkerContext) -> None:
        self.context = context
        self.horizon = math.inf  # work beyond which no job will be needed
        self._orders: dict[PendingJob[Any], None] = {}

    @property
    def count(self) -> int:
        """How many compiled jobs can run at once."""
        return 1

    def prepare(self) -> None:
        """Jobs that are not compiled will come soon."""

    def submit(self, job: Job[Report], table: Any) -> PendingJob[Report]:
        """Hand in a job, and return the order by which to poll it."""
        order = PendingJob(job, table)
        order.future, self._orders[order] = self._start(order), None
        return order

    def poll(self, order: PendingJob[Report]) -> Report | None:
        """Work or wait a little. Returns the job's report, once there is one."""
        if order.report is None and order.future is not None and not order.future.done():
            if idle := self._take_back(order):
                self._run_here(idle)
                return None
            self._wait(order.future, _PATIENCE)
            if not order.future.done():
                return None
        if order.report is None and order.future is not None:
            order.report, order.future = self._fetch(order.future), None
        if order.report is None:
            self._run_here(order)
        if order.report is not None:
            del self._orders[order]
        return order.report

    def cancel(self, order: PendingJob[Any]) -> None:
        """Drop a job whose report is no longer wanted."""
        order.is_cancelled = True
        self._orders.pop(order, None)
        if order.future is not None:
            order.future.cancel()

    def close(self) -> None:
        """Drop all that is under way."""
        for order in list(self._orders):
            self.cancel(order)
        self.context.cache.clear()

    def _run_here(self, order: PendingJob[Any]) -> None:
        try:
            order.report = perform(order.job, order.table, self.context)
        except Abandoned:
            order.report = None

    def _start(self, order: PendingJob[Any]) -> Future[Any] | None:
        return None

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        """A job that nobody has begun, to run here instead of waiting."""
        return None

    def _wait(self, future: Future[Any], seconds: float) -> None:
        raise NotImplementedError

    def _fetch(self, future: Future[Any]) -> Any:
        """A finished job's report. None if its worker failed: it then runs here."""
        raise NotImplementedError
