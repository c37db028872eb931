"""Densities beside a KDE and a Gaussian mixture: python -m benchmarks.density thesis

The suite `real` needs --folder, which holds `density/*.csv`; docs/benchmarks.md gives the sources.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import gaussian_kde, spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold

from benchmarks.densities import SUITES
from enumsr import SymbolicDensity

REAL = {
    "z-peak": ("Zmumu_Run2011A_masses", ["M"]),
    "faithful": ("faithful", ["eruptions", "waiting"]),
    "danish": ("danish", ["dat"]),
    "penguins": (
        "penguins",
        ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"],
    ),
}
_PEER_ROWS = 3000  # test rows: each costs the KDE a pass over the sample


def enumsr(X, settings, objective="likelihood"):
    model = SymbolicDensity(budget=settings.budget, n_jobs=settings.jobs, objective=objective)
    model.fit(X)
    if settings.formulas:
        print("   ", model.result_.chosen.rounded, "|", model.support_, flush=True)
    return model.score_samples


def kde(X, settings):
    """SciPy's, with the best of ten bandwidths on rows that were set aside."""
    aside = min(len(X) // 4, 500)
    factors = 2.0 ** np.arange(-8, 2, 1.0) * len(X) ** (-1 / (X.shape[1] + 4))

    def estimate(rows, factor):
        whitening = np.linalg.inv(np.linalg.cholesky(gaussian_kde(rows.T, factor).covariance)).T
        centres = (rows - rows.mean(axis=0)) @ whitening
        level = np.linalg.slogdet(whitening)[1] - np.log(
            len(rows) * (2 * np.pi) ** (X.shape[1] / 2)
        )
        halves = np.sum(centres**2, axis=1) / 2

        def logpdf(at):
            chunks = np.array_split((at - rows.mean(axis=0)) @ whitening, 1 + len(at) // 20)
            logs = [logsumexp(c @ centres.T - halves, 1) - np.sum(c**2, 1) / 2 for c in chunks]
            return np.concatenate(logs) + level

        return logpdf

    return estimate(X, max(factors, key=lambda f: estimate(X[aside:], f)(X[:aside]).mean()))


def gaussian_mixture(X, settings):
    """Up to 12 components, by BIC."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    middle, spread = X.mean(axis=0), X.std(axis=0)
    scaled = (X - middle) / spread
    mixtures = [GaussianMixture(k, random_state=0).fit(scaled[:30_000]) for k in range(1, 13)]
    best = min(mixtures, key=lambda mixture: mixture.bic(scaled))
    best.set_params(warm_start=True, tol=1e-5, max_iter=30).fit(scaled)
    return lambda at: best.score_samples((at - middle) / spread) - np.log(spread).sum()


METHODS = {
    "enumsr": enumsr,
    "objective-kde": partial(enumsr, objective="kde"),
    "kde": kde,
    "mixture": gaussian_mixture,
}


def known_row(name, settings):
    source, generator = SUITES[settings.suite][name], np.random.default_rng(settings.seed)
    X, test = source.draw(settings.rows, generator), source.draw(200_000, generator)
    truth, cells = source.logpdf(test), []
    for method in settings.methods:
        start = time.perf_counter()
        logpdf = METHODS[method](X, settings)
        seconds, memory = time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 1e6
        logs = logpdf(test[: _PEER_ROWS if method == "kde" else None])
        inside = np.isfinite(logs)
        cells.append(f"{np.mean((truth[: len(logs)] - logs)[inside]):.5f}")
        if method == "enumsr":
            ranks = spearmanr(truth[inside], logs[inside]).statistic
            cells += [f"{inside.mean():.3%}", f"{ranks:.4f}", f"{seconds:.0f}", f"{memory:.1f}"]
    return cells


def real_row(name, settings):
    if name == "muon":
        X = np.loadtxt(settings.folder / "density/muon_decay_test_samples.csv", delimiter=",")
        folds = [(slice(0, len(X) // 2), slice(len(X) // 2, None))]
    else:
        stem, columns = REAL[name]
        X = pd.read_csv(settings.folder / f"density/{stem}.csv")[columns].dropna().to_numpy()
        folds = list(KFold(5, shuffle=True, random_state=settings.seed).split(X))
    cells = []
    for method in settings.methods:
        logs = np.concatenate([METHODS[method](X[a], settings)(X[b]) for a, b in folds])
        inside = logs[np.isfinite(logs)]
        cells.append(f"{inside.mean():.3f} ± {inside.std() / np.sqrt(len(inside)):.3f}")
        cells += [f"{len(inside) / len(logs):.2%}"] * (method == "enumsr")
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "real"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--processes", type=int, default=1, help="densities at once, a core each")
    parser.add_argument("--formulas", action="store_true")
    settings = parser.parse_args()
    settings.jobs = 1 if settings.processes > 1 else -1
    real = settings.suite == "real"
    names = settings.only or (["muon", *REAL] if real else SUITES[settings.suite])
    more = ["inside"] if real else ["inside", "Spearman", "s", "GB"]
    headings = [
        text for method in settings.methods for text in (method, *more * (method == "enumsr"))
    ]
    print("| Density |", " | ".join(headings), "|\n" + "| --- " * (1 + len(headings)) + "|")
    spawn = multiprocessing.get_context("spawn")
    # A process for each density, so that peak memory is measured for each.
    with ProcessPoolExecutor(settings.processes, spawn, max_tasks_per_child=1) as pool:
        rows = pool.map(partial(real_row if real else known_row, settings=settings), names)
        for name, cells in zip(names, rows, strict=True):
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
