"""The observations, and models of their noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from enumsr.fitting.fits import length, weighted_rows
from enumsr.fitting.kernels.least_squares import Data

# Below this share of the target's weighted square, a residual is rounding error.
EXACT_LOSS = 1e-24


class Observations(NamedTuple):
    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    sigma: np.ndarray | None = None  # error bars
    rows: int = 0  # how many were given, before equal ones were merged

    def take(self, rows: np.ndarray) -> "Observations":
        sigma = None if self.sigma is None else self.sigma[rows]
        return Observations(self.columns[:, rows], self.target[rows], self.counts[rows], sigma)


class Likelihood(Protocol):
    """A noise model whose fit is (iterated) weighted least squares."""

    @property
    def name(self) -> str: ...

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Each row's standard deviation where its mean is `level`, up to a common factor."""

    def assess(self, observations: Observations, prediction: np.ndarray) -> tuple[float, float]:
        """The negative log-likelihood, and that common factor."""


def rows_for(likelihood: Likelihood, observations: Observations, level: np.ndarray) -> Data:
    weights = np.sqrt(observations.counts) / likelihood.spread(observations, level)
    return weighted_rows(observations.columns, observations.target, weights)


@dataclass(frozen=True)
class Gaussian:
    """Normal noise: as the error bars say, or else of an estimated size.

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
        counts, target = observations.counts, observations.target
        spread = self.spread(observations, prediction)
        total = float(counts.sum())
        weights = np.sqrt(counts / total) / spread
        misfit = factor = length(weights * (target - prediction))
        if observations.sigma is None:
            rounding = math.sqrt(EXACT_LOSS) * (length(weights * target) or 1.0)
            misfit = factor = max(misfit, rounding)
        else:
            factor = 1.0
        ratio = misfit / factor
        per_row = 0.5 * ratio * ratio + math.log(factor) + 0.5 * math.log(2 * math.pi)
        return total * per_row + float(counts @ np.log(spread)), factor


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
