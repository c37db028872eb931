"""Every command and its Python twin, beside a baseline: python -m benchmarks.features

A command's time includes starting Python and reading its files. A twin's does not, and the ratio is
the twin's time over the baseline's.
"""

import argparse
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy
from matplotlib.figure import Figure
from pyoperon.sklearn import SymbolicRegressor as Operon
from scipy.optimize import curve_fit

import enumsr as package
from benchmarks.density import gaussian_mixture
from benchmarks.processes import enumsr, print_table, write_table
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar
from enumsr.io.tables.reading import read_table
from enumsr.io.tables.table import read_together

FORM = "p*a*exp(-k*b) + s*sqrt(c)"
COVARIANCE = [[2.0, -0.9], [-0.9, 1.0]]


class Case(NamedTuple):
    feature: str
    size: str
    command: tuple | None
    twin: Callable
    baseline: str
    peer: Callable


def law(X, p=1.7, k=0.6, s=0.4):
    return p * X[:, 0] * np.exp(-k * X[:, 1]) + s * np.sqrt(X[:, 2])


def scatter_plot(x, y):
    figure = Figure()
    figure.subplots().plot(x, y, ".")
    figure.savefig(BytesIO(), format="png")


def table_cases(folder, rows):
    X, size = np.random.default_rng(rows).uniform(1, 4, (rows, 3)), f"{rows:,} rows"
    y, frame = law(X), pd.DataFrame(X, columns=[*"abc"])
    table, saved = write_table(folder / "table.csv", **frame, y=y), folder / "model.json"
    model, form = package.SymbolicRegressor(), package.SymbolicRegressor(form=FORM)

    def read():
        whole = read_table(str(table), print)
        return read_together(whole.columns, print)

    def operon():
        Operon(generations=20, n_threads=2, optimizer_iterations=5).fit(X[:10_000], y[:10_000])

    fit, curve = ("fit", table, "--output", saved), partial(curve_fit, law, X, y, [1, 1, 1])
    yield Case("read", size, None, read, "pandas", partial(pd.read_csv, table))
    yield Case("fit", size, fit, partial(model.fit, frame, y), "Operon¹", operon)
    given = "fit", table, "--form", (FORM,)
    yield Case("form", size, given, partial(form.fit, frame, y), "`curve_fit`²", curve)
    predict = partial(model.predict, frame)
    yield Case("predict", size, ("predict", saved, table), predict, "NumPy", partial(law, X))
    report, plot = partial(model.report, folder / "a.html"), partial(scatter_plot, X[:, 0], y)
    written = "report", saved, table, "--output", folder / "a.html"
    yield Case("report", size, written, report, "one plot", plot)
    if rows < 10_000:
        yield from model_cases("a fit", model, saved)


def model_cases(size, model, saved):
    export, latex = partial(model.export, "latex"), lambda: sympy.latex(model.sympy())
    yield Case("export", size, ("export", saved, "--to latex"), export, "SymPy", latex)
    load = partial(package.load, saved)
    yield Case("load", size, None, load, "`json`", lambda: json.loads(saved.read_text()))


def density_cases(folder, rows):
    generator, size = np.random.default_rng(rows), f"{rows:,} × 2"
    draw = partial(generator.multivariate_normal, [3, -1], COVARIANCE)
    X, model, saved = draw(rows), package.SymbolicDensity(), folder / "density.json"
    table = write_table(folder / "sample.csv", u=X[:, 0], v=X[:, 1])
    command, mixture = ("density", table, "--output", saved), partial(gaussian_mixture, X, None)
    yield Case("density", size, command, partial(model.fit, X), "normal mixture", mixture)
    sample, command = partial(model.sample, rows, 0), ("sample", saved, f"-n {rows}")
    yield Case("sample", size, command, sample, "NumPy's normal", partial(draw, rows))
    report, plot = partial(model.report, folder / "a.html"), partial(scatter_plot, *X.T)
    written = "report", saved, table, "--output", folder / "a.html"
    yield Case("report", size, written, report, "one plot", plot)
    if rows > 10_000:
        yield from model_cases("a density", model, saved)


def grammar_cases(folder, nodes):
    x, size = np.linspace(0.5, 4, 30), f"{nodes} nodes"
    y = 3 / (1 + x) + np.random.default_rng(0).normal(0, 0.01, 30)
    sentences = partial(Enumerator, load_grammar("trees"), 1, nodes, positive=[0])
    count, symbol = len(list(sentences())), sympy.Symbol("x")

    def one_fit_each():
        for _ in range(count):
            curve_fit(lambda x, a, b: a / (b + x), x, y)

    def sympy_trees():
        return [symbol ** (i + 2) + i for i in range(count)]

    options = f"--grammar trees --max-size {nodes}"
    command = "enumerate --positive", options
    yield Case("enumerate", size, command, lambda: list(sentences()), "SymPy³", sympy_trees)
    model = package.SymbolicRegressor("trees", exhaustive=True, max_size=nodes)
    command = "fit", write_table(folder / "few.csv", x=x, y=y), options, "--exhaustive"
    fit = partial(model.fit, x[:, None], y)
    yield Case("exhaustive", size, command, fit, "`curve_fit`³", one_fit_each)


def seconds(function):
    """Return the best time of as many runs as a second has room for."""
    times = []
    while sum(times) < 1 and len(times) < 20:
        sympy.core.cache.clear_cache()
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def allocated(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(case):
    """Memory is the command's or, without one, what the twin allocates through Python."""
    run = case.command and enumsr(*case.command)
    assert not (run and run.status), run.notices
    twin, peer = seconds(case.twin), seconds(case.peer)
    command, peak = (f"{run.seconds:.2f}", run.megabytes) if run else ("", allocated(case.twin))
    times = f"{twin:.2g}", f"{case.baseline}, {peer:.2g}", f"{float(f'{twin / peer:.2g}'):g}"
    return case.feature, case.size, command, f"{peak:.0f}", *times


def rows(folder, parts):
    sizes = {table_cases: (200, 10**6), density_cases: (1000, 10**6), grammar_cases: (5, 8)}
    yield "`--help`", "", f"{enumsr('--help').seconds:.2f}", "", "", "", ""
    for cases, both_sizes in sizes.items():
        for size in both_sizes if cases.__name__.removesuffix("_cases") in parts else ():
            yield from map(row, cases(folder, size))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["table", "density", "grammar"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    headings = "Feature", "Input", "Command, s", "MB", "Python, s", "Baseline, s", "Ratio"
    with tempfile.TemporaryDirectory() as folder:
        print_table(headings, rows(Path(folder), parser.parse_args().parts))


if __name__ == "__main__":
    main()
