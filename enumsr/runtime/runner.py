"""Running a search step by step until it ends, or a budget, the clock or a signal stops it."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from enumsr.runtime.cache import CandidateCache
from enumsr.runtime.checkpoint import Checkpoint
from enumsr.runtime.jobs import WorkerContext, Workers
from enumsr.runtime.local import LocalWorkers
from enumsr.runtime.work import WorkCount

StopReason = Literal["exact", "exhausted", "settled", "budget", "time", "interrupted"]


class Limits(NamedTuple):
    """The most work and the most seconds that a run may take."""

    budget: int | None = None
    time_limit: float | None = None


class Resources(NamedTuple):
    """Where a run's jobs may go."""

    cores: int
    processes: int  # that fit in the memory
    cache_bytes: int  # for each of those
    scheduler: Any  # a Dask client or its address, if any
    job_module: str  # which a helper process imports before it takes jobs


class Task(Protocol):
    """A search that goes step by step. Its work count names one point of it, on any machine."""

    @property
    def spent(self) -> WorkCount:
        """Return the work so far."""

    @property
    def exhaustive_size(self) -> int:
        """Return the size up to which every formula was fitted."""

    @property
    def ending(self) -> StopReason | None:
        """Return why there is no more to do, or None if there is."""

    def step(self) -> None:
        """Work or wait for a moment."""

    def states(self) -> list[Any]:
        """Return the state of each of its searches, or None for one that is cheap to repeat."""

    def restore(self, states: list[Any]) -> None:
        """Continue from these states. Called before the first step."""


AnyTask = TypeVar("AnyTask", bound=Task)
Item = TypeVar("Item")
Mapped = TypeVar("Mapped")
_THREADED_LENGTH = 5000  # on shorter arrays, threads only wait for each other
_MOST_THREADS = 4  # each holds several copies of a column


class Runner:
    """One run's workers, limits and checkpoint."""

    def __init__(self, limits: Limits, resources: Resources, checkpoint: Checkpoint | None) -> None:
        self._limits, self._checkpoint, self._cores = limits, checkpoint, resources.cores
        self._deadline, self._interrupt = math.inf, threading.Event()
        cache = CandidateCache(resources.cache_bytes)
        context = WorkerContext(cache, lambda: self._time_or_signal() is not None)
        self.workers = Workers(context)
        if resources.scheduler is not None:
            from enumsr.runtime.cluster import ClusterWorkers

            self.workers = ClusterWorkers(context, resources.scheduler)
        elif resources.cores > 1:
            helpers = min(resources.cores, resources.processes) - 1
            self.workers = LocalWorkers(context, resources.cores, helpers, resources.job_module)

    def map(
        self, function: Callable[[Item], Mapped], items: Iterable[Item], length: float = math.inf
    ) -> list[Mapped]:
        """Return the function's value for each item, on threads if its arrays are long enough."""
        if self._cores == 1 or length < _THREADED_LENGTH:
            return list(map(function, items))
        with ThreadPoolExecutor(min(self._cores, _MOST_THREADS)) as pool:
            return list(pool.map(np.errstate(all="ignore")(function), items))

    def _time_or_signal(self) -> StopReason | None:
        if self._interrupt.is_set():
            return "interrupted"
        return "time" if time.perf_counter() >= self._deadline else None

    def run(self, task: AnyTask, on_step: Callable[[AnyTask], None] | None = None) -> StopReason:
        """Step the task from its checkpoint, if any, and return why it stopped."""
        checkpoint, (budget, seconds) = self._checkpoint, self._limits
        states, work, work_before = checkpoint.progress(budget) if checkpoint else ([], 0, 0)
        self.workers.horizon = budget or math.inf
        task.restore(states)
        while task.spent.work < work and not task.ending:  # repeat what the states leave out
            task.step()
        deadline = time.perf_counter() + (seconds or math.inf)
        signals = [signal.SIGINT, signal.SIGTERM] if checkpoint else [signal.SIGINT]
        with _deferring(signals, self._interrupt):
            while not (reason := self._reason_to_stop(task, work)):
                if checkpoint and (checkpoint.is_due or not work):
                    checkpoint.save(task.states(), work, work_before)
                task.step()
                if task.spent.work > work:  # the clock counts only once there is progress
                    work, work_before, self._deadline = task.spent.work, work, deadline
                if on_step:
                    on_step(task)
            if checkpoint:
                checkpoint.save(task.states(), work, work_before)
        self.workers.close()
        return reason

    def _reason_to_stop(self, task: Task, work: int) -> StopReason | None:
        if work >= (self._limits.budget or math.inf):
            return task.ending or "budget"
        if not work and self._interrupt.is_set():  # there is nothing to show
            raise KeyboardInterrupt
        return task.ending or self._time_or_signal()


@contextmanager
def _deferring(signals: list[signal.Signals], received: threading.Event) -> Iterator[None]:
    """Have signals only set an event, so that a task stops where a budget can replay it."""
    with ExitStack() as handlers:
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                before = signal.signal(number, lambda *_: received.set())
                handlers.callback(signal.signal, number, before)
        yield
