"""What each source of a density's seeds gains: python -m benchmarks.density_ablation

Each density is fitted once with all sources, and again without each of those that apply to it:
by default the one whose seeds fit its bins best.
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from unittest import mock

import numpy as np

from benchmarks.densities import SUITES
from enumsr import SymbolicDensity
from enumsr.density import formula_search, seeds, warm_start
from enumsr.expression.canonical import multiply
from enumsr.expression.tree import coefficient
from enumsr.fitting.fits import STEADY, fit_trees
from enumsr.fitting.likelihoods import Gaussian

TABLES = (seeds.SHAPES, warm_start.SOURCES)
DENSITIES = {name: known for suite in SUITES.values() for name, known in suite.items()}
_FROM_OTHER_SUITES = ("lomax", "arcsine-like", "peak-on-decay", "three-normals", "banana", "ring")
_NOTABLE = 2.0  # nats of description length


def fit(X, settings, wrap):
    """Return the model, with each source replaced by `wrap(name, source)`."""
    with ExitStack() as stack:
        for table in TABLES:
            stack.enter_context(mock.patch.dict(table, {n: wrap(n, s) for n, s in table.items()}))
        options = {"budget": settings.budget, "top": 3, "clusters": "off", "groups": "off"}
        return SymbolicDensity(n_jobs=1, **options).fit(X)


def fit_with_all(X, settings):
    """Return the model, and the names of the sources by the BIC of their best seed on the bins."""
    trees, tables, binned = defaultdict(list), [], formula_search.binned

    def recording(name, source):
        def record(*arguments):
            made = list(source(*arguments))
            trees[name] += [multiply(tree, coefficient(1.0)) for tree in made]
            return made

        return record

    with mock.patch.object(
        formula_search, "binned", lambda *a: tables.append(binned(*a)) or tables[-1]
    ):
        model = fit(X, settings, recording)
    bins = Gaussian().rough_rows(tables[0])

    def score(name):
        fits = fit_trees(trees[name], bins, STEADY)
        return min(
            len(bins.target) * np.log(f.loss) + f.shape.unknowns * np.log(len(X)) for f in fits
        )

    return model, sorted(filter(trees.get, trees), key=score)


def losses(density, settings):
    """Yield each source that applies, and the rise in KL and in description length without it."""
    generator = np.random.default_rng(settings.seed)
    X, fresh = [DENSITIES[density].draw(rows, generator) for rows in (settings.rows, 20_000)]
    full, ranked = fit_with_all(X, settings)
    if settings.formulas:
        print(density, full.result_.chosen.rounded, full.result_.decomposition.family, flush=True)
    for off in ranked[: settings.sources]:
        model = fit(
            X, settings, lambda name, source, off=off: (lambda *_: []) if name == off else source
        )
        with np.errstate(invalid="ignore"):
            gaps = full.score_samples(fresh) - model.score_samples(fresh)
        before, after = [m.result_.chosen.description_length for m in (full, model)]
        yield off, gaps[np.isfinite(gaps)].mean(), after - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=DENSITIES)
    parser.add_argument("--sources", type=int, default=1, help="how many apply to each density")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--budget", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--formulas", action="store_true")
    settings = parser.parse_args()
    results = {name: [] for table in TABLES for name in table}
    for density in settings.only or [*SUITES["unseen"], *SUITES["textbook"], *_FROM_OTHER_SUITES]:
        for source, divergence, nats in losses(density, settings):
            results[source].append((density, divergence, nats))
    print("| Without | Densities run | Change in KL (and in description length) |")
    print("| --- | --- | --- |")
    for source, runs in results.items():
        changes = [f"{d} {kl:+.4f} ({nats:+.0f})" for d, kl, nats in runs if abs(nats) > _NOTABLE]
        print(f"| {source} | {len(runs)} | {', '.join(changes) or 'none'} |")


if __name__ == "__main__":
    main()
