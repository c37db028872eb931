"""Long and large runs: python -m benchmarks.long_runs cores|kills|interrupts|sizes|memory|limits"""

import argparse
import logging
import resource
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

from benchmarks.processes import enumsr, print_table, write_table
from enumsr.expression.naming import Names
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import discover
from enumsr.regression.options import Options
from enumsr.runtime.runner import Runner

EXHAUSTIVE = {"grammar": "trees", "exhaustive": True, "max_size": 9}


def noisy_law(rows, columns=3):
    generator = np.random.default_rng(0)
    X = generator.uniform(1, 3, (columns, rows))
    return X, X[0] * np.exp(-X[-1] / X[columns // 2]) + generator.normal(0, 0.02, rows)


def product_table(path, rows, columns):
    generator = np.random.default_rng(0)
    X = {f"x{i + 1}": generator.uniform(1, 5, rows) for i in range(columns)}
    return write_table(path, **X, y=X["x1"] * X["x2"] + generator.normal(size=rows))


def timed_search(data, **options):
    """Return the search's seconds, and the processor time of this thread among them."""
    times, run = [], Runner.run

    def timed(*arguments):
        start = time.perf_counter(), time.thread_time()
        reason = run(*arguments)
        times.extend((time.perf_counter() - start[0], time.thread_time() - start[1]))
        return reason

    Runner.run = timed
    discover(observe(*data), Names([f"x{i}" for i in range(len(data[0]))]), Options(**options))
    Runner.run = run
    return times


def cores(_):
    """On a cluster, the searching thread does only what cannot be shared out: the serial share."""
    searches = {
        "guided, budget 100,000": (noisy_law(200), {"budget": 100_000}),
        "guided, budget 400,000": (noisy_law(200), {"budget": 400_000}),
        "exhaustive": (noisy_law(32, 1), EXHAUSTIVE | {"max_size": 8}),
    }
    timed_search(noisy_law(200), budget=1)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    yield "Search", "1 core, s", "2 cores", "1 Dask worker, s", "2 workers", "Serial", "100 workers"
    for name, (data, options) in searches.items():
        one, two = (timed_search(data, n_jobs=count, **options)[0] for count in (1, 2))
        remote = []
        for count in (1, 2):
            with (
                LocalCluster(n_workers=count, silence_logs=logging.ERROR, **settings) as cluster,
                Client(cluster) as client,
            ):
                timed_search(data, scheduler=client, **options | {"budget": 25_000})
                remote.append(timed_search(data, scheduler=client, **options))
        serial = remote[0][1] / one
        on_dask = f"{remote[0][0]:.1f}", f"{remote[0][0] / remote[1][0]:.2f}×"
        most = 1 / (serial + (1 - serial) / 100)
        yield name, f"{one:.1f}", f"{one / two:.2f}×", *on_dask, f"{serial:.1%}", f"{most:.0f}×"


def long_commands(folder):
    X, y = noisy_law(300, 2)
    table = write_table(folder / "table.csv", a=X[0], b=X[1], y=y)
    short = write_table(folder / "short.csv", a=X[0, :32], y=y[:32])
    return {
        "guided": ("fit", table, "--budget 500000"),
        "exhaustive": ("fit", short, "--grammar trees --exhaustive --max-size 9 --budget 400000"),
        "density": ("density", table, "--columns b,y --budget 200000"),
    }


def kills(folder):
    """Each run is killed 20 times in a row at random moments, and then left to finish."""
    yield "Search", "Kills", "Same output"
    for name, command in long_commands(folder).items():
        unbroken, saving = enumsr(*command, "--json"), ("--json --checkpoint", folder / name)
        moments = np.random.default_rng(0).uniform(0.5, 2 + unbroken.seconds / 8, 20)
        runs = [enumsr(*command, *saving, after=(moment, signal.SIGKILL)) for moment in moments]
        same = enumsr(*command, *saving).output == unbroken.output
        yield name, sum(run.status == -9 for run in runs), same


def interrupts(folder):
    # A background job ignores Ctrl-C, and its commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield "Search", "Ctrl-C, slowest of 3, s"
    for name, command in long_commands(folder).items():
        waits = [enumsr(*command, after=(t, signal.SIGINT)).seconds - t for t in (2, 5, 8)]
        yield name, f"{max(waits):.2f}"


def sizes(folder):
    yield "Rows", "Columns", "s", "MB", "Formula"
    for rows, columns in ((10**5, 5), (10**6, 5), (10**7, 5), (10**6, 50)):
        table = product_table(folder / "table.csv", rows, columns)
        run = enumsr("fit", table, "--time-limit 10 --json")
        yield (
            f"{rows:,}",
            columns,
            f"{run.seconds:.1f}",
            f"{run.megabytes:.0f}",
            run.json["formula"],
        )


def memory(folder):
    noise = np.random.default_rng(0).normal(size=(4, 20_000))
    table = write_table(folder / "noise.csv", **dict(zip("abcy", noise, strict=True)))
    run = enumsr("fit", table, "--time-limit 600 --memory 1GB --json")
    yield "s", "MB", "Work", "Formula"
    yield f"{run.seconds:.0f}", f"{run.megabytes:.0f}", run.json["work"], run.json["formula"]


def limits(folder):
    """Each just past its limit, with 4 GB of address space and 20 s of processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    def file(name, text):
        (folder / name).write_text(text)
        return folder / name

    def grammar(name, text):
        return "fit", small, "--grammar", file(name, text + '\nx: "x" -> var')

    small = product_table(folder / "small.csv", 50, 2)
    with open(huge := folder / "huge.csv", "wb") as sparse:
        sparse.truncate(4 * 10**9 + 1)
    chain = "".join(f'r{i}: r{i + 1} "+" r{i + 1} -> add\n' for i in range(40))
    cases = {
        "bytes": ("fit", huge),
        "rows": ("fit", file("rows.csv", "x,y\n" + "1,2\n" * 20_001_000)),
        "columns": ("fit", product_table(folder / "wide.csv", 50, 501)),
        "cells in a row": ("fit", product_table(folder / "wider.csv", 50, 5001)),
        "formula size": ("fit", small, "--max-size 201"),
        "form length": ("fit", small, "--form", "x1+" * 700 + "a"),
        "form nesting": ("fit", small, "--form", "sin(" * 41 + "a*x1" + ")" * 41),
        "grammar bytes": grammar("long", "start: x\n" + "//\n" * 20_000),
        "grammar options": grammar("options", "start: " + "x? " * 60 + "-> add"),
        "grammar nesting": grammar("deep", "start: " + "(" * 5000 + "x" + ")" * 5000),
        "grammar's formulas": grammar("chain", f"start: r0\n{chain}r40: x"),
        "model bytes": ("predict", huge, small),
        "checkpoint bytes": ("fit", small, "--checkpoint", huge),
        "memory": ("fit", small, "--memory 399MB"),
    }
    yield "Limit", "Status", "s", "Message"
    for name, command in cases.items():
        run = enumsr(*command, preexec_fn=cap)
        yield name, run.status, f"{run.seconds:.1f}", run.notices.strip()[-90:]


def main():
    parts = {part.__name__: part for part in (cores, kills, interrupts, sizes, memory, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        rows = parts[parser.parse_args().part](Path(folder))
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
