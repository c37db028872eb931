"""A Dask cluster's workers."""

import logging
import math
import pickle
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh32_hexdigest

from enumsr.errors import InputError
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers, run_job, set_up_worker

_CONNECT_SECONDS, _RECOUNT_SECONDS, _POLL_SECONDS = 4, 2, 0.005
_log = logging.getLogger("enumsr")


@cache
def installed_versions() -> str:
    """Return the versions that two machines must share to give the same results."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = xxh32_hexdigest("".join(path.read_text("utf-8") for path in sources).encode())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return f"enumsr {version('enumsr')} (source {digest}), {libraries}"


def _require_versions(machine: str, remote: str, local: str) -> None:
    if remote != local:
        raise InputError(
            f"version mismatch: {machine} has {remote}, and this machine has {local}. "
            "Install the same versions on all"
        )


def _check_cluster(client: Any) -> None:
    """Refuse a cluster whose scheduler or workers have other versions than this machine."""
    try:
        remote = {"the scheduler": client.run_on_scheduler(installed_versions)}
        remote |= {f"the worker {name}": v for name, v in client.run(installed_versions).items()}
    except Exception as error:  # whatever importing enumsr raised there
        remote = {"the cluster": f"no enumsr that works ({error!r})"}
    for machine, versions in remote.items():
        _require_versions(machine, versions, installed_versions())


def _run_on_worker(versions: str, job: bytes, data: Any, cache_bytes: int) -> bytes:
    """Return a job's output. Both travel as bytes, which Dask need not look into."""
    _require_versions("a worker", installed_versions(), versions)  # it may have joined late
    return pickle.dumps(run_job(pickle.loads(job), data, set_up_worker(cache_bytes)))


def _connect(scheduler: Any) -> Any:
    """Return a running Dask client, given one or a scheduler's address."""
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


class ClusterWorkers(Workers):
    """Runs jobs on Dask, which repeats those of a lost worker. What it cannot run runs here."""

    def __init__(self, context: WorkerContext, scheduler: Any) -> None:
        super().__init__(context)
        self._client = _connect(scheduler)
        self._closes_client = self._client is not scheduler
        self._sent_data: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # to their futures
        self._threads, self._count_time = 1, -math.inf
        self._has_warned = False
        try:
            _check_cluster(self._client)
        except InputError:
            self.close()
            raise

    @property
    def count(self) -> int:
        return max(self._count_threads(), 1)

    def _count_threads(self) -> int:
        """Return how many threads the cluster had lately, and say when it has lost the last."""
        is_due = time.monotonic() > self._count_time + _RECOUNT_SECONDS
        if is_due and self._client.status == "running":
            before = self._threads
            with suppress(OSError):
                self._threads = sum(self._client.nthreads().values())
            self._count_time = time.monotonic()
            if before and not self._threads:
                _log.warning("The cluster has no workers. The search runs here until one joins.")
        return self._threads

    def _start(self, pending: PendingJob[Any]) -> Future[Any] | None:
        """Send a job to the cluster. Return None if it has to run here."""
        if self._client.status != "running":
            self._warn_once("The scheduler is lost. The search goes on here.")
            return None
        submit, data = partial(self._client.submit, pure=False), pending.data
        if data is not None and data not in self._sent_data:
            # Unlike scattered data, a task's result outlives the worker that holds it.
            self._sent_data[data] = submit(pickle.loads, pickle.dumps(data))
        job, sent = pickle.dumps(pending.job), None if data is None else self._sent_data[data]
        return submit(_run_on_worker, installed_versions(), job, sent, self.context.cache.capacity)

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        if self._count_threads():
            return None
        awaited.future = None  # the others stay queued, so that an adaptive cluster grows
        return awaited

    def _wait(self, future: Future[Any]) -> None:
        time.sleep(_POLL_SECONDS)

    def _fetch(self, future: Future[Any]) -> Any:
        try:
            return pickle.loads(future.result(_CONNECT_SECONDS))
        except (InputError, KeyboardInterrupt):
            raise
        except BaseException as error:  # a cancelled future raises no plain Exception
            self._warn_once(f"The cluster failed a job ({error}). Such jobs run here instead.")
            return None

    def _warn_once(self, failure: str) -> None:
        if not self._has_warned:
            _log.warning(failure)
        self._has_warned = True

    def cancel(self, pending: PendingJob[Any]) -> None:
        """Drop a job, as Dask does with any task that nobody refers to."""
        pending.future = None
        super().cancel(pending)

    def close(self) -> None:
        """Drop all pending jobs and their data, and close the client unless it is the user's."""
        super().close()
        self._sent_data.clear()
        if self._closes_client:
            self._client.close()
