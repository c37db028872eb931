"""Kernel density estimates: the baseline for a formula, and the source of level sets.

KDEpy and scipy.stats take longer to import than one variable takes to fit, so it does without.
"""

import itertools

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from enumsr.density.integration.rule import LogDensity
from enumsr.density.sample import robust_scale

MOST_GRID_DIMENSIONS = 3
_GRID_SIDES = {1: 16_384, 2: 512, 3: 80}
_REACH = 4.0  # bandwidths
_BANDWIDTH_FACTORS = 2.0 ** np.arange(1, -8, -0.5)  # on Scott's rule
_TUNING_ROWS = 20_000


class GridKde:
    """FFTKDE on a grid, reflected at finite bounds. Bandwidths are in standard deviations."""

    def __init__(
        self, points: np.ndarray, bandwidth: float, low: np.ndarray, high: np.ndarray
    ) -> None:
        spread = robust_scale(points)[1]
        sides = _GRID_SIDES[len(points)]
        # FFTKDE is silently unnormalised if a step exceeds the bandwidth. So far tails are cut
        # off, and if that is not enough the bandwidth grows.
        tail = max(0.002, 3 / points.shape[1])
        inner = np.quantile(points, [tail, 1 - tail], axis=1)
        room = np.maximum(sides * bandwidth * spread - (inner[1] - inner[0]), 0) / 3
        first = np.maximum(points.min(axis=1), inner[0] - room)
        last = np.minimum(points.max(axis=1), inner[1] + room)
        narrowest = float(np.max((last - first) / spread)) / (sides - 2 * _REACH)
        self.widths = max(bandwidth, narrowest) * spread
        self.first, last = first - _REACH * self.widths, last + _REACH * self.widths
        counts = np.minimum(sides, 3 * (last - self.first) / self.widths).astype(int)
        self.steps = (last - self.first) / (counts - 1)
        cells = np.indices(counts).reshape(len(counts), -1).T  # stay even at any origin
        self.nodes = (self.first + cells * self.steps).T
        mirrored = _reflected(points, low, high, _REACH * self.widths).T
        margin = self.steps / 100  # the grid must strictly enclose the data
        kept = mirrored[((self.first + margin < mirrored) & (mirrored < last - margin)).all(axis=1)]
        values = _smoothed((kept - self.first) / self.widths, cells * (self.steps / self.widths))
        self.values = values.reshape(counts) * len(kept) / points.shape[1] / self.widths.prod()
        self._floor = 1 / (points.shape[1] * np.ptp(points, axis=1).prod())

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return the density, interpolated between the grid's nodes."""
        places = (points - self.first[:, None]) / self.steps[:, None]
        return np.asarray(map_coordinates(self.values, places, order=1))

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        """Return the log density, with one row spread evenly, so that a lone point costs little."""
        return np.asarray(np.log(self.density(points) + self._floor))


def _smoothed(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the KDE of bandwidth 1 on an even grid from zero. Both are (points, variables)."""
    if grid.shape[1] > 1:
        from KDEpy import FFTKDE

        return np.asarray(FFTKDE(bw=1).fit(points).evaluate(grid).clip(0))
    step, cells = grid[1, 0], len(grid)
    below, beyond = np.divmod(points[:, 0] / step, 1)
    counts = np.bincount(np.r_[below, below + 1].astype(int), np.r_[1 - beyond, beyond], cells)
    return np.asarray(
        gaussian_filter1d(counts[:cells], 1 / step, mode="constant") / (step * len(points))
    )


def _reflected(
    points: np.ndarray, low: np.ndarray, high: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Return the points, and the mirror images of those within `reach` of a bound."""
    for axis, bounds in itertools.product(range(len(points)), (low, high)):
        images = points[:, np.abs(points[axis] - bounds[axis]) < reach[axis]]
        images[axis] = 2 * bounds[axis] - images[axis]
        points = np.hstack([points, images])
    return points


def _estimate(
    points: np.ndarray, bandwidth: float, low: np.ndarray, high: np.ndarray
) -> LogDensity:
    spread = robust_scale(points)[1]  # keeps products of the columns' scales representable
    scaled = points / spread[:, None]
    if len(points) <= MOST_GRID_DIMENSIONS:
        logpdf = GridKde(scaled, bandwidth, low / spread, high / spread).logpdf
    else:
        from scipy.stats import gaussian_kde

        logpdf = gaussian_kde(scaled, bandwidth).logpdf
    return lambda query: logpdf(query / spread[:, None]) - np.log(spread).sum()


def tuned_kde(
    points: np.ndarray, low: np.ndarray, high: np.ndarray, bandwidth: float | None = None
) -> tuple[LogDensity, float]:
    """Return a KDE's log density and bandwidth: by default, the best on rows set aside."""
    if bandwidth is None:
        dimensions, rows = points.shape
        aside = min(rows // 3, 5000 if dimensions <= MOST_GRID_DIMENSIONS else 400)
        rest = points[:, aside : aside + _TUNING_ROWS]
        scores: list[float] = []
        for factor in _BANDWIDTH_FACTORS:
            trial = _estimate(rest, factor * rest.shape[1] ** (-1 / (dimensions + 4)), low, high)
            scores.append(float(trial(points[:, :aside]).mean()))
            # Many narrow modes give a second, higher peak. In more dimensions no KDE resolves them.
            if dimensions > 2 and scores[-1] <= max(scores[:-1], default=-np.inf):
                break
        bandwidth = float(_BANDWIDTH_FACTORS[np.argmax(scores)] * rows ** (-1 / (dimensions + 4)))
    return _estimate(points, bandwidth, low, high), bandwidth
