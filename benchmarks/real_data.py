"""Measured data: python -m benchmarks.real_data FOLDER

FOLDER holds `nist/*.dat` and `regression/*.csv`; docs/benchmarks.md says where they come from.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

from benchmarks.suites import numeric, parse
from enumsr import SymbolicRegressor

# File stem, the best published median of the test R², and that study's size limit.
SPLITS = [
    ("nikuradse_1", 0.956, 20),
    ("flow_stress_phip0.1", 0.994, 20),
    ("nasa_battery_1_10min", 0.976, 20),
    ("chemical_2_competition", 0.690, 30),
]
LAWS = {
    "hubble": lambda x, a: a * x,
    "leavitt": lambda x, a, b: a + b * x,
    "langmuir1918_nitrogen": lambda x, a, b: a * x / (b + x),
}


def splits(folder, settings):
    print("| Data | Test R² | Size | Size limit | Best published median |\n" + "| --- " * 5 + "|")
    for stem, published, published_size in SPLITS:
        train, test = (
            pd.read_csv(folder / f"regression/{stem}_{part}.csv") for part in ("train", "test")
        )
        limit = published_size + settings.extra_nodes if settings.extra_nodes is not None else None
        model = SymbolicRegressor(time_limit=settings.seconds, n_jobs=settings.jobs, max_size=limit)
        model.fit(train.drop(columns="target"), train["target"])
        residual = test["target"] - model.predict(test.drop(columns="target"))
        r2 = 1 - np.mean(residual.to_numpy() ** 2) / test["target"].var(ddof=0)
        chosen = model.result_.chosen
        print(
            f"| {stem} | {r2:.3f} | {chosen.size} | {limit} | {published:.3f} |",
            chosen.rounded * settings.formulas,
            flush=True,
        )


def nist(folder, settings):
    print(
        "| Set | Certified coefficients | Our residual over the certified | Met |\n"
        + "| --- " * 4
        + "|"
    )
    for path in sorted(folder.glob("nist/*.dat")):
        if settings.only and path.stem not in settings.only:
            continue
        text, (y, x) = path.read_text(), np.loadtxt(path, skiprows=60).T
        count = len(re.findall(r"^\s*b\d+ =", text, re.MULTILINE))
        certified = float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1])
        model = SymbolicRegressor(time_limit=settings.seconds, n_jobs=settings.jobs, loss="squared")
        front = [row for row in model.fit(x[:, None], y).front_ if row.n_coefficients <= count + 1]
        ratio = len(y) * front[-1].rmse ** 2 / certified
        print(
            f"| {path.stem} | {count} | {ratio:.3g} | {'yes' if ratio <= 1.05 else 'no'} |",
            front[-1].rounded * settings.formulas,
            flush=True,
        )


def laws(folder, settings):
    print("| Data | The law's place in the ranking |\n| --- | --- |")
    for stem, law in LAWS.items():
        x, y = pd.read_csv(folder / f"regression/{stem}.csv").to_numpy().T
        model = SymbolicRegressor(time_limit=settings.seconds, n_jobs=settings.jobs).fit(
            x[:, None], y
        )

        def is_the_law(row, law=law, x=x):
            values = numeric(parse(row.formula, ["x0"]), ["x0"])(x[:, None])
            return np.ptp(values) > 0 and np.allclose(law(x, *curve_fit(law, x, values)[0]), values)

        place = next((at for at, row in enumerate(model.ranking_, 1) if is_the_law(row)), "absent")
        print(f"| {stem} | {place} |", model.result_.chosen.rounded * settings.formulas, flush=True)


def main():
    parts = {part.__name__: part for part in (splits, nist, laws)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--extra-nodes", type=int, help="limit the size to the study's plus this")
    parser.add_argument("--only", nargs="+", metavar="NIST_SET")
    parser.add_argument("--formulas", action="store_true")
    settings = parser.parse_args()
    for name in settings.parts:
        parts[name](settings.folder, settings)
        print()


if __name__ == "__main__":
    main()
