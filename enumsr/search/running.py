"""Running a search step by step until it ends, or a budget, the clock or Ctrl-C cuts it."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from enumsr.fitting.fits import Fitter
from enumsr.fitting.warm_up import warm_up

StopReason = Literal["exact", "exhausted", "budget", "time", "interrupted"]


class Limits(NamedTuple):
    budget: int | None = None
    time_limit: float | None = None


class Task(Protocol):
    """The order of its steps depends on nothing but its input, so its work names a point in it."""

    @property
    def work(self) -> int: ...

    @property
    def ending(self) -> StopReason | None:
        """Why there is no more to do, if so."""

    def step(self) -> None:
        """A few milliseconds of work."""


AnyTask = TypeVar("AnyTask", bound=Task)


@contextmanager
def repeatably(threads: int) -> Iterator[Fitter]:
    """The setting in which all numerical work is done, with a fitter on that many threads."""
    warm_up()
    # BLAS's own threads would make rounding depend on the machine's cores, and candidates
    # overflow and leave their domains as a matter of course.
    with (
        threadpool_limits(1),
        np.errstate(all="ignore"),
        ThreadPoolExecutor(threads) as executor,
    ):
        yield Fitter(threads, executor)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C then ends a task between two steps, where a budget can replay it."""
    pressed = threading.Event()
    own = threading.current_thread() is threading.main_thread()
    if not own or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return
    signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def run(
    task: AnyTask, limits: Limits, on_step: Callable[[AnyTask], None] | None = None
) -> StopReason:
    deadline = time.perf_counter() + (limits.time_limit or math.inf)
    with _deferred_interrupt() as interrupt:
        while True:
            task.step()
            if task.ending:
                return task.ending
            if task.work >= (limits.budget or math.inf):
                return "budget"
            if interrupt.is_set():
                return "interrupted"
            if time.perf_counter() >= deadline:
                return "time"
            if on_step:
                on_step(task)
