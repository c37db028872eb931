"""The work that it takes to reach a joint density's true form: python -m benchmarks.warm_start"""

import argparse
import contextlib

import numpy as np

from benchmarks.densities import JOINT
from enumsr.density.discovery import discover_density
from enumsr.density.options import DensityOptions
from enumsr.density.sample import Draws
from enumsr.expression.canonical import multiply, terms
from enumsr.expression.tree import coefficient
from enumsr.fitting.fits import FINAL, fit_trees, weighted_rows
from enumsr.regression.naming import Names

_SPARE = 4  # coefficients beyond the truth's, which tidying would remove


class Reached(Exception):
    pass


def work_to_truth(source, coefficients, warm_start, settings):
    """Until a leading formula of the search, refitted to the true density, gives it exactly."""
    X = source.draw(100_000, np.random.default_rng(settings.seed))
    truth = np.exp(source.logpdf(X[:500]))
    data, tried, work = weighted_rows(X[:500].T, truth, 1 / (truth + truth.mean())), set(), []

    def watch(task):
        (block,) = task.blocks
        for tree in block.joint.outcome().ranked[:3] if block.joint.work not in tried else ():
            scaled = tree if len(terms(tree)) > 1 else multiply(tree, coefficient(1.0))
            short = scaled.unknowns <= coefficients + _SPARE
            if short and fit_trees([scaled], data, FINAL)[0].loss < 1e-18:
                work.append(task.work)
                raise Reached
        tried.add(block.joint.work)

    options = DensityOptions(
        budget=settings.budget, warm_start=warm_start, clusters="off", n_jobs=1
    )
    with contextlib.suppress(Reached):
        discover_density(Draws(X.T), Names("xyz"[: X.shape[1]]), options, on_step=watch)
    return f"{work[0]:,}" if work else f"over {settings.budget:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    settings = parser.parse_args()
    print("| Density | With the warm start | Without |\n| --- | --- | --- |")
    for name, (source, coefficients) in JOINT.items():
        works = [work_to_truth(source, coefficients, warm, settings) for warm in (True, False)]
        print(f"| {name} |", " | ".join(works), "|", flush=True)


if __name__ == "__main__":
    main()
