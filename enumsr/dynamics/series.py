"""Measured trajectories, checked and sorted."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError

MOST_VARIABLES, MOST_INPUTS, MOST_TIMES = 8, 8, 200_000
FEWEST_STEPS = 7  # of each variable
_LEAST_CORRELATION = 0.1  # of neighbouring values
_REPEATED_SHARE, _NEAR = 0.3, 5  # so many repeated times, over so many rows apart, are another run
_MOMENT = 1e-9  # of the span
_HELD_SHARE = 0.5  # of an input's steps. If so many are zero, it is a setting.


class Series(NamedTuple):
    """Rows sorted by trajectory and time. A missing value is NaN."""

    times: np.ndarray
    values: np.ndarray  # (rows, variables)
    inputs: np.ndarray  # (rows, inputs)
    runs: np.ndarray  # the trajectory of each row
    held: Sequence[bool] = ()  # whether each input is a setting, which holds until the next row

    def take(self, rows: np.ndarray | slice) -> "Series":
        """Return these rows alone."""
        times, values, inputs, runs = (part[rows] for part in self[:4])
        return Series(times, values, inputs, runs, self.held)

    def trajectories(self) -> Iterator["Series"]:
        """Yield the rows of each trajectory."""
        return (self.take(self.runs == run) for run in np.unique(self.runs))

    def with_velocity(self) -> "Series":
        """Return the series with a second variable that was never measured."""
        return self._replace(values=np.c_[self.values, np.full(len(self.times), np.nan)])

    def interpolants(self) -> list["Interpolant"]:
        """Return each input of one trajectory, as a function of time."""
        return [
            _interpolant(self.times, *pair) for pair in zip(self.inputs.T, self.held, strict=True)
        ]

    def drives(self, times: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Return the inputs at other times, and those times, as rows."""
        drives = np.vstack([np.zeros((self.inputs.shape[1], len(times))), times])
        for own in self.trajectories() if self.inputs.size else ():
            rows = runs == own.runs[0]
            drives[:-1, rows] = [drive(times[rows]) for drive in own.interpolants()]
        return drives

    @property
    def mean_step(self) -> float:
        """The mean time between two rows of a trajectory."""
        return float(np.diff(self.times)[np.diff(self.runs) == 0].mean())

    @property
    def moment(self) -> float:
        """The time by which replicates are set apart."""
        return float(max(_MOMENT * np.ptp(self.times), 4 * np.spacing(np.abs(self.times).max())))

    @property
    def counts(self) -> np.ndarray:
        """How many values of each variable there are in each trajectory."""
        return np.array([np.isfinite(own.values).sum(axis=0) for own in self.trajectories()])

    @property
    def correlations(self) -> np.ndarray:
        """How alike each variable's neighbouring values are, from von Neumann's ratio."""
        correlations = []
        for column in self.values.T:
            values, runs = column[is_seen := np.isfinite(column)], self.runs[is_seen]
            steps = np.diff(values)[np.diff(runs) == 0]
            correlations.append(1 - np.mean(steps**2) / (2 * values.var()) if steps.any() else 0.0)
        return np.array(correlations)


class Interpolant(NamedTuple):
    """An input between its measurements: a cubic spline, or a setting that holds until the next."""

    times: np.ndarray
    values: np.ndarray
    spline: Callable[[np.ndarray], np.ndarray] | None

    def __call__(self, times: np.ndarray) -> np.ndarray:
        if self.spline:
            return np.asarray(self.spline(np.clip(times, self.times[0], self.times[-1])))
        return np.asarray(self.values[(np.searchsorted(self.times, times) - 1).clip(0)])


def _interpolant(times: np.ndarray, values: np.ndarray, is_held: bool) -> Interpolant:
    from scipy.interpolate import CubicSpline  # slow to import

    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    return Interpolant(
        times, values, None if is_held or len(times) < 2 else CubicSpline(times, values)
    )


def series_of(rows: Series) -> Series:
    """Return rows in order, without copies, and with replicates a moment apart.

    Unless `held` is given, an input is held if half of its steps are zero.
    """
    if len(rows.times) > MOST_TIMES:
        raise InputError(f"there are {len(rows.times):,} rows, and the limit is {MOST_TIMES:,}")
    cells = np.c_[rows.runs, rows.times, rows.values, rows.inputs]
    order = np.unique(np.where(np.isnan(cells), np.inf, cells), axis=0, return_index=True)[1]
    series = rows.take(order)
    repeats = np.r_[False, (np.diff(series.times) == 0) & (np.diff(series.runs) == 0)]
    if repeats.mean() > _REPEATED_SHARE and np.median(np.abs(np.diff(order))[repeats[1:]]) > _NEAR:
        raise InputError(
            f"the times come again, such as {series.times[repeats][0]:g}, with other values. "
            "If these are several trajectories, name the column that tells them apart (by). "
            "If they are replicates, sort the rows by time"
        )
    place = np.arange(len(repeats))
    times = series.times + series.moment * (place - np.maximum.accumulate(place * ~repeats))
    series = series._replace(times=times, inputs=np.where(repeats[:, None], np.nan, series.inputs))
    if not all(np.isfinite(own.inputs).any(axis=0).all() for own in series.trajectories()):
        raise InputError("an input has no value in one of the trajectories")
    steps = [np.diff(u[np.isfinite(u)], append=np.nan) for u in series.inputs.T]
    return series._replace(held=rows.held or [bool(np.mean(s == 0) >= _HELD_SHARE) for s in steps])


def check_followable(series: Series, names: Sequence[str], labels: Sequence[str] = ()) -> None:
    """Refuse a series in which some trajectory has fewer than two values of a variable."""
    for run, column in np.argwhere(series.counts < 2)[:1]:
        where = f" in the trajectory '{labels[np.unique(series.runs)[run]]}'" if labels else ""
        raise InputError(f"too few points: '{names[column]}' has fewer than 2 values{where}")


def check_enough(series: Series, names: Sequence[str], labels: Sequence[str]) -> None:
    """Refuse a series that cannot show its rates."""
    if len(names) > MOST_VARIABLES or series.inputs.shape[1] > MOST_INPUTS:
        raise InputError(
            f"there are {len(names)} variables and {series.inputs.shape[1]} inputs, "
            f"and the limits are {MOST_VARIABLES} and {MOST_INPUTS}"
        )
    check_followable(series, names, labels)
    for name, column, counts in zip(names, series.values.T, series.counts.T, strict=True):
        if (steps := counts.sum() - len(counts)) < FEWEST_STEPS:
            raise InputError(
                f"too few points: '{name}' has {steps} step(s) in time, and it takes {FEWEST_STEPS}"
            )
        if not np.nanmax(column) > np.nanmin(column):
            raise InputError(f"'{name}' never changes. Leave it out")
    if series.correlations.max() < _LEAST_CORRELATION:
        raise InputError(
            "each value is unrelated to the one before, so the rows show no rates: "
            "the sampling is too slow for the motion, or there is only noise"
        )
