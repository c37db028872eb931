"""Test R² on tables with no known law: python -m benchmarks.real_tables FOLDER

FOLDER holds `tables/*.tsv.gz` and `srbench/*.tsv.gz`; docs/benchmarks.md says where they come from.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from enumsr import SymbolicRegressor

_MOST_ROWS = 10_000
# Kept out of development, and run only for the final figures.
HELD_OUT = ("Carseats", "Sacramento", "1199_BNG_echoMonths", "522_pm10", "579_fri_c0_250_5")


def enumsr(X, y, settings):
    limit = {"budget": settings.budget} if settings.budget else {"time_limit": settings.seconds}
    model = SymbolicRegressor(n_jobs=1, **limit).fit(X, y)
    return model, model.result_.chosen.size, model.result_.chosen.rounded


def operon(X, y, settings):
    from pyoperon.sklearn import SymbolicRegressor as Operon

    model = Operon(
        allowed_symbols="add,sub,mul,div,constant,variable,exp,log,sin,cos,sqrt,square,pow",
        objectives=["r2", "length"],
        optimizer_iterations=10,
        max_length=30,
        max_time=round(settings.seconds),
        generations=10**9,
        max_evaluations=10**15,
        model_selection_criterion="bayesian_information_criterion",
        n_threads=1,
        random_state=0,
    ).fit(np.asfortranarray(X), y)
    return model, model.stats_["model_complexity"], ""


def ridge(X, y, settings):
    return make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-3, 1e3, 13))).fit(X, y), 0, ""


def trees(X, y, settings):
    return ExtraTreesRegressor(200, min_samples_leaf=2, random_state=0).fit(X, y), 0, ""


METHODS = {method.__name__: method for method in (enumsr, operon, ridge, trees)}


def run(task, settings):
    """Return each method's test R², size and formula on one split. A negative R² counts as 0."""
    path, split = task
    table = pd.read_csv(path, sep="\t")
    table = table.sample(min(len(table), _MOST_ROWS), random_state=0)
    X, y = table.drop(columns="target").to_numpy(float), table["target"].to_numpy(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=split)
    scores = []
    for method in settings.methods:
        with threadpool_limits(1):
            model, size, formula = METHODS[method](X, y, settings)
        with np.errstate(all="ignore"):
            prediction = model.predict(np.asfortranarray(X_test))
            r2 = r2_score(y_test, prediction) if np.isfinite(prediction).all() else 0.0
        scores.append((max(r2, 0.0), size, formula))
    return scores


def cells(scores):
    """Return each method's mean R² and median size, from its scores on several splits."""
    texts = []
    for method in zip(*scores, strict=True):
        r2, size = np.mean([score[0] for score in method]), np.median([s[1] for s in method])
        texts.append(f"{r2:.3f}" + f" ({size:.0f})" * bool(size))
    return " | ".join(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--budget", type=int, help="enumsr's work, in place of --seconds")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--development", action="store_true", help="skip the held-out tables")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--processes", type=int, default=1, help="fits at once, a core each")
    parser.add_argument("--formulas", action="store_true")
    settings = parser.parse_args()
    print("| Table |", " | ".join(settings.methods), "|")
    print("| --- " * (1 + len(settings.methods)) + "|")
    with ProcessPoolExecutor(settings.processes, multiprocessing.get_context("spawn")) as pool:
        for folder in ("tables", "srbench"):
            paths = {
                p.name.split(".")[0]: p for p in sorted(settings.folder.glob(f"{folder}/*.gz"))
            }
            names = [name for name in paths if name in (settings.only or [name])]
            names = [name for name in names if not (settings.development and name in HELD_OUT)]
            tasks = [(paths[name], split) for name in names for split in range(settings.splits)]
            results, everything = pool.map(partial(run, settings=settings), tasks), []
            for name in names:
                everything += (scores := [next(results) for _ in range(settings.splits)])
                formula = scores[0][0][2] * settings.formulas
                print(
                    f"| {name}{' †' * (name in HELD_OUT)} | {cells(scores)} | {formula}".rstrip(),
                    flush=True,
                )
            if everything:
                print(f"| Mean of `{folder}` | {cells(everything)} |", flush=True)


if __name__ == "__main__":
    main()
