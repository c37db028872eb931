"""A system of rates, as the user's templates with a tree in each hole."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from enumsr.expression.editing import coefficient_values, rewrite, with_coefficients, with_variables
from enumsr.expression.operators import COEFFICIENT, HOLE, VARIABLE
from enumsr.expression.rewriting.identities import folded
from enumsr.expression.tree import VARIABLE_SHIFT, Node, branch, coefficient, variable
from enumsr.fitting.fits import trace
from enumsr.fitting.weighted import unweighted


class System(NamedTuple):
    """A rate for each state. A rate that is searched for as a whole is a bare hole.

    The templates' variables are the states, the inputs, the time, and then the names. Their holes
    are numbered in the order in which they stand.
    """

    templates: Sequence[Node]
    symbols: Sequence[str]  # of the states, the inputs and the time
    names: Sequence[str]
    named: np.ndarray  # the names' values
    fillings: Sequence[Node]
    rules: Sequence[str]  # of the grammar, for each hole
    given: tuple[str, str] | None = None  # "form" or "guess" and its text, if it has no hole

    @property
    def values(self) -> np.ndarray:
        """The parameters: the names, and then the fillings' coefficients."""
        return np.concatenate([self.named, *map(coefficient_values, self.fillings)])

    @property
    def key(self) -> bytes:
        """A hash that is blind to the parameters."""
        return b"".join(tree.key for tree in (*self.templates, *self.fillings))

    def places(self, hole: int) -> slice:
        """Return where a filling's coefficients stand among the parameters."""
        first = len(self.named) + sum(tree.unknowns for tree in self.fillings[:hole])
        return slice(first, first + self.fillings[hole].unknowns)

    def equation_of(self, hole: int) -> int:
        """Return the rate that holds a hole."""
        return [k for k, tree in enumerate(self.templates) for _ in holes_in(tree)][hole]

    def with_filling(self, hole: int, tree: Node) -> "System":
        """Return the system with another tree in one hole."""
        return self._replace(fillings=[*self.fillings[:hole], tree, *self.fillings[hole + 1 :]])

    def with_values(self, values: np.ndarray) -> "System":
        """Return the system with other parameters."""
        fillings = [
            with_coefficients(tree, values[self.places(hole)]) if tree.unknowns else tree
            for hole, tree in enumerate(self.fillings)
        ]
        return self._replace(named=values[: len(self.named)], fillings=fillings)

    @property
    def rates(self) -> list[Node]:
        """The templates with their holes filled."""
        return [filled(template, self.fillings) for template in self.templates]

    @property
    def in_numbers(self) -> list[Node]:
        """The rates with the names' values in place, as formulas of the symbols alone."""
        leaves = [*map(variable, range(len(self.symbols))), *map(coefficient, self.named)]
        return [rewrite(with_variables(rate, leaves), folded) for rate in self.rates]

    def columns(self, points: np.ndarray) -> np.ndarray:
        """Return the rates' variables, given the rows of the states, the inputs and the time."""
        return np.vstack([points, np.repeat(self.named[:, None], points.shape[1], axis=1)])

    def linearised(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rates, and their derivatives by the states and by the parameters.

        The shapes are (rates, points), (rates, states, points) and (rates, parameters, points).
        """
        data, count = unweighted(self.columns(points)), len(self.templates)
        width, first = len(data.columns), len(self.named)
        rates = np.empty((count, points.shape[1]))
        by_states = np.empty((count, count, points.shape[1]))
        by_parameters = np.zeros(
            (count, first + sum(t.unknowns for t in self.fillings), *rates.shape[1:])
        )
        for index, tree in enumerate(self.rates):
            traced = trace(tree, data)
            leaves, selector = _selector(tree.code, width)
            slopes = selector @ traced.adjoints[leaves]
            rates[index], by_states[index] = traced.values[-1], slopes[:count]
            by_parameters[index, : len(self.named)] = slopes[len(points) :]
            by_parameters[index, first : (first := first + tree.unknowns)] = traced.jacobian
        return rates, by_states, by_parameters


def holes_in(tree: Node) -> Iterator[int]:
    """Yield the number of each hole in a tree."""
    return (node.index for node in tree.walk() if node.op == HOLE)


def filled(template: Node, fillings: Sequence[Node]) -> Node:
    """Return a template with a tree in each hole. Nothing merges or moves."""
    if template.op == HOLE:
        return fillings[template.index]
    if not template.unknowns or template.op == COEFFICIENT:
        return template
    return branch(template.op, tuple(filled(arg, fillings) for arg in template.args))


@lru_cache(maxsize=256)
def _selector(code: bytes, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that are variables, and the matrix that sums them by variable."""
    tokens = np.frombuffer(code, np.int32)
    leaves = np.flatnonzero(tokens & ((1 << VARIABLE_SHIFT) - 1) == VARIABLE)
    return leaves, 1.0 * (tokens[leaves] >> VARIABLE_SHIFT == np.arange(width)[:, None])
