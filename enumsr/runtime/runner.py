"""Running a search step by step until it ends, or a budget, the clock or a signal cuts it."""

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

StopReason = Literal["exact", "exhausted", "budget", "time", "interrupted"]


class Limits(NamedTuple):
    """When to cut a run short."""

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
    def spent(self) -> WorkCount: ...

    @property
    def exhaustive_size(self) -> int: ...

    @property
    def ending(self) -> StopReason | None:
        """Why there is no more to do, if so."""

    def step(self) -> None:
        """Work or wait for a moment."""

    def states(self) -> list[Any]:
        """Return the state of each of its searches. None is one so young that it starts again."""

    def restore(self, states: list[Any]) -> None:
        """Before the first step: skip what these states hold, now or on the way."""


AnyTask = TypeVar("AnyTask", bound=Task)
Item = TypeVar("Item")
Mapped = TypeVar("Mapped")
_MOST_THREADS = 4  # each holds several copies of a column


class Runner:
    """One run's workers, limits and checkpoint."""

    def __init__(self, limits: Limits, resources: Resources, checkpoint: Checkpoint | None) -> None:
        self._limits, self._checkpoint, self._cores = limits, checkpoint, resources.cores
        self._deadline, self._interrupt = math.inf, threading.Event()
        cache = CandidateCache(resources.cache_bytes)
        context = WorkerContext(cache, lambda: self._cut() is not None)
        self.workers = Workers(context)
        if resources.scheduler is not None:
            from enumsr.runtime.cluster import ClusterWorkers

            self.workers = ClusterWorkers(context, resources.scheduler)
        elif resources.cores > 1:
            helpers = min(resources.cores, resources.processes) - 1
            self.workers = LocalWorkers(context, resources.cores, helpers, resources.job_module)

    def map(self, function: Callable[[Item], Mapped], items: Iterable[Item]) -> list[Mapped]:
        """Return the function's value for each item, using threads: for work on long arrays."""
        with ThreadPoolExecutor(min(self._cores, _MOST_THREADS)) as pool:
            return list(pool.map(np.errstate(all="ignore")(function), items))

    def _cut(self) -> StopReason | None:
        if self._interrupt.is_set():
            return "interrupted"
        return "time" if time.perf_counter() >= self._deadline else None

    def run(self, task: AnyTask, on_step: Callable[[AnyTask], None] | None = None) -> StopReason:
        """Step the task from its checkpoint, if any, and return why it stopped."""
        checkpoint, (budget, seconds) = self._checkpoint, self._limits
        states, work, work_before = checkpoint.progress(budget) if checkpoint else ([], 0, 0)
        self.workers.horizon = budget or math.inf
        task.restore(states)
        while task.spent.work < work and not task.ending:
            task.step()
        deadline = time.perf_counter() + (seconds or math.inf)
        with _deferred(self._interrupt, [signal.SIGINT, *[signal.SIGTERM] * bool(checkpoint)]):
            while not (reason := self._reason_to_stop(task, work)):
                if checkpoint and (checkpoint.is_due or not work):
                    checkpoint.save(task.states(), work, work_before)
                task.step()
                if (done := task.spent.work) > work:
                    work, work_before, self._deadline = done, work, deadline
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
        return task.ending or self._cut()


@contextmanager
def _deferred(received: threading.Event, signals: list[signal.Signals]) -> Iterator[None]:
    """A signal then ends a task between two steps, where a budget can replay it."""
    with ExitStack() as handlers:
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                before = signal.signal(number, lambda *_: received.set())
                handlers.callback(signal.signal, number, before)
        yield
