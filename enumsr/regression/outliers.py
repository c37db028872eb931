"""Rows that lie far from a fit, and from their neighbours too."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import stdtrit

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.likelihoods import Likelihood, Observations, Robust
from enumsr.regression.result import Outlier
from enumsr.selection.assessment import Assessment, Assessor

_FEWEST_ROWS, _REFITTED_ROWS = 12, 4096
_REFITTED = 8  # formulas
_SUSPECT, _LEAST_SIGMAS = 3.5, 5.0  # standard deviations: to look closer, and to report a row
_FALSE_ALARMS = 1e-3  # the share of tables with normal noise
_NEIGHBOURS = 10
_MOST_LISTED = 1000


def _typical(residual: np.ndarray) -> np.ndarray:
    """Return a normal's standard deviation, from the median along the last axis."""
    return np.asarray(1.4826 * np.median(np.abs(residual), axis=-1))


def find_outliers(
    ranking: list[Assessment], rows: Observations, likelihood: Likelihood
) -> list[Outlier]:
    """Return the rows that lie far from the best robust fit, the worst first.

    Gross outliers may have spoilt the choice, so the runners-up get a robust fit too.
    """
    best = ranking[0]
    count, tree = len(rows.target), (best.unsnapped or best).tree
    spare = count - tree.unknowns
    if best.exact or best.matches_digits or spare < _FEWEST_ROWS or likelihood.is_for_counts:
        return []
    expected = evaluate(tree, rows.columns)
    spread = likelihood.spread(rows, expected) / np.sqrt(rows.weights)
    residual = (rows.target - expected) / spread
    if np.abs(residual).max() < _SUSPECT * _typical(residual):
        return []
    robust = Assessor(rows.thinned(_REFITTED_ROWS), Robust(likelihood.noise_floor))
    refits = filter(None, [robust((fit.unsnapped or fit).tree) for fit in ranking[:_REFITTED]])
    if refitted := min(refits, key=lambda fit: fit.description_length, default=None):
        expected = evaluate(refitted.tree, rows.columns)
        residual = (rows.target - expected) / spread
    # A median says about as much of the noise as a mean square of 37% of the rows.
    sigmas = max(-stdtrit(0.37 * spare, _FALSE_ALARMS / 2 / count), _LEAST_SIGMAS)
    floor = 1e-9 * np.abs(rows.target).max() if rows.steps is None else rows.steps
    far = np.flatnonzero(np.abs(residual) > np.maximum(sigmas * _typical(residual), floor / spread))
    far = far[np.argsort(-np.abs(residual[far]), kind="stable")][:_MOST_LISTED]
    if len(far):  # where neighbours miss as well, the formula or the noise model is at fault
        places = rows.columns[columns_used(tree) or slice(None)].T
        places = places / np.ptp(places, axis=0).clip(1e-300)
        nearest = KDTree(places).query(places[far], _NEIGHBOURS)[1]
        far = far[np.abs(residual[far]) > _LEAST_SIGMAS * _typical(residual[nearest])]
    labels = np.arange(count) if rows.labels is None else rows.labels
    return [Outlier(int(labels[row]), float(rows.target[row]), float(expected[row])) for row in far]
