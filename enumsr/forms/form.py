"""A formula with named coefficients, each of which may stand in several places.

Each constant part of a form, such as `2*pi/period`, is a *slot*. The form's *shape* has one
coefficient in every slot: it is what gets printed, and what the kernel's grid can start.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import build
from enumsr.expression.editing import columns_used, rewrite, with_coefficients, with_variables
from enumsr.expression.evaluation import evaluate, values_on
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import ADD, COEFFICIENT, HOLE, MUL, VARIABLE
from enumsr.expression.printing import to_text
from enumsr.expression.tree import Node, branch, coefficient, number, variable
from enumsr.fitting.fits import slope
from enumsr.fitting.parameters import ParameterMap
from enumsr.selection.assessment import Assessment

_MAGNITUDES = np.geomspace(1e-307, 1e307, 3071)
_TRIAL_VALUES = np.r_[_MAGNITUDES[::-1], 0.0, -_MAGNITUDES]  # the positive ones win a tie
_REFINEMENTS = 7  # each gives two more digits


@dataclass(frozen=True, eq=False)
class Form:
    """A user's formula."""

    template: Node  # its variables are the columns and then the names; hole k is the k-th hole
    symbols: Sequence[str]
    names: Sequence[str]
    holes: Sequence[str] = ()  # the rule that fills each
    text: str = ""  # as the user wrote it
    role: str = ""  # "form" or "guess"
    # Turns a fit's values into the user's, if the template is in other units.
    as_written: Callable[[Assessment], Assessment] = lambda fit: fit

    def __str__(self) -> str:
        count = len(self.names)
        names_first = [*range(count, count + len(self.symbols)), *range(count)]
        return self.text or to_text(
            with_variables(self.template, [*map(variable, names_first)]),
            [*self.names, *self.symbols],
        )

    def is_constant(self, part: Node) -> bool:
        """Return whether a part of the template holds no column and no hole."""
        return min(columns_used(part), default=math.inf) >= len(self.symbols) and not part.has_hole

    @cached_property
    def indexed(self) -> tuple[Node, np.ndarray]:
        """Return a tree with a coefficient for each use of a name, and the index of each name."""
        first, indices = len(self.symbols), []
        uses = Counter(node.index for node in self.template.walk() if node.op == VARIABLE)

        def is_name(node: Node) -> bool:
            return node.op == VARIABLE and node.index >= first

        def visit(node: Node) -> Node:
            if is_name(node):
                indices.append(node.index - first)
                return coefficient()
            args = list(node.args)
            if node.op == MUL:  # the kernel solves for a last factor exactly, if it stands once
                args.sort(key=lambda arg: is_name(arg) and uses[arg.index] == 1)
            return branch(node.op, tuple(map(visit, args))) if args else node

        return visit(self.template), np.array(indices, int)

    @cached_property
    def _relaxed(self) -> tuple[Node, list[Node]]:
        """The tree with a free coefficient for each part without columns, and those parts."""
        slots: list[Node] = []
        renamed = [*self.symbols, *map(variable, range(len(self.names)))]

        def visit(node: Node) -> Node:
            if not columns_used(node):
                return number(evaluate(node, np.empty((0, 1)))[0])
            if self.is_constant(node):
                slots.append(with_variables(node, renamed))  # type: ignore[arg-type]
                return coefficient()
            args = list(node.args)
            if node.op in (ADD, MUL) and (constants := list(filter(self.is_constant, args))):
                args = [arg for arg in args if arg not in constants] + [build(node.op, constants)]
            return branch(node.op, tuple(map(visit, args))) if args else node

        return visit(self.template), slots

    @property
    def shape(self) -> Node:
        """Return the tree with a free coefficient in every slot."""
        return self._relaxed[0]

    @property
    def slots(self) -> list[Node]:
        """Return the tree of each of the shape's coefficients, whose variables are the names."""
        return self._relaxed[1]

    def filled(self, fillings: Sequence[Node]) -> tuple["Form", list[float]]:
        """Return the form with the fillings' coefficients as further names, and their values."""
        values: list[float] = []

        def named(node: Node) -> Node:
            if node.op != COEFFICIENT:
                return node
            values.append(node.value)
            return variable(len(self.symbols) + len(self.names) + len(values) - 1)

        parts = [rewrite(filling, named) for filling in fillings]
        template = rewrite(self.template, lambda n: parts[n.index] if n.op == HOLE else n)
        more = coefficient_names(len(values), [*self.symbols, *self.names])
        return Form(template, self.symbols, [*self.names, *more]), values

    def values_for(self, targets: np.ndarray, first: int = 0) -> np.ndarray:
        """Return values that put the slots at these targets. If slots disagree, `first` wins."""
        values, unsolved = np.ones(len(self.names)), set(range(len(self.names)))
        waiting = {i: set(columns_used(self.slots[i])) for i in (first, *range(len(targets)))}
        while waiting := {i: names & unsolved for i, names in waiting.items() if names & unsolved}:
            slot = min(waiting, key=lambda i: len(waiting[i]))
            name = max(waiting[slot])
            values[name] = _solved(self.slots[slot], values, name, targets[slot])
            unsolved -= waiting[slot]
        return values


def _solved(slot: Node, values: np.ndarray, name: int, target: float) -> float:
    """Return the value of one name that puts a slot at its target, or else at minus that."""
    if slot.op == VARIABLE:
        return target
    for goal in (target, -target):
        trials = _TRIAL_VALUES
        for _ in range(_REFINEMENTS):
            table = np.repeat(values[:, None], len(trials), axis=1)
            table[name] = trials
            misses = np.nan_to_num(np.abs(evaluate(slot, table) - goal), nan=np.inf)
            best = min(max(int(misses.argmin()), 1), len(trials) - 2)
            trials = np.linspace(trials[best - 1], trials[best + 1], 201)
        if misses.min() <= 1e-3 * abs(goal):
            return float(trials[100])
    return 1.0


class Fitted(NamedTuple):
    """A form without holes, and a value for each of its names."""

    form: Form
    values: np.ndarray

    @property
    def tree(self) -> Node:
        """Return the shape with the values in place."""
        slots = [values_on(slot, self.values) for slot in self.form.slots]
        return with_coefficients(self.form.shape, np.array(slots))

    @property
    def mixing(self) -> np.ndarray:
        """Return the derivative of each slot by each name."""
        mixing = np.zeros((len(self.form.slots), len(self.values)))
        for row, slot in zip(mixing, self.form.slots, strict=True):
            for name in columns_used(slot):
                row[name] = 1.0 if not slot.args else slope(slot, self.values[:, None], name)[0]
        return mixing

    @property
    def parameter_map(self) -> ParameterMap:
        """Return the names' values, and how the tree's coefficients depend on them."""
        form = self.form
        return ParameterMap(str(form), form.role, list(form.names), self.values, self.mixing)

    def moved(self, step: np.ndarray) -> "Fitted":
        """Return the form with `step` added to its values."""
        return Fitted(self.form, self.values + step)
