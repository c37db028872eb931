"""Run a suite through enumsr and its peers: python -m benchmarks.recovery classic"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.judge import is_recovered
from benchmarks.methods import METHODS, OURS, pysr_process
from benchmarks.suites import SUITES, load_suite, numeric


class Score(NamedTuple):
    recovered: bool
    nmse: float
    seconds: float
    formula: str

    def __str__(self):
        return f"{'yes' if self.recovered else 'no'} | {self.nmse:.0e} | {self.seconds:.2f}"


def run(problem, method, settings):
    X, y, clean = problem.table("train", settings.seed, settings.noise)
    start = time.perf_counter()
    ours = {"budget": settings.budget, "units": settings.units and problem.units}
    found = METHODS[method](
        X,
        y,
        problem.variables,
        settings.seconds,
        settings.seed,
        settings.grammar,
        **(ours if method in OURS else {}),
    )
    seconds = time.perf_counter() - start
    peer, noisy = method not in OURS, bool(settings.noise or problem.noise_sd)
    recovered = "harmonic" not in problem.formula and any(
        is_recovered(formula, problem, X, clean, refit=peer or noisy, kind=peer)
        for formula in found
    )
    X_test, y_test, _ = problem.table("test", settings.seed)
    with np.errstate(all="ignore"):
        try:
            nmse = np.mean((numeric(found[0], problem.variables)(X_test) - y_test) ** 2)
        except KeyError:  # SymPy cannot print the infinity that a division by zero left
            nmse = np.nan
    return Score(recovered, nmse / np.var(y_test), seconds, str(found[0]))


def run_all_methods(problem, settings):
    return [run(problem, method, settings) for method in settings.methods]


def warm_up(settings):
    """Loading the kernels is not part of any problem's time."""
    X = np.linspace(1, 2, 30)[:, None]
    OURS["enumsr"](X, np.sin(X[:, 0]), ["x"], 0.1, 0, settings.grammar)
    if "pysr" in settings.methods:
        pysr_process()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=["enumsr", "operon", "gplearn"]
    )
    parser.add_argument("--grammar", default="default")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--budget", type=int, help="enumsr's work, in place of --seconds")
    parser.add_argument("--noise", type=float, default=0, help="as a share of the target's RMS")
    parser.add_argument("--units", action="store_true", help="tell enumsr the columns' units")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="PROBLEM")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth problem")
    parser.add_argument("--processes", type=int, default=1, help="problems at once, a core each")
    parser.add_argument("--formulas", action="store_true", help="print the first method's too")
    settings = parser.parse_args()
    problems = load_suite(settings.suite)[:: settings.every]
    problems = [
        problem for problem in problems if problem.name in (settings.only or [problem.name])
    ]

    print(
        "| Problem |", " | ".join(f"{method} | test NMSE | s" for method in settings.methods), "|"
    )
    print("| --- " * (1 + 3 * len(settings.methods)) + "|")
    counted = []
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(settings.processes, spawn, warm_up, (settings,)) as pool:
        rows = pool.map(partial(run_all_methods, settings=settings), problems)
        for problem, scores in zip(problems, rows, strict=True):
            mark, formula = (
                "" if problem.counts else " †",
                scores[0].formula if settings.formulas else "",
            )
            print(
                f"| {problem.name}{mark} |",
                " | ".join(map(str, scores)),
                f"| {formula}".rstrip(),
                flush=True,
            )
            counted += [scores] if problem.counts else []
    totals = [
        f"**{sum(own.recovered for own in column)}** | | {sum(own.seconds for own in column):.0f}"
        for column in zip(*counted, strict=True)
    ]
    print(f"| Recovered, of {len(counted)} |", " | ".join(totals), "|")


if __name__ == "__main__":
    main()
