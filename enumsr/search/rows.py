"""Which rows the search works on, and under which noise model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import norm
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.runtime.memory import Memory


class Stage(NamedTuple):
    """A number of rows, and when the search moves up to it."""

    rows: int
    smoothness: float  # once neighbours' residuals correlate less than this
    work: int  # and this much has been done

    def fits_in(self, memory: Memory, variables: int) -> bool:
        """Whether the smallest useful table of candidates does, on this many rows."""
        return self.rows * max(1500, 15 * variables) <= memory.cells


STAGES = (Stage(64, 1.0, 0), Stage(256, 0.5, 0), Stage(1024, 0.3, 10_000), Stage(4096, 0.3, 40_000))
_POOR_FIT = 0.5  # a residual of this share of the target says nothing about the noise


def well_spread(observations: Observations, count: int) -> Observations:
    """Rows at even steps through the sorted target, and those with a column's extremes or a 0."""
    total = len(observations.target)
    if total <= 1.25 * count:
        return observations
    columns = observations.columns[: count // 16]
    zeros = [np.argmax(column == 0) for column in columns if not column.all()]
    extremes = np.unique([*columns.argmin(axis=1), *columns.argmax(axis=1), *zeros])
    others = np.argsort(observations.target, kind="stable")
    others = others[~np.isin(others, extremes, kind="table")]
    steps = np.linspace(0, len(others) - 1, count - len(extremes)).round().astype(int)
    return observations.take(np.concatenate([others[steps], extremes]))


class NoiseGauge:
    """Tells noise from misfit: only misfit makes neighbouring rows err alike."""

    def __init__(self, observations: Observations) -> None:
        self._sample = well_spread(observations, 1024)
        ranks = _centred_ranks(self._sample.columns)
        self._asked = np.arange(0, ranks.shape[1], 1 + ranks.shape[1] // 400)
        distances = np.sum(ranks**2, axis=0) - 2 * ranks[:, self._asked].T @ ranks
        distances[np.arange(len(self._asked)), self._asked] = np.inf
        self._neighbours = distances.argmin(axis=1)

    def smoothness(self, tree: Node) -> float:
        """The correlation of neighbouring residuals: 0 if they are all noise."""
        residual = _centred_ranks(self._sample.target - evaluate(tree, self._sample.columns))
        own, nearest = residual[self._asked], residual[self._neighbours]
        return float(own @ nearest / max(own @ own, 1.0))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Along the last axis; equal values share theirs."""
    ranks = [np.searchsorted(np.sort(row), row) for row in np.atleast_2d(values)]
    centred = np.reshape(ranks, values.shape)
    return centred - centred.mean(axis=-1, keepdims=True)


def likeliest(
    likelihoods: Sequence[Likelihood],
    current: Likelihood,
    sample: Observations,
    tree: Node,
    margin: float,
) -> Likelihood:
    """The noise model that best explains a formula's residuals, if it clearly beats the current."""
    residual = sample.target - evaluate(tree, sample.columns)
    if current.follows_fit or not np.isfinite(residual).all():
        return current

    def cost(likelihood: Likelihood) -> float:
        spread = likelihood.spread(sample, sample.target)
        size = norm(residual / spread)
        if (
            likelihood is not likelihoods[0]
            and likelihood.name == "relative"
            and size > _POOR_FIT * norm(sample.target / spread)
        ):
            return math.inf
        misfit = math.log(max(size, 1e-300))
        return misfit + float(np.mean(np.log(spread))) - (margin if likelihood is current else 0.0)

    return min(likelihoods, key=cost)
