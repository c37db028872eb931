"""A Dask cluster's workers."""

import logging
import math
import pickle
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh32_hexdigest

from enumsr.errors import InputError
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers, context_of_worker, perform

_CONNECT_SECONDS, _RECOUNT_SECONDS = 4, 2
_log = logging.getLogger("enumsr")


@cache
def edition() -> str:
    """Return all that must be equal on two machines for their results to be."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = xxh32_hexdigest("".join(path.read_text("utf-8") for path in sources).encode())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return f"enumsr {version('enumsr')} (source {digest}), {libraries}"


def _mismatch(machine: str, theirs: str, ours: str) -> InputError:
    return InputError(
        f"version mismatch: {machine} has {theirs}, and this machine has {ours}. "
        "Install the same versions on all"
    )


def _perform(ours: str, job: bytes, table: Any, cache_bytes: int) -> bytes:
    """Jobs and reports travel as bytes, which Dask need not look into."""
    if edition() != ours:  # it joined after the first check
        raise _mismatch("a worker", edition(), ours)
    return pickle.dumps(perform(pickle.loads(job), table, context_of_worker(cache_bytes)))


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a scheduler needs Dask: pip install ".[cluster]"') from None
    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise InputError(f"the Dask client is {scheduler.status}")
        return scheduler
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"the scheduler must be an address or a Dask client, not {scheduler!r}")
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # it passes on whatever its transports and its handshake raise
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None


def _check_versions(client: Any) -> None:
    try:
        found = {"the scheduler": client.run_on_scheduler(edition)}
        found |= {f"the worker {name}": theirs for name, theirs in client.run(edition).items()}
    except Exception as error:  # whatever importing enumsr raised there
        raise _mismatch("the cluster", f"no enumsr that works ({error!r})", edition()) from None
    for machine, theirs in found.items():
        if theirs != edition():
            raise _mismatch(machine, theirs, edition())


class ClusterWorkers(Workers):
    """Dask runs a lost worker's jobs again. What it gives up on or cannot place runs here."""

    def __init__(self, context: WorkerContext, scheduler: Any) -> None:
        super().__init__(context)
        self._client = _connect(scheduler)
        self._is_ours = self._client is not scheduler
        self._tables: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._threads, self._counted = 1, -math.inf
        self._has_failed = False
        try:
            _check_versions(self._client)
        except InputError:
            self.close()
            raise

    @property
    def count(self) -> int:
        return max(self._count_threads(), 1)

    def _count_threads(self) -> int:
        """Return how many threads the cluster had lately, and say when it has lost the last."""
        if time.monotonic() > self._counted + _RECOUNT_SECONDS and self._is_connected:
            before = self._threads
            with suppress(OSError):
                self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
            if before and not self._threads:
                _log.warning("The cluster has no workers. The search runs here until one joins.")
        return self._threads

    @property
    def _is_connected(self) -> bool:
        return bool(self._client.status == "running")

    def _start(self, order: PendingJob[Any]) -> Future[Any] | None:
        if not self._is_connected:
            self._warn_once("The scheduler is lost. The search goes on here.")
            return None
        submit = self._client.submit
        if order.table is not None and order.table not in self._tables:
            # Unlike scattered data, a task's result outlives the worker that holds it.
            table = submit(pickle.loads, pickle.dumps(order.table), pure=False)
            self._tables[order.table] = table
        job, table = pickle.dumps(order.job), order.table and self._tables[order.table]
        return submit(_perform, edition(), job, table, self.context.cache.room, pure=False)

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        if self._count_threads():
            return None
        awaited.future = None  # the others stay queued, so that an adaptive cluster grows
        return awaited

    def _wait(self, future: Future[Any], seconds: float) -> None:
        time.sleep(seconds / 6)

    def _fetch(self, future: Future[Any]) -> Any:
        try:
            return pickle.loads(future.result(_CONNECT_SECONDS))
        except InputError:
            raise
        except BaseException as error:  # a cancelled future raises no plain Exception
            if isinstance(error, KeyboardInterrupt):
                raise
            self._warn_once(f"The cluster failed a job ({error}). Such jobs run here instead.")
            return None

    def _warn_once(self, failure: str) -> None:
        if not self._has_failed:
            _log.warning(failure)
        self._has_failed = True

    def cancel(self, order: PendingJob[Any]) -> None:
        order.future = None  # Dask drops a task that nobody refers to
        super().cancel(order)

    def close(self) -> None:
        super().close()
        self._tables.clear()
        if self._is_ours:
            self._client.close()
