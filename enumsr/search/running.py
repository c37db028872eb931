"""Running a search step by step until it ends, or a budget, the clock or a signal cuts it."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Literal, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from enumsr.fitting.warm_up import warm_up
from enumsr.search.checkpoint import Checkpoint, open_checkpoint
from enumsr.search.options import SearchOptions
from enumsr.search.shelf import Shelf
from enumsr.search.state import SearchState
from enumsr.search.work import Bill
from enumsr.search.workers.jobs import Place, Workers
from enumsr.search.workers.local import LocalWorkers

StopReason = Literal["exact", "exhausted", "budget", "time", "interrupted"]


class Task(Protocol):
    """Its course depends on nothing but its input, so its work names a point in it."""

    @property
    def bill(self) -> Bill: ...

    @property
    def exhaustive_size(self) -> int: ...

    @property
    def ending(self) -> StopReason | None:
        """Why there is no more to do, if so."""

    def step(self) -> None:
        """Work or wait for a moment."""

    def states(self) -> list[SearchState | None]:
        """Those of its searches. None stands for one so young that it is simply done again."""

    def restore(self, states: list[SearchState | None]) -> None:
        """Before the first step: skip what these states hold, now or on the way."""


AnyTask = TypeVar("AnyTask", bound=Task)
Item = TypeVar("Item")
Mapped = TypeVar("Mapped")
_MOST_THREADS = 4  # each holds several copies of a column


class Runner:
    """One run's workers, limits and checkpoint."""

    def __init__(self, options: SearchOptions, rows: int, checkpoint: Checkpoint | None) -> None:
        self._limits, self._checkpoint, self._cores = options.limits, checkpoint, options.cores
        self._deadline, self._interrupt = math.inf, threading.Event()
        memory = options.memory_plan
        place = Place(Shelf(memory.shelf(rows)), lambda: self._cut() is not None)
        if options.scheduler is not None:
            from enumsr.search.workers.cluster import ClusterWorkers

            self.workers: Workers = ClusterWorkers(place, options.scheduler)
        else:
            cores, processes = options.cores, memory.processes(rows)
            self.workers = LocalWorkers(place, cores, processes) if cores > 1 else Workers(place)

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
        while task.bill.work < work and not task.ending:
            task.step()
        deadline = time.perf_counter() + (seconds or math.inf)
        with _deferred(self._interrupt, [signal.SIGINT, *[signal.SIGTERM] * bool(checkpoint)]):
            while not (reason := self._reason_to_stop(task, work)):
                if checkpoint and (checkpoint.is_due or not work):
                    checkpoint.save(task.states(), work, work_before)
                task.step()
                if (done := task.bill.work) > work:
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
def repeatably(options: SearchOptions, data: Sequence[np.ndarray | None]) -> Iterator[Runner]:
    """Yield a runner, in the setting for all numerical work. A checkpoint is tied to `data`."""
    rows = max(array.shape[-1] for array in data if array is not None)
    runner = Runner(options, rows, open_checkpoint(options, data))
    with closing(runner.workers):
        warm_up()
        # BLAS's own threads would make rounding depend on the machine's cores, and candidates
        # overflow and leave their domains as a matter of course.
        with threadpool_limits(1), np.errstate(all="ignore"):
            yield runner


@contextmanager
def _deferred(received: threading.Event, signals: list[signal.Signals]) -> Iterator[None]:
    """A signal then ends a task between two steps, where a budget can replay it."""
    with ExitStack() as handlers:
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                before = signal.signal(number, lambda *_: received.set())
                handlers.callback(signal.signal, number, before)
        yield
