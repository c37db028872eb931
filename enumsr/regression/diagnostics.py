"""Whether a fit has left structure in its residual."""

import math

import numpy as np
import scipy  # which imports its slow `spatial` on first use
from scipy.special import fdtrc, ndtri

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.weighted import norm

FEWEST_ROWS_TO_TEST = 20
_STRUCTURE_SIGMAS = 3.5
_END_SIGMAS = 4.0  # of the mean residual at an end of the range, over any number of rows
_RUN_FALSE_ALARMS = 2e-3  # the share of tables whose noise gives a run at an end
_LACK_OF_FIT = 1e-4  # a p-value
_MOST_NEIGHBOURS = 4096


def columns_with_structure(
    tree: Node, observations: Observations, likelihood: Likelihood
) -> list[int]:
    """Return the columns along which residuals agree more than chance allows.

    That is with their neighbours, or among themselves at an end of the range.
    """
    rows = _in_random_order(observations)  # which keeps ties from faking a trend
    residual = likelihood.standardised(rows, evaluate(tree, rows.columns))
    orders = np.argsort(rows.columns, axis=1, kind="stable")
    if likelihood.is_for_counts:  # whose ranks and signs follow the mean, even if that is right
        scores = residual
        sigmas = [_agreement(scores[order[1:]], scores[order[:-1]]) for order in orders]
    else:  # ranks keep a few outliers from hiding a trend
        ranks = np.argsort(np.argsort(residual, kind="stable"))
        scores = ndtri((ranks + 0.5) / len(ranks))
        sigmas = [
            scores[order[1:]] @ scores[order[:-1]] / math.sqrt(len(ranks)) for order in orders
        ]
    if max(sigmas) > _STRUCTURE_SIGMAS:
        return [int(np.argmax(sigmas))]
    used = columns_used(tree)
    for column in () if likelihood.is_for_counts else used:
        if any(_begins_off(scores[orders[column]][::way], 2 * len(used)) for way in (1, -1)):
            return [column]
    # No single column shows it, so compare nearest neighbours in all the formula's columns.
    if len(used) < 2:
        return []
    places = np.argsort(orders[used], axis=1).T[:_MOST_NEIGHBOURS]
    nearest = scipy.spatial.KDTree(places).query(places, 2)[1][:, 1]
    pairs = np.unique(np.sort([np.arange(len(places)), nearest], axis=0), axis=1)
    return used if _agreement(*scores[pairs]) > _STRUCTURE_SIGMAS else []


def lacks_fit(tree: Node, rank: int, rows: Observations, likelihood: Likelihood) -> bool:
    """Return whether a fit misses its replicates' means by more than they scatter: an F-test."""
    if likelihood.is_for_counts or len(rows.target) > _MOST_NEIGHBOURS:
        return False
    setting = np.unique(rows.columns, axis=1, return_inverse=True)[1].ravel()
    between, within = int(setting.max()) + 1 - rank, round(rows.weights.sum()) - setting.max() - 1
    if between < 1 or within < 2:
        return False
    prediction = evaluate(tree, rows.columns)
    residual = likelihood.standardised(rows, prediction)
    means = (np.bincount(setting, rows.weights * residual) / np.bincount(setting, rows.weights))[
        setting
    ]
    roots = np.sqrt(rows.weights)
    scatter = norm(roots * (residual - means)) / math.sqrt(within)
    if rows.steps is not None:  # replicates may agree only by rounding
        scatter = max(scatter, float(np.max(rows.steps / likelihood.spread(rows, prediction))) / 3)
    ratio = norm(roots * means) / math.sqrt(between) / (scatter or math.inf)
    return bool(fdtrc(between, within, ratio**2) < _LACK_OF_FIT)


def _in_random_order(rows: Observations) -> Observations:
    """Return the rows shuffled, with each replicate as a row of its own."""
    indices = np.arange(len(rows.target))
    has_replicates = round(rows.weights.sum()) > len(indices)
    if has_replicates and rows.copies is not None and rows.rows < 10**6:
        indices = np.repeat(indices, rows.copies // np.gcd.reduce(rows.copies))
    return rows.take(np.random.default_rng(0).permutation(indices))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the sum of the pairs' products, in standard errors."""
    return float(first @ second) / (norm(first * second) or 1.0)


def _begins_off(scores: np.ndarray, ends: int) -> bool:
    """Return whether normal scores begin with a long run of one sign, or a mean far from zero."""
    run = np.argmax(np.sign(scores) != np.sign(scores[0]))
    sums = np.cumsum(scores) / np.sqrt(np.arange(1, len(scores) + 1))
    is_far = np.abs(sums[2:]).max() > _END_SIGMAS + 0.25 * math.log(ends / 2)
    return bool(is_far or ends * 2.0 ** (1 - run) < _RUN_FALSE_ALARMS)
