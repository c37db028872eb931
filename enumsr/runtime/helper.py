"""A process that runs jobs for its parent, and ends with it.

`multiprocessing` would run the user's script again in it, and leave it behind a killed parent.
"""

import gc
import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from enumsr.runtime.garbage import collect_garbage_rarely
from enumsr.runtime.jobs import Job, WorkerContext, context_of_worker, perform

_GONE = (OSError, EOFError, pickle.UnpicklingError)
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[3:]
from {__name__} import serve
serve(*sys.argv[1:3])
"""
_READY = b"\0enumsr helper ready\n"  # what comes before it was printed while Python started


class Helper:
    """The parent's end of a helper process. If it cannot start, or dies, its jobs give None."""

    def __init__(self, cache_bytes: int, job_module: str) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._open = ExitStack()
        import_path = [entry for entry in sys.path if isinstance(entry, str)]  # as `import` does
        with suppress(OSError):
            self._process = self._open.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, str(cache_bytes), job_module, *import_path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the parent alone
                )
            )

    def wait_until_ready(self) -> None:
        """Wait until the process takes jobs, or has died. Call this once, before `perform`."""
        if self._process and self._process.stdout:
            for line in self._process.stdout:
                if line.endswith(_READY):
                    return

    def perform(self, job: Job[Any], table: Any) -> Any:
        """Run the job in the process, and return its report."""
        if self._process and self._process.stdin and self._process.stdout:
            with suppress(*_GONE):
                self._process.stdin.write(pickle.dumps((job, table)))
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
        return None

    def kill(self) -> None:
        """End the process, and with that any wait for it."""
        if self._process:
            self._process.kill()

    def close(self) -> None:
        """Close the pipes, and wait for the process to end."""
        with suppress(OSError):
            self._open.close()


def serve(cache_bytes: str, job_module: str) -> None:
    """Answer the jobs on standard input until the parent ends."""
    parent = os.getppid()
    with open(os.dup(1), "wb") as reports:
        os.dup2(2, 1)  # whatever Python or a C library prints from now on misses the reports
        context = WorkerContext(
            context_of_worker(int(cache_bytes)).cache, lambda: os.getppid() != parent
        )
        import_module(job_module)  # or the first job would wait for it
        collect_garbage_rarely()
        gc.freeze()
        reports.write(_READY)
        while True:
            reports.flush()
            job, table = pickle.load(sys.stdin.buffer)
            reports.write(pickle.dumps(perform(job, table, context)))
