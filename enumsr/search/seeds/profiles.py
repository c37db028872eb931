"""Laws that are a monomial times a function of one other monomial u, such as Planck's."""

import itertools
from functools import lru_cache
from operator import itemgetter

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.editing import with_variables
from enumsr.expression.operators import EXP, FUNCTIONS
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import STEADY
from enumsr.fitting.weighted import weighted_rows
from enumsr.grammar.productions import Grammar
from enumsr.grammar.shapes import shapes_of
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.monomials import monomial_tree, monomial_values
from enumsr.search.seeds.factoring import LogModel, View
from enumsr.search.tuning import MEDIUM

_DEGREE = 14  # of a polynomial in log u that stands for the unknown function
_MOST_MISFIT = 0.3  # that it may leave, as a share of the log model's
_EXPONENTIAL_MISFIT = 1e-8  # the same, for which an exponential needs no rivals
_LARGEST_EXPONENTS = (1, 2, 3, 4)  # in u
_POWERS_IN_FRONT = range(-4, 5)  # of u, around the target's own
_ROWS, _RESULTS = 24, 3


def profiles_in(view: View, context: SearchContext) -> list[Node]:
    """Return the best formulas m*f(u), if the target is of that kind.

    In logarithms such a law bends in one direction only, which is that of u's exponents.
    """
    if view.model is None:
        return []
    logs = np.log(np.abs(np.vstack([view.columns, view.target])))
    logs = logs[:, np.isfinite(logs).all(axis=0)]
    sizes, directions = np.linalg.eigh(view.model.curvature)
    direction = directions[:, np.argmax(np.abs(sizes))]
    direction = direction / direction[np.argmax(np.abs(direction))]
    inners = [np.round(largest * direction) for largest in _LARGEST_EXPONENTS]
    context.counter.charge(12 * work.PHRASE_SCREEN)
    exponential, misfit = _exponential(logs, inners)
    if misfit < _EXPONENTIAL_MISFIT * view.model.misfit:
        return [view.in_variables(exponential)]
    found = _front_and_argument(logs, inners, view.model)
    return _fitted_profiles(view, *found, context) if found else []


def _regressed(logs: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the coefficients of log |y| on each log |x| and on more rows, and the misfit."""
    design = np.vstack([logs[:-1], others]).T
    solution = np.linalg.lstsq(design, logs[-1])[0]
    return solution, float(np.var(logs[-1] - design @ solution))


def _exponential(logs: np.ndarray, inners: list[np.ndarray]) -> tuple[Node, float]:
    """Return the best m*exp(c*u), which is linear in logarithms, and its misfit."""
    fits = []
    for inner in [*inners, *np.negative(inners)]:
        along = inner @ logs[:-1]
        solution, misfit = _regressed(logs, np.exp([along - along.max(), 0 * along]))
        fits.append((misfit, inner, solution[:-2], solution[-2] * np.exp(-along.max())))
    misfit, inner, front, rate = min(fits, key=itemgetter(0))
    growth = apply(EXP, multiply(monomial_tree(inner), coefficient(rate)))
    return multiply(monomial_tree(np.round(2 * front) / 2), growth, coefficient(1.0)), misfit


def _fitted_profiles(
    view: View, front: np.ndarray, inner: np.ndarray, context: SearchContext
) -> list[Node]:
    """Return the best formulas m*(c*f(u) + c)**±1 over the grammar's f, or m*(c*u + c)**±½."""
    step, results = max(len(view.target) // _ROWS, 1), []
    columns, target = view.columns[:, ::step], view.target[::step]
    sums = _sums_with_a_function(context.problem.grammar)
    for shift, exponent, direction in itertools.product(_POWERS_IN_FRONT, (1, -1, 2, -2), (1, -1)):
        exponents = np.array([front + shift * inner, direction * inner])
        outside, argument = monomial_values(exponents, columns)
        rest = (target / outside) ** exponent
        rows = weighted_rows(argument[None], rest, 1 / np.abs(rest))
        fits = context.try_fits(sums if abs(exponent) == 1 else sums[:1], rows, STEADY)
        results += [
            (fit._replace(loss=fit.loss / exponent**2), exponent, exponents) for fit in fits
        ]
    trees = []
    for fit, exponent, exponents in sorted(results, key=lambda result: result[0].loss)[:_RESULTS]:
        in_front, product = map(monomial_tree, exponents)
        function = power(with_variables(fit.tree(), [product]), number(1 / exponent))
        trees.append(view.in_variables(multiply(in_front, function, coefficient(1.0))))
    return trees


def _front_and_argument(
    logs: np.ndarray, inners: list[np.ndarray], model: LogModel
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the exponents of a monomial in front and of u, if some function of u fits well."""
    best, least = None, _MOST_MISFIT * model.misfit
    for inner in inners:
        along = inner @ logs[:-1]
        along = (2 * along - along.max() - along.min()) / (np.ptp(along) or 1.0)
        solution, misfit = _regressed(logs, chebvander(along, _DEGREE).T)
        if misfit < 0.9 * least:
            best, least = (solution[: len(inner)], inner), misfit
    if best is None:
        return None
    # Any power of u may move between the two. Take that which leaves the function nearly level.
    slopes, inner = best
    pivot = np.argmin(np.where(inner, np.abs(inner), np.inf))
    power_of_u = np.round(model.slopes[pivot] / inner[pivot]) - slopes[pivot] / inner[pivot]
    return np.round(2 * (slopes + power_of_u * inner)) / 2, inner


@lru_cache(maxsize=16)
def _sums_with_a_function(grammar: Grammar) -> list[Node]:
    """Return c*u + c, and c*f(u) + c for the grammar's simplest shapes f that are not algebraic."""
    shapes = shapes_of(grammar, MEDIUM.shapes)
    shapes = [variable(0), *[s for s in shapes if any(node.op in FUNCTIONS for node in s.walk())]]
    return [add(multiply(shape, coefficient()), coefficient()) for shape in shapes]
