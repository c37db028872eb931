"""Each method as a function from a table to its formulas, the one that it chooses first."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path
from subprocess import PIPE

import numpy as np
import sympy

from benchmarks.suites import parse
from enumsr.expression.naming import Names
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import discover
from enumsr.regression.options import Options


def enumsr(X, y, variables, seconds, seed, grammar, priority="guided", budget=None, units=None):
    limit = {"budget": budget} if budget else {"time_limit": seconds}
    units = dict(zip([*variables, "target"], units, strict=True)) if units else "off"
    options = Options(units=units, grammar=grammar, n_jobs=1, priority=priority, **limit)
    result = discover(observe(X.T, y), Names(variables, "target"), options)
    return [parse(result.chosen.formula, variables)]


def operon(X, y, variables, seconds, seed, grammar):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,constant,variable,exp,log,sin,cos,sqrt,square,pow",
        objectives=["r2", "length"],
        optimizer_iterations=10,
        max_length=30,
        epsilon=1e-9,
        max_time=max(1, round(seconds)),
        generations=10**9,
        max_evaluations=10**15,
        n_threads=1,
        random_state=seed,
    ).fit(np.asfortranarray(X), y)
    best = _most_accurate(model.pareto_front_, "mean_squared_error", "length", y)
    texts = [model.get_model_string(entry["tree"], 15).replace("^", "**") for entry in best]
    named = [re.sub(r"\bX(\d+)", lambda match: variables[int(match[1]) - 1], t) for t in texts]
    return [parse(text, variables) for text in named]


def _most_accurate(front, error, length, y):
    """Return a front's best entry, and the shortest few that are as good in single precision."""
    front = sorted(front, key=lambda entry: entry[error])
    best = [entry for entry in front if entry[error] <= 1.5 * front[0][error] + 1e-9 * np.var(y)]
    return best[:1] + sorted(best[1:], key=lambda entry: entry[length])[:5]


@cache
def pysr_process():
    """Start PySR, and wait until it has compiled. PYSR_PYTHON is the command for its Python."""
    command = shlex.split(os.environ.get("PYSR_PYTHON", sys.executable))
    worker = str(Path(__file__).with_name("pysr_worker.py"))
    process = subprocess.Popen([*command, worker], stdin=PIPE, stdout=PIPE, text=True)
    if "ready\n" not in process.stdout:
        raise RuntimeError("PySR did not start: see docs/benchmarks.md")
    return process


def pysr(X, y, variables, seconds, seed, grammar):
    process, table = pysr_process(), {"X": X.tolist(), "y": y.tolist()}
    print(json.dumps(table | {"seconds": seconds, "seed": seed}), file=process.stdin, flush=True)
    answer = json.loads(process.stdout.readline())
    front = [{"loss": loss, "length": len(text), "text": text} for loss, text in answer]
    texts = [entry["text"] for entry in _most_accurate(front, "loss", "length", y)]
    named = [re.sub(r"\bx(\d+)", lambda match: variables[int(match[1])], t) for t in texts]
    return [parse(text, variables) for text in named]


_GPLEARN = {
    "add": sympy.Add,
    "sub": lambda a, b: a - b,
    "mul": sympy.Mul,
    "div": lambda a, b: a / b,
    "sqrt": lambda a: sympy.sqrt(abs(a)),
    "log": lambda a: sympy.log(abs(a)),
    "sin": sympy.sin,
    "cos": sympy.cos,
}


def gplearn(X, y, variables, seconds, seed, grammar):
    from gplearn.genetic import SymbolicRegressor

    model = SymbolicRegressor(
        function_set=tuple(_GPLEARN), generations=0, warm_start=True, random_state=seed
    )
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:  # it has no time limit of its own
        model.set_params(generations=model.generations + 1).fit(X, y)
        if model.run_details_["best_fitness"][-1] < 1e-12:
            break
    tokens = iter(model._program.program)

    def read():
        token = next(tokens)
        if isinstance(token, float):
            return sympy.Float(token)
        if not hasattr(token, "arity"):
            return sympy.Symbol(variables[token])
        return _GPLEARN[token.name](*[read() for _ in range(token.arity)])

    return [read()]


OURS = {"enumsr": enumsr, "slides-priority": partial(enumsr, priority="length-against-error")}
METHODS = {**OURS, "operon": operon, "pysr": pysr, "gplearn": gplearn}
