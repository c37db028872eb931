"""Differential equations from one trajectory: python -m benchmarks.odes odebench --noise 0.05

A system is integrated over [0, 10] and seen at 150 times. A found system is "rebuilt" if its own
solution has a variance-weighted R² above 0.9, and "general" if so from the second start too.
"""

import argparse
import multiprocessing
import time
import tomllib
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import LSODA
from sklearn.metrics import r2_score

from benchmarks.judge import is_recovered
from benchmarks.suites import Problem, parse
from enumsr import InputError, SymbolicODE

FOLDER = Path(__file__).with_name("systems")
TIMES = np.linspace(0, 10, 150)
_MOST_STEPS = 50_000


def solution(rates, start, times=TIMES):
    """Return the states at these times, or NaN past where the integration fails."""
    names = [f"x{k}" for k in range(len(rates))]
    function = sympy.lambdify([sympy.Symbol("t"), sympy.symbols(names)], rates)
    states = np.full((len(times), len(rates)), np.nan)
    solver = LSODA(function, times[0], start, times[-1], rtol=1e-11, atol=1e-13)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(_MOST_STEPS):
            if solver.status != "running" or solver.step() or not np.abs(solver.y).max() < 1e12:
                break
            if (due := np.isnan(states[:, 0]) & (times <= solver.t)).any():
                states[due] = solver.dense_output()(times[due]).T
    return states


def enumsr(X, settings):
    model = SymbolicODE(n_jobs=1, budget=settings.budget).fit(X, TIMES)
    return [*model.formulas_.values()], model.result_.chosen.rounded


def sindy(X, settings):
    """PySINDy's weak form with cubic terms and waves, at the threshold that simulates best."""
    import pysindy

    names, fits = [f"x{k}" for k in range(X.shape[1])], []
    terms = pysindy.PolynomialLibrary(3), pysindy.PolynomialLibrary(2) + pysindy.FourierLibrary()
    for library in terms:
        for threshold in (0.003, 0.01, 0.03, 0.1, 0.3, 1):
            np.random.seed(0)
            weak = pysindy.WeakPDELibrary(library, spatiotemporal_grid=TIMES, K=200)
            model = pysindy.SINDy(pysindy.STLSQ(threshold), weak)
            with warnings.catch_warnings(action="ignore"):
                model.fit(X, t=TIMES, feature_names=names)
            words = [w.replace("^", "**").replace(" ", "*") for w in model.get_feature_names()]
            texts = [
                " + ".join(f"({c!r})*{w}" for c, w in zip(row, words, strict=True) if c) or "0"
                for row in model.coefficients().tolist()
            ]
            misfit = np.mean((solution([parse(t, names) for t in texts], X[0]) - X) ** 2 / X.var(0))
            count = np.count_nonzero(model.coefficients())
            cost = X.size * np.log(np.nan_to_num(misfit, nan=1e9) + 1e-12) + count * np.log(X.size)
            fits.append((cost, texts))
    return min(fits)[1], "; ".join(min(fits)[1])


METHODS = {"enumsr": enumsr, "sindy": sindy}


def has_true_form(found, texts, clean):
    """Return whether each rate is recovered, by the rule for tables, around the trajectory."""
    names = [f"x{k}" for k in range(len(texts))]
    points = np.random.default_rng(0).uniform(clean.min(0), clean.max(0), (300, len(names)))
    for rate, text in zip(found, texts, strict=True):
        problem = Problem("", names, text, {})
        truth = sympy.lambdify(sympy.symbols(names), problem.truth)(*points.T)
        if rate.has(sympy.Symbol("t")) or not is_recovered(
            rate, problem, points, truth, refit=True
        ):
            return False
    return True


def run(task, settings):
    name, system = task
    names = [f"x{k}" for k in range(len(system["rates"]))]
    truths = [solution([parse(r, names) for r in system["rates"]], s) for s in system["starts"]]
    noise = np.random.default_rng([settings.seed, *name.encode()]).normal(size=truths[0].shape)
    start = time.process_time()
    try:
        texts, shown = METHODS[settings.method](truths[0] * (1 + settings.noise * noise), settings)
    except InputError as error:
        return [False] * 3, 0.0, str(error)
    seconds = (time.process_time() - start) / len(names)
    if len(texts) != len(names):  # of second order
        return [False] * 3, seconds, shown
    found, verdicts = [parse(text, [*names, "t"]) for text in texts], []
    for truth, first in zip(truths, system["starts"], strict=True):
        own = solution(found, first)
        is_finite = np.isfinite(own).all()
        verdicts.append(is_finite and r2_score(truth, own, multioutput="variance_weighted") > 0.9)
    return [*verdicts, has_true_form(found, system["rates"], truths[0])], seconds, shown


def covered(seed):
    """Return whether each 95% interval holds its coefficient, for Lotka-Volterra with 5% noise."""
    truth, times = {"a": 1.1, "b": 0.4, "c": 0.1, "d": 0.5}, np.linspace(0, 20, 50)
    texts = ["a*x0 - b*x0*x1", "c*x0*x1 - d*x1"]
    clean = solution([parse(t, ["x0", "x1", *truth]).subs(truth) for t in texts], [10, 4], times)
    X = clean * np.random.default_rng(seed).normal(1, 0.05, clean.shape)
    intervals = SymbolicODE(form=texts, n_jobs=1).fit(X, times).result_.estimates.intervals()
    return [intervals[name][0] <= value <= intervals[name][1] for name, value in truth.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*[p.stem for p in FOLDER.glob("*.toml")], "coverage"])
    parser.add_argument("--method", choices=METHODS, default="enumsr")
    parser.add_argument("--noise", type=float, default=0.0, help="as a share of each value")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--only", nargs="+", metavar="SYSTEM")
    parser.add_argument("--processes", type=int, default=1, help="systems at once, a core each")
    settings = parser.parse_args()
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        if settings.suite == "coverage":
            shares = np.mean(list(pool.map(covered, range(500))), axis=0)
            print("The 95% intervals hold", ", ".join(f"{share:.1%}" for share in shares))
            return
        systems = tomllib.loads((FOLDER / f"{settings.suite}.toml").read_text())
        tasks = [task for task in systems.items() if task[0] in (settings.only or systems)]
        results = []
        for (name, _), result in zip(
            tasks, pool.map(partial(run, settings=settings), tasks), strict=True
        ):
            marks = " ".join("yes" if verdict else "no" for verdict in result[0])
            print(f"{name} | {marks} | {result[1]:.1f} s | {result[2]}", flush=True)
            results.append(result)
    rebuilt, general, true = np.sum([result[0] for result in results], axis=0)
    seconds = [result[1] for result in results]
    print(f"Of {len(tasks)}: {rebuilt} rebuilt, {general} general, {true} in the true form.")
    print(f"An equation takes {np.mean(seconds):.1f} s, and at most {max(seconds):.1f} s.")


if __name__ == "__main__":
    main()
