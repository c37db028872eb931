"""The samples: checked, put in a standard order, and with their ties spread out.

Every command imports this module, so slow imports wait until they are needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.density.record import Record
from enumsr.density.recording import FEWEST_ROWS, MOST_LEVELS, effective_weights
from enumsr.errors import InputError

MOST_COLUMNS = 30
_MOST_COPIES = 2_000_000  # counts are written out as rows up to this total
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 10_000
_CHECKED_ROWS = 20_000
_WILD = 100  # spreads from the median


class Sample(NamedTuple):
    """Rows in a fixed shuffled order, so that the first few are a fair subsample."""

    points: np.ndarray  # (variables, rows)
    weights: np.ndarray  # they sum to the effective number of rows
    held_out: np.ndarray  # the rows that the search does not see
    # Of counts, classes or censored values. The points are then only filled in from it.
    record: Record | None = None

    @classmethod
    def filled_in(cls, record: Record) -> "Sample":
        """Return a sample that stands for the record."""
        values = np.random.default_rng(0).permutation(record.filled())
        weights = np.full(len(values), record.total / len(values))
        return cls(values[None], weights, np.zeros(len(values), bool), record)

    @property
    def total(self) -> float:
        """Return the effective number of rows."""
        return float(self.weights.sum())

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """Return the selected rows."""
        return Sample(self.points[:, rows], self.weights[rows], self.held_out[rows])

    @property
    def training(self) -> "Sample":
        """Return the rows that the search sees."""
        return self if self.record else self.take(~self.held_out)

    def in_units(self, sizes: np.ndarray) -> "Sample":
        """Return the sample with each column divided by its unit."""
        record = self.record and self.record.measured(unit=sizes[0])
        return self._replace(points=self.points / sizes[:, None], record=record)

    @property
    def exact_rows(self) -> float:
        """Return how many rows have a density in the likelihood, and not a probability."""
        return self.record.exact.total if self.record else self.total

    def unweighted(self, most: int) -> np.ndarray:
        """Return at most so many points, resampled if their weights differ."""
        if not np.ptp(self.weights):
            return self.points[:, :most]
        count = min(most, round(self.total))
        steps = (np.arange(count) + 0.5) * self.total / count
        return self.points[:, np.searchsorted(np.cumsum(self.weights), steps)]


def robust_scale(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each variable's median, and a spread that is a normal's standard deviation."""
    low, middle, high = np.quantile(points[:, :_CHECKED_ROWS], [0.16, 0.5, 0.84], axis=1)
    return middle, (high - low) / 2


def standardised(points: np.ndarray) -> np.ndarray:
    """Return the points in spreads from their median."""
    middle, spread = robust_scale(points)
    return np.asarray((points - middle[:, None]) / spread[:, None])


def prepare(
    points: np.ndarray, weights: np.ndarray | None, weights_are: str | None, names: Sequence[str]
) -> Sample:
    """Return the rows shuffled, with ties spread out. Refuse those that have no density."""
    if len(points) > MOST_COLUMNS:
        raise InputError(f"there are {len(points)} columns, and the limit is {MOST_COLUMNS}")
    relative = weights_are == "relative"
    points, weights = _counts_as_rows(points, weights, relative)
    total, needed = weights.sum(), max(FEWEST_ROWS, 10 * len(points))
    if total < needed - 1e-6:
        raise InputError(
            f"too few rows: {total:.0f} sample(s), and a density of {len(points)} column(s) "
            f"needs at least {needed}"
            + relative
            * ". If the weights are counts, say --weights-are counts"
        )
    generator = np.random.default_rng(0)
    order = np.argsort(points[0], kind="stable")  # so that the given order does not matter
    if not np.diff(points[0, order]).all():
        order = np.lexsort(np.vstack([weights, points[::-1]]))
    order = order[generator.permutation(len(order))]
    points = points[:, order]
    columns = zip(points, names, strict=True)
    untied = np.array([_without_ties(values, name, generator) for values, name in columns])
    # One wild row, such as a code for missing values, would line up any columns.
    ordinary = (np.abs(standardised(untied[:, :_CHECKED_ROWS])) < _WILD).all(axis=0)
    _check_not_collinear(points[:, :_CHECKED_ROWS][:, ordinary], names)
    held_out = np.arange(len(order)) < min(_HELD_OUT_SHARE * len(order), _MOST_HELD_OUT)
    return Sample(untied, weights[order], held_out)


def _counts_as_rows(
    points: np.ndarray, weights: np.ndarray | None, relative: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row repeated by its count. Other weights are scaled to the effective rows."""
    if weights is not None:
        if relative:
            return points[:, weights > 0], effective_weights(weights[weights > 0])
        shrunk = np.cumsum(weights * min(1, _MOST_COPIES / weights.sum())).round().astype(int)
        points = np.repeat(points, np.diff(shrunk, prepend=0), axis=1)
    return points, np.ones(points.shape[1])


def _without_ties(values: np.ndarray, name: str, generator: np.random.Generator) -> np.ndarray:
    """Return the values with equal ones spread over the interval that they were rounded from."""
    if np.diff(np.sort(values)).all():
        return values
    from scipy.ndimage import median_filter

    levels, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    _check_continuous(levels, counts, name)
    widths = median_filter(np.gradient(levels), 5, mode="mirror")
    # Unless it is as full as its neighbour, an outermost interval is cut in half by an edge.
    inward = np.zeros(len(levels))
    for end, sign in ((0, 1), (-1, -1)):
        inward[end] = 0 if 0.75 < counts[end] / counts[end + sign] < 3 else sign
    extents = 1 - np.abs(inward) / 2
    centres, heights = np.arange(len(levels)) + inward / 4, counts / extents
    # The density in an interval slopes as its neighbours' counts do. Steps would be fitted.
    slopes = np.clip(extents * np.gradient(heights, centres) / heights, -1.9, 1.9)[which]
    # Equal values take evenly spaced quantiles of that linear density, in random order.
    order = np.lexsort([generator.random(len(values)), which])
    ranks = np.argsort(order) - (np.cumsum(counts) - counts)[which]
    quantiles, start = (ranks + 0.5) / counts[which], 1 - slopes / 2
    offsets = 2 * quantiles / (start + np.sqrt(start**2 + 2 * slopes * quantiles)) - 0.5
    offsets = offsets * extents[which] + inward[which] / 4
    offsets[order[[0, -1]]] = 0.0  # so that the density is positive and finite at every level
    return np.asarray(values + np.where(counts[which] > 1, offsets * widths[which], 0.0))


def _check_continuous(levels: np.ndarray, counts: np.ndarray, name: str) -> None:
    if len(levels) <= MOST_LEVELS:
        raise InputError(
            f"column '{name}' is discrete: it has only {len(levels)} distinct value(s), "
            "so it has no density. "
            "Leave it out or, if it stands for classes, give their edges (--bins)"
        )
    neighbours = np.maximum(np.r_[counts[1], counts[:-1]], np.r_[counts[1:], counts[-2]])
    for index in np.flatnonzero((counts > 0.02 * counts.sum() + 10) & (counts > 10 * neighbours)):
        level = f"{levels[index]:.12g}"
        advice = {
            0: f"They may be censored, as below a detection limit. If so, give them as a class "
            f"that ends at {level} (--bins). If they are truly {level}, fit the other rows apart",
            len(levels) - 1: "They may be censored: if the true values are larger, mark them, "
            f"as --censored '{name}={level}' does. To leave them out would bias the fit",
        }.get(int(index), "If it is a code for a missing value, empty those cells")
        raise InputError(
            f"column '{name}' is partly discrete: {counts[index] / counts.sum():.0%} of its values "
            f"are exactly {level}, which no density allows. {advice}"
        )


def _check_not_collinear(points: np.ndarray, names: Sequence[str]) -> None:
    if len(points) < 2:
        return
    from scipy.stats import rankdata

    for table in (points / np.abs(points).max(axis=1, keepdims=True), rankdata(points, axis=1)):
        variances, directions = np.linalg.eigh(np.corrcoef(table))
        if variances[0] < 1e-9:
            tied = [f"'{n}'" for n, v in zip(names, directions[:, 0], strict=True) if abs(v) > 1e-3]
            raise InputError(
                f"the columns {', '.join(tied)} are collinear: one follows from the other(s), "
                "so together they have no density. Leave one out"
            )
