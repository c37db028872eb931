"""Running the command as a user would, with its time and memory."""

import contextlib
import json
import sys
import tempfile
import time
from typing import NamedTuple

import psutil
import pyarrow as pa
import pyarrow.csv

ENUMSR = [sys.executable, "-m", "enumsr"]


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the process and its helpers together
    status: int
    output: bytes
    notices: str

    @property
    def json(self):
        return json.loads(self.output)


def words(*parts):
    """Yield a command's words. A text is split at its spaces, unless it is in a tuple."""
    for part in parts:
        if isinstance(part, str):
            yield from part.split()
        else:
            yield from map(str, part if isinstance(part, list | tuple) else [part])


def resident(process):
    """Return the megabytes that a process and its children hold."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children()):
            total += member.memory_info().rss
    return total / 1e6


def measured(command, after=None, **options):
    """Run a command, and return its `Run`. `after` is a time, and a signal to send then."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as notices:
        start, peak = time.perf_counter(), 0.0
        process = psutil.Popen(command, stdout=output, stderr=notices, **options)
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.02)
                break
            peak = max(peak, resident(process))
            if after and time.perf_counter() > start + after[0]:
                process.send_signal(after[1])
                after = None
        seconds = time.perf_counter() - start
        output.seek(0), notices.seek(0)
        return Run(seconds, peak, int(status), output.read(), notices.read().decode())


def enumsr(*parts, **options):
    return measured([*ENUMSR, *words(*parts)], **options)


def write_table(path, **columns):
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path


def print_table(headings, rows):
    print("|", " | ".join(headings), "|\n" + "| --- " * len(headings) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
