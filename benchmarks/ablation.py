"""What each seed source and edit is worth: python -m benchmarks.ablation srsd laboratory

Every problem is searched at a fixed budget with all of them, and then without each in turn. A
problem that the search solved without ever reaching a part is not run again for it.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from benchmarks.judge import agrees, widened_box
from benchmarks.processes import print_table
from benchmarks.suites import SUITES, load_suite
from enumsr import SymbolicRegressor
from enumsr.search import jobs
from enumsr.search.expand import edits
from enumsr.search.seeds import schedule

REGISTRIES = (schedule.FIRST, schedule.FOR_EACH_TRANSFORM, schedule.FOR_THE_TARGET, edits.EDITS)
PARTS = {name: registry for registry in REGISTRIES for name in registry}
PARTS["precise_seeds"] = vars(jobs)


def solve(problem, settings, without=None):
    """Return the work that recovered the law's values, or None; and the parts that gave a tree."""
    X, y, _ = problem.table("train", settings.seed)
    used = set()

    def watched(name, part, argument):
        for result in () if name == without else part(argument):
            used.add(name)
            yield result

    with ExitStack() as patches:
        for name, registry in PARTS.items():
            patches.enter_context(
                patch.dict(registry, {name: partial(watched, name, registry[name])})
            )
        model = SymbolicRegressor(budget=settings.budget, n_jobs=1).fit(X, y)
    points, truth = widened_box(problem, X)
    return model.result_.work if agrees(model.predict(points), truth) else None, used


def ablate(problem, settings):
    """Return the work with everything and, if that solves the problem, without each part."""
    work, used = solve(problem, settings)
    parts = [name for name in settings.parts if name in used and work]
    return work, {name: solve(problem, settings, name)[0] for name in parts}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--budget", type=int, default=15_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    settings = parser.parse_args()
    problems = [p for suite in settings.suites for p in load_suite(suite) if p.counts]
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(partial(ablate, settings=settings), problems))
    solved = {p.name: result for p, result in zip(problems, results, strict=True) if result[0]}
    print(f"With every part, {len(solved)} of {len(problems)} are solved.\n")

    def row(part):
        works = {name: (work, others.get(part, work)) for name, (work, others) in solved.items()}
        lost = [name for name, (_, without) in works.items() if without is None]
        slower = sum(without > 2 * work for work, without in works.values() if without)
        faster = sum(2 * without < work for work, without in works.values() if without)
        return part, len(lost), slower, faster, ", ".join(lost)

    headings = "Without", "Lost", "Twice as slow", "Twice as fast", "Which are lost"
    print_table(headings, map(row, settings.parts))


if __name__ == "__main__":
    main()
