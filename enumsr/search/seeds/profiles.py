"""Laws that are a monomial times a function of one other monomial u, such as Planck's."""

import itertools
from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from enumsr.expression.canonical import add, multiply, power
from enumsr.expression.editing import with_variables
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.tree import Node, coefficient, number
from enumsr.fitting.fits import QUICK, STEADY, weighted_rows
from enumsr.grammar.productions import Grammar
from enumsr.grammar.shapes import shapes_of
from enumsr.search.context import SearchContext
from enumsr.search.expand.monomials import monomial_tree, monomial_values
from enumsr.search.seeds.factoring import View
from enumsr.search.tuning import MEDIUM

_DEGREE = 14  # of a polynomial in log u that stands for the unknown function
_MOST_MISFIT = 0.3  # that it may leave, as a share of the log model's
_LARGEST_EXPONENTS = (1, 2, 3, 4)  # in u
_POWERS_IN_FRONT = range(-2, 3)  # of u, around the target's own
_ROWS, _RESULTS = 24, 3
_EFFORT = STEADY._replace(starts=QUICK.starts // 2)


def profiles_in(view: View, context: SearchContext) -> list[Node]:
    """Return the best formulas m*(c*f(u) + c)**±1, over the grammar's functions f."""
    if (found := _monomials(view)) is None:
        return []
    front, inner = found
    step, results = max(len(view.target) // _ROWS, 1), []
    columns, target = view.columns[:, ::step], view.target[::step]
    sums = _sums_with_a_function(context.problem.grammar)
    for shift, exponent, direction in itertools.product(_POWERS_IN_FRONT, (1, -1), (1, -1)):
        exponents = np.array([front + shift * inner, direction * inner])
        outside, argument = monomial_values(exponents, columns)
        rest = (target / outside) ** exponent
        rows = weighted_rows(argument[None], rest, 1 / np.abs(rest))
        results += [(fit, exponent, exponents) for fit in context.try_fits(sums, rows, _EFFORT)]
    trees = []
    for fit, exponent, exponents in sorted(results, key=lambda result: result[0].loss)[:_RESULTS]:
        in_front, product = map(monomial_tree, exponents)
        function = power(with_variables(fit.tree(), [product]), number(exponent))
        trees.append(view.in_variables(multiply(in_front, function, coefficient(1.0))))
    return trees


def _monomials(view: View) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the exponents of a monomial in front and of u, if the target is of that kind.

    In logarithms such a law bends in one direction only, which is that of u's exponents.
    """
    if view.model is None:
        return None
    logs = np.log(np.abs(np.vstack([view.columns, view.target])))
    logs = logs[:, np.isfinite(logs).all(axis=0)]
    sizes, directions = np.linalg.eigh(view.model.curvature)
    direction = directions[:, np.argmax(np.abs(sizes))]
    direction = direction / direction[np.argmax(np.abs(direction))]
    best, least = None, _MOST_MISFIT * view.model.misfit
    for inner in [np.round(largest * direction) for largest in _LARGEST_EXPONENTS]:
        along = inner @ logs[:-1]
        along = (2 * along - along.max() - along.min()) / (np.ptp(along) or 1.0)
        design = np.vstack([logs[:-1], chebvander(along, _DEGREE).T]).T
        solution = np.linalg.lstsq(design, logs[-1])[0]
        if (misfit := float(np.var(logs[-1] - design @ solution))) < 0.9 * least:
            best, least = (solution[: len(inner)], inner), misfit
    if best is None:
        return None
    # Any power of u may move between the two. Take that which leaves the function nearly level.
    slopes, inner = best
    pivot = np.argmin(np.where(inner, np.abs(inner), np.inf))
    power_of_u = np.round(view.model.slopes[pivot] / inner[pivot]) - slopes[pivot] / inner[pivot]
    return np.round(2 * (slopes + power_of_u * inner)) / 2, inner


@lru_cache(maxsize=16)
def _sums_with_a_function(grammar: Grammar) -> list[Node]:
    """Return c*f(u) + c for the grammar's simplest shapes f that are not algebraic."""
    shapes = shapes_of(grammar, MEDIUM.shapes)
    shapes = [shape for shape in shapes if any(node.op in FUNCTIONS for node in shape.walk())]
    return [add(multiply(shape, coefficient()), coefficient()) for shape in shapes]
