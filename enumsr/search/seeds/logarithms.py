"""The logarithm of a polynomial in one variable, which a sum of logarithms also is.

For y = s*log(P), exp(y/s) is linear in P. So only the scale s has to be scanned.
"""

from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.operators import LOG
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.runtime import work
from enumsr.search.seeds.target import Target

_SPANS = np.geomspace(0.5, 30, 40)  # of log(P) over the rows
_REFINEMENTS = 20
_TRIALS = len(_SPANS) + _REFINEMENTS
_DEGREES = range(2, 6)


def _best_polynomial(powers: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize_scalar  # which would delay every helper's start

    def solved(span: float) -> tuple[float, np.ndarray]:
        design = (powers * weights * np.exp(-span * levels)).T
        solution = np.linalg.lstsq(design, weights)[0]
        # P/exp(y/s) - 1 is about the error in y, over s.
        return float(np.linalg.norm(design @ solution - weights)) / span, solution

    # A higher degree imitates the law broadly, so the true span is a narrow dip.
    best = int(np.argmin([solved(span)[0] for span in _SPANS]))
    around = _SPANS[max(best - 1, 0)], _SPANS[min(best + 1, len(_SPANS) - 1)]
    options = {"maxiter": _REFINEMENTS, "xatol": 1e-9}
    return solved(minimize_scalar(lambda s: solved(s)[0], bounds=around, options=options).x)[1]


def logarithms_of_polynomials(goal: Target) -> Iterator[list[Node]]:
    columns, target, weights = goal.data
    if len(columns) > 1 or not np.ptp(target):
        return
    levels = (target - target.mean()) / np.ptp(target)
    for degree in _DEGREES:
        powers = columns[0] ** np.arange(degree + 1)[:, None]
        if not np.isfinite(powers).all() or degree + 3 > len(target):
            return
        goal.context.counter.charge(2 * _TRIALS * (work.BLOCK + 10 * work.TABLE_CELL * powers.size))
        seeds = []
        for sign in (1, -1):
            solution = _best_polynomial(powers, sign * levels, weights)
            polynomial = add(
                *[
                    multiply(coefficient(value), power(variable(0), number(k)))
                    for k, value in enumerate(solution.tolist())
                ]
            )
            seeds.append(add(multiply(apply(LOG, polynomial), coefficient(1.0)), coefficient(0.0)))
        yield seeds
