"""Where a search's time goes, on one core: python -m benchmarks.shares"""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from scipy.linalg import lapack

from benchmarks.processes import print_table
from benchmarks.suites import load_suite
from enumsr.fitting import fits, screening, stepwise
from enumsr.fitting.losses import likelihoods_for
from enumsr.fitting.observations import observe
from enumsr.search import context, shortest_first
from enumsr.search.loop import Plan, Search
from enumsr.search.options import SearchOptions
from enumsr.search.running import running

# `Screen.best` is two matrix products and a kernel. None of these calls another.
COMPILED = [
    (fits, "fit_batch"),
    *[(fits.interpreter, name) for name in ("trace", "evaluate_batch")],
    *[(screening, name) for name in ("tabulate", "probe_vectors", "normalise_rows")],
    *[(stepwise, name) for name in ("most_gainful", "remove_direction", "normalise_rows")],
    (screening.Screen, "best"),
    *[(lapack, name) for name in ("dgeqrf", "dtrtri")],
    *[(np.linalg, name) for name in ("qr", "lstsq", "svd", "inv", "pinv")],
]


def measured(X, y, options, exhaustive=False):
    """The share of the time in kernels and BLAS, and the share of the fits that were repeats."""
    compiled, fitted = [0.0], Counter()

    def timed(function):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            compiled[0] += time.perf_counter() - start
            return result

        return call

    def counted(trees, data, effort):
        fitted.update((tree.key, len(data.target), data.target[0]) for tree in trees)
        return fits.fit_trees(trees, data, effort)

    rows, grammar = observe(X.T, y), options.loaded_grammar()
    noise, memory = likelihoods_for("auto", rows), options.memory_plan
    plan = Plan(
        grammar, noise, memory, exhaustive=exhaustive, max_size=options.max_size, kept_per_size=10
    )
    with running(options, rows) as runner, ExitStack() as patches:
        for owner, name in COMPILED:
            patches.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        for owner in (shortest_first, context):
            patches.enter_context(patch.object(owner, "fit_trees", counted))
        start = time.perf_counter()
        runner.run(search := Search(rows, plan, runner.workers))
        seconds = time.perf_counter() - start
    repeats = 1 - len(fitted) / fitted.total()
    return search.context.rows, f"{seconds:.0f}", f"{compiled[0] / seconds:.0%}", f"{repeats:.0%}"


def rows(budget):
    problems = {problem.name: problem for problem in load_suite("feynman")}
    guided = SearchOptions(budget=budget, n_jobs=1)
    X, y, _ = problems["test_16"].table("train", 0)
    yield "Guided, a law that it misses", *measured(X, y, guided)
    X, y, _ = problems["I.12.11"].table("train", 0, 0.05)
    yield "Guided, 5% noise", *measured(X, y, guided)
    X = np.random.default_rng(0).uniform(1, 3, (20_000, 3))
    y = X[:, 0] / (X[:, 1] + X[:, 2]) + np.random.default_rng(1).normal(0, 0.05, len(X))
    yield "Guided, a long noisy table", *measured(X, y, guided)
    exhaustive = SearchOptions("trees", 9, budget // 3, n_jobs=1)
    yield "Exhaustive, `trees`", *measured(X[:32, :1], y[:32], exhaustive, True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=300_000)
    headings = (
        "Search",
        "Rows searched",
        "s",
        "In kernels and BLAS",
        "Fits of a formula tried before",
    )
    print_table(headings, rows(parser.parse_args().budget))


if __name__ == "__main__":
    main()
