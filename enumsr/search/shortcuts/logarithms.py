"""The logarithm of a polynomial in one variable, which a sum of logarithms also is.

For y = s*log(P), exp(y/s) is linear in P. So only the scale s has to be scanned.
"""

from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.operators import LOG
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.search import work
from enumsr.search.workbench import Workbench

_SPANS = np.geomspace(0.5, 30, 40)  # of log(P) over the rows
_DEGREES = range(2, 6)


def logarithms_of_polynomials(bench: Workbench) -> Iterator[list[Node]]:
    columns, target, weights = bench.data
    if len(columns) > 1 or not np.ptp(target):
        return
    levels = (target - target.mean()) / np.ptp(target)
    for degree in _DEGREES:
        powers = columns[0] ** np.arange(degree + 1)[:, None]
        if not np.isfinite(powers).all() or degree + 3 > len(target):
            return
        bench.meter.charge(2 * len(_SPANS) * (work.BLOCK + 10 * work.TABLE_CELL * powers.size))
        seeds = []
        for sign in (1, -1):
            # P/exp(y/s) - 1 is about the error in y, over s.
            designs = [(powers * weights * np.exp(-sign * span * levels)).T for span in _SPANS]
            solutions = [np.linalg.lstsq(design, weights)[0] for design in designs]
            misfits = [
                np.linalg.norm(d @ own - weights) for d, own in zip(designs, solutions, strict=True)
            ]
            best = int(np.argmin(misfits / _SPANS))
            polynomial = add(
                *[
                    multiply(coefficient(value), power(variable(0), number(k)))
                    for k, value in enumerate(solutions[best].tolist())
                ]
            )
            seeds.append(add(multiply(apply(LOG, polynomial), coefficient(1.0)), coefficient(0.0)))
        yield seeds
