"""Setting up a run from its options: the workers, the checkpoint and the numerical settings."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache

import msgspec
import numpy as np
from threadpoolctl import ThreadpoolController
from xxhash import xxh3_64_hexdigest

from enumsr.fitting.warm_up import warm_up
from enumsr.runtime.checkpoint import Checkpoint, digest
from enumsr.runtime.runner import Resources, Runner
from enumsr.search import subproblem
from enumsr.search.options import SearchOptions
from enumsr.search.state import read_states


@contextmanager
def running(options: SearchOptions, data: Sequence[np.ndarray | None]) -> Iterator[Runner]:
    """Yield a runner, in the setting for all numerical work. A checkpoint is tied to `data`."""
    rows, memory = max(array.shape[-1] for array in data if array is not None), options.memory_plan
    resources = Resources(
        options.cores,
        memory.processes(rows) if options.is_long else 1,
        memory.cache(rows, options.cores),
        options.scheduler,
        subproblem.__name__,
    )
    runner = Runner(options.limits, resources, _checkpoint(options, data))
    with closing(runner.workers):
        warm_up()
        # BLAS's threads would make rounding depend on the machine's cores, and candidates
        # overflow and leave their domains as a matter of course.
        one_thread = _thread_pools(len(sys.modules)).limit(limits=1)
        with one_thread, np.errstate(all="ignore"):
            yield runner


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Return the loaded libraries' pools, which take 5 ms to find and change only with imports."""
    return ThreadpoolController()


def _checkpoint(options: SearchOptions, data: Sequence[np.ndarray | None]) -> Checkpoint | None:
    """Return the checkpoint that the options ask for, tied to these options and data."""
    if (path := options.checkpoint) is None:
        return None
    search = options.identity() | {"data": digest(data)}
    if options.checkpoint_per_search:
        # In a grid of time limits, no candidate may start where another one ended.
        identity = msgspec.json.encode([search, str(options.time_limit)], order="sorted")
        path = f"{os.fspath(path)}.{xxh3_64_hexdigest(identity)}"
    return Checkpoint(path, search, read_states)
