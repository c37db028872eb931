"""Intervals of a fit's values: from one formula's errors, or averaged over several formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.weighted import unweighted
from enumsr.selection.uncertainty import mixture_interval, row_lengths

_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Band:
    """The uncertainty of a formula's values, from before its constants were snapped."""

    tree: Node
    covariance_factor: np.ndarray  # times its transpose, the covariance of the tree's coefficients

    def stderr(self, columns: np.ndarray) -> np.ndarray:
        """Return the standard error of the formula's value at each point."""
        if not self.covariance_factor.size:
            return np.zeros(columns.shape[1])
        from enumsr.fitting.linearisation import traces  # predictions alone need no compiler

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
        ends.append(mixture_interval(centres, errors, [m.weight for m in members], level, freedom))
    return np.hstack(ends)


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
