"""Compiling or loading all kernels up front, so that no time limit pays for it."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba.core import event

from enumsr.expression.canonical import multiply
from enumsr.expression.tree import coefficient, variable
from enumsr.fitting.fits import QUICK, fit_trees, fitted_values, trace
from enumsr.fitting.screening import Screen, on_grid
from enumsr.fitting.stepwise import forward_selection
from enumsr.fitting.weighted import weighted_rows


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = cache(announce)

    def on_start(self, _: event.Event) -> None:
        self._announce()

    def on_end(self, _: event.Event) -> None:
        pass


def warm_up(announce: Callable[[], None] = lambda: None) -> None:
    """Load or compile every kernel. `announce` is called if they are not in the cache."""
    values = np.arange(1.0, 5.0)[None]
    data = weighted_rows(values, values[0], values[0])
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        fits = fit_trees([multiply(variable(0), coefficient())], data, QUICK)
        fitted_values(fits, values)
        tree = fits[0].tree()
        screen = Screen.of_additions(trace(tree, data).jacobian, values, values[0])
        screen.best(on_grid([tree], values, 1, 0).candidates, 1)
        forward_selection(values.copy(), values[0], 1)
