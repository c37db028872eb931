"""Laws as a laboratory measures them: python -m benchmarks.lab_tables measured

It uses only the estimator's documented members, so it runs on any release.
"""

import argparse
import json
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.judge import is_recovered, widened_box
from benchmarks.suites import SUITES, load_suite, parse
from enumsr import SymbolicRegressor

_WAVE = re.compile(r"\b(sin|cos|tan)\(")
_STATED = (0, 0.3, 0.5, 0.7, 0.9, 1.001)  # edges of the bins of stated probability


def lab_table(problem, seed):
    """Return X, the noisy target and the clean one, on 20 rows and 10 more for each variable."""
    rows = 20 + 10 * len(problem.variables)
    ranges = {name: [*limits[:-1], rows] for name, limits in problem.train.items()}
    X, _, clean = replace(problem, train=ranges).table("train", seed)
    keeps_sign = clean.min() > 0 or clean.max() < 0
    is_wide = keeps_sign and np.abs(clean).max() > 30 * np.abs(clean).min()
    spread = 0.03 * np.abs(clean) if is_wide else 0.02 * np.sqrt(np.mean(clean**2))
    noise = np.random.default_rng([seed, *problem.name.encode()]).standard_normal(len(clean))
    return X, clean + spread * noise, clean


def scored(model, problem, X, y, clean):
    """Return what is measured of one fitted model."""
    names = [f"x{column}" for column in range(X.shape[1])]
    symbols = {
        parse(name, names): parse(v, [v]) for name, v in zip(names, problem.variables, strict=True)
    }
    formula = parse(model.formula_, names).xreplace(symbols)
    points, truth = widened_box(problem, X)
    low, high = model.predict_interval(points).T
    holds = (low <= truth) & (truth <= high)
    widths = np.nan_to_num((high - low) / (np.abs(truth) + np.median(np.abs(y))), nan=np.inf)
    among = ((X.min(axis=0) <= points) & (points <= X.max(axis=0))).all(axis=1)
    output, front = model.result_.as_json(), [] if _WAVE.search(problem.formula) else model.front_
    leader = output["rivals"][0]["probability"] if output["rivals"] else 1.0
    return {
        "law": problem.name,
        "chosen": bool(is_recovered(formula, problem, X, clean, refit=True)),
        "probability": output.get("probability", leader),
        "among": float(holds[among].mean()),
        "beyond": float(holds[~among].mean()),
        "width": float(np.median(widths[~among])),
        "front_rows": len(front),
        "waves": sum(bool(_WAVE.search(row.formula)) for row in front),
        "formula": model.result_.chosen.rounded,
        "name": (output.get("law") or {}).get("name"),
        "work": model.result_.work,
    }


def run(task, options):
    problem, seed = task
    X, y, clean = lab_table(problem, seed)
    start = time.process_time()
    model = SymbolicRegressor(n_jobs=1, **options).fit(X, y)
    seconds = time.process_time() - start
    return scored(model, problem, X, y, clean) | {"seed": seed, "seconds": seconds}


def summary(scores):
    """Return the lines that sum up the scores of many tables."""

    def column(key):
        return np.array([score[key] for score in scores])

    chosen, stated = column("chosen"), column("probability")
    lines = [
        f"The law is chosen for {chosen.sum()} of {len(scores)} ({chosen.mean():.1%}).",
        f"95% intervals hold it on {column('among').mean():.1%} of points among the rows and "
        f"{column('beyond').mean():.1%} beyond, where their median width is "
        f"{np.median(column('width')):.1%}.",
        f"{column('waves').sum()} of {column('front_rows').sum()} front rows have a false wave.",
        f"A table takes a median of {np.median(column('seconds')):.1f} s and "
        f"{np.median(column('work')):,.0f} units, and {column('seconds').mean():.1f} s on average.",
    ]
    for low, high in pairwise(_STATED):
        if (within := (low <= stated) & (stated < high)).any():
            lines.append(
                f"Stated {low:.0%} to {high:.0%}, on average {stated[within].mean():.0%}: "
                f"{chosen[within].sum()} of {within.sum()} are right."
            )
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--budget", type=int)
    parser.add_argument("--laws", help="the catalogue: a file, or off")
    parser.add_argument("--only", nargs="+", metavar="PROBLEM")
    parser.add_argument("--processes", type=int, default=1, help="tables at once, a core each")
    parser.add_argument("--formulas", action="store_true")
    parser.add_argument("--output", type=Path, help="a file for each table's scores, as JSON lines")
    settings = parser.parse_args()
    problems = [problem for suite in settings.suites for problem in load_suite(suite)]
    problems = [p for p in problems if p.name in (settings.only or [p.name])]
    tasks = [(problem, seed) for seed in settings.seeds for problem in problems]
    options = {key: value for key in ("budget", "laws") if (value := getattr(settings, key))}
    scores = []
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        for score in pool.map(partial(run, options=options), tasks):
            scores.append(score)
            if settings.formulas:
                verdict = f"{'yes' if score['chosen'] else 'no'} | {score['probability']:.0%}"
                print(f"{score['law']} | {verdict} | {score['formula']}", flush=True)
            if settings.output:
                settings.output.write_text("".join(json.dumps(s) + "\n" for s in scores))
    print(*summary(scores), sep="\n")


if __name__ == "__main__":
    main()
