"""Noise models for counts, and for successes in so many trials."""

import math

import numpy as np
from scipy.special import gammaln, xlogy

from enumsr.errors import InputError
from enumsr.fitting.likelihoods import (
    Likelihood,
    Noise,
    Observations,
    Projection,
    given_or_wider,
    p_value_of,
    refuse_error_bars,
)
from enumsr.fitting.weighted import Data

_NEAR_ZERO, _MOST_POOLED = 0.1, 2.0  # the counts that a pooled row, and all together, may expect
_OVERDISPERSED = 1e-3  # the p-value below which the errors of counts are scaled up
_MOST_GROWTH = 100  # the factor by which one step may aim to raise the mean of a count
_ROUNDING = 1e-15  # a logistic function rounds to a chance of 1, which it never is
_GRAZING = 1e-3  # how far a fit may overshoot its limits, on rows that lie at them


class Counts(Likelihood):
    """Noise whose size follows from the mean. If the rows scatter far more, errors scale up."""

    follows_fit = is_for_counts = True

    def prepared(self, observations: Observations) -> Observations:
        """Return the rows with equal counts as replicates, and without their recorded digits."""
        evidence = observations.weights * observations.rows / round(observations.weights.sum())
        return observations._replace(weights=evidence, steps=None)


class Poisson(Counts):
    """Counts of independent events."""

    name = "poisson"
    limits = (0.0, math.inf)

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        refuse_error_bars(observations, cls.name)
        target = observations.target
        if len(odd := target[(target < 0) | (target % 1 != 0)]):
            raise InputError(f"the {cls.name} loss is for counts, but the target holds {odd[0]:g}")
        return [cls()]

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return the root of the mean. Rows below zero weigh so much that the fit returns to it."""
        return np.asarray(np.sqrt(level.clip(0) + 1e-6))

    def stabilised(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(values.clip(0) + 3 / 8))

    def wary_spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return a larger one for a run of n empty rows, whose mean may be up to about 3/n."""
        return np.asarray(np.sqrt(level.clip(min(2 / max(int(np.sum(level < 0.5)), 1), 0.5))))

    def residuals(
        self, observations: Observations, prediction: np.ndarray, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals, shortened and weighted more where a count dwarfs its mean."""
        target, spread = observations.target, self.spread(observations, prediction)
        counted = (target > 0) & (prediction > 0)
        share = np.where(counted, _MOST_GROWTH * prediction / target.clip(1), 1).clip(max=1)
        spread = np.where(counted, np.sqrt(np.abs(prediction)) * np.sqrt(share), spread)
        return share * (target - prediction), scale * spread

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        level = observations.target if level is None else level
        return super().rough_rows(observations, np.abs(level) + 0.5)

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """Return the likelihood from the deviance, which may show overdispersion."""
        counts, target = observations.weights, observations.target
        if (prediction < np.where(target > 0, 0, -_GRAZING)).any():  # a fit may graze zero
            return Noise(math.inf, 1.0, None)
        mean, total = np.abs(prediction).clip(1e-300), float(counts.sum())
        saturated = float(counts @ (target - xlogy(target, target) + gammaln(target + 1)))
        deviance = max(2 * counts @ (mean - target + xlogy(target, target / mean)), 0)
        return given_or_wider(saturated, total, math.sqrt(deviance / total), observations.rows)

    def chi_squared(self, observations: Observations, prediction: np.ndarray) -> tuple[float, int]:
        return _pearson(observations, prediction)[:2]

    def tested(self, observations: Observations, prediction: np.ndarray, fit: Projection) -> Noise:
        """Return the likelihood, with the scale and p-value that Pearson's χ² gives.

        A term of χ² has the variance 2 + 1/μ, less what the fit takes up (Osius and Rojek, 1992).
        """
        value, terms, excess, slopes = _pearson(observations, prediction)
        deviations = np.sqrt(np.abs(prediction).clip(1e-300))
        excess = max(excess - fit.explained(slopes, deviations), 0.0)
        p_value = p_value_of(value, terms - fit.rank, excess)
        cost = self.assess(observations, prediction).negative_log_likelihood
        return _scaled_if_overdispersed(cost, value, terms, p_value)


def _pearson(
    observations: Observations, prediction: np.ndarray
) -> tuple[float, int, float, np.ndarray]:
    """Return χ² of counts, its number of terms, and how far its variance exceeds 2 for each.

    The last array holds each row's covariance with χ². Rows that expect next to nothing make up one
    term, since a single count in one of them would outweigh all others.
    """
    mean, weights = np.abs(prediction).clip(1e-300), observations.weights
    copies = np.ones(len(mean)) if observations.copies is None else observations.copies
    weights = weights * (observations.rows / weights.sum())
    expected, misses = weights * mean, weights * (observations.target - mean)
    levels, level_of = np.unique(mean, return_inverse=True)  # rows of equal mean stay together
    totals = np.cumsum(np.bincount(level_of, expected))
    pooled = ((levels < _NEAR_ZERO) & (totals <= _MOST_POOLED))[level_of]
    apart, pool = ~pooled, max(float(expected[pooled].sum()), _NEAR_ZERO)
    value = np.sum(misses[apart] ** 2 / expected[apart]) + misses[pooled].sum() ** 2 / pool
    excess = np.sum(copies[apart] ** 2 / expected[apart]) + expected[pooled].sum() / pool**2
    covariances = np.where(pooled, mean * expected[pooled].sum() / pool**2, copies / weights)
    return min(float(value), 1e308), int(copies[apart].sum() + pooled.any()), excess, covariances


class Binomial(Counts):
    """Successes in one trial or more. The target is their share, and the formula their chance."""

    name = "binomial"
    limits = (0.0, 1.0)

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        refuse_error_bars(observations, cls.name)
        target = observations.target
        if observations.trials is None and len(odd := target[(target != 0) & (target != 1)]):
            raise InputError(
                f"the {cls.name} loss is for outcomes of 0 and 1, but the target holds {odd[0]:g}. "
                "If it counts successes, give the trials too"
            )
        return [cls()]

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return that of a share. Rows beyond 0 or 1 weigh so much that the fit returns."""
        return np.sqrt(((level * (1 - level)).clip(0) + 1e-7) / _trials(observations))

    def wary_spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return a larger one near 0 and 1, where n like outcomes leave a chance of about 1/n."""
        trials = observations.weights * _trials(observations)
        least = 0.5 / max(float(trials[np.abs(level - 0.5) > 0.45].sum()), 10)
        return self.spread(observations, level.clip(least, 1 - least))

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        level = np.full(len(observations.target), 0.5) if level is None else level
        return super().rough_rows(observations, level.clip(0.02, 0.98))

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """Return the likelihood from the deviance, which may show overdispersion."""
        counts, share, trials = observations.weights, observations.target, _trials(observations)
        if np.abs(prediction - 0.5).max() > 0.5 + _GRAZING:
            return Noise(math.inf, 1.0, None)
        chance, hits = prediction.clip(_ROUNDING, 1 - _ROUNDING), share * trials
        orders = gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)
        saturated, cost = (
            -float(counts @ (orders + xlogy(hits, p) + xlogy(trials - hits, 1 - p)))
            for p in (share, chance)
        )
        if observations.trials is None:
            return Noise(cost, 1.0, None)
        total, deviance = float(counts.sum()), max(2 * (cost - saturated), 0)
        return given_or_wider(saturated, total, math.sqrt(deviance / total), observations.rows)

    def chi_squared(
        self, observations: Observations, prediction: np.ndarray
    ) -> tuple[float, int] | None:
        """Return Pearson's χ² of the rows that expect both outcomes at least once."""
        trials = _trials(observations)
        telling = np.minimum(prediction, 1 - prediction) * trials >= 1
        if not telling.any():
            return None
        rows = observations.take(telling)
        squares = self.standardised(rows, prediction[telling]) ** 2
        return float(rows.weights @ squares) * rows.rows / float(rows.weights.sum()), rows.rows

    def tested(self, observations: Observations, prediction: np.ndarray, fit: Projection) -> Noise:
        """Return the likelihood, with the scale and p-value that Pearson's χ² gives."""
        value, terms = self.chi_squared(observations, prediction) or (0.0, 0)
        cost = self.assess(observations, prediction).negative_log_likelihood
        return _scaled_if_overdispersed(cost, value, terms, p_value_of(value, terms - fit.rank))


def separates(prediction: np.ndarray, rows: Observations) -> bool:
    """Return whether a formula of the chance tells 0s from 1s, but for one mixed setting."""
    is_told = np.isin(rows.target, (0, 1)) & (np.abs(prediction - rows.target) < 0.5)
    has_both = set(rows.target[is_told].tolist()) == {0, 1}
    others = rows.columns[:, ~is_told]
    if not (has_both and others.size):
        return has_both
    is_there = (rows.columns == others[:, :1]).all(axis=0)
    return bool(is_told[~is_there].all() and 0 < rows.target[is_there].mean() < 1)


def softened(rows: Observations) -> Observations:
    """Return the rows with n equal outcomes 1/(n + 2) short of certain (Platt, 1999)."""
    counts = rows.weights * _trials(rows)
    low, high = 1 / (counts @ (1 - rows.target) + 2), 1 - 1 / (counts @ rows.target + 2)
    return rows._replace(target=low + (high - low) * rows.target)


def _trials(observations: Observations) -> np.ndarray:
    given = observations.trials
    return np.ones(len(observations.target)) if given is None else given


def _scaled_if_overdispersed(cost: float, value: float, terms: int, p_value: float | None) -> Noise:
    """Return noise of the known size or, if χ² has this far larger `value`, scaled up."""
    if p_value is not None and p_value < _OVERDISPERSED and value > terms:
        return Noise(cost, math.sqrt(value / terms), terms, p_value)
    return Noise(cost, 1.0, None, p_value)
