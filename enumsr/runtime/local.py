"""This machine's other cores: threads for compiled jobs, and helper processes for the rest."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from enumsr.runtime.helper import Helper
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers, run_job


class LocalWorkers(Workers):
    """Runs jobs on `cores` cores. The calling thread is one: it works whenever it would wait."""

    def __init__(self, context: WorkerContext, cores: int, helpers: int, job_module: str) -> None:
        super().__init__(context)
        self._cores, self._helpers_to_start, self._job_module = cores, helpers, job_module
        self._threads = ThreadPoolExecutor(cores - 1)
        self._helpers: list[Helper] = []
        self._helper_threads: ThreadPoolExecutor | None = None  # each talks to one helper
        self._thread_state = threading.local()

    @property
    def count(self) -> int:
        return self._cores

    def prepare(self) -> None:
        """Start the helper processes, once. One that cannot start costs only time."""
        count, self._helpers_to_start = self._helpers_to_start, 0
        with suppress(OSError):
            for _ in range(count):
                self._helpers.append(Helper(self.context.cache.capacity, self._job_module))
        if count and self._helpers:
            self._helper_threads = ThreadPoolExecutor(
                len(self._helpers), initializer=self._claim_helper, initargs=(self._helpers.copy(),)
            )

    def _claim_helper(self, unclaimed: list[Helper]) -> None:
        """Give this thread a helper. While that starts, jobs stay queued and can be taken back."""
        self._thread_state.helper = unclaimed.pop()
        self._thread_state.helper.wait_until_ready()

    def _start(self, pending: PendingJob[Any]) -> Future[Any] | None:
        """Give a job to a thread or a helper process. Return None if it has to run here."""
        job, data = pending.job, pending.data
        if job.is_compiled:
            context = self.context._replace(is_abandoned=lambda: pending.is_cancelled)
            return self._threads.submit(run_job, job, data, context)
        self.prepare()
        if self._helper_threads is None:
            return None
        return self._helper_threads.submit(lambda: self._thread_state.helper.run(job, data))

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        for pending in (awaited, *self._pending):
            if pending.output is None and (pending.future is None or pending.future.cancel()):
                pending.future = None
                return pending
        return None

    def close(self) -> None:
        """Drop all pending jobs, and end the threads and the helpers."""
        super().close()
        for helper in self._helpers:
            helper.kill()
        for pool in filter(None, (self._helper_threads, self._threads)):
            pool.shutdown()
        for helper in self._helpers:
            helper.close()
