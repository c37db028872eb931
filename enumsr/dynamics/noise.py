"""The noise of a time series, and a first estimate of it and of the path, without any system."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import splev, splrep

from enumsr.dynamics.collocation import STAGES, Mesh, Path
from enumsr.dynamics.series import Series
from enumsr.fitting.outliers import robust_deviation

RESOLUTION = 1e-6  # of a variable's scale. No fit gets credit for coming closer.
FLOORS = (math.inf, 0.3, 0.03, 0.003)  # below which noise is constant, as shares of the scale
LEAST_DRIFT = 0.003  # of the noise. Less process noise in each step cannot be told from none.
DRIFT_COST = 12.0  # nats by which a fit with process noise must beat one without
_LEAST_ACTIVITY = 0.01  # of a state's largest move


@dataclass(frozen=True, eq=False)
class Noise:
    """Normal noise in the measurements, and white noise in the rates, in the path's units.

    The latter, the process noise, stands for what a system leaves out.
    """

    sizes: np.ndarray  # for each state, at a value of 1
    floor: float
    levels: np.ndarray  # the true values at the rows, which the noise follows above its floor
    drifts: np.ndarray  # how far the process noise moves each state in a typical step
    activity: np.ndarray  # by how much more it does after each row, since the state moves faster

    @cached_property
    def shapes(self) -> np.ndarray:
        """Each value's standard deviation, over its variable's size."""
        return _shapes(self.levels, self.floor)

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each value's standard deviation."""
        return np.asarray((self.sizes * self.shapes).clip(RESOLUTION))

    @cached_property
    def typical(self) -> np.ndarray:
        """A standard deviation for each variable."""
        return np.asarray(np.median(self.deviations, axis=0))

    def with_drift(self, state: int, factor: float) -> "Noise":
        """Return the noise with one state's process noise multiplied."""
        drifts = self.drifts.copy()
        drifts[state] = max(factor * drifts[state], LEAST_DRIFT * self.typical[state])
        return replace(self, drifts=drifts) if self.drifts[state] else self


def _shapes(levels: np.ndarray, floor: float) -> np.ndarray:
    return np.ones_like(levels) if floor == math.inf else np.hypot(levels, floor)


def _roughness(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return divided differences that noise of size 1 gives the size 1, and the values at them."""
    width = min(5, len(times))
    at, seen = (np.lib.stride_tricks.sliding_window_view(v, width) for v in (times, values))
    gaps = (at[:, :, None] - at[:, None, :]) / np.ptp(at, axis=1)[:, None, None]
    weights = 1 / (gaps + np.eye(width)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1)[:, None]
    return np.sum(weights * seen, axis=1), np.sqrt(np.sum((weights * seen) ** 2, axis=1))


def _first_noise(series: Series) -> Noise:
    """Return the noise that the values' roughness shows."""
    rough = [
        np.hstack(
            [
                _roughness(own.times[is_seen], own.values[is_seen, column])
                for own in series.trajectories()
                if (is_seen := np.isfinite(own.values[:, column])).any()
            ]
        )
        for column in range(series.values.shape[1])
    ]
    fits = []
    for floor in FLOORS[:3]:
        shapes = [_shapes(levels, floor) for _, levels in rough]
        sizes = [robust_deviation(r[0] / s) for r, s in zip(rough, shapes, strict=True)]
        sizes = np.clip(sizes, RESOLUTION, None).tolist()
        cost = sum(
            np.sum(np.log(size * shape) + 2 * np.log1p((misses / (size * shape)) ** 2 / 3))
            for (misses, _), shape, size in zip(rough, shapes, sizes, strict=True)
        )
        fits.append((cost, floor, sizes))
    _, floor, sizes = min(fits)
    levels = np.nan_to_num(series.values)
    return Noise(np.array(sizes), floor, levels, np.zeros(len(sizes)), np.ones_like(levels))


def _smoothed(own: Series, column: int, deviations: np.ndarray, moment: float) -> Any:
    """Return a spline that misses one variable of one trajectory by just under the noise."""
    seen = np.isfinite(own.values[:, column])
    times, values = own.times[seen], own.values[seen, column]
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf) > 10 * moment)  # of any replicates
    sizes, count = np.diff(firsts, append=len(times)), len(firsts)
    if count == 1:
        return splrep(times[0] + np.array([0, 10 * moment]), [values.mean()] * 2, k=1)
    means = np.add.reduceat(values, firsts) / sizes
    weights = np.sqrt(sizes) / deviations[seen][firsts]
    with warnings.catch_warnings(action="ignore"):  # if it stops short, the spline still serves
        return splrep(times[firsts], means, weights, k=min(3, count - 1), s=0.9 * count)


@np.errstate(all="ignore")
def first_path(series: Series, has_velocity: bool) -> tuple[Path, Noise]:
    """Return smoothing splines as a path, and noise under which any system explains it."""
    scales = np.sqrt(np.nanmean(series.values**2, axis=0))
    # The scale of a variable that stays far from zero is its range.
    scales = np.minimum(scales, 10 * np.nanstd(series.values, axis=0))
    scaled = series._replace(values=series.values / scales)
    noise = _first_noise(scaled)
    mesh = Mesh.of(series, series.times, np.arange(len(series.times)))
    times = np.c_[series.times, series.times[:, None] + np.r_[mesh.lengths, 0][:, None] * STAGES]
    states = np.zeros((*times.shape, len(scales) + has_velocity))
    for own in scaled.trajectories():
        rows = series.runs == own.runs[0]
        for column in range(len(scales)):
            spline = _smoothed(own, column, noise.deviations[rows, column], series.moment)
            states[rows, :, column] = splev(times[rows], spline, ext=3)
            if has_velocity:
                states[rows, :, 1] = splev(times[rows], spline, der=1)
    if has_velocity:
        speed = np.sqrt(np.mean(states[:, :, 1] ** 2)) or 1.0
        states[:, :, 1] /= speed
        mesh, scales = mesh._replace(series=series.with_velocity()), scales * [1, speed]
    path = Path(mesh, scales, states[:, 0], states[:-1, 1:])
    moves = np.abs(np.diff(path.nodes, axis=0, append=path.nodes[-1:]))
    moves[:-1] *= np.where(mesh.is_joined, series.mean_step / mesh.lengths, 0)[:, None]
    least = np.maximum(np.median(moves, axis=0), _LEAST_ACTIVITY * moves.max(axis=0))
    drifts = np.median(activity := np.hypot(moves, least.clip(RESOLUTION)), axis=0)
    noise = Noise(
        np.resize(noise.sizes, len(scales)), noise.floor, path.nodes, drifts, activity / drifts
    )
    drifts[0] *= not has_velocity  # the rate of a position is its velocity, exactly
    return path, noise
