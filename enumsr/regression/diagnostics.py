"""Checks on a fitted formula: poles that no row supports, and structure left in the residual."""

import math

import numpy as np

from enumsr.expression.canonical import split_power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations

_BETWEEN = 2048
_STRUCTURE_SIGMAS = 3.5


def points_between_rows(columns: np.ndarray) -> np.ndarray:
    """Points on lines between pairs of rows. Unlike a box, these respect correlated columns."""
    generator = np.random.default_rng(0)
    first, second = generator.integers(columns.shape[1], size=(2, _BETWEEN))
    share = generator.random(_BETWEEN)
    return share * columns[:, first] + (1 - share) * columns[:, second]


def has_unsupported_pole(tree: Node, observations: Observations, between: np.ndarray) -> bool:
    """Whether a divisor passes through zero among the rows, though the target stays calm there."""
    for node in tree.walk():
        base, exponent = split_power(node)
        if exponent.value >= 0:
            continue
        on_rows = evaluate(base, observations.columns)
        everywhere = np.concatenate([on_rows, evaluate(base, between)])
        if (everywhere < 0).any() and (everywhere > 0).any():
            deviations = np.abs(observations.target - np.median(observations.target))
            # On each side, one of the nearest rows must stand out.
            for side in (on_rows > 0, on_rows < 0):
                nearest = np.argsort(np.abs(on_rows[side]), kind="stable")[:3]
                standing_out = deviations[side][nearest] > 3 * np.median(deviations)
                if standing_out.sum() < min(2, max(1, len(nearest))):
                    return True
    return False


def column_with_structure(
    tree: Node, observations: Observations, likelihood: Likelihood
) -> int | None:
    """The column along which neighbouring residuals agree most, if more than chance allows."""
    prediction = evaluate(tree, observations.columns)
    residual = (observations.target - prediction) / likelihood.spread(observations, prediction)
    rows = len(residual)
    # Ranks keep a few outliers from hiding a trend; shuffling keeps ties from faking one.
    shuffled = np.random.default_rng(0).permutation(rows)
    ranks = np.argsort(np.argsort(residual[shuffled], kind="stable")) - (rows - 1) / 2
    sigmas = []
    for column in observations.columns:
        ordered = ranks[np.argsort(column[shuffled], kind="stable")]
        sigmas.append(math.sqrt(rows) * (ordered[1:] @ ordered[:-1]) / max(float(ranks @ ranks), 1))
    return int(np.argmax(sigmas)) if max(sigmas) > _STRUCTURE_SIGMAS else None
