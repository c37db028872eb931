"""The units in which a search works, and the way to and from the user's."""

from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import grafted, of_scaled_variables, part_at, parts
from enumsr.expression.operators import HOLE
from enumsr.expression.tree import Node, coefficient, hole, variable
from enumsr.fitting.constraints import Constraints
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import Grammar
from enumsr.grammar.scaling import is_unit_free
from enumsr.search.context import FormHole


class Wrapping(NamedTuple):
    """A tree with one hole, in which each sentence is fitted."""

    outer: Node
    solved: Observations  # for the hole's value


class Scaling:
    """Scales each column to a mean magnitude of 1, and takes a faint variation off its level."""

    def __init__(
        self, given: Observations, grammar: Grammar, keeps_level: bool, wrapping: Wrapping | None
    ) -> None:
        # Free exponents fit badly on variables far from 1, and high powers of them overflow.
        self.units = np.ones(len(given.columns))
        if is_unit_free(grammar):
            self.units = np.abs(given.columns).mean(axis=1)
            self.units[self.units == 0] = 1.0
        self._offset = 0.0 if keeps_level or wrapping else _offset(given.target, grammar)
        self._outer = of_scaled_variables(wrapping.outer if wrapping else hole(0), self.units)
        self._path = next(path for path, node in parts(self._outer) if node.op == HOLE)
        self.observations = given._replace(
            columns=given.columns / self.units[:, None], target=given.target - self._offset
        )
        self.form_hole = None
        if wrapping:
            solved = wrapping.solved._replace(columns=wrapping.solved.columns / self.units[:, None])
            self.form_hole = FormHole(self._path, Gaussian().rough_rows(solved))

    def constraints(self, given: Constraints) -> Constraints:
        """Return constraints on the user's formula as those on a fitted one."""
        shift = self._offset * given.weights.sum(axis=1)
        moved = given._replace(low=given.low - shift, high=given.high - shift)
        return moved.in_coordinates(0 * self.units, self.units)

    def wrapped(self, sentence: Node) -> Node:
        """Return a sentence inside the form, if there is one."""
        return grafted(self._outer, self._path, sentence)

    def entered(self, sentence: Node) -> Node:
        """Return a sentence of the user's in the search's units, inside the form if any."""
        shifted = add(sentence, coefficient(-self._offset)) if self._offset else sentence
        return self.wrapped(of_scaled_variables(shifted, self.units))

    def shown(self, fitted: Node) -> Node:
        """Return a fitted tree in the user's units."""
        tree = of_scaled_variables(fitted, 1 / self.units)
        return add(tree, coefficient(self._offset)) if self._offset else tree

    def sentence(self, fitted: Node) -> Node:
        """Return the same without the form around it."""
        return self.shown(part_at(fitted, self._path))


def _offset(target: np.ndarray, grammar: Grammar) -> float:
    """Return what to take off a target whose variation could pass for rounding error."""
    middle = float(np.median(target))
    line = add(multiply(coefficient(), variable(0)), coefficient())
    faint = 0 < np.ptp(target) < 1e-7 * abs(middle)
    return middle if faint and membership(grammar).derives(line) else 0.0
