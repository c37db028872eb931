"""Changes of variables that can make a law algebraic, such as cos(a - b) in place of two angles.

These take the columns in the user's units, in which an angle is in radians or in degrees.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.operators import ABS, COS, LOG, SIN
from enumsr.expression.tree import Node, coefficient, number, variable

_DEGREES = (4 * math.pi, 720)  # a column that reaches so far is taken to be in degrees


class Substitution(NamedTuple):
    """New variables, as formulas of the old."""

    groups: list[Node]
    is_common: bool  # in laws


def substitutions(
    groups: Sequence[Node], among: Sequence[int], columns: np.ndarray, units: np.ndarray
) -> Iterator[Substitution]:
    """Yield the groups, with functions in place of one or two of the variables `among`.

    `columns` times `units` are the user's columns.
    """

    def replaced(old: Sequence[int], *new: Node, is_common: bool = False) -> Substitution:
        gone = {variable(column).key for column in old}
        return Substitution(
            [*[group for group in groups if group.key not in gone], *new], is_common
        )

    may_add = len(among) <= 2  # with more variables, a longer list would fit anything better
    reach = np.abs(columns).max(axis=1) * units
    radians = np.where((_DEGREES[0] < reach) & (reach <= _DEGREES[1]), math.pi / 180, 1) * units
    for column in among:
        x = variable(column)
        angle = _scaled(radians[column], x)
        sine, cosine = apply(SIN, angle), apply(COS, angle)
        for wave in (cosine, sine, multiply(sine, invert(cosine))):
            yield replaced([column], wave, is_common=True)
        for multiple in (0.5, 2):
            yield replaced([column], apply(SIN, _scaled(multiple * radians[column], x)))
        if columns[column].min() > 0:
            logarithm = apply(LOG, _scaled(units[column], x))
            shifted = add(
                _scaled(units[column] * (1 if reach[column] > 1 else -1), x), coefficient(1.0)
            )
            yield replaced([column], logarithm)
            if may_add:
                yield replaced([], logarithm, apply(LOG, shifted))
    for pair in itertools.combinations(among, 2):
        (first, second), (a, b) = pair, map(variable, pair)
        difference = add(_scaled(radians[first], a), _scaled(-radians[second], b))
        phase = _scaled(units[first] * units[second], a, b)
        for function, argument in itertools.product((COS, SIN), (difference, phase)):
            yield replaced(pair, apply(function, argument))
        gap = add(_scaled(units[first], a), _scaled(-units[second], b))
        for distance in (gap, power(gap, number(2)), apply(ABS, gap)):
            yield replaced(pair, distance)
        for column in pair:  # the other may stand in a wave of its own
            yield replaced([column], apply(COS, phase))
        if columns[[first, second]].min() > 0:
            ratio = apply(LOG, _scaled(units[first] / units[second], a, invert(b)))
            yield replaced(pair, ratio)
            if may_add:
                yield replaced([], ratio)


def _scaled(scale: float, *factors: Node) -> Node:
    return multiply(*factors, coefficient(scale))
