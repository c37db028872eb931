"""Each method as a function from a table to its formulas, the one that it chooses first."""

import re
import time
from functools import partial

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
    front = sorted(model.pareto_front_, key=lambda entry: entry["mean_squared_error"])
    # Single precision cannot tell apart errors this close to the best.
    limit = 1.5 * front[0]["mean_squared_error"] + 1e-9 * np.var(y)
    best = [entry for entry in front if entry["mean_squared_error"] <= limit]
    best = best[:1] + sorted(best[1:], key=lambda entry: entry["length"])[:5]
    texts = [model.get_model_string(entry["tree"], 15).replace("^", "**") for entry in best]
    named = [re.sub(r"\bX(\d+)", lambda match: variables[int(match[1]) - 1], t) for t in texts]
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
METHODS = {**OURS, "operon": operon, "gplearn": gplearn}
