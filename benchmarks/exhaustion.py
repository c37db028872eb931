"""Every tree on the cosmic chronometers: python -m benchmarks.exhaustion DATA"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchmarks.processes import enumsr, print_table, write_table
from enumsr.expression.editing import with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import POW
from enumsr.expression.tree import HALF, branch
from enumsr.fitting.fits import SCATTERED, fit_trees
from enumsr.fitting.weighted import weighted_rows
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar

PUBLISHED = {"x**2": 8.36, "x**3": 7.28}  # half the χ² of the best formula, and of Friedmann's


def place_of(ranking, power):
    for place, entry in enumerate(ranking, 1):
        if power in entry["formula"] and abs(entry["chi2"] / 2 - PUBLISHED[power]) < 0.006:
            return f"{place}: `{entry['formula']}`, {entry['chi2'] / 2:.2f}"
    return "none"


def runs(x, H, error, sizes):
    with tempfile.TemporaryDirectory() as folder:
        table = write_table(Path(folder, "table.csv"), x=x, H=H, error=error)
        options = "--target H --sigma error --grammar trees --form sqrt(<expr>) --exhaustive --json"
        for size in sizes:
            run = enumsr("fit", table, options, f"--max-size {size}")
            places = [place_of(run.json["ranking"], power) for power in PUBLISHED]
            yield size, f"{run.json['counts']['fits']:,}", f"{run.seconds:.0f}", *places


def best_of_restarts(tree, x, H, error):
    """Half start near 1, and half anywhere from 0.01 to 10,000."""

    def residual(values):
        misses = (evaluate(with_coefficients(tree, values), x[None]) - H) / error
        return np.nan_to_num(misses, nan=1e10).clip(-1e10, 1e10)

    generator, shape = np.random.default_rng(0), (50, tree.unknowns)
    wide = generator.choice([-1, 1], shape) * 10 ** generator.uniform(-2, 4, shape)
    with np.errstate(all="ignore"):
        starts = [*generator.normal(0, 3, shape), *wide]
        return min(2 * least_squares(residual, v, method="lm", max_nfev=200).cost for v in starts)


def beaten(x, H, error, size, seed):
    """Of 200 formulas with coefficients, fitted as the search fits them."""
    sentences = Enumerator(load_grammar("trees"), 1, size, positive=[0])
    trees = [branch(POW, (own.tree, HALF)) for own in sentences if own.tree.unknowns]
    drawn = [trees[at] for at in np.random.default_rng(seed).choice(len(trees), 200, False)]
    fits = fit_trees(drawn, weighted_rows(x[None], H, 1 / error), SCATTERED)
    ours = np.array([fit.loss for fit in fits]) * np.sum((H / error) ** 2)
    with ProcessPoolExecutor() as pool:
        theirs = np.array(list(pool.map(partial(best_of_restarts, x=x, H=H, error=error), drawn)))
    defined = np.minimum(ours, theirs) < 1e19
    return np.sum(defined & (theirs < 0.999 * ours)), np.sum(defined & (ours < 0.999 * theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[8, 10])
    parser.add_argument("--seed", type=int, default=13)
    settings = parser.parse_args()
    z, H, error = np.loadtxt(settings.folder / "regression/CC_Hubble.dat").T
    headings = "Nodes", "Formulas", "s", "Rank of c·x², and χ²/2", "Of Friedmann's form"
    print_table(headings, runs(1 + z, H, error, settings.sizes))
    worse, better = beaten(1 + z, H, error, 10, settings.seed)
    print(f"\nOf 200 formulas, 100 SciPy restarts are better on {worse} and worse on {better}.")


if __name__ == "__main__":
    main()
