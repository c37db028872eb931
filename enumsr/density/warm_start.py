"""Seeds for a joint density, from its marginals and from each variable's mean given the others."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.density.seeds import exp, plus, squared, times
from enumsr.expression.canonical import add, multiply, split_scale, terms
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import MINUS_ONE, ONE, Node, coefficient, variable
from enumsr.fitting.stepwise import forward_selection

_MOST_PRODUCTS = 30  # of the marginals' terms, in one seed


class Chain(NamedTuple):
    """An order of the variables, and the mean of each but the first given those before it."""

    order: Sequence[int]
    means: list[Node]


class Clues(NamedTuple):
    """What the short searches have found out about the points."""

    points: np.ndarray
    marginals: list[Node]
    chains: list[Chain]


def polynomial_chain(points: np.ndarray, order: Sequence[int]) -> Chain:
    """Return the chain whose means are sparse polynomials."""
    return Chain(order, [_regression(points, order[k], order[:k]) for k in range(1, len(order))])


def _regression(points: np.ndarray, axis: int, given: Sequence[int]) -> Node:
    """Return a polynomial for one variable's mean, with each term worth twice BIC's price."""
    monomials = [
        multiply(*map(variable, axes))
        for degree in ((1, 2, 3) if len(given) < 4 else (1, 2))
        for axes in itertools.combinations_with_replacement(given, degree)
    ]
    values, target = np.array([evaluate(monomial, points) for monomial in monomials]), points[axis]
    centred = values - values.mean(axis=1)[:, None]
    least_gain = 2 * np.log(len(target)) / len(target)
    picked = forward_selection(centred, target - target.mean(), len(values), least_gain=least_gain)
    *slopes, intercept = _linear_fit(values[picked], target)
    return plus(add(*map(times, slopes, [monomials[index] for index in picked])), intercept)


def _linear_fit(predictors: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least-squares slope of each row, and then the intercept."""
    design = np.vstack([predictors, np.ones(len(target))]).T
    units = np.abs(design).max(axis=0)
    return np.asarray(np.linalg.lstsq(design / units, target)[0] / units)


def _joined_marginals(clues: Clues) -> Iterator[Node]:
    """Yield their product, their sum, and the sum of every product of their terms."""
    yield multiply(*clues.marginals, coefficient(1.0))
    yield add(*clues.marginals, coefficient(0.0))
    shapes = [[*(multiply(*split_scale(t)[1]) for t in terms(m)), ONE] for m in clues.marginals]
    if math.prod(map(len, shapes)) <= _MOST_PRODUCTS:
        products = {
            tree.key: tree for tree in itertools.starmap(multiply, itertools.product(*shapes))
        }
        yield add(*[times(1, product) for product in products.values()])


def _normal_conditionals(clues: Clues, widths_vary: bool) -> Iterator[Node]:
    """Yield for each chain the first variable's marginal, times a normal around each mean."""
    points = clues.points
    for order, means in clues.chains:
        exponents = []
        for position, mean in enumerate(means, 1):
            deviation = add(variable(order[position]), scale_terms(mean, MINUS_ONE))
            squares = evaluate(deviation, points) ** 2
            if not np.isfinite(squares).all():
                break
            if not widths_vary:
                exponents.append(times(-0.5 / squares.mean(), squared(deviation)))
                continue
            # The log variance is linear in the variables that are given.
            given = list(order[:position])
            slopes = _linear_fit(points[given], np.log(squares + 1e-300))[:-1]
            precision = exp(*map(times, -slopes, map(variable, given)))
            variance = np.mean(squares * evaluate(precision, points))
            exponents.append(times(-0.5 / variance, squared(deviation), precision))
            exponents += map(times, -slopes / 2, map(variable, given))
        else:
            yield multiply(clues.marginals[order[0]], exp(*exponents))


SOURCES: dict[str, Callable[[Clues], Iterable[Node]]] = {
    "normal conditionals": lambda clues: _normal_conditionals(clues, widths_vary=False),
    "conditionals of varying width": lambda clues: _normal_conditionals(clues, widths_vary=True),
    "marginals": _joined_marginals,
}
