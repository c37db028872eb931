"""Outer functions, searched through the transformed target: exp(e) as e = log y, and so on.

Their coefficients are then linear, and screening is exact. The weights carry the error through.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import apply, invert, multiply, power
from enumsr.expression.operators import EXP
from enumsr.expression.tree import HALF, Node, coefficient
from enumsr.fitting.fits import QUICK, fit_trees
from enumsr.fitting.kernels.least_squares import Data


class Outer(NamedTuple):
    function: Callable[[Node], Node] | None
    scale: float  # the target is scale * function(e)
    data: Data
    in_logs: bool = False

    def around(self, inner: Node) -> Node:
        if self.function is None:
            return inner
        return multiply(self.function(inner), coefficient(self.scale))


def loss_of_constant(data: Data) -> float:
    return fit_trees([coefficient()], data, QUICK)[0].loss


def outer_functions(data: Data, noisy: bool) -> Iterator[Outer]:
    """No function at all, then each that can give the target."""
    yield Outer(None, 1.0, data)
    peak = float(data.target[np.argmax(np.abs(data.target))])
    if peak == 0:
        return
    level, weights = data.target / peak, data.weights * abs(peak)

    def outer(function: Callable[[Node], Node], inner: np.ndarray, slope: np.ndarray) -> Outer:
        usable = np.isfinite(inner) & np.isfinite(slope) & (slope != 0)
        carried = np.where(usable, weights * np.abs(slope), 0.0)
        own = Data(data.columns, np.where(usable, inner, 0.0), carried)
        # Far from the target a transformed loss flatters, so it is gauged on the constant.
        flattery = loss_of_constant(data) / max(loss_of_constant(own), 1e-300)
        return Outer(
            function, peak, own._replace(weights=carried * np.sqrt(np.clip(flattery, 1, 9)))
        )

    # Noise may push a few rows of a positive law below zero.
    if np.mean(level < 0) > 0.4 * noisy or level.min() < -0.2:
        return
    with np.errstate(all="ignore"):
        found = [
            outer(invert, 1 / level, level**2),
            outer(lambda e: apply(EXP, e), np.log(level), level)._replace(in_logs=True),
            outer(lambda e: power(e, HALF), level**2, np.sqrt(level) ** -2 / 2),
        ]
    yield from found
