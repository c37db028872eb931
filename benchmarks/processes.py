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
    """A text is split at its spaces; a path or a tuple's text is one word."""
    split = [own.split() if isinstance(own, str) else own for own in parts]
    return [
        str(word) for own in split for word in (own if isinstance(own, list | tuple) else [own])
    ]


def resident(process):
    total = 0
    with contextlib.suppress(psutil.Error):
        for own in (process, *process.children()):
            total += own.memory_info().rss
    return total / 1e6


def measured(command, after=None, **options):
    """`after` is a number of seconds, and a signal to send then."""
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
