"""Errors in the inputs, by regression calibration.

Noise spreads an input out, which flattens any slope on it. So each value gives way to the mean of
its true value, given the value and the column's distribution. What stays unknown of it becomes
noise in the target, in proportion to the formula's slope.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.fitting.likelihoods import Observations

_LOG_MARGIN = 5.0  # nats by which a column must be more normal in logarithms, to be taken so
_LEAST_TRUE_SHARE = 0.05  # of a column's variance, that must be left beside its errors
_NODE = np.sqrt(3)  # of the three-point Gauss-Hermite rule, whose outer weights are 1/6
_LEAST_BAR = 1e-6  # of the target's standard deviation


class _TrueValues(NamedTuple):
    """What is known of one column's true values."""

    centres: np.ndarray
    nodes: np.ndarray  # (2, rows): the outer nodes of each one's distribution
    shifts: np.ndarray  # (2, rows): errors of all centres at once, from that of the distribution


def _plane(
    x: np.ndarray, others: list[np.ndarray], groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weighted least-squares fit of x, with an intercept for each group."""
    totals, roots = np.bincount(groups, weights), np.sqrt(weights)
    centred = np.array(
        [c - (np.bincount(groups, weights * c) / totals)[groups] for c in [x, *others]]
    )
    slopes = np.linalg.lstsq((centred[1:] * roots).T, centred[0] * roots)[0]
    return np.asarray(x - centred[0] + slopes @ centred[1:])


def _true_values(rows: Observations, column: int, name: str) -> _TrueValues:
    """Return the posterior under a normal or log-normal prior.

    That lies around a plane in the other columns, with a level for each group.
    """
    assert rows.sigma_x is not None
    values, errors = rows.columns[column], rows.sigma_x[column]
    groups = np.zeros(len(values), int) if rows.groups is None else rows.groups
    in_logs = (
        values.min() > 0
        and np.median(errors / values) < 0.5
        and (
            len(values) * np.log(values.std() / np.log(values).std()) - np.log(values).sum()
            > _LOG_MARGIN
        )
    )
    x, noise = (np.log(values), (errors / values) ** 2) if in_logs else (values, errors**2)
    others = [c / (c.std() or 1) for c in np.delete(rows.columns, column, 0)]
    spare = max(len(x) - len(others) - groups.max() - 1, 1)
    variance = total = x.var()
    for _ in range(30):  # Fisher scoring for the variance of the true values
        precisions = 1 / (variance + noise)
        mean = _plane(x, others, groups, precisions)
        excess = (x - mean) ** 2 * len(x) / spare - noise
        variance = max(float(np.average(excess, weights=precisions**2)), 1e-9 * total)
    shares = variance / (variance + noise)
    if np.median(shares) < _LEAST_TRUE_SHARE:
        raise InputError(
            f"the errors of '{name}' are as large as its whole spread, so it says nothing"
        )
    centres, widths = mean + shares * (x - mean), np.sqrt(shares * noise)
    by_mean = (1 - shares) / np.sqrt(precisions.sum())
    by_variance = (x - mean) * noise * precisions**2 * np.sqrt(2 / np.sum(precisions**2))
    nodes, shifts = centres + _NODE * np.array([-widths, widths]), np.array([by_mean, by_variance])
    if in_logs:
        return _TrueValues(np.exp(centres), np.exp(nodes), np.exp(centres) * shifts)
    return _TrueValues(centres, nodes, shifts)


class Calibration:
    """Turns a table with errors in its inputs into one with errors in its target alone."""

    def __init__(self, rows: Observations, names: Sequence[str]) -> None:
        assert rows.sigma_x is not None
        self._rows, self._columns = rows, rows.columns.copy()
        self._true = {
            column: _true_values(rows, column, names[column])
            for column, errors in enumerate(rows.sigma_x)
            if errors.any()
        }
        for column, true in self._true.items():
            self._columns[column] = true.centres

    @property
    def rough(self) -> Observations:
        """Return the table with calibrated inputs, and no allowance for their noise."""
        return self._rows._replace(columns=self._columns, sigma_x=None)

    def under(
        self, pilot: Callable[[np.ndarray], np.ndarray], in_logs: bool = False
    ) -> Observations:
        """Return the table whose error bars and target allow for a formula's slope and bend."""
        rows, centre = self.rough, pilot(self._columns)
        variance = (_LEAST_BAR * rows.target.std()) ** 2 if rows.sigma is None else rows.sigma**2
        target, shifts = rows.target, []
        # In logarithms a bar counts as a share of the measured value, and the formula is a median.
        stretch = np.nan_to_num(rows.target / centre, posinf=0, neginf=0) ** 2 if in_logs else 1
        for column, true in self._true.items():
            is_moved = (np.arange(len(self._columns)) == column)[:, None]
            below, above = (
                pilot(np.where(is_moved, x, self._columns)) - centre for x in true.nodes
            )
            # Where a node lies outside the formula's domain, the other one stands in for it.
            below, above = np.where(np.isfinite([below, above]), [below, above], [-above, -below])
            below, above = np.nan_to_num([below, above], posinf=0, neginf=0)
            bend = (below + above) / 6
            variance = variance + stretch * ((below**2 + above**2) / 6 - bend**2)
            target = target if in_logs else target - bend
            shifts += [*(true.shifts * np.nan_to_num((above - below) / np.ptp(true.nodes, axis=0)))]
        sigma = np.sqrt(np.broadcast_to(variance, target.shape))
        return rows._replace(target=target, sigma=sigma, steps=None, shifts=np.array(shifts))
