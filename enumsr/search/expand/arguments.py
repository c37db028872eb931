"""Which arguments a visit tries functions of."""

import itertools
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, invert, monomial, multiply
from enumsr.expression.editing import columns_used
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.search.expand.completions import Library, Monomials
from enumsr.search.expand.phrases import own_arguments
from enumsr.search.tuning import Breadth

_SHORT = 16  # nodes


def arguments_for(
    tree: Node, library: Library, monomials: Monomials, scores: np.ndarray, breadth: Breadth
) -> Iterator[tuple[Node, int]]:
    """Each argument, with the detail of its grid. `scores` say how well the monomials screened."""
    variables = len(library.columns)
    ranking = np.argsort(scores, kind="stable")[:200]
    by_promise = np.nonzero(monomials.exponents[ranking])[1].tolist()
    singles = [*dict.fromkeys([*columns_used(tree), *by_promise, *range(variables)])]
    pieces = [monomials.piece(group, group) for group in ranking[: 2 * breadth.promising]]
    arguments = [
        *map(variable, singles[: breadth.variables]),
        *[piece for piece in pieces if piece.args][: breadth.promising],
        *[part for part in own_arguments(tree) if breadth.compounds or part.size < _SHORT],
        *itertools.islice(_compounds(singles, library.columns), breadth.compounds),
    ]
    distinct = {(argument.key, argument.scalars): argument for argument in arguments}
    for rank, argument in enumerate(distinct.values()):
        if argument.args and not breadth.compounds:
            yield argument, 0  # it screened well by itself, so its function is a slow one
        else:
            yield argument, 2 if rank < max(breadth.rich, variables == 1) else 1


def _compounds(singles: list[int], columns: np.ndarray) -> Iterator[Node]:
    """Sums are in units of each column's range, so that they do not depend on the user's."""
    units = (1 / np.ptp(columns, axis=1).clip(1e-300)).tolist()

    def shifted(column: int, share: float) -> Node:
        origin = float(columns[column].min()) * units[column] + share
        return add(multiply(variable(column), coefficient(units[column])), coefficient(-origin))

    for later, second in enumerate(singles):
        for first in singles[:later]:
            a, b = variable(min(first, second)), variable(max(first, second))
            yield from (multiply(a, b), multiply(a, invert(b)), multiply(b, invert(a)))
            for sign in (-1, 1):
                yield add(
                    multiply(a, coefficient(units[a.index])),
                    multiply(b, coefficient(sign * units[b.index])),
                )
    for first, second in itertools.combinations(sorted(singles[:3]), 2):
        for shares in itertools.product((1 / 2, 1 / 3, 2 / 3, 1 / 6, 5 / 6), repeat=2):
            yield multiply(*map(shifted, (first, second), shares))
    for chosen in itertools.combinations(sorted(singles[:7]), 3):
        for signs in itertools.product((1, -1), repeat=3):
            yield monomial(zip(map(variable, chosen), signs, strict=True))
