"""Compiling or loading all kernels up front, so that no time limit pays for it."""

from functools import cache

import numpy as np

from enumsr.expression.canonical import multiply
from enumsr.expression.tree import coefficient, variable
from enumsr.fitting.fits import QUICK, fit_trees, trace, weighted_rows
from enumsr.fitting.screening import Screen, on_grid


@cache
def warm_up() -> None:
    values = np.arange(1.0, 5.0)[None]
    data = weighted_rows(values, values[0], values[0])
    tree = fit_trees([multiply(variable(0), coefficient())], data, QUICK)[0].tree()
    screen = Screen(trace(tree, data).jacobian, np.ones((1, 1), bool), values, values)
    screen.best(on_grid([tree], values, 1, False).candidates, 1)
