"""The budget that it takes to get a joint density's true form: python -m benchmarks.warm_start"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.densities import JOINT
from enumsr import SymbolicDensity
from enumsr.density.writing import plain_tree
from enumsr.expression.editing import rewrite
from enumsr.expression.operators import NUMBER
from enumsr.expression.tree import coefficient
from enumsr.fitting.fits import FINAL, fit_trees
from enumsr.fitting.weighted import weighted_rows

BUDGETS = [1000 * 2**doublings for doublings in range(8)]


def _freed(node):
    """Snapping may have fixed a constant a little off."""
    return coefficient(node.value) if node.op == NUMBER and node.value % 1 else node


def least_budget(name, warm_start, seed):
    """At which the chosen formula, refitted to the true density, gives it exactly."""
    source, coefficients = JOINT[name]
    X = source.draw(100_000, np.random.default_rng(seed))
    truth = np.exp(source.logpdf(X[:500]))
    data = weighted_rows(X[:500].T, truth, 1 / (truth + truth.mean()))

    def succeeds(budget):
        model = SymbolicDensity(budget=budget, warm_start=warm_start, top=1, n_jobs=1).fit(X)
        tree = rewrite(plain_tree(model.ranking_[0].density), _freed)
        short = model.ranking_[0].n_coefficients <= coefficients
        return short and fit_trees([tree], data, FINAL)[0].loss < 1e-12

    if not warm_start and not succeeds(BUDGETS[-1]):
        return f"over {BUDGETS[-1]:,}"
    return next((f"{budget:,}" for budget in BUDGETS if succeeds(budget)), f"over {BUDGETS[-1]:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME", default=list(JOINT))
    settings = parser.parse_args()
    print("| Density | With the warm start | Without |\n| --- | --- | --- |")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        both = [
            [pool.submit(least_budget, name, warm, settings.seed) for warm in (True, False)]
            for name in settings.only
        ]
        for name, budgets in zip(settings.only, both, strict=True):
            print(f"| {name} |", " | ".join(budget.result() for budget in budgets), "|", flush=True)


if __name__ == "__main__":
    main()
