"""This machine's other cores: threads for compiled jobs, and helper processes for the rest."""

import concurrent.futures
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from enumsr.runtime.helper import Helper
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers, perform


class LocalWorkers(Workers):
    """The calling thread is one of the `cores`: it runs jobs whenever it would have to wait."""

    def __init__(self, context: WorkerContext, cores: int, helpers: int, job_module: str) -> None:
        super().__init__(context)
        self._cores = cores
        self._threads = ThreadPoolExecutor(cores - 1)
        self._helper_count, self._job_module = helpers, job_module
        self._helpers: list[Helper] = []
        self._drivers: ThreadPoolExecutor | None = None  # a thread for each helper
        self._per_thread = threading.local()

    @property
    def count(self) -> int:
        return self._cores

    def prepare(self) -> None:
        if self._drivers is None and self._helper_count:
            self._helpers = [
                Helper(self.context.cache.room, self._job_module) for _ in range(self._helper_count)
            ]
            self._drivers = ThreadPoolExecutor(
                self._helper_count, initializer=self._adopt, initargs=(self._helpers.copy(),)
            )

    def _adopt(self, free: list[Helper]) -> None:
        self._per_thread.helper = free.pop()
        self._per_thread.helper.wait_until_ready()

    def _start(self, order: PendingJob[Any]) -> Future[Any] | None:
        if order.job.is_compiled:
            context = self.context._replace(is_abandoned=lambda: order.is_cancelled)
            return self._threads.submit(perform, order.job, order.table, context)
        self.prepare()
        if self._drivers is None:
            return None
        return self._drivers.submit(lambda: self._per_thread.helper.perform(order.job, order.table))

    def _take_back(self, awaited: PendingJob[Any]) -> PendingJob[Any] | None:
        for order in (awaited, *self._orders):
            if order.report is None and (order.future is None or order.future.cancel()):
                order.future = None
                return order
        return None

    def _wait(self, future: Future[Any], seconds: float) -> None:
        concurrent.futures.wait([future], seconds)

    def _fetch(self, future: Future[Any]) -> Any:
        return None if future.exception() else future.result()

    def close(self) -> None:
        super().close()
        for helper in self._helpers:
            helper.kill()
        for pool in filter(None, (self._drivers, self._threads)):
            pool.shutdown()
        for helper in self._helpers:
            helper.close()
