"""Whether a fit has left structure in its residual."""

import math

import numpy as np
from scipy.spatial import KDTree

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations

FEWEST_ROWS_TO_TEST = 20
_STRUCTURE_SIGMAS = 3.5
_MOST_NEIGHBOURS = 4096


def columns_with_structure(
    tree: Node, observations: Observations, likelihood: Likelihood
) -> list[int]:
    """Return the columns along which neighbouring residuals agree more than chance allows."""
    prediction = evaluate(tree, observations.columns)
    residual = (observations.target - prediction) / likelihood.spread(observations, prediction)
    rows = len(residual)
    # Ranks keep a few outliers from hiding a trend; shuffling keeps ties from faking one.
    shuffled = np.random.default_rng(0).permutation(rows)
    ranks = np.argsort(np.argsort(residual[shuffled], kind="stable")) - (rows - 1) / 2
    ranks /= max(float(ranks.std()), 1e-9)
    orders = np.argsort(observations.columns[:, shuffled], axis=1, kind="stable")
    sigmas = [ranks[order[1:]] @ ranks[order[:-1]] / math.sqrt(rows) for order in orders]
    if max(sigmas) > _STRUCTURE_SIGMAS:
        return [int(np.argmax(sigmas))]
    # No single column shows it, so compare nearest neighbours in all the formula's columns.
    used, ranks = columns_used(tree), ranks[:_MOST_NEIGHBOURS]
    if len(used) < 2:
        return []
    places = np.argsort(orders[used], axis=1).T[:_MOST_NEIGHBOURS]
    nearest = KDTree(places).query(places, 2)[1][:, 1]
    pairs = np.unique(np.sort([np.arange(len(places)), nearest], axis=0), axis=1)
    agreement = ranks[pairs[0]] @ ranks[pairs[1]] / math.sqrt(pairs.shape[1])
    return used if agreement > _STRUCTURE_SIGMAS else []
