"""Neyman's smooth test of fit, which allows for the parameters that were fitted.

If a distribution is right, its cdf at the values is uniform, and Legendre polynomials of that cdf
average zero. Fitting removes the part of each polynomial that the parameters' scores explain, so
only the rest is tested. That is a score test, and its statistic is χ².
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from enumsr.density.distribution.marginal import Marginal, without_margins
from enumsr.density.model import Density, before_snapping
from enumsr.density.record import Record, between

_MOST_DEGREE = 24
_LEAST_VARIANCE = 0.15  # of a polynomial's, which must be left for it to be tested
_REJECTED = 0.01


@dataclass(frozen=True)
class Goodness:
    """The test's result."""

    chi2: float
    freedom: int
    p_value: float

    @property
    def adequate(self) -> bool:
        """Return whether the sample shows no clear departure from the formula."""
        return self.p_value >= _REJECTED


@np.errstate(all="ignore")
def goodness_of_fit(density: Density, record: Record) -> Goodness | None:
    """Return the test of a density of one column, or None if the record allows none."""
    density, record = before_snapping(density), record.compact()
    marginal = Marginal(without_margins(density), 0, record.ends)
    exact, intervals = record.exact, record.intervals
    matter = marginal.masses > 1e-15
    places, masses, scores = marginal.places[matter], marginal.masses[matter], marginal.scores()
    seen = record.total - record.weights[np.isinf(record.high)].sum()
    degree = min(round(1 + seen**0.33 + len(scores) / 2), _MOST_DEGREE)

    def polynomials(x: np.ndarray) -> np.ndarray:
        values = np.polynomial.legendre.legvander(2 * marginal.tails(x)[0] - 1, degree)[:, 1:]
        return np.asarray((values * np.sqrt(2 * np.arange(1, degree + 1) + 1)).T)

    features = np.vstack([polynomials(places), scores[:, matter]])
    means = features @ masses
    features -= means[:, None]
    first, last = np.searchsorted(places, intervals.low), np.searchsorted(places, intervals.high)
    sums = between(np.vstack([masses, features * masses]), first, last)
    in_intervals = np.nan_to_num(sums[1:] / sums[0], posinf=0, neginf=0)
    totals = in_intervals @ intervals.weights
    if len(exact.low):
        at_values = np.vstack([polynomials(exact.low), marginal.scores_at(exact.low)])
        totals += (at_values - means[:, None]) @ exact.weights
    # Censoring at one last place is a class like any other.
    is_censored = np.isinf(record.high) & (not _is_partition(record))
    if not _is_partition(record.take(~is_censored)):
        return None
    is_open = is_censored[record.low < record.high]
    for index in np.flatnonzero(~is_open):
        features[:, first[index] : last[index]] = in_intervals[:, [index]]
    watched = np.full(len(places), record.total)  # rows, if all lived that long
    if is_open.any():
        # Each place then counts by how it differs from all later ones, as in a martingale.
        beyond = np.cumsum(masses[::-1])[::-1]
        features -= np.cumsum((features * masses)[:, ::-1], axis=1)[:, ::-1] / beyond
        lost = intervals.weights[is_open] / sums[0, is_open].clip(1e-300)
        watched -= np.bincount(first[is_open], lost, len(places) + 1)[:-1].cumsum()
    weights = watched.clip(0) * masses
    return _score_test(totals, features * np.sqrt(weights), degree, seen)


def _is_partition(record: Record) -> bool:
    """Return whether no entry lies inside another."""
    order = np.lexsort([record.high, record.low])
    return bool((record.high[order][:-1] <= record.low[order][1:]).all())


def _score_test(totals: np.ndarray, root: np.ndarray, degree: int, rows: float) -> Goodness | None:
    """Return the test of the first `degree` totals, whose covariance is root @ root.T."""
    explained = np.linalg.lstsq(root[degree:].T, root[:degree].T, 1e-6)[0].T
    left = totals[:degree] - explained @ totals[degree:]
    rest = root[:degree] - explained @ root[degree:]
    variances, directions = np.linalg.eigh(rest @ rest.T)
    if not (kept := variances > _LEAST_VARIANCE * rows).any():
        return None
    chi2 = float(np.sum((left @ directions[:, kept]) ** 2 / variances[kept]))
    return Goodness(chi2, int(kept.sum()), float(chdtrc(kept.sum(), chi2)))
