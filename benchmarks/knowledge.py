"""What groups, requirements and errors in x gain: python -m benchmarks.knowledge groups"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import sympy
from scipy.optimize import least_squares

from benchmarks.judge import is_recovered
from benchmarks.lab_tables import lab_table, scored, summary
from benchmarks.suites import Problem, load_suite, numeric, parse
from enumsr import SymbolicRegressor
from enumsr.knowledge.requirements import region_of

# Model-written. A law, the range of x, each coefficient's typical value, and those that differ.
GROUPED = {
    "enzyme": ("V*x/(K + x)", 0.2, 12, {"V": 40, "K": 2}, "V"),
    "affinity": ("V*x/(K + x)", 0.2, 12, {"V": 40, "K": 2}, "K"),
    "clearance": ("A*exp(-k*x)", 0, 10, {"A": 12, "k": 0.3}, "Ak"),
    "cooling": ("T + A*exp(-k*x)", 0, 30, {"T": 21, "A": 60, "k": 0.12}, "k"),
    "calibration": ("a + b*x", 0, 10, {"a": 3, "b": 1.4}, "b"),
    "blank": ("a + b*x", 0, 10, {"a": 6, "b": 1.4}, "a"),
    "allometry": ("a*x**b", 1, 60, {"a": 2, "b": 0.72}, "a"),
    "colony": ("K/(1 + exp(-r*(x - m)))", 0, 14, {"K": 90, "r": 0.8, "m": 6}, "K"),
    "ripening": ("K/(1 + exp(-r*(x - m)))", 0, 14, {"K": 90, "r": 0.8, "m": 6}, "m"),
    "tumour": ("K*exp(-b*exp(-r*x))", 0, 20, {"K": 30, "b": 5, "r": 0.3}, "K"),
    "charging": ("A*(1 - exp(-k*x))", 0.2, 10, {"A": 5, "k": 0.5}, "k"),
    "activation": ("A*exp(-B/x)", 1, 6, {"A": 200, "B": 5}, "A"),
    "inhibitor": ("T/(1 + (x/C)**n)", 0.3, 12, {"T": 100, "C": 3, "n": 2.4}, "C"),
    "line shape": ("A*exp(-(x - m)**2/(2*s**2))", 0, 10, {"A": 8, "m": 5, "s": 1.6}, "A"),
    "oral dose": ("A*(exp(-k*x) - exp(-q*x))", 0.2, 12, {"A": 10, "k": 0.2, "q": 1.3}, "A"),
    "recruitment": ("a*x*exp(-b*x)", 0.3, 12, {"a": 5, "b": 0.35}, "b"),
    "overpotential": ("a + b*log(x)", 0.5, 40, {"a": 4, "b": 1.5}, "a"),
    "drag": ("a*x + b*x**2", 0.5, 10, {"a": 3, "b": 0.6}, "b"),
    "pendulum": ("a*sqrt(x)", 0.2, 4, {"a": 2.1}, "a"),
    "shielding": ("A*exp(-k*x)/x**2", 1, 4, {"A": 500, "k": 0.6}, "A"),
}
_SPREAD, _NOISE = 0.25, 0.03  # of a coefficient between groups, and of each value


def grouped_table(name, groups, rows, seed):
    """Return the columns x and group, the noisy target, and each group's law."""
    text, low, high, typical, varying = GROUPED[name]
    generator, law = np.random.default_rng([seed, *name.encode()]), parse(text, ["x", *typical])
    laws = [
        law.subs(
            {
                sympy.Symbol(c): v * np.exp(_SPREAD * generator.normal() * (c in varying))
                for c, v in typical.items()
            }
        )
        for _ in range(groups)
    ]
    x = low + (high - low) * (np.arange(rows) + generator.random((groups, rows))) / rows
    clean = np.concatenate(
        [numeric(own, ["x"])(row[:, None]) for own, row in zip(laws, x, strict=True)]
    )
    X = np.column_stack([x.ravel(), np.repeat(np.arange(groups), rows)])
    return X, clean * (1 + _NOISE * generator.normal(size=len(clean))), laws


def grouped_run(name, settings):
    """Return whether the law came back, and whether the right coefficients vary."""
    X, y, laws = grouped_table(name, 8, 8, settings.seed)
    model = SymbolicRegressor(by=1, n_jobs=1, budget=settings.budget).fit(X, y)
    (_, low, high, _, varying), by_group = GROUPED[name], model.result_.chosen.by_group
    problem = Problem(name, ["x"], str(laws[0]), {"x": ["U", low, high, 60]})
    points, _, clean = problem.table("train", 0)
    template = parse(model.result_.estimates.form, ["x0", *by_group.names]).subs("x0", "x")
    symbols = [*map(sympy.Symbol, by_group.names)]
    first = template.subs(dict(zip(symbols, by_group.values[0], strict=True)))
    is_law = bool(is_recovered(first, problem, points, clean, refit=True))
    function, differs = (
        numeric(template, ["x"], symbols),
        np.isin(range(len(symbols)), by_group.varying),
    )
    truths = [numeric(law, ["x"])(points) for law in laws]

    def misses(flat):
        values = np.where(differs, flat.reshape(len(laws), -1), flat[: len(symbols)])
        return np.nan_to_num(
            [function(points, v) / t - 1 for v, t in zip(values, truths, strict=True)]
        ).ravel()

    is_enough = (
        np.abs(least_squares(misses, by_group.values[:-1].ravel(), x_scale="jac").fun).max() < 1e-5
    )
    return (
        is_law,
        is_law and is_enough and len(by_group.varying) == len(varying),
        model.result_.chosen.rounded,
    )


def groups(settings, pool):
    names = settings.only or list(GROUPED)
    results = list(pool.map(partial(grouped_run, settings=settings), names))
    for name, (is_law, is_right, formula) in zip(names, results, strict=True):
        print(f"{name} | {'yes' if is_right else 'the law alone' if is_law else 'no'} | {formula}")
    laws, right = (sum(result[k] for result in results) for k in (0, 1))
    print(f"The law: {laws} of {len(names)}. With its varying coefficients: {right}.")


def many_groups(settings, pool):
    for count in (50, 500):
        X, y, _ = grouped_table("enzyme", count, 8, settings.seed)
        start = time.perf_counter()
        model = SymbolicRegressor(by=1, n_jobs=1).fit(X, y)
        print(
            f"{count} groups: {time.perf_counter() - start:.1f} s, {model.result_.chosen.rounded}"
        )


@np.errstate(all="ignore")
def true_requirements(problem, X):
    """Return the signs of a law, its slopes and its bends, and its zeros and limits at the ends."""
    law, names = numeric(problem.truth, problem.variables), [f"x{k}" for k in range(X.shape[1])]
    shares = np.random.default_rng(0).beta(0.3, 0.3, (20_000, X.shape[1]))
    low, high = region_of(X.T, {})
    points, scale, texts = low + (high - low) * shares, np.ptp(law(X)), []

    def signs(name, values):
        sides = (">=", 1), ("<=", -1)
        return [f"{name} {sign} 0" for sign, side in sides if (side * values >= 0).all()]

    def moved(column, values):
        return law(np.where(np.arange(len(names)) == column, np.reshape(values, (-1, 1)), points))

    if not np.abs(law(points)).max() < 1e3 * scale:  # a pole or an edge lies in the region
        return texts
    texts += signs("y", law(points))
    for k, (name, symbol) in enumerate(zip(names, sympy.symbols(problem.variables), strict=True)):
        for order, text in ((1, f"dy/d{name}"), (2, f"d2y/d{name}2")):
            if (part := problem.truth.diff(symbol, order)) != 0:
                texts += signs(text, numeric(part, problem.variables)(points))
        if low[k] >= 0:
            far = moved(k, 1e20)
            texts += [f"y({name}=0) = 0"] * bool((moved(k, 0) == 0).all())
            if (np.abs(moved(k, 1e25) - far) < 1e-9 * scale).all():
                is_zero = (np.abs(far) < 1e-12 * scale).all()
                texts.append(f"y({name}=inf) {'= 0' if is_zero else 'finite'}")
    return texts[:20]


def required_run(task, settings):
    problem, is_required = task
    X, y, clean = lab_table(problem, settings.seed)
    require = true_requirements(problem, X) if is_required else None
    start = time.process_time()
    model = SymbolicRegressor(n_jobs=1, budget=settings.budget, require=require).fit(X, y)
    return {"seconds": time.process_time() - start} | scored(model, problem, X, y, clean)


def requirements(settings, pool):
    problems = [p for p in load_suite("measured-held-out") if p.name in (settings.only or [p.name])]
    for is_required in (False, True):
        print("With the true requirements:" if is_required else "Without:")
        tasks = [(problem, is_required) for problem in problems]
        scores = list(pool.map(partial(required_run, settings=settings), tasks))
        print("Missed:", ", ".join(score["law"] for score in scores if not score["chosen"]))
        widths = np.array([score["width"] for score in scores])
        print(
            *summary(scores)[:4],
            f"The geometric mean width is {np.exp(np.log(widths).mean()):.2%}.",
            sep="\n",
            flush=True,
        )


def line_with_errors(seed, has_bars):
    """Return the slope and its interval, for errors in x of half the spread of its true values."""
    generator = np.random.default_rng(seed)
    x = generator.uniform(0, 10, 100)
    error = 5 / np.sqrt(12)
    y, seen = 1 + 2 * x + generator.normal(size=100), x + error * generator.normal(size=100)
    model = SymbolicRegressor(form="a + b*x0", n_jobs=1)
    model.fit(seen[:, None], y, sigma=1.0 if has_bars else None, sigma_x={0: error})
    return model.coefficients_["b"]["value"], *model.result_.estimates.intervals()["b"]


def errors_in_x(settings, pool):
    for has_bars in (True, False):
        runs = pool.map(partial(line_with_errors, has_bars=has_bars), range(500))
        slopes, low, high = np.transpose(list(runs))
        print(
            f"{'With' if has_bars else 'Without'} error bars on y, the slope of 2 is "
            f"{slopes.mean():.3f} ± {slopes.std() / np.sqrt(len(slopes)):.3f} on average, "
            f"and {np.mean((low <= 2) & (high >= 2)):.1%} of its 95% intervals hold it."
        )


def main():
    parts = {
        p.__name__.replace("_", "-"): p for p in (groups, many_groups, requirements, errors_in_x)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--only", nargs="+", metavar="LAW")
    parser.add_argument("--processes", type=int, default=1, help="tables at once, a core each")
    settings = parser.parse_args()
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        parts[settings.part](settings, pool)


if __name__ == "__main__":
    main()
