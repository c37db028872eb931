"""Which arguments a visit tries the grammar's shapes of."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from enumsr.expression.canonical import add, invert, monomial, multiply, split_scale
from enumsr.expression.editing import columns_used
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.search.expand.completions import Monomials
from enumsr.search.expand.phrases import is_variable_power
from enumsr.search.tuning import COARSE, FINE, MEDIUM, Breadth, Detail

_SHORT = 16  # nodes in a part that the first visit takes as an argument
_RANKED_MONOMIALS = 200  # whose variables come first
_SHIFTED_VARIABLES = 3
_ORIGINS = (1 / 2, 1 / 3, 2 / 3, 1 / 6, 5 / 6)  # as shares of a column's range


def arguments_for(
    tree: Node, columns: np.ndarray, monomials: Monomials, scores: np.ndarray, breadth: Breadth
) -> Iterator[tuple[Node, Detail]]:
    """Yield each argument with its grid. `scores` say how well the monomials screened."""
    ranking = np.argsort(scores, kind="stable")[:_RANKED_MONOMIALS]
    by_promise = np.nonzero(monomials.exponents[ranking])[1].tolist()
    singles = [*dict.fromkeys([*columns_used(tree), *by_promise, *range(len(columns))])]
    promising = map(monomials.tree, ranking[: 2 * breadth.promising])
    arguments = [
        *map(variable, singles[: breadth.variables]),
        *[product for product in promising if product.args][: breadth.promising],
        *[part for part in inner_parts(tree) if breadth.compounds or part.size < _SHORT],
        *itertools.islice(_compounds(singles, columns), breadth.compounds),
    ]
    distinct = {(argument.key, argument.scalars): argument for argument in arguments}
    for rank, argument in enumerate(distinct.values()):
        if argument.args and not breadth.compounds:
            yield argument, COARSE  # it screened well by itself, so its function is a slow one
        else:
            yield argument, FINE if rank < max(breadth.fine, len(columns) == 1) else MEDIUM


def inner_parts(tree: Node) -> list[Node]:
    """Return the parts of a sentence that may serve as an argument, the outermost first."""
    parts = [multiply(*split_scale(node)[1]) for node in tree.walk() if node.args]
    return [part for part in reversed(parts) if part.args and not is_variable_power(part)]


def _compounds(singles: list[int], columns: np.ndarray) -> Iterator[Node]:
    """Yield products, ratios, sums and differences of two variables, then products of three.

    Last come products of two shifted variables. Sums and shifts are in units of each column's
    range, so that they do not depend on the user's units.
    """
    units = (1 / np.ptp(columns, axis=1).clip(1e-300)).tolist()
    for later, second in enumerate(singles):
        for first in singles[:later]:
            a, b = variable(min(first, second)), variable(max(first, second))
            yield from (multiply(a, b), multiply(a, invert(b)), multiply(b, invert(a)))
            for sign in (-1, 1):
                yield add(
                    multiply(a, coefficient(units[a.index])),
                    multiply(b, coefficient(sign * units[b.index])),
                )
    for chosen in itertools.combinations(sorted(singles[:7]), 3):
        for signs in itertools.product((1, -1), repeat=3):
            yield monomial(zip(map(variable, chosen), signs, strict=True))
    for pair in itertools.combinations(sorted(singles[:_SHIFTED_VARIABLES]), 2):
        for shares in itertools.product(_ORIGINS, repeat=2):
            yield multiply(*map(partial(_from_origin, columns), pair, shares))


def _from_origin(columns: np.ndarray, column: int, share: float) -> Node:
    """Return a variable in units of its range, measured from that share of the way along it."""
    unit = 1 / max(float(np.ptp(columns[column])), 1e-300)
    origin = float(columns[column].min()) * unit + share
    return add(multiply(variable(column), coefficient(unit)), coefficient(-origin))
