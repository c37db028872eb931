"""Seeds that are the sum or product of two functions.

On a smooth target of one or two variables, almost any first function fits better alone than
either of the true two, so reopening is slow to reach them. There are few such pairs: fit all.
"""

import itertools
from collections.abc import Iterator

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.operators import COS, EXP, LOG, SIN
from enumsr.expression.tree import HALF, Node, coefficient, number, variable

_MOST_VARIABLES = 2
_PER_ROUND = 40


def _functions(argument: Node) -> list[Node]:
    scaled = multiply(argument, coefficient())
    line = add(scaled, coefficient())
    unshifted = [apply(op, scaled) for op in (EXP, SIN, COS, LOG)]
    return [*unshifted, apply(LOG, line), invert(line), power(line, HALF)]


def pairs_of_functions(variables: int) -> Iterator[list[Node]]:
    """Their coefficients are unset. Those of lower powers of the variables come first."""
    if variables > _MOST_VARIABLES:
        return
    c, exponents = coefficient(), (1, 2, 3, -1) if variables == 1 else (1, 2)
    arguments = [power(variable(at), number(k)) for k in exponents for at in range(variables)]
    functions = [function for argument in arguments for function in _functions(argument)]
    trees = (
        tree
        for later, second in enumerate(functions)
        for first in functions[: later + 1]
        for tree in (
            add(multiply(c, first), multiply(c, second), c),
            add(multiply(c, first, second), c),
        )
    )
    while batch := list(itertools.islice(trees, _PER_ROUND)):
        yield batch
