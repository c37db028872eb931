"""Compiling or loading all kernels up front, so that no time limit pays for it."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba.core import event

from enumsr.expression.canonical import multiply
from enumsr.expression.tree import coefficient, variable
from enumsr.fitting.compiler import compiled_share
from enumsr.fitting.fits import QUICK, fit_trees, fitted_values, trace
from enumsr.fitting.screening import Screen, on_grid
from enumsr.fitting.stepwise import forward_selection
from enumsr.fitting.weighted import weighted_rows


class _Compilations(event.Listener):
    def __init__(self, on_progress: Callable[[float], None]) -> None:
        self._on_progress = on_progress

    def on_start(self, _: event.Event) -> None:
        self._on_progress(compiled_share())

    def on_end(self, _: event.Event) -> None:
        self._on_progress(compiled_share())


def warm_up(on_progress: Callable[[float], None] = lambda share: None) -> None:
    """Load every kernel. If they have to be compiled, report the share that is done."""
    with event.install_listener("numba:compile", _Compilations(on_progress)):
        _call_every_kernel()


@cache
def _call_every_kernel() -> None:
    values = np.arange(1.0, 5.0)[None]
    data = weighted_rows(values, values[0], values[0])
    fits = fit_trees([multiply(variable(0), coefficient())], data, QUICK)
    fitted_values(fits, values)
    tree = fits[0].tree()
    screen = Screen.of_additions(trace(tree, data).jacobian, values, values[0])
    screen.best(on_grid([tree], values, 1, 0).candidates, 1)
    forward_selection(values.copy(), values[0], 1)
