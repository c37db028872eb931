"""Measured trajectories, checked and sorted."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError

MOST_VARIABLES, MOST_INPUTS, MOST_TIMES = 8, 8, 200_000
_FEWEST_VALUES = 8  # of each variable
_LEAST_CORRELATION = 0.1  # of neighbouring values
_RESOLVED = 0.95  # the correlation down to which rows may be skipped
_HELD_SHARE = 0.5  # of an input's steps. If so many are zero, it is a setting.


class Series(NamedTuple):
    """Rows sorted by trajectory and time. A missing value is NaN."""

    times: np.ndarray
    values: np.ndarray  # (rows, variables)
    inputs: np.ndarray  # (rows, inputs)
    runs: np.ndarray  # the trajectory of each row

    def take(self, rows: np.ndarray | slice) -> "Series":
        """Return these rows alone."""
        return Series._make(part[rows] for part in self)

    def trajectories(self) -> Iterator["Series"]:
        """Yield the rows of each trajectory."""
        return (self.take(self.runs == run) for run in np.unique(self.runs))

    def with_velocity(self) -> "Series":
        """Return the series with a second variable that was never measured."""
        return self._replace(values=np.c_[self.values, np.full(len(self.times), np.nan)])

    def drives(self, times: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Return the inputs at other times, and those times, as rows."""
        drives = np.vstack([np.zeros((self.inputs.shape[1], len(times))), times])
        for own in self.trajectories() if self.inputs.size else ():
            rows = runs == own.runs[0]
            drives[:-1, rows] = [interpolant(own.times, u)(times[rows]) for u in own.inputs.T]
        return drives

    @property
    def correlations(self) -> np.ndarray:
        """How alike each variable's neighbouring values are, from von Neumann's ratio."""
        steps = np.diff(self.values, axis=0)[np.diff(self.runs) == 0]
        pairs = np.isfinite(steps).sum(axis=0)
        ratios = np.nansum(steps**2, axis=0) / pairs.clip(1) / np.nanvar(self.values, axis=0)
        return np.asarray(1 - ratios / 2)

    def sample(self, most: int) -> "Series":
        """Return at most so many rows: evenly while those resolve the motion, then the first."""
        sample, stride = self, 1
        while len(sample.times) > most:
            thinner = self.take(slice(None, None, stride := stride + 1 + stride // 3))
            is_worse = thinner.correlations.min() < _RESOLVED * self.correlations.min()
            if is_worse or self.inputs.size or np.bincount(thinner.runs).max() < _FEWEST_VALUES:
                break
            sample = thinner
        return sample.take(slice(most))


class Interpolant(NamedTuple):
    """An input between its measurements: a cubic spline, or a setting that holds until the next."""

    times: np.ndarray
    values: np.ndarray
    spline: Callable[[np.ndarray], np.ndarray] | None

    def __call__(self, times: np.ndarray) -> np.ndarray:
        if self.spline:
            return np.asarray(self.spline(np.clip(times, self.times[0], self.times[-1])))
        return np.asarray(self.values[(np.searchsorted(self.times, times) - 1).clip(0)])


def interpolant(times: np.ndarray, values: np.ndarray) -> Interpolant:
    """Return an input as a function of time."""
    from scipy.interpolate import CubicSpline  # slow to import

    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    is_held = len(times) < 2 or np.mean(np.diff(values) == 0) >= _HELD_SHARE
    return Interpolant(times, values, None if is_held else CubicSpline(times, values))


def series_of(
    times: np.ndarray, values: np.ndarray, inputs: np.ndarray, runs: np.ndarray | None
) -> Series:
    """Return the rows in order, without copies. Refuse a time that stands twice otherwise."""
    if len(times) > MOST_TIMES:
        raise InputError(f"there are {len(times):,} rows, and the limit is {MOST_TIMES:,}")
    runs = np.zeros(len(times), int) if runs is None else runs
    series = Series(times, values, inputs, runs).take(np.lexsort((times, runs)))
    repeats = np.flatnonzero((np.diff(series.times) == 0) & (np.diff(series.runs) == 0)) + 1
    cells = np.hstack([series.values, series.inputs])
    for row in repeats:
        if not np.array_equal(cells[row], cells[row - 1], equal_nan=True):
            raise InputError(
                f"the time {series.times[row]:g} stands twice, with different values. "
                "If there are several trajectories, name the column that tells them apart (by). "
                "If those are replicates, give their mean"
            )
    series = series.take(np.delete(np.arange(len(times)), repeats))
    for own in series.trajectories():
        if not np.isfinite(own.inputs).any(axis=0).all():
            raise InputError("an input has no value in one of the trajectories")
    return series


def check_enough(series: Series, names: Sequence[str]) -> None:
    """Refuse a series that cannot show its rates."""
    if len(names) > MOST_VARIABLES or series.inputs.shape[1] > MOST_INPUTS:
        raise InputError(
            f"there are {len(names)} variables and {series.inputs.shape[1]} inputs, "
            f"and the limits are {MOST_VARIABLES} and {MOST_INPUTS}"
        )
    counts = np.array([np.isfinite(own.values).sum(axis=0) for own in series.trajectories()])
    for name, column, own in zip(names, series.values.T, counts.T, strict=True):
        if own.sum() - len(own) < _FEWEST_VALUES - 1 or own.min() < 2:
            raise InputError(
                f"too few points: '{name}' has {own.sum()} value(s) in {len(own)} trajectory(s). "
                f"It takes {_FEWEST_VALUES - 1} time steps, and 2 values in every trajectory"
            )
        if not np.nanmax(column) > np.nanmin(column):
            raise InputError(f"'{name}' never changes. Leave it out")
    if series.correlations.max() < _LEAST_CORRELATION:
        raise InputError(
            "each value is unrelated to the one before, so the rows show no rates: "
            "the sampling is too slow for the motion, or there is only noise"
        )
