"""One variable as it was recorded: exact values, counts, classes and censored values."""

from typing import NamedTuple

import numpy as np

_GROUPS, _OPEN_GROUPS = 3000, 100  # of neighbouring values, which stand in for a long sample
_MOST_FILLED = 20_000


class Record(NamedTuple):
    """Distinct entries, the exact ones first. Any other is only known to lie in an interval.

    The intervals of a discrete variable end halfway between whole numbers.
    """

    low: np.ndarray
    high: np.ndarray  # equal to `low` for an exact value
    weights: np.ndarray  # they sum to the effective number of rows
    squares: np.ndarray  # of the weights of each entry's rows, summed
    is_discrete: bool = False

    @classmethod
    def of(
        cls,
        low: np.ndarray,
        high: np.ndarray,
        weights: np.ndarray,
        squares: np.ndarray,
        is_discrete: bool = False,
    ) -> "Record":
        """Return the record of these rows, with equal ones merged."""
        order = np.lexsort([weights, high, low, low < high])
        order = order[weights[order] > 0]
        low, high = low[order], high[order]
        starts = np.flatnonzero(np.r_[True, (low[1:] != low[:-1]) | (high[1:] != high[:-1])])
        sums = (np.add.reduceat(part[order], starts) for part in (weights, squares))
        return cls(low[starts], high[starts], next(sums), next(sums), is_discrete)

    @classmethod
    def of_values(cls, values: np.ndarray, weights: np.ndarray) -> "Record":
        """Return the record of exact values of a continuous variable."""
        return cls.of(values, values, weights, weights**2)

    @property
    def total(self) -> float:
        """Return the effective number of rows."""
        return float(self.weights.sum())

    @property
    def exact(self) -> "Record":
        """Return the entries that are exact values."""
        return self.take(self.low == self.high)

    @property
    def intervals(self) -> "Record":
        """Return the entries that are intervals."""
        return self.take(self.low < self.high)

    @property
    def ends(self) -> np.ndarray:
        """Return the intervals' distinct finite ends."""
        ends = np.unique(self.intervals[:2])
        return ends[np.isfinite(ends)]

    def take(self, kept: np.ndarray) -> "Record":
        """Return the marked entries."""
        low, high, weights, squares = (part[kept] for part in self[:4])
        return Record(low, high, weights, squares, self.is_discrete)

    def measured(self, origin: float = 0.0, unit: float = 1.0) -> "Record":
        """Return the record from another origin, and in another unit."""
        return self._replace(low=(self.low - origin) / unit, high=(self.high - origin) / unit)

    def compact(self) -> "Record":
        """Return the record with runs of values so narrow that a log density is straight on each.

        Censored values form such runs too.
        """
        is_exact, is_censored = self.low == self.high, self.high == np.inf
        values, *sums = _grouped(self.take(is_exact), np.inf if self.is_discrete else _GROUPS)
        limits, *more = _grouped(
            self.take(is_censored), np.inf if self.is_discrete else _OPEN_GROUPS
        )
        others = self.take(~is_exact & ~is_censored)
        parts = (values, values, *sums), others[:4], (limits, limits + np.inf, *more)
        low, high, weights, squares = map(np.concatenate, zip(*parts, strict=True))
        return Record(low, high, weights, squares, self.is_discrete)

    def filled(self) -> np.ndarray:
        """Return a sorted sample of a continuous variable that could have given this record.

        It only guides a search and gives starting values. Likelihoods are those of the record.
        """
        count = int(np.clip(self.total, 30, _MOST_FILLED))
        cumulative = np.cumsum(self.weights)
        ranks = (np.arange(count) + 0.5) * self.total / count
        which = np.searchsorted(cumulative, ranks)
        shares = 1 - (cumulative[which] - ranks) / self.weights[which]  # of the way through each
        # An entry of one row would always get its middle, so all are turned by a varying amount.
        shares = (shares + which * (np.sqrt(5) - 1) / 2) % 1 * 0.998 + 0.001
        half = 0.5 * self.is_discrete * (self.low == self.high)
        low, high = (self.low - half)[which], (self.high + half)[which]
        values = np.where(np.isinf(low), high, low)
        closed = np.isfinite(high - low)
        values[closed] += (shares * (high - low))[closed]
        for sign, is_open in ((1, np.isinf(high)), (-1, np.isinf(low))):
            values[is_open] = sign * _beyond(sign * values, is_open, shares[is_open])
        return np.sort(values)

    def survival(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return Kaplan and Meier's estimate: places, and the shares from each on and beyond it."""
        order = np.lexsort([self.high, np.where(np.isinf(self.high), self.low, self.high)])
        high, weights = self.high[order], self.weights[order]
        at_risk, is_seen = np.cumsum(weights[::-1])[::-1], np.isfinite(high)
        beyond = np.cumprod(1 - weights * is_seen / at_risk)
        return high[is_seen], np.r_[1, beyond[:-1]][is_seen], beyond[is_seen]


def _beyond(values: np.ndarray, is_censored: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return these quantiles beyond each censored value, by the Nelson-Aalen hazard of the rest."""
    order = np.lexsort([is_censored, values])
    hazard = np.cumsum(~is_censored[order] / np.arange(len(values), 0, -1))
    # Past the last value, the hazard stays at its mean over the upper half of the values.
    ordered, middle = values[order], min(np.searchsorted(hazard, hazard[-1] / 2), len(values) - 2)
    scale = (ordered[-1] - ordered[middle] or np.ptp(values)) / max(hazard[-1] / 2, 0.1)
    places, hazard = np.r_[ordered, ordered[-1] + 10 * scale], np.r_[hazard, hazard[-1] + 10]
    reached = np.interp(values[is_censored], places, hazard) - np.log1p(-shares)
    return np.maximum(np.interp(reached, hazard, places), values[is_censored])


def _grouped(record: Record, groups: float) -> tuple[np.ndarray, ...]:
    """Return the mean lower ends, and the sums of the weights and squares, of short runs."""
    values, rows = record.low, len(record.low)
    if rows <= 2 * groups:
        return values, record.weights, record.squares
    count = int(groups)
    ranks = np.geomspace(1, rows - 1, count // 5).astype(int)
    gaps = np.argpartition(np.diff(values), -count // 10)[-count // 10 :] + 1
    even = np.searchsorted(values, np.linspace(values[0], values[-1], count // 6))
    starts = np.unique(np.r_[np.arange(0, rows, rows // count), ranks, rows - ranks, gaps, even])
    totals = np.add.reduceat(record.weights, starts)
    means = np.add.reduceat(record.weights * values, starts) / totals
    return means.clip(values[0], values[-1]), totals, np.add.reduceat(record.squares, starts)


def between(masses: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the sums of masses[..., first:last], each taken from the tail that it lies in.

    Tails are judged by the first row, which must not be negative. A sum that runs through the
    bulk would lose a small mass to rounding.
    """
    zero = np.zeros((*masses.shape[:-1], 1))
    below = np.concatenate([zero, masses.cumsum(-1)], -1)
    above = np.concatenate([masses[..., ::-1].cumsum(-1)[..., ::-1], zero], -1)
    shape = (*masses.shape[:-1], np.shape(first)[-1])
    (below_first, below_last), (above_first, above_last) = (
        [np.take_along_axis(sums, np.broadcast_to(end, shape), -1) for end in (first, last)]
        for sums in (below, above)
    )
    is_low = np.atleast_2d(below_last < above_first)[0]
    return np.where(is_low, below_last - below_first, above_first - above_last)
