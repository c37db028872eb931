"""The rule for "recovered". docs/benchmarks.md states it in words."""

import numpy as np
import sympy
from scipy.optimize import least_squares

from benchmarks.suites import numeric

_POINTS = 1000


def widened_box(problem, X):
    low, high = X.min(axis=0), X.max(axis=0)
    lower, upper = low - (high - low) / 2, high + (high - low) / 2
    lower = np.where(low >= 0, np.maximum(lower, low / 2), lower)
    points = np.random.default_rng(0).uniform(lower, upper, (20 * _POINTS, len(low)))
    truth = numeric(problem.truth, problem.variables)(points)
    defined = np.flatnonzero(np.isfinite(truth))[:_POINTS]
    return points[defined], truth[defined]


def agrees(values, truth):
    with np.errstate(all="ignore"):
        close = np.abs(values - truth) <= 1e-9 * (np.abs(truth) + np.median(np.abs(truth)))
    return np.mean(close) >= 0.99


def _refitted(expression, variables, X, clean):
    """Its decimal constants and overall factor, fitted to rows without noise."""
    starts = {}

    def free(node):
        if node.is_Float:
            starts[symbol := sympy.Dummy()] = float(node)
            return symbol
        return node.func(*map(free, node.args)) if node.args else node

    template = free(sympy.Float(1)) * free(expression)
    function = numeric(template, variables, list(starts))
    units = np.array([value or 1.0 for value in starts.values()])
    weights = 1 / (np.abs(clean) + np.median(np.abs(clean)))

    def residual(scaled):
        misfit = weights * (function(X, scaled * units) - clean)
        return np.nan_to_num(misfit, nan=1e6, posinf=1e6, neginf=-1e6).clip(-1e6, 1e6)

    method = "lm" if len(X) >= len(units) else "trf"
    tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    start = np.array(list(starts.values())) / units
    best = least_squares(residual, start, method=method, max_nfev=100 * len(units), **tolerances)
    values = zip(starts, best.x * units, strict=True)
    return template.xreplace({symbol: sympy.Float(value, 17) for symbol, value in values})


def _without_a_term(expression):
    for position, arg in enumerate(expression.args):
        before, after = expression.args[:position], expression.args[position + 1 :]
        if expression.is_Add:
            yield sympy.Add(*before, *after)
        for shorter in _without_a_term(arg):
            yield expression.func(*before, shorter, *after)


def _with_a_constant_at_zero(expression):
    for position, arg in enumerate(expression.args):
        before, after = expression.args[:position], expression.args[position + 1 :]
        for shorter in [sympy.S.Zero] if arg.is_Float else _with_a_constant_at_zero(arg):
            yield expression.func(*before, shorter, *after)


def _nodes(expression):
    return sum(1 for _ in sympy.preorder_traversal(expression))


def is_recovered(expression, problem, X, clean, refit, kind=False):
    """With `kind`, as peers are judged: spare terms and length are forgiven."""
    points, truth = widened_box(problem, X)

    def holds(candidate):
        if candidate.has(sympy.zoo, sympy.nan):
            return False
        return agrees(numeric(candidate, problem.variables)(points), truth)

    if expression.has(sympy.zoo, sympy.nan):
        return False
    fitted = _refitted(expression, problem.variables, X, clean) if refit else expression
    if kind or not holds(fitted):
        return holds(fitted)
    limit = 10 + 2 * max(_nodes(problem.truth), _nodes(sympy.expand(problem.truth)))
    shorter = [*_without_a_term(fitted), *_with_a_constant_at_zero(fitted)]
    return _nodes(expression) <= limit and not any(map(holds, shorter))
