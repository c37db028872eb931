"""The observations, and models of their noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from enumsr.fitting.fits import length, weighted_rows
from enumsr.fitting.kernels.least_squares import Data

# Below this share of the target's weighted square, a residual is rounding error.
EXACT_LOSS = 1e-24
_OTHER_ERROR_BARS_COST = 5.0  # nats by which larger error bars must beat the given ones


class Observations(NamedTuple):
    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    weights: np.ndarray  # how much each row counts; 1 on average
    sigma: np.ndarray | None = None  # error bars
    steps: np.ndarray | None = None  # the worth of the target's last recorded digit
    rows: int = 0  # how many were given, before equal ones were merged

    def take(self, rows: np.ndarray) -> "Observations":
        parts = self.columns, self.target, self.weights, self.sigma, self.steps
        return Observations._make([*[None if p is None else p[..., rows] for p in parts], 0])


class Likelihood(Protocol):
    """A noise model whose fit is (iterated) weighted least squares."""

    @property
    def name(self) -> str: ...

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Each row's standard deviation where its mean is `level`, up to a common factor."""

    def assess(self, observations: Observations, prediction: np.ndarray) -> tuple[float, float]:
        """The negative log-likelihood, and that common factor."""


def rows_for(likelihood: Likelihood, observations: Observations, level: np.ndarray) -> Data:
    weights = np.sqrt(observations.weights) / likelihood.spread(observations, level)
    return weighted_rows(observations.columns, observations.target, weights)


@dataclass(frozen=True)
class Gaussian:
    """Normal noise: of an estimated size, or as the error bars say unless far too small.

    With a `knee`, that size is proportional to the formula's value where this exceeds the knee.
    """

    knee: float | None = None

    @property
    def name(self) -> str:
        return "squared" if self.knee is None else "relative"

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        if observations.sigma is not None:
            return observations.sigma
        return np.ones_like(level) if self.knee is None else np.hypot(level, self.knee)

    def assess(self, observations: Observations, prediction: np.ndarray) -> tuple[float, float]:
        counts, target = observations.weights, observations.target
        spread = self.spread(observations, prediction)
        total = float(counts.sum())
        weights = np.sqrt(counts / total) / spread
        misfit = max(length(weights * (target - prediction)), rounding_error(weights, target))
        base = float(counts @ np.log(spread)) + 0.5 * total * math.log(2 * math.pi)
        estimated = base + total * (0.5 + math.log(misfit))
        if observations.sigma is None:
            return estimated, misfit
        given = base + 0.5 * total * misfit * misfit, 1.0
        return min(given, (estimated + _OTHER_ERROR_BARS_COST, misfit)) if misfit > 1 else given


def rounding_error(weights: np.ndarray, target: np.ndarray) -> float:
    """The largest weighted residual of an exact fit. It never hides the target's own variation."""
    size, variation = length(weights * target), length(weights * (target - target[0]))
    return min(math.sqrt(EXACT_LOSS) * size, max(1e-6 * variation, 4e-16 * size)) or 1e-12


LOSSES = ("auto", "squared", "relative")


def likelihoods_for(loss: str, observations: Observations) -> list[Likelihood]:
    """The noise models that a loss leaves open. The search starts with the first."""
    magnitudes = np.abs(observations.target[observations.target != 0])
    if loss == "squared" or observations.sigma is not None or not len(magnitudes):
        return [Gaussian()]
    if observations.target.min() > 0 or observations.target.max() < 0:
        relative, mixed = 1e-3 * magnitudes.min(), np.median(magnitudes)
    else:  # near a zero of the target, a purely relative error means nothing
        relative, mixed = 1e-2 * np.median(magnitudes), np.quantile(magnitudes, 0.85)
    knees = [float(relative)] if loss == "relative" else [float(mixed), None, float(relative)]
    return [Gaussian(knee) for knee in knees]
