"""Fits of given formulas: python -m benchmarks.forms FOLDER

FOLDER holds `nist/*.dat`; docs/benchmarks.md says where they come from.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np

from benchmarks.suites import numeric, parse
from enumsr import SymbolicRegressor

# Each form with its true coefficients, the range of x, and the noise.
SIMULATED = [
    ("a*(1 - exp(-b*x))", {"a": 210, "b": 0.55}, (0.5, 10), 6),
    ("a*x/(b + x)", {"a": 3.4e-6, "b": 12}, (1, 80), 1e-7),
    ("a/s*exp(-((x - m)/s)**2/2)", {"a": 5, "s": 1.7, "m": 21}, (14, 28), 0.1),
    ("a*x**b + c", {"a": 1.3, "b": 1.6, "c": -4}, (1, 9), 0.5),
]


def digits(fitted, certified):
    return -np.log10(np.max(np.abs(np.divide(fitted, certified) - 1)) + 1e-16)


def nist(settings):
    print("| Set | Digits of the residual | Of the worst standard deviation | s |")
    print("| --- " * 4 + "|")
    SymbolicRegressor(form="a*x0").fit([[1], [2], [3]], [1, 2, 4])  # loads the kernels
    for path in sorted(settings.folder.glob("nist/*.dat")):
        text, (y, x) = path.read_text(), np.loadtxt(path, skiprows=60).T
        form = re.search(r"^\s+y\s+=(.*?)\+\s+e\s*$", text, re.MULTILINE | re.DOTALL)[1]
        certified = float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1])
        deviations = re.findall(r"^\s*b\d+ =.*\s(\S+)\s*$", text, re.MULTILINE)
        start = time.perf_counter()
        model = SymbolicRegressor(form=re.sub(r"\bx\b", "x0", form), loss="squared")
        model.fit(x[:, None], y)
        seconds, residual = (
            time.perf_counter() - start,
            np.sum((model.predict(x[:, None]) - y) ** 2),
        )
        # Sorted, since equal terms of a model can change places.
        errors = sorted(entry["stderr"] or 0 for entry in model.coefficients_.values())
        reached = digits(residual, certified), digits(errors, sorted(map(float, deviations)))
        print(f"| {path.stem} | {reached[0]:.1f} | {reached[1]:.1f} | {seconds:.2f} |", flush=True)


def coverage_of(form, truth, limits, noise, sets, generator):
    """The shares of 95% intervals that hold the true coefficient, curve, and a new row."""
    form, x = re.sub(r"\bx\b", "x0", form), np.linspace(*limits, 25)[:, None]
    law = numeric(parse(form, ["x0", *truth]).subs(truth), ["x0"])
    hits = []
    for _ in range(sets):
        model = SymbolicRegressor(form=form).fit(x, generator.normal(law(x), noise))
        ends, new = model.result_.estimates.intervals(), generator.uniform(*limits, (5, 1))
        low, high = model.predict_interval(new).T
        lower, higher = model.predict_interval(new, noise=True).T
        rows = generator.normal(law(new), noise)
        named = [
            ends[name] is not None and ends[name][0] < v < ends[name][1]
            for name, v in truth.items()
        ]
        curve = (low < law(new)) & (law(new) < high)
        hits.append([np.mean(named), np.mean(curve), np.mean((lower < rows) & (rows < higher))])
    return np.mean(hits, axis=0)


def coverage(settings):
    print("| Form | Coefficients | Predictions | New rows |\n" + "| --- " * 4 + "|")
    generator = np.random.default_rng(settings.seed)
    for case in SIMULATED:
        shares = coverage_of(*case, settings.sets // len(SIMULATED), generator)
        print(f"| `{case[0]}` |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)


def main():
    parts = {part.__name__: part for part in (nist, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    settings = parser.parse_args()
    for name in settings.parts:
        parts[name](settings)
        print()


if __name__ == "__main__":
    main()
