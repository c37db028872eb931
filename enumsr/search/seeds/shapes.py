"""Seeds that put several of the grammar's shapes together at once.

On a smooth target, almost any one shape fits better than a true part does alone. So the search,
which adds one at a time and follows the best, is slow to reach such laws.
"""

import itertools
import math
from collections.abc import Iterator

from enumsr.expression.canonical import add, is_polynomial, multiply, power, split_power
from enumsr.expression.editing import with_scalars, with_variables
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import CAREFUL, trace
from enumsr.fitting.screening import Screen, on_grid
from enumsr.grammar.shapes import shapes_of
from enumsr.runtime import work
from enumsr.search.seeds.target import Target
from enumsr.search.tuning import FINE

_MOST_TERMS = 5  # of a series
_PAIRED_SHAPES, _MOST_PAIRED_VARIABLES, _PAIRS_PER_ROUND = 7, 2, 40


def _flexible_shapes(target: Target) -> list[Node]:
    """Return the shapes that a coefficient changes into more than a polynomial, simplest first."""
    shapes = shapes_of(target.context.problem.grammar, FINE.shapes)
    return [shape for shape in shapes if shape.unknowns and not is_polynomial(shape)]


def series(target: Target) -> Iterator[list[Node]]:
    """For one variable, yield sums that repeat one shape, such as decays, waves or peaks.

    Each stands on a constant, and then on the grammar's simplest function.
    """
    shapes = _flexible_shapes(target) if target.context.variables == 1 else []
    functions = [multiply(shape, coefficient()) for shape in shapes if shape.op in FUNCTIONS]
    for shape, background in itertools.product(shapes, [coefficient(), *functions[:1]]):
        yield list(_sums_of(shape, background, target))


def _sums_of(shape: Node, background: Node, target: Target) -> Iterator[Node]:
    """Yield a background plus ever more terms of one shape, for as long as each gains much."""
    data, context = target.data, target.context
    grid = on_grid([shape], data.columns, FINE.points, FINE.level)
    context.counter.charge(work.TABLE_CELL * grid.candidates.values.size)
    start, last_loss = background, math.inf
    for count in range(_MOST_TERMS + 1):
        fit = context.try_fits([start], data, CAREFUL)[0]
        if not (fit.loss < last_loss and len(grid.formulas) and context.has_room(start)):
            return
        total, last_loss = fit.tree(), fit.loss * (0.7 if count else 1)
        yield total
        traced = trace(total, data)
        residual = data.weights * (data.target - traced.values[-1])
        screen = Screen.of_additions(traced.jacobian, data.weights[None], residual)
        best = int(screen.best(grid.candidates, 1)[1, 0, 0])
        context.counter.charge(
            3 * work.PHRASE_SCREEN + work.MULTIPLICATION * screen.multiplications
        )
        term = with_scalars(shape, grid.scalars[best].tolist())
        start = add(total, multiply(term, coefficient(0.0)))


def pairs(target: Target) -> Iterator[list[Node]]:
    """For one or two variables, yield all sums and products of two shapes of their powers."""
    if (variables := target.context.variables) > _MOST_PAIRED_VARIABLES:
        return
    c, exponents = coefficient(), (1, 2, 3, -1) if variables == 1 else (1, 2)
    arguments = [power(variable(k), number(e)) for e in exponents for k in range(variables)]
    by_base: dict[bytes, Node] = {}
    for shape in _flexible_shapes(target):  # other exponents come later, from the search
        by_base.setdefault(split_power(shape)[0].key, shape)
    shapes = list(by_base.values())[:_PAIRED_SHAPES]
    parts = [with_variables(shape, [argument]) for argument in arguments for shape in shapes]
    trees = (
        tree
        for later, second in enumerate(parts)
        for first in parts[: later + 1]
        for tree in (
            add(multiply(c, first), multiply(c, second), c),
            add(multiply(c, first, second), c),
        )
    )
    while batch := list(itertools.islice(trees, _PAIRS_PER_ROUND)):
        yield batch
