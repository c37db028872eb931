"""Intervals of a fit's values: from one formula's errors, or averaged over several formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtr

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import unweighted
from enumsr.fitting.linearisation import traces
from enumsr.selection.uncertainty import errors_in_interval, row_lengths

_ROWS_AT_ONCE = 16_384
_TOLERANCE = 1e-6  # of a quantile's probability


@dataclass(frozen=True, eq=False)
class Band:
    """The uncertainty of a formula's values, from before its constants were snapped."""

    tree: Node
    covariance_factor: np.ndarray  # times its transpose, the covariance of the tree's coefficients

    def stderr(self, columns: np.ndarray) -> np.ndarray:
        """Return the standard error of the formula's value at each point."""
        if not self.covariance_factor.size:
            return np.zeros(columns.shape[1])
        chunks = traces(self.tree, unweighted(columns))
        return np.concatenate(
            [row_lengths(part.jacobian.T @ self.covariance_factor) for _, part in chunks]
        )

    def check(self, variables: int) -> None:
        """Raise an error if this was read from a damaged file."""
        evaluate(self.tree, np.ones((variables, 1)))
        factor = self.covariance_factor
        if factor.size and factor.shape[:-1] != (self.tree.unknowns,):
            raise ValueError("a covariance has the wrong shape")


@dataclass(frozen=True)
class Member:
    """One formula of an average."""

    weight: float
    band: Band


def averaged_interval(
    members: Sequence[Member], columns: np.ndarray, level: float, freedom: int | None, in_logs: bool
) -> np.ndarray:
    """Return the central interval of the mixture of the members' distributions, at each point.

    A member counts only where it is defined. With `in_logs`, all is in the value's logarithm.
    """
    ends = [np.empty((2, 0))]
    for start in range(0, columns.shape[1], _ROWS_AT_ONCE):
        points = columns[:, start : start + _ROWS_AT_ONCE]
        centres = np.array([evaluate(member.band.tree, points) for member in members])
        errors = np.array([member.band.stderr(points) for member in members])
        if in_logs:
            centres, errors = np.log(centres), errors / centres
        is_defined = np.isfinite(centres + errors)
        weights = np.array([member.weight for member in members])[:, None] * is_defined
        centres, errors = (np.where(is_defined, part, np.nan) for part in (centres, errors))
        mixture = weights / weights.sum(axis=0), errors, level, freedom
        ends.append(np.array([-_upper_end(-centres, *mixture), _upper_end(centres, *mixture)]))
    return np.hstack(ends)


def _upper_end(
    centres: np.ndarray, weights: np.ndarray, errors: np.ndarray, level: float, freedom: int | None
) -> np.ndarray:
    """Return a quantile of each column's mixture of Student's t, or of normal distributions."""
    from scipy.optimize.elementwise import find_root  # slow to import

    own_ends = centres + errors_in_interval(level, freedom) * errors
    low, high = np.fmin.reduce(own_ends), np.fmax.reduce(own_ends)

    def excess(end: np.ndarray, point: np.ndarray) -> np.ndarray:
        sigmas = np.nan_to_num((end - centres[:, point]) / errors[:, point])
        below = ndtr(sigmas) if freedom is None else stdtr(freedom, sigmas)
        return np.asarray(np.sum(weights[:, point] * below, axis=0) - (1 + level) / 2)

    tolerances = {"fatol": _TOLERANCE * (1 - level)}
    root = find_root(excess, (low, high), args=(np.arange(len(low)),), tolerances=tolerances)
    return np.where(root.success, root.x, high)


def interval_of_counts(
    value: np.ndarray, scale: float, stderr: np.ndarray, level: float
) -> np.ndarray:
    """Return the quantiles of a negative binomial: counts whose mean is itself uncertain.

    That mean is normal around the formula's value, and counts as zero where it is negative.
    """
    from scipy.stats import nbinom, norm  # slow to import

    sigmas = np.nan_to_num(value / stderr)
    positive, edge = norm.cdf(sigmas), stderr * norm.pdf(sigmas)
    mean = np.maximum(value * positive + edge, 1e-300)
    variance = (stderr**2 * positive + mean * (value - mean)).clip(0)
    chance = (1 / (scale**2 + variance / mean)).clip(1e-300, 1 - 1e-9)
    return np.array(nbinom.interval(level, (mean * chance / (1 - chance)).clip(1e-300), chance))
