"""Gross outliers: rows that cost less as mistakes than as noise, and whose neighbours are fine."""

import math

import numpy as np
import scipy  # which imports its slow `spatial` on first use
from scipy.special import chdtrc, gammaln

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Trace
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.linearisation import traces
from enumsr.fitting.weighted import unweighted

_MOST_SHARE = 0.3  # of the rows
_FEWEST_SPARE_ROWS = 5  # beyond the coefficients, that must remain to show the noise
_ANY_OUTLIER_COST = 2.5  # nats. With it, about 1 table in 1,000 of normal noise gets a false one.
_SUSPECT, _GROSS = 3.0, 4.5  # standard deviations: to look closer, and at least for an outlier
_LARGE_SHARE, _FEWEST_TO_FOLLOW, _BINS, _FALSE_ALARMS = 0.02, 6, 5, 1e-3
_NEIGHBOURS, _MOST_COMPARED = 4, 100
_MISFIT_SIGMAS, _MISFIT_SHARE = 2.5, 0.1  # how clearly and how far neighbours miss the same way
_IDLE_EFFECT, _FULL_LEVERAGE = 1e-9, 1 - 1e-12


def robust_deviation(values: np.ndarray) -> float:
    """Return the standard deviation of a normal around 0 with the values' median magnitude."""
    return 1.4826 * float(np.median(np.abs(values)))


def ranks(values: np.ndarray) -> np.ndarray:
    """Return how many of the values are less than each."""
    ordered, result = values[order := np.argsort(values)], np.empty(len(values), int)
    result[order] = np.searchsorted(ordered, ordered)
    return result


def suspects(
    rows: Observations, likelihood: Likelihood, prediction: np.ndarray, parameters: int
) -> np.ndarray:
    """Return a mask of the rows that a fit misses by far more than most."""
    misses = np.abs(_misses(rows, likelihood, prediction))
    most = min(int(_MOST_SHARE * len(misses)), len(misses) - parameters - _FEWEST_SPARE_ROWS)
    if most < 1:
        return np.zeros(len(misses), bool)
    limit = max(_SUSPECT * robust_deviation(misses), np.partition(misses, -most - 1)[-most - 1])
    rounding = 1e-9 * np.abs(rows.target) if rows.steps is None else rows.steps
    return np.asarray((misses > limit) & (np.abs(rows.target - prediction) > rounding))


def confirmed(
    rows: Observations,
    likelihood: Likelihood,
    prediction: np.ndarray,
    suspected: np.ndarray,
    used: list[int],
) -> np.ndarray:
    """Return a mask of the suspects that are outliers. `used` are the formula's columns."""
    if not suspected.any():
        return suspected
    misses = _misses(rows, likelihood, prediction)
    scale = likelihood.assess(rows.take(~suspected), prediction[~suspected]).scale
    spread = scale * likelihood.spread(rows, prediction)
    as_noise = 0.5 * (misses / scale) ** 2 + np.log(math.sqrt(2 * math.pi) * spread)
    gains = as_noise - _mistake_costs(rows, prediction, spread)
    outliers = suspected & (gains > math.log(len(misses) / suspected.sum()))
    outliers &= np.abs(misses) > _GROSS * scale
    # Sorting a long table is slow, and its chance extremes would not pay in any case.
    if not _paying(outliers, gains).any() or _follow_a_column(rows.columns, outliers):
        return np.zeros_like(outliers)
    columns = rows.columns[used or slice(None)]
    outliers &= ~_in_agreement(columns, np.sign(misses) * outliers)
    outliers[outliers] = ~_have_company(columns, misses / scale, outliers)
    return _paying(outliers, gains)


def _paying(marked: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return a mask of the marked rows that gain more as mistakes than it costs to name them."""
    while count := int(marked.sum()):  # the fewer there are, the more it takes to be one
        surplus = gains - math.log(len(gains) / count)
        if (surplus[marked] > 0).all():
            return np.asarray(marked & (surplus[marked].sum() > _ANY_OUTLIER_COST))
        marked = marked & (surplus > 0)
    return marked


def outliers_cost(
    rows: Observations, prediction: np.ndarray, spread: np.ndarray, outliers: np.ndarray
) -> float:
    """Return the nats that it takes to say which rows are outliers, and to state their values."""
    if not (count := int(outliers.sum())):
        return 0.0
    which = gammaln(len(outliers) + 1) - gammaln(count + 1) - gammaln(len(outliers) - count + 1)
    values = rows.weights[outliers] @ _mistake_costs(rows, prediction, spread)[outliers]
    return float(_ANY_OUTLIER_COST + math.log(count * (count + 1)) + which + values)


@np.errstate(all="ignore")
def rests_on_one_row(tree: Node, columns: np.ndarray) -> bool:
    """Return whether a formula could match some row whatever its value, as its leverage is 1."""

    def relative_effects(traced: Trace) -> np.ndarray:
        """Return them as shares of each row's size, so that the largest rows do not decide."""
        effects = traced.jacobian * traced.values[traced.coefficients]
        return np.nan_to_num(effects / np.abs([*effects, traced.values[-1]]).max(axis=0))

    effects = np.hstack([relative_effects(part) for _, part in traces(tree, unweighted(columns))])
    _, sizes, directions = np.linalg.svd(effects, full_matrices=False)
    leverages = np.sum(directions[sizes > _IDLE_EFFECT] ** 2, axis=0)
    return bool(leverages.max() > _FULL_LEVERAGE)


def _misses(rows: Observations, likelihood: Likelihood, prediction: np.ndarray) -> np.ndarray:
    return np.nan_to_num(likelihood.standardised(rows, prediction), nan=np.inf)


def _mistake_costs(rows: Observations, prediction: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return each row's cost under a Cauchy distribution as wide as the target or the noise."""
    width = np.maximum(robust_deviation(rows.target - np.median(rows.target)), spread)
    distance = np.hypot(width, rows.target - prediction)
    return np.asarray(math.log(math.pi) + 2 * np.log(distance) - np.log(width))


def _follow_a_column(columns: np.ndarray, marked: np.ndarray) -> bool:
    """Return whether many rows are marked, and a column says which.

    Mistakes strike at random, so those rows are rather the effect that is sought.
    """
    if (count := int(marked.sum())) < max(_LARGE_SHARE * len(marked), _FEWEST_TO_FOLLOW):
        return False
    for column in columns:
        edges = np.unique(np.quantile(column, np.linspace(0, 1, _BINS, endpoint=False)))
        bins = np.searchsorted(edges, column, "right") - 1
        sizes, share = np.bincount(bins).clip(1), count / len(marked)
        misses = np.bincount(bins, marked) - share * np.bincount(bins)
        chi_squared = np.sum(misses**2 / sizes) / (share * (1 - share))
        if chdtrc(max(len(edges) - 1, 1), chi_squared) < _FALSE_ALARMS / len(columns):
            return True
    return False


def _in_agreement(columns: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return a mask of the rows with a sign that is no accident. Most rows have the sign 0.

    It is shared by all replicates of a setting, or by two rows or more that end a column's range.
    """
    agreeing = np.zeros(len(signs), bool)
    for row in np.flatnonzero(signs)[:_MOST_COMPARED]:
        replicates = (columns == columns[:, [row]]).all(axis=0)
        agreeing[row] = replicates.sum() > 1 and (signs[replicates] == signs[row]).all()
    for column in columns:
        order = np.argsort(column, kind="stable")
        for from_end in (order, order[::-1]):
            run = np.argmax(signs[from_end] != signs[from_end[0]])
            ends_range = run > 1 and column[from_end[run]] != column[from_end[0]]
            agreeing[from_end[:run]] |= bool(ends_range and signs[from_end[0]])
    return agreeing


def _have_company(columns: np.ndarray, sigmas: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return whether each asked row's neighbours miss the same way, so that the formula errs."""
    places = np.transpose([*map(ranks, columns)])
    nearest = scipy.spatial.KDTree(places).query(places[asked], _NEIGHBOURS + 1)[1]
    is_itself = nearest == np.flatnonzero(asked)[:, None]
    nearest = np.take_along_axis(nearest, is_itself.argsort(axis=1, kind="stable"), 1)[:, :-1]
    clipped, signs = sigmas.clip(-_SUSPECT, _SUSPECT), np.sign(sigmas[asked])
    agreement = signs * (clipped[nearest].mean(axis=1) - clipped.mean())
    is_clear = agreement > _MISFIT_SIGMAS * clipped.std() / math.sqrt(_NEIGHBOURS)
    is_far = np.median(sigmas[nearest], axis=1) / sigmas[asked] > _MISFIT_SHARE
    return np.asarray(is_clear & is_far)
