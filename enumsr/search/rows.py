"""Which rows the search works on, and under which noise model."""

import math
from collections.abc import Sequence

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import length
from enumsr.fitting.likelihoods import Likelihood, Observations

ROW_COUNTS = (128, 512, 2048)


def well_spread(observations: Observations, count: int) -> Observations:
    """Rows at even steps through the sorted target, and those that hold a column's extremes."""
    total = len(observations.target)
    if total <= 1.25 * count:
        return observations
    columns = observations.columns[: count // 16]
    extremes = np.unique([columns.argmin(axis=1), columns.argmax(axis=1)])
    others = np.argsort(observations.target, kind="stable")
    others = others[~np.isin(others, extremes)]
    steps = np.linspace(0, len(others) - 1, count - len(extremes)).round().astype(int)
    return observations.take(np.concatenate([others[steps], extremes]))


def likeliest(
    likelihoods: Sequence[Likelihood], current: Likelihood, sample: Observations, tree: Node
) -> Likelihood:
    """The noise model that best explains a formula's residuals, if it clearly beats the current."""
    residual = sample.target - evaluate(tree, sample.columns)
    if not np.isfinite(residual).all():
        return current

    def cost(likelihood: Likelihood) -> float:
        spread = likelihood.spread(sample, sample.target)
        misfit = math.log(max(length(residual / spread), 1e-300))
        return misfit + float(np.mean(np.log(spread))) - (0.08 if likelihood is current else 0.0)

    return min(likelihoods, key=cost)
