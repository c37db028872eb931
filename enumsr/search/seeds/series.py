"""Seeds that repeat one shape: decays, harmonics, and peaks on a background.

Left to itself, reopening would start such a sum with whatever single shape imitates all of it.
"""

from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.editing import with_scalars
from enumsr.expression.operators import EXP, SIN
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import CAREFUL, trace
from enumsr.fitting.screening import Screen, on_grid
from enumsr.runtime import work
from enumsr.search.context import SearchContext

_MOST_TERMS = 5
_POINTS = 240


def series(bench: SearchContext) -> Iterator[list[Node]]:
    """For one variable: each series, a term longer at a time."""
    if bench.variables > 1:
        return
    c = coefficient()
    scaled = multiply(c, variable(0))
    square = multiply(c, power(add(scaled, c), number(2)))
    decay, peaks = apply(EXP, scaled), (apply(EXP, square), invert(add(square, c)))
    for shape in (decay, apply(SIN, add(scaled, c)), *peaks):
        if bench.membership.state(shape):
            yield list(_sums(c, shape, bench))
            if shape is decay or shape in peaks:
                yield list(_sums(multiply(c, decay), shape, bench))


def _sums(background: Node, shape: Node, bench: SearchContext) -> Iterator[Node]:
    data = bench.data
    grid = on_grid([shape], data.columns, _POINTS, 2)
    bench.meter.charge(work.TABLE_CELL * grid.candidates.values.size)
    start = background
    for _ in range(_MOST_TERMS + 1):
        fit = bench.try_fits([start], data, CAREFUL)[0]
        if fit.loss == np.inf or not len(grid.formulas) or not bench.has_room(start):
            return
        yield (total := fit.tree())
        traced = trace(total, data)
        residual = data.weights * (data.target - traced.values[-1])
        screen = Screen.of_additions(traced.jacobian, data.weights[None], residual)
        winner = int(screen.best(grid.candidates, 1)[1, 0, 0])
        bench.meter.charge(3 * work.PROBE + work.MULTIPLICATION * screen.multiplications)
        piece = with_scalars(shape, grid.scalars[winner].tolist())
        start = add(total, multiply(piece, coefficient(0.0)))
