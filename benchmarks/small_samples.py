"""Small samples, beside SciPy's families: python -m benchmarks.small_samples families

The suite `shapes` has densities that are in no catalogue; `more-shapes` was kept out of tuning.
"""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.density import gaussian_mixture, kde
from enumsr import SymbolicDensity

# Each family's true member, and what a statistician would fix in fitting it.
FAMILIES = {
    "normal": (stats.norm(10, 2), {}),
    "log-normal": (stats.lognorm(0.6, scale=3), {"floc": 0}),
    "exponential": (stats.expon(scale=4), {"floc": 0}),
    "gamma": (stats.gamma(2.5, scale=1.4), {"floc": 0}),
    "Weibull": (stats.weibull_min(1.8, scale=5), {"floc": 0}),
    "beta": (stats.beta(2, 4), {"floc": 0, "fscale": 1}),
    "uniform": (stats.uniform(2.3, 4.1), {}),
    "Gumbel": (stats.gumbel_r(20, 4), {}),
    "Pareto": (stats.pareto(2.5, scale=1.7), {"floc": 0}),
    "Student's t": (stats.t(3, 1, 2), {}),
    "Cauchy": (stats.cauchy(0, 1.5), {}),
    "Laplace": (stats.laplace(-2, 1), {}),
    "logistic": (stats.logistic(5, 1), {}),
    "log-logistic": (stats.fisk(3, scale=2), {"floc": 0}),
    "inverse Gaussian": (stats.invgauss(0.7, scale=3), {"floc": 0}),
}
_OUTSIDE = 20  # nats for a fresh draw that a density gives next to no chance
_LEVEL = 0.99


class Shape(NamedTuple):
    """The density in proportion to a function between two ends."""

    function: object
    low: float
    high: float

    def _table(self):
        grid = np.linspace(self.low, self.high, 400_001)
        masses = self.function(grid[1:] / 2 + grid[:-1] / 2) * np.diff(grid)
        return grid, np.r_[0, masses.cumsum()] / masses.sum(), masses.sum()

    def ppf(self, q):
        grid, cumulative, _ = self._table()
        return np.interp(q, cumulative, grid)

    def logpdf(self, x):
        return np.log(self.function(x) / self._table()[2])


SHAPES = {
    "double well": Shape(lambda x: np.exp(-1.5 * (x**2 - 1) ** 2 + 0.4 * x), -3, 3),
    "fringes": Shape(lambda x: np.exp(-(x**2) / 8) * (1.1 + np.cos(3 * x)), -12, 12),
    "angles": Shape(lambda x: 1 + 3 * x**2 + 0.8 * x, -1, 1),
    "first excited state": Shape(lambda x: x**2 * np.exp(-(x**2)), -6, 6),
    "2s orbital": Shape(lambda x: x**2 * (2 - x) ** 2 * np.exp(-x), 0, 40),
    "beats in a decay": Shape(lambda x: np.exp(-x / 3) * (1 + 0.8 * np.cos(4 * x)), 0, 60),
    "line on a slope": Shape(lambda x: 12 - x + 1 / (0.04 + (x - 6) ** 2), 0, 10),
    "catenary": Shape(lambda x: np.cosh(2.5 * x - 0.4), -1, 1),
    "daily rhythm": Shape(lambda x: np.exp(1.5 * np.cos(2 * np.pi * (x - 2) / 24)), 0, 24),
    "bathtub": Shape(
        lambda x: 4 * np.exp(-2 * x) + np.exp(0.8 * (x - 8) - np.exp(0.8 * (x - 8))), 0, 14
    ),
}
MORE_SHAPES = {
    "tilted quartic": Shape(lambda x: np.exp(-(x**4) / 4 + 1.6 * x**2 - 0.3 * x), -5, 5),
    "second excited state": Shape(lambda x: (2 * x**2 - 1) ** 2 * np.exp(-(x**2)), -7, 7),
    "particle in a box": Shape(lambda x: np.sin(3 * np.pi * x) ** 2, 0, 1),
    "Klein-Nishina": Shape(lambda x: (1 + x**2) / (1.6 - 0.6 * x) ** 2, -1, 1),
    "tides": Shape(lambda x: 1.2 + np.sin(x), 0, 20),
    "absorption line": Shape(lambda x: np.exp(-x / 5) * (1 - 0.9 * np.exp(-((x - 3) ** 2))), 0, 90),
    "peak on a power law": Shape(lambda x: x**-2.0 + 0.3 * np.exp(-8 * (x - 4) ** 2), 1, 10),
    "crater": Shape(lambda x: (0.1 + x**2) / (1 + x**2) ** 4, -200, 200),
    "V": Shape(lambda x: 0.1 + np.abs(x - 4), 0, 10),
    "cubic": Shape(lambda x: 1 + 0.9 * (4 * x**3 - 3 * x), -1, 1),
}
SUITES = {
    "families": {name: truth for name, (truth, _) in FAMILIES.items()},
    "shapes": SHAPES,
    "more-shapes": MORE_SHAPES,
}


def by_bic(X, settings):
    """The best of the fifteen families, each fitted by SciPy."""
    x, fits = X[:, 0], []
    for truth, fixed in FAMILIES.values():
        try:
            values = truth.dist.fit(x, **fixed)
        except (ValueError, RuntimeError):  # values outside its support
            continue
        member, count = truth.dist(*values), len(values) - len(fixed)
        fits.append(
            (np.nan_to_num(count * np.log(len(x)) - 2 * member.logpdf(x).sum(), nan=np.inf), member)
        )
    best = min(fits, key=lambda fit: fit[0])[1]
    return lambda at: best.logpdf(at[:, 0])


PEERS = {"BIC": by_bic, "KDE": kde, "Mixture": gaussian_mixture}


def run(task, settings):
    name, rows, seed = task
    truth = SUITES[settings.suite][name]
    X = truth.ppf(np.random.default_rng([seed, rows, *name.encode()]).random(rows))[:, None]
    fresh = truth.ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    logs = truth.logpdf(fresh[:, 0])

    def divergence(logpdf):
        return float(np.minimum(logs - logpdf(fresh), _OUTSIDE).mean())

    start = time.process_time()
    model = SymbolicDensity(n_jobs=1, budget=settings.budget).fit(X)
    seconds, result = time.process_time() - start, model.result_
    listed = [result.chosen, *[result.formulas[rival.row - 1] for rival in result.rivals]]
    ((low, high),) = model.ppf_interval(_LEVEL)
    scores = {
        "enumsr": divergence(model.score_samples),
        "chosen": model.family_ == name,
        "listed": any(row.family == name for row in listed),
        "covered": low <= truth.ppf(_LEVEL) <= high,
        "rejected": bool(result.goodness and result.goodness.p_value < 0.05),
        "s": seconds,
    }
    with warnings.catch_warnings(action="ignore"):
        scores |= {peer: divergence(PEERS[peer](X, settings)) for peer in settings.peers}
    return scores, f"{model.family_ or result.chosen.rounded} | {model.support_}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--budget", type=int)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--processes", type=int, default=1, help="samples at once, a core each")
    parser.add_argument("--formulas", action="store_true")
    settings = parser.parse_args()
    names, by_rows = settings.only or SUITES[settings.suite], {rows: [] for rows in settings.rows}
    tasks = [(name, rows, seed) for name in names for rows in by_rows for seed in settings.seeds]
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(run, settings=settings), tasks)
        for (name, rows, _), (scores, formula) in zip(tasks, results, strict=True):
            by_rows[rows].append(scores)
            if settings.formulas:
                errors = " ".join(f"{scores[key]:.4f}" for key in ("enumsr", *settings.peers))
                missed = [key for key in ("listed", "covered") if not scores[key]]
                print(name, rows, errors, "|", formula, "| not" * bool(missed), *missed, flush=True)
    keys = ["enumsr", *settings.peers, "chosen", "listed", "covered", "rejected", "s"]
    print("| Draws |", " | ".join(keys), "|\n" + "| --- " * (1 + len(keys)) + "|")
    for rows, scores in (by_rows | {"All": [s for part in by_rows.values() for s in part]}).items():
        print(
            f"| {rows} |", " | ".join(f"{np.mean([s[k] for s in scores]):.4f}" for k in keys), "|"
        )


if __name__ == "__main__":
    main()
