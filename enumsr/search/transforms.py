"""Outer functions, searched through a transformed target: exp(e) as e = log y, and so on.

Their coefficients are then linear, and screening is exact. The weights carry the error through.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.operators import ADD, EXP
from enumsr.expression.tree import HALF, Node, coefficient, hole, variable
from enumsr.fitting.fits import QUICK, fit_trees
from enumsr.fitting.weighted import Data
from enumsr.grammar.membership import Membership

_MOST_NEGATIVE_ROWS, _DEEPEST_DIP = 0.4, 0.2  # that noise may give a positive law
_MOST_FLATTERY = 9  # by which a transformed loss is scaled up


class TargetTransform(NamedTuple):
    """A target for the inside of a formula, and the way from that inside to the whole."""

    data: Data
    around: Callable[[Node], Node] = lambda inner: inner
    in_logs: bool = False

    @property
    def template(self) -> Node:
        """The whole formula, with a hole for its inside."""
        return self.around(hole(0))


def loss_of_constant(data: Data) -> float:
    """Return the loss of the best constant."""
    return fit_trees([coefficient()], data, QUICK)[0].loss


def transforms_for(data: Data, noisy: bool, membership: Membership) -> list[TargetTransform]:
    """Return the target as it is, and under each outer function that can give it."""
    transforms = [TargetTransform(data)]
    target = np.where(data.weights > 0, data.target, 0.0)  # outliers have no weight
    peak = float(target[np.argmax(np.abs(target))])
    level = target / (peak or 1.0)
    if not peak or np.mean(level < 0) > _MOST_NEGATIVE_ROWS * noisy or level.min() < -_DEEPEST_DIP:
        return transforms
    line = add(multiply(coefficient(), variable(0)), coefficient())
    exp = partial(apply, EXP)
    for function, inner, slope in (
        (invert, 1 / level, level**2),
        (exp, np.log(level), level),
        (partial(power, exponent=HALF), level**2, np.sqrt(level) ** -2 / 2),
    ):
        if sentence := membership.admit(multiply(function(line), coefficient())):
            intercept = [coefficient(0.0)] * (sentence.op == ADD)
            around = partial(_wrapped, function, peak, intercept)
            transforms.append(
                TargetTransform(_rows(data, inner, peak * slope), around, function is exp)
            )
    return transforms


def _wrapped(
    function: Callable[[Node], Node], peak: float, intercept: list[Node], inner: Node
) -> Node:
    return add(multiply(function(inner), coefficient(peak)), *intercept)


def _rows(data: Data, inner: np.ndarray, slope: np.ndarray) -> Data:
    """Return the rows for an inner target, of which the true one changes at this slope."""
    usable = np.isfinite(inner) & np.isfinite(slope) & (slope != 0)
    weights = np.where(usable, data.weights * np.abs(slope), 0.0)
    rows = Data(data.columns, np.where(usable, inner, 0.0), weights)
    # Far from the target a transformed loss flatters, so it is gauged on the constant.
    flattery = loss_of_constant(data) / max(loss_of_constant(rows), 1e-300)
    return rows._replace(weights=weights * np.sqrt(np.clip(flattery, 1, _MOST_FLATTERY)))
