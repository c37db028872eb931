"""A formula with named coefficients, each of which may stand in several places.

The kernels know only coefficients that stand once. So each constant part of a form, such as
`2*pi/period`, is a *slot*, and the form's *shape* has a coefficient of its own in every slot.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from enumsr.expression.canonical import build
from enumsr.expression.editing import columns_used, rewrite, with_coefficients, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import ADD, COEFFICIENT, HOLE, MUL, VARIABLE
from enumsr.expression.printing import to_text
from enumsr.expression.tree import Node, branch, coefficient, number, variable
from enumsr.fitting.fits import slope
from enumsr.selection.assessment import Tie

_MAGNITUDES = np.geomspace(1e-307, 1e307, 3071)
_TRIAL_VALUES = np.r_[-_MAGNITUDES[::-1], 0.0, _MAGNITUDES]


@dataclass(frozen=True, eq=False)
class Form:
    template: Node  # its variables are the columns and then the names; hole k is the k-th hole
    symbols: Sequence[str]
    names: Sequence[str]
    holes: Sequence[str] = ()  # the rule that fills each
    text: str = ""  # as the user wrote it
    role: str = ""  # "form" or "guess"

    def __str__(self) -> str:
        count = len(self.names)
        names_first = [*range(count, count + len(self.symbols)), *range(count)]
        return self.text or to_text(
            with_variables(self.template, [*map(variable, names_first)]),
            [*self.names, *self.symbols],
        )

    @cached_property
    def _relaxed(self) -> tuple[Node, list[Node]]:
        slots: list[Node] = []
        renamed = [*self.symbols, *map(variable, range(len(self.names)))]

        def is_constant(node: Node) -> bool:
            return min(columns_used(node), default=math.inf) >= len(self.symbols)

        def visit(node: Node) -> Node:
            if not columns_used(node):
                return number(evaluate(node, np.empty((0, 1)))[0])
            if is_constant(node):
                slots.append(with_variables(node, renamed))  # type: ignore[arg-type]
                return coefficient()
            args = list(node.args)
            if node.op in (ADD, MUL) and (constants := list(filter(is_constant, args))):
                args = [arg for arg in args if arg not in constants] + [build(node.op, constants)]
            return branch(node.op, tuple(map(visit, args))) if args else node

        return visit(self.template), slots

    @property
    def shape(self) -> Node:
        return self._relaxed[0]

    @property
    def slots(self) -> list[Node]:
        """In the order of the shape's coefficients. Their variables are the names alone."""
        return self._relaxed[1]

    def filled(self, fillings: Sequence[Node]) -> tuple["Form", list[float]]:
        """With the fillings' coefficients as further names; and the values of those."""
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
        """Values that put the slots at these targets. If slots disagree, the `first` wins."""
        values, open_names = np.ones(len(self.names)), set(range(len(self.names)))
        waiting = {at: set(columns_used(self.slots[at])) for at in (first, *range(len(targets)))}
        while waiting := {at: own & open_names for at, own in waiting.items() if own & open_names}:
            at = min(waiting, key=lambda slot: len(waiting[slot]))
            name = max(waiting[at])
            values[name] = _solved(self.slots[at], values, name, targets[at])
            open_names -= waiting[at]
        return values


def _solved(slot: Node, values: np.ndarray, name: int, target: float) -> float:
    """The value of one name that puts a slot at its target, or else at that with the other sign."""
    if slot.op == VARIABLE:
        return target

    def excess(trials: np.ndarray, goal: float) -> np.ndarray:
        table = np.repeat(values[:, None], len(trials), axis=1)
        table[name] = trials
        return evaluate(slot, table) - goal

    for goal in (target, -target):
        excesses = excess(_TRIAL_VALUES, goal)
        signs = np.where(np.isfinite(excesses), np.sign(excesses), np.nan)
        for at in np.flatnonzero(signs[:-1] * signs[1:] <= 0)[::-1][:4]:  # positive roots first
            root = brentq(
                lambda trial, own: np.nan_to_num(excess(np.array([trial]), own)[0]),
                *_TRIAL_VALUES[at : at + 2],
                args=(goal,),
                xtol=1e-320,
                disp=False,
            )
            if abs(excess(np.array([root]), goal)[0]) <= np.abs(excesses[at : at + 2]).min():
                return float(root)  # and no pole
    return 1.0


class Fitted(NamedTuple):
    """A form without holes, and a value for each of its names."""

    form: Form
    values: np.ndarray

    @property
    def tree(self) -> Node:
        slots = [evaluate(slot, self.values[:, None])[0] for slot in self.form.slots]
        return with_coefficients(self.form.shape, np.array(slots))

    @property
    def mixing(self) -> np.ndarray:
        """The derivative of each slot by each name."""
        mixing = np.zeros((len(self.form.slots), len(self.values)))
        for row, slot in zip(mixing, self.form.slots, strict=True):
            for name in columns_used(slot):
                row[name] = 1.0 if not slot.args else slope(slot, self.values[:, None], name)[0]
        return mixing

    @property
    def tie(self) -> Tie:
        form = self.form
        return Tie(str(form), form.role, list(form.names), self.values, self.mixing)

    def moved(self, step: np.ndarray) -> "Fitted":
        return Fitted(self.form, self.values + step)
