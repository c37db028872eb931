"""A process that runs jobs for its parent, and ends with it.

`multiprocessing` would run the user's script again in it, and leave it behind a killed parent.
"""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from enumsr.search.workers.jobs import Job, Place, perform, place_of_worker

_GONE = (OSError, EOFError, pickle.UnpicklingError)


class Helper:
    """If it cannot start, or dies, its jobs give None."""

    def __init__(self, shelf_room: int) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._open = ExitStack()
        with suppress(OSError):
            self._process = self._open.enter_context(
                subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(shelf_room)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    start_new_session=True,  # Ctrl-C is for the parent alone
                )
            )

    def wait_until_ready(self) -> None:
        self.perform(None, None)

    def perform(self, job: Job[Any] | None, table: Any) -> Any:
        if self._process and self._process.stdin and self._process.stdout:
            with suppress(*_GONE):
                self._process.stdin.write(pickle.dumps((job, table)))
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
        return None

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def close(self) -> None:
        with suppress(OSError):
            self._open.close()


def _serve(shelf_room: int) -> None:
    parent = os.getppid()
    place = Place(place_of_worker(shelf_room).shelf, lambda: os.getppid() != parent)
    while True:
        job, table = pickle.load(sys.stdin.buffer)
        sys.stdout.buffer.write(pickle.dumps(job and perform(job, table, place)))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    import gc

    import enumsr.search.subproblem  # noqa: F401  before it says that it is ready

    gc.freeze()
    _serve(int(sys.argv[1]))
