"""Which variables enter a law only as a power in front of it, and how the others bend it."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from enumsr.expression.tree import ONE, Node
from enumsr.fitting.fits import damped_factor
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.search.seeds.symmetries import Reduction

_ROWS_PER_TERM = 2
_MOST_CURVATURE = 4.0  # mean squared standard errors, of the quadratic terms in one variable
_MOST_SLOPE_ERROR, _STEEPEST = 0.1, 12


class LogModel(NamedTuple):
    """A regression of log |y| on each log |x|, and on all products of two variables."""

    slopes: np.ndarray  # by each log |x|, in the middle of the rows
    bends: np.ndarray  # the evidence for each variable's quadratic terms
    is_factor: np.ndarray  # whether a variable's slope is constant, and a multiple of ½
    is_sure: np.ndarray  # whether it is also precisely known, and not 0
    factor: np.ndarray  # the exponents of those variables, and 0 for the others
    curvature: np.ndarray  # the matrix of the quadratic terms
    misfit: float  # the variance of the residual


class View(NamedTuple):
    """A table's rows in other variables."""

    groups: list[Node]  # the new variables, as formulas of the old
    columns: np.ndarray
    target: np.ndarray
    model: LogModel | None

    def in_variables(self, tree: Node) -> Node:
        """Return a formula of the new variables in the old ones."""
        return Reduction(ONE, self.groups).in_variables(tree)


def plain_exponents(exponents: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the nearest multiples of ½, or whole numbers for columns with negative values."""
    return np.where(columns.min(axis=1) < 0, exponents.round(), (2 * exponents).round() / 2)


def terms_of_log_model(variables: int) -> int:
    """Return how many coefficients a `LogModel` has at most."""
    return (variables + 1) * (variables + 2) // 2 + variables


def log_model(columns: np.ndarray, target: np.ndarray) -> LogModel | None:
    """Return the regression, or None if too few rows are free of zeros."""
    logs = np.log(np.abs(np.vstack([columns, target])))
    usable = np.isfinite(logs).all(axis=0)
    variables, rows = len(columns), int(usable.sum())
    if rows < _ROWS_PER_TERM * terms_of_log_model(variables):
        return None
    logs, columns = logs[:, usable], columns[:, usable]
    # The logarithm of a signed column hides its sign, so products take the column itself.
    changes_sign = columns.min(axis=1) * columns.max(axis=1) < 0
    linear = np.where(changes_sign[:, None], columns, logs[:-1])
    linear -= linear.mean(axis=1, keepdims=True)
    pairs = np.array([*itertools.combinations_with_replacement(range(variables), 2)])
    curved = np.vstack([linear[pairs[:, 0]] * linear[pairs[:, 1]], linear[changes_sign]])
    design = np.vstack([logs[:-1], curved, np.ones(rows), logs[-1]])
    lengths = normalise_rows(design)
    triangle = damped_factor(design, 1e-7)  # an indicator's square depends on the indicator
    inverse = lapack.dtrtri(triangle[:-1, :-1])[0]
    solution, variance = inverse @ triangle[:-1, -1], triangle[-1, -1] ** 2 / (rows - len(inverse))
    errors = np.sqrt(variance * np.vecdot(inverse, inverse))
    evidence = (solution / errors)[variables:-1] ** 2
    holds = np.eye(variables)[pairs].max(axis=1)  # which variables each curved term has
    holds = np.vstack([holds, np.eye(variables)[changes_sign]])
    units = lengths[-1] / lengths[:variables].clip(1e-300)
    slopes = solution[:variables] * units
    slopes[~(np.abs(slopes) < _STEEPEST)] = 0.0  # as when two columns are nearly one
    nearest = plain_exponents(slopes, columns)
    bends = evidence @ holds / holds.sum(axis=0)
    is_factor = bends < _MOST_CURVATURE
    is_factor &= np.abs(slopes - nearest) < _MOST_SLOPE_ERROR
    is_sure = is_factor & (nearest != 0) & (errors[:variables] * units < _MOST_SLOPE_ERROR / 3)
    misfit = float(variance * lengths[-1] ** 2)
    curvature, quadratic = (
        np.zeros((variables, variables)),
        slice(variables, variables + len(pairs)),
    )
    curvature[*pairs.T] = solution[quadratic] / lengths[quadratic].clip(1e-300)
    factor = np.where(is_factor, nearest, 0.0)
    return LogModel(slopes, bends, is_factor, is_sure, factor, curvature + curvature.T, misfit)
