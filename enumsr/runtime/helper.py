"""A process that runs jobs for its parent, and ends with it.

`multiprocessing` would run the user's script again in it, and leave it behind a killed parent.
"""

import gc
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from enumsr.runtime.jobs import Job, WorkerContext, run_job, set_up_worker
from enumsr.runtime.memory import collect_garbage_rarely

_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[3:]
from {__name__} import serve
serve(*sys.argv[1:3])
"""
_READY = b"\0enumsr helper ready\n"  # what comes before it was printed while Python started


class Helper:
    """The parent's end of a helper process, which imports `job_module` and then takes jobs."""

    def __init__(self, cache_bytes: int, job_module: str) -> None:
        import_path = [entry for entry in sys.path if isinstance(entry, str)]  # as `import` does
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(cache_bytes), job_module, *import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent alone
        )

    def wait_until_ready(self) -> None:
        """Wait until the process takes jobs, or has died. Call this once, before `run`."""
        for line in self._process.stdout:
            if line.endswith(_READY):
                return

    def run(self, job: Job[Any], data: Any) -> Any:
        """Run a job in the process, and return its output. Raises an error if the process dies."""
        self._process.stdin.write(pickle.dumps((job, data)))
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def kill(self) -> None:
        """End the process, and with that any wait for it."""
        self._process.kill()

    def close(self) -> None:
        """Close the pipes, and wait for the process to end."""
        with suppress(OSError), self._process:
            pass


def serve(cache_bytes: str, job_module: str) -> None:
    """Run the jobs that arrive on standard input, until the parent ends."""
    parent = os.getppid()
    with open(os.dup(1), "wb") as channel:
        os.dup2(2, 1)  # whatever Python or a C library prints from now on misses the channel
        cache = set_up_worker(int(cache_bytes)).cache
        context = WorkerContext(cache, is_abandoned=lambda: os.getppid() != parent)
        import_module(job_module)  # or the first job would wait for it
        collect_garbage_rarely()
        gc.freeze()
        channel.write(_READY)
        while True:
            channel.flush()
            job, data = pickle.load(sys.stdin.buffer)
            channel.write(pickle.dumps(run_job(job, data, context)))
