"""The distribution of one column of a density, and the probability of a box."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from enumsr.density.distribution.tables import CloudTable, LineTable
from enumsr.density.model import Density, Factor, Mixture, Product
from enumsr.density.uncertainty import variations
from enumsr.errors import InputError
from enumsr.expression.evaluation import log_evaluate

_STEP = 1e-3  # standard errors
_SLOPE_REACH = 0.05  # of a probability's logit, on each side
_FAR, _FAR_SHARE = 1e60, 1e-4  # spreads, and the most of a moment that may come from beyond


class Moments(NamedTuple):
    """A distribution's moments. One that does not exist is None."""

    mean: float | None
    sd: float | None
    skewness: float | None
    excess_kurtosis: float | None


def _formulas_of(
    density: Density, column: int, share: float = 1.0
) -> Iterator[tuple[float, Factor]]:
    """Yield the formulas that hold the column, each with its weight."""
    if isinstance(density, Factor):
        if column in density.columns:
            yield share, density
        return
    weights = density.weights if isinstance(density, Mixture) else [1.0] * len(density.parts)
    for part, weight in zip(density.parts, weights, strict=True):
        yield from _formulas_of(part, column, share * weight)


def without_margins(density: Density) -> Density:
    """Return the density cut off at the outermost samples, wherever its edges were estimated."""
    if not isinstance(density, Factor):
        return replace(density, parts=[*map(without_margins, density.parts)])
    if density.margins is None:
        return density
    support, (below, above) = density.support, density.margins
    support = replace(support, low=support.low + below, high=support.high - above)
    return replace(density, support=support, margins=None)


class Marginal:
    """One column's distribution. `places` are sorted quadrature nodes, with these `masses`."""

    @np.errstate(all="ignore")
    def __init__(self, density: Density, column: int, ends: np.ndarray | None = None) -> None:
        self._density, self._column = density, column
        self._weights, self._factors = zip(*_formulas_of(density, column), strict=True)
        self.is_discrete = self._factors[0].is_discrete
        self._tables = [
            LineTable(factor, np.empty(0) if ends is None else ends)
            if len(factor.columns) == 1
            else CloudTable(factor, factor.columns.index(column))
            for factor in self._factors
        ]
        places = np.concatenate([table.places for table in self._tables])
        logs = [np.log(w) + t.log_masses for w, t in zip(self._weights, self._tables, strict=True)]
        self._order = np.argsort(places, kind="stable")
        self.places, self._log_masses = places[self._order], np.concatenate(logs)[self._order]
        self.masses = np.exp(self._log_masses)
        axes = [factor.columns.index(column) for factor in self._factors]
        bounds = [
            np.array([factor.support.low, factor.support.high])[:, axis] + factor.origin[axis]
            for factor, axis in zip(self._factors, axes, strict=True)
        ]
        self.low, self.high = float(np.min(bounds)), float(np.max(bounds))
        if self.is_discrete:
            self.low, self.high = float(np.ceil(self.low)), float(np.floor(self.high))

    @np.errstate(all="ignore")
    def tails(self, x: np.ndarray) -> np.ndarray:
        """Return the probabilities below and above each x, with a whole number's spread out."""
        parts = zip(self._weights, self._tables, strict=True)
        tails = np.sum([weight * table.tails(np.nan_to_num(x)) for weight, table in parts], axis=0)
        # The larger of the two has lost the digits that the smaller keeps.
        tails = np.where(tails[::-1] < tails, 1 - tails[::-1], tails)
        return np.where(np.isnan(x), np.nan, tails)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Return the probability of a value up to and including each x."""
        return np.asarray(self.tails(np.floor(x) + 0.5 if self.is_discrete else x)[0])

    def sf(self, x: np.ndarray) -> np.ndarray:
        """Return the probability of a value above each x."""
        return np.asarray(self.tails(np.floor(x) + 0.5 if self.is_discrete else x)[1])

    def between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the probability of each interval, with ends as in a `Record`."""
        (below_low, above_low), (below_high, above_high) = self.tails(low), self.tails(high)
        return np.where(below_high < above_low, below_high - below_low, above_low - above_high)

    def ppf(self, shares: np.ndarray) -> np.ndarray:
        """Return the least values at which the cdf reaches these shares."""
        return self._quantiles(_checked(shares), 1 - shares)

    def isf(self, shares: np.ndarray) -> np.ndarray:
        """Return the least values that only these shares exceed."""
        return self._quantiles(1 - _checked(shares), shares)

    def _quantiles(self, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        roots = self.smooth_quantiles(below, above)
        if self.is_discrete:  # rounding must not push a share that a value just reaches past it
            roots = np.ceil(roots - 0.5 - 1e-9).clip(self.low, self.high) + 0.0
        return np.where(below == 0, self.low, np.where(above == 0, self.high, roots))

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        breaks = np.unique(np.concatenate([table.breaks for table in self._tables]))
        return breaks, self.tails(breaks)

    @np.errstate(all="ignore")
    def smooth_quantiles(self, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        """Return where `tails` takes these values, going by the smaller of each two."""
        from scipy.optimize.elementwise import find_root  # slow to import

        def excess(x: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
            under, over = self.tails(x)
            return np.where(below < above, under / below - 1, 1 - over / above)

        breaks, (under, over) = self._grid
        after = np.where(
            below < above, np.searchsorted(under, below), np.searchsorted(-over, -above)
        )
        low, high = (breaks[(after + step).clip(0, len(breaks) - 1)] for step in (-2, 1))
        tolerances = {"fatol": 1e-14, "xatol": 0.0}
        root = find_root(excess, (low, high), args=(below, above), tolerances=tolerances)
        return np.where(np.isfinite(root.x), root.x, np.where(below < above, low, high))

    @cached_property
    def scale(self) -> tuple[float, float]:
        """Return the median, and half the width of the central two thirds."""
        low, middle, high = self._rough_quantiles(np.array([-1.6, 0, 1.6])).tolist()
        return middle, max((high - low) / 2, 0.5 * self.is_discrete)

    @property
    def digits(self) -> int:
        """Return the digits that state a central value to a thousandth of the spread."""
        middle, spread = self.scale
        return min(4 + int(math.log10(max(abs(middle) / spread, 1))), 16)

    @cached_property
    def _logits(self) -> np.ndarray:
        """Return the logit of the probability below each place, half of its own included."""
        below, above = self.masses.cumsum(), self.masses[::-1].cumsum()[::-1]
        return np.asarray(
            np.log(below - self.masses / 2 + 1e-300) - np.log(above - self.masses / 2 + 1e-300)
        )

    def _rough_quantiles(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(logits, self._logits, self.places))

    @np.errstate(all="ignore")
    def scores_at(self, x: np.ndarray) -> np.ndarray:
        """Return the change in a one-column log density by each independent error, at each x."""
        moved = [other.log_density(x[None]) for other in variations(self._density, _STEP)]
        return _slopes(np.reshape(moved, (-1, len(x))) - self._density.log_density(x[None]))

    @np.errstate(all="ignore")
    def scores(self) -> np.ndarray:
        """Return the change in the log of each place's mass by each independent error."""
        changes = []
        logs = [
            log_evaluate(f.tree, t.nodes) for f, t in zip(self._factors, self._tables, strict=True)
        ]
        for other in variations(self._density, _STEP):
            parts = []
            for index, (weight, factor) in enumerate(_formulas_of(other, self._column)):
                is_same = factor is self._factors[index]
                moved = (
                    logs[index] if is_same else log_evaluate(factor.tree, self._tables[index].nodes)
                )
                parts.append(moved - logs[index] + math.log(weight / self._weights[index]))
            changes.append(np.concatenate(parts)[self._order])
        return _slopes(np.reshape(changes, (-1, len(self.places))))

    @np.errstate(all="ignore")
    def quantile_errors(self, shares: np.ndarray) -> np.ndarray:
        """Return the standard error of each quantile, by the delta method."""
        logits, scores = np.log(shares) - np.log1p(-shares), self.scores()
        scores = (scores - (scores @ self.masses)[:, None]) * self.masses
        below = scores.cumsum(axis=1) - scores / 2
        above = scores[:, ::-1].cumsum(axis=1)[:, ::-1] - scores / 2
        changes = np.linalg.norm(np.where(self._logits < 0, below, above), axis=0)
        in_logits = np.interp(logits, self._logits, changes * (2 + 2 * np.cosh(self._logits)))
        widths = self._rough_quantiles(logits + _SLOPE_REACH) - self._rough_quantiles(
            logits - _SLOPE_REACH
        )
        errors = in_logits * widths / (2 * _SLOPE_REACH)
        if all(factor.margins is None for factor in self._factors):
            return np.asarray(errors)
        # The true edges lie anywhere in their margins.
        inner = Marginal(without_margins(self._density), self._column)
        shifts = inner.ppf(shares) - self.ppf(shares)
        return np.asarray(np.hypot(errors, shifts / math.sqrt(3)))

    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        """Return the mean, the standard deviation, the skewness and the excess kurtosis."""
        middle, spread = self.scale
        z, found = (self.places - middle) / spread, []
        for order in range(1, 5):
            terms = np.exp(self._log_masses + order * np.log(np.abs(z)))
            if not terms[np.abs(z) > _FAR].sum() < _FAR_SHARE * terms.sum() < np.inf:
                break
            found.append(float(terms @ np.sign(z) ** order))
            z = z - found[0] * (order == 1)
        mean, variance, third, fourth = [*found, *[math.nan] * (4 - len(found))]
        values = middle + spread * mean, spread * variance**0.5, third / variance**1.5
        return Moments(*[None if math.isnan(v) else v for v in (*values, fourth / variance**2 - 3)])


def _slopes(log_ratios: np.ndarray) -> np.ndarray:
    """Return relative changes for each standard error. Past a moved edge, all density is lost."""
    ratios = np.exp(np.where(np.isnan(log_ratios), -np.inf, log_ratios).clip(max=0.7))
    return np.asarray((ratios - 1) / _STEP)


def _checked(shares: np.ndarray) -> np.ndarray:
    if len(wrong := shares[~((shares >= 0) & (shares <= 1))]):
        raise InputError(f"a quantile's level lies between 0 and 1, such as 0.99, not {wrong[0]:g}")
    return shares


@np.errstate(all="ignore")
def box_probability(density: Density, low: np.ndarray, high: np.ndarray) -> float:
    """Return the probability that each column lies between its `low` and `high`, both included."""
    if not isinstance(density, Factor):
        parts = [box_probability(part, low, high) for part in density.parts]
        return (
            math.prod(parts)
            if isinstance(density, Product)
            else float(np.dot(parts, density.weights))
        )
    low, high = low[density.columns], high[density.columns]
    if len(density.columns) == 1:
        if density.is_discrete:
            low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
        return float(Marginal(density, density.columns[0]).between(low, high)[0])
    table = CloudTable(density, 0)
    points = table.nodes.T + density.origin
    return float(np.exp(table.log_masses[((low <= points) & (points <= high)).all(axis=1)]).sum())
