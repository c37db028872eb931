"""The linear model of all columns, with a normal prior on their effects: ridge regression.

Where many columns matter a little, it has better evidence than any formula that picks a few.
"""

import math

import numpy as np

from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import with_coefficients
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import trace
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.regression.searching import Space
from enumsr.selection.assessment import Assessment, Assessor, estimates_of

_FEWEST_COLUMNS, _MOST_ROWS = 3, 2000  # with more rows, shrinkage gains nothing
_PRIOR_COST = 2.5  # nats, for this model, its level and the width of its prior
_PENALTIES = np.geomspace(1e-4, 10, 26)  # on a column's effect, as a share of its variation
_LEAST_SHRINKAGE = 0.5  # degrees of freedom. With less, the unshrunk model stands for it.


def shrunk_linear_model(leader: Node, assess: Assessor, space: Space) -> Assessment | None:
    """Return the likeliest ridge regression, unless it is nearly least squares or a constant."""
    rows, width = assess.observations, len(assess.observations.columns)
    is_small = _FEWEST_COLUMNS <= width < len(rows.target) - 2 and len(rows.target) <= _MOST_ROWS
    if not is_small or assess.likelihood.is_for_counts or not np.ptp(rows.columns, axis=1).all():
        return None
    line = add(*[multiply(variable(k), coefficient(1.0)) for k in range(width)], coefficient(1.0))
    if not space.holds(line, rows.columns):
        return None
    data, count = assess.rough_rows(leader), float(rows.weights.sum())
    design = trace(line, data).jacobian  # the intercept is last, and has no penalty
    means = design[:-1] @ design[-1] / (design[-1] @ design[-1])
    design[:-1] -= np.outer(means, design[-1])
    lengths, target = normalise_rows(design), data.target * data.weights
    level = float(design[-1] @ target)
    left, singular, right = np.linalg.svd(design[:-1].T, full_matrices=False)
    along, variation = target @ left, float(np.sum((target - level * design[-1]) ** 2))

    def cost(penalty: float) -> float:
        unexplained = max(variation - along**2 @ (singular**2 / (singular**2 + penalty)), 1e-300)
        return float(count * math.log(unexplained) + np.log1p(singular**2 / penalty).sum()) / 2

    penalty = min(_PENALTIES, key=cost)
    if not _LEAST_SHRINKAGE < np.sum(penalty / (singular**2 + penalty)) < width - 1:
        return None
    # From the level and the effects of centred unit columns to the tree's coefficients.
    to_tree = np.diag(1 / lengths)
    to_tree[-1, :-1] = -means / lengths[:-1]
    effects = np.r_[along * singular / (singular**2 + penalty) @ right, level]
    if not (fit := assess.as_it_is(with_coefficients(line, to_tree @ effects))):
        return None
    squares = float(np.sum((target - effects @ design) ** 2))
    occam = cost(penalty) - count * math.log(squares) / 2
    posterior = np.eye(width + 1)
    posterior[:-1, :-1] = right.T / np.sqrt(singular**2 + penalty)
    factor = to_tree @ posterior * math.sqrt(squares / max(count - width - 1, 1))
    return fit._replace(
        description_length=fit.negative_log_likelihood + occam + _PRIOR_COST,
        covariance_factor=factor,
        estimates=estimates_of(fit.tree, None, factor, np.ones(width + 1, bool)),
        is_shrunk=True,
    )
