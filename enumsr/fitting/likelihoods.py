"""The observations, and models of their noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from enumsr.errors import InputError
from enumsr.fitting.fits import norm, weighted_rows
from enumsr.fitting.kernels.least_squares import Data

# Below this share of the target's weighted square, a residual is rounding error.
EXACT_LOSS = 1e-24
_OTHER_ERROR_BARS_COST = 5.0  # nats by which larger error bars must beat the given ones
_FREEDOM = 3  # of Student's t: a quarter of the rows can then be outliers
_LEAST_EXPECTED = 2.0  # counts in a term of χ². Rows that expect fewer are pooled.
_TAIL_FREEDOMS = (1, 1.5, 2, 3, 4, 6, 10, 20, 100)  # of the Student's t that describes new rows


class Observations(NamedTuple):
    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    weights: np.ndarray  # how much each row counts; 1 on average
    sigma: np.ndarray | None = None  # error bars
    steps: np.ndarray | None = None  # the worth of the target's last recorded digit
    copies: np.ndarray | None = None  # how many equal rows were merged into each
    labels: np.ndarray | None = None  # the number by which the user knows each

    @property
    def rows(self) -> int:
        return len(self.target) if self.copies is None else int(self.copies.sum())

    def take(self, rows: np.ndarray | slice) -> "Observations":
        return Observations._make([None if part is None else part[..., rows] for part in self])

    def thinned(self, most: int) -> "Observations":
        return self.take(slice(None, None, math.ceil(len(self.target) / most)))


class Noise(NamedTuple):
    """What a formula's residuals say under one noise model."""

    negative_log_likelihood: float
    scale: float  # the likeliest common factor on each row's spread
    residuals: int | None  # how many the scale was estimated from; None if it is known

    def freedom(self, parameters: int) -> int | None:
        """Return the degrees of freedom of an estimated scale."""
        return None if self.residuals is None else max(self.residuals - parameters, 1)

    def unbiased_scale(self, parameters: int) -> float:
        """Return the scale, allowing for the noise that the fitted parameters took up."""
        if self.residuals is None:
            return self.scale
        return self.scale * math.sqrt(self.residuals / max(self.residuals - parameters, 1))


class StudentT(NamedTuple):
    """The distribution of a new row's residual, in units of its spread."""

    scale: float
    freedom: float


@dataclass(frozen=True)
class Likelihood:
    """A noise model whose fit is iterated weighted least squares.

    With a `knee`, the noise is proportional to the formula's value where this exceeds the knee.
    """

    knee: float | None = None
    follows_fit = False  # whether the target alone gives only rough weights
    is_for_counts = False
    resists_outliers = False

    @property
    def name(self) -> str:
        return next(name for name, kind in LOSSES.items() if kind is type(self))

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """Return the likelihood of a formula's values, and the scale of the noise around them."""
        raise NotImplementedError

    def chi_squared(
        self, observations: Observations, prediction: np.ndarray
    ) -> tuple[float, int] | None:
        """Return Pearson's χ² and its number of terms, if the size of the noise is known."""
        if observations.sigma is None:
            return None
        copies = observations.rows / float(observations.weights.sum())
        squares = ((observations.target - prediction) / observations.sigma) ** 2
        return min(copies * float(observations.weights @ squares), 1e308), observations.rows

    def tails(self, observations: Observations, prediction: np.ndarray) -> StudentT | None:
        """Return the residuals' distribution, if it may have heavier tails than a normal."""
        return None

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Each row's standard deviation where its mean is `level`, up to a common factor."""
        if observations.sigma is not None:
            return observations.sigma
        return np.ones_like(level) if self.knee is None else np.hypot(level, self.knee)

    def wary_spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """The same for standard errors, which must not trust a level that is barely known."""
        return self.spread(observations, level)

    def rows(self, observations: Observations, level: np.ndarray) -> Data:
        """Weighted for the next fit of a formula whose values are now `level`."""
        weights = np.sqrt(observations.weights) / self.spread(observations, level)
        return weighted_rows(observations.columns, observations.target, weights)

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        """Weighted for any formula, given at most another formula's values."""
        return self.rows(observations, observations.target if level is None else level)


class Gaussian(Likelihood):
    """Normal noise: of an estimated size, or as the error bars say unless far too small."""

    @property
    def name(self) -> str:
        if type(self) is not Gaussian and type(self) in LOSSES.values():
            return super().name
        return "squared" if self.knee is None else "relative"

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        counts, target = observations.weights, observations.target
        spread = self.spread(observations, prediction)
        total = float(counts.sum())
        weights = np.sqrt(counts / total) / spread
        misfit = max(norm(weights * (target - prediction)), rounding_error(weights, target))
        base = float(counts @ np.log(spread)) + 0.5 * total * math.log(2 * math.pi)
        if observations.sigma is None:
            return Noise(base + total * (0.5 + math.log(misfit)), misfit, observations.rows)
        return _given_or_wider(base, total, misfit, observations.rows)


class Poisson(Likelihood):
    """Counts. If they scatter far more than that, their errors are scaled up."""

    follows_fit = is_for_counts = True

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Rows below zero weigh so much that the fit returns to it."""
        return np.asarray(np.sqrt(level.clip(0) + 1e-6))

    def wary_spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """A run of n empty rows only shows that their mean is below about 3/n."""
        return np.asarray(np.sqrt(level.clip(min(2 / max(int(np.sum(level < 0.5)), 1), 0.5))))

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        return self.rows(
            observations, np.abs(observations.target if level is None else level) + 0.5
        )

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """The likelihood follows from the deviance, and overdispersion from Pearson's χ²."""
        counts, target = observations.weights, observations.target
        if (prediction < np.where(target > 0, 0, -1e-3)).any():  # a fit may graze zero
            return Noise(math.inf, 1.0, None)
        mean, total = np.abs(prediction).clip(1e-300), float(counts.sum())
        saturated = float(counts @ (target - xlogy(target, target) + gammaln(target + 1)))
        deviance = max(2 * counts @ (mean - target + xlogy(target, target / mean)), 0)
        cost = _given_or_wider(saturated, total, math.sqrt(deviance / total), observations.rows)[0]
        pearson, terms = self.chi_squared(observations, mean)
        dispersion = _given_or_wider(0.0, terms, math.sqrt(pearson / terms), terms)
        return dispersion._replace(negative_log_likelihood=cost)

    def chi_squared(self, observations: Observations, prediction: np.ndarray) -> tuple[float, int]:
        """Near-empty rows are pooled, since their terms are far from the χ² distribution."""
        copies = 1 if observations.copies is None else observations.copies
        weights = observations.weights * observations.rows / observations.weights.sum() / copies
        observed = np.repeat(weights * observations.target, copies)
        expected = np.repeat(weights * np.abs(prediction).clip(1e-300), copies)
        if (expected < _LEAST_EXPECTED).any():
            # Rows come sorted by their counts, which must not decide the pools among ties.
            shuffled = np.random.default_rng(int(observations.target.sum())).random(len(expected))
            places = np.repeat(observations.columns[0], copies)
            order = np.lexsort((shuffled, places, expected))
            observed, expected = _pooled(observed[order], expected[order])
        return min(float(np.sum((observed - expected) ** 2 / expected)), 1e308), len(expected)


def _pooled(observed: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts, which come by rising expectation, with the smallest added up."""
    totals = np.cumsum(expected)
    small = max(*np.searchsorted(expected, [_LEAST_EXPECTED]), 1 + np.sum(totals < _LEAST_EXPECTED))
    total = totals[:small][-1]
    pools = max(int(total / (2 * _LEAST_EXPECTED)), 1)
    starts = np.searchsorted(totals, np.arange(pools) * total / pools)
    starts = np.r_[starts, np.arange(small, len(expected))]
    return np.add.reduceat(observed, starts), np.add.reduceat(expected, starts)


class Robust(Likelihood):
    """Student's t, under which a gross outlier costs little and hardly pulls the fit."""

    follows_fit = resists_outliers = True

    def _scaled(
        self, observations: Observations, level: np.ndarray, freedom: float = _FREEDOM
    ) -> tuple[np.ndarray, float]:
        """Return each residual's square in units of the likeliest scale, and that scale."""
        spread, shares = self.spread(observations, level), observations.weights
        residual, shares = np.abs(observations.target - level) / spread, shares / shares.sum()
        least = rounding_error(np.sqrt(shares) / spread, observations.target)
        scale = max(float(np.median(residual)), least)
        for _ in range(12):
            squares = (residual / scale).clip(0, 1e100) ** 2
            change = shares @ ((freedom + 1) * squares / (freedom + squares))
            scale = max(scale * change**0.9, least)  # 0.5 is the plain, slower iteration
        return (residual / scale).clip(0, 1e100) ** 2, scale

    def rows(self, observations: Observations, level: np.ndarray) -> Data:
        trust = 1 / (_FREEDOM + self._scaled(observations, level)[0])
        return super().rows(observations._replace(weights=observations.weights * trust), level)

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """The scale is that of normal noise which would leave the fit as uncertain."""
        (squares, scale), counts = self._scaled(observations, prediction), observations.weights
        widths = scale * self.spread(observations, prediction)
        cost = counts @ (np.log(widths) - _log_student_t(squares, _FREEDOM))
        trust = counts / counts.sum() / (_FREEDOM + squares) ** 2
        pull, stiffness = trust @ squares, trust @ (_FREEDOM - squares)
        scale *= max(math.sqrt(pull) / max(stiffness, 0.05), 1.0)
        return Noise(float(cost), scale, observations.rows)

    def tails(self, observations: Observations, prediction: np.ndarray) -> StudentT:
        """The fit assumes heavy tails to be safe. An interval needs those that the rows have."""

        def fitted(freedom: float) -> tuple[float, StudentT]:
            squares, scale = self._scaled(observations, prediction, freedom)
            costs = math.log(scale) - _log_student_t(squares, freedom)
            return float(observations.weights @ costs), StudentT(scale, freedom)

        return min(map(fitted, _TAIL_FREEDOMS))[1]


def _log_student_t(squares: np.ndarray, freedom: float) -> np.ndarray:
    """Return the log density of Student's t at points with these squares."""
    peak = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - math.log(freedom * math.pi) / 2
    return np.asarray(peak - (freedom + 1) / 2 * np.log1p(squares / freedom))


def _given_or_wider(base: float, total: float, misfit: float, residuals: int) -> Noise:
    """Return the noise as given or, if a misfit in its units clearly calls for it, scaled up."""
    given = base + 0.5 * total * misfit * misfit
    wider = base + total * (0.5 + math.log(max(misfit, 1))) + _OTHER_ERROR_BARS_COST
    return Noise(wider, misfit, residuals) if wider < given else Noise(given, 1.0, None)


def rounding_error(weights: np.ndarray, target: np.ndarray) -> float:
    """The largest weighted residual of an exact fit. It never hides the target's own variation."""
    size, variation = norm(weights * target), norm(weights * (target - target[0]))
    return min(math.sqrt(EXACT_LOSS) * size, max(1e-6 * variation, 4e-16 * size)) or 1e-12


LOSSES: dict[str, type[Likelihood]] = {
    "auto": Gaussian,
    "squared": Gaussian,
    "relative": Gaussian,
    "poisson": Poisson,
    "robust": Robust,
}


def likelihoods_for(loss: str, observations: Observations) -> list[Likelihood]:
    """The noise models that a loss leaves open. The search starts with the first."""
    target, has_bars = observations.target, observations.sigma is not None
    counts = LOSSES[loss].is_for_counts
    if has_bars and (counts or loss == "relative"):
        raise InputError(f"error bars already say how large the noise is: drop the {loss} loss")
    if counts and len(odd := target[(target < 0) | (target % 1 != 0)]):
        raise InputError(f"the {loss} loss is for counts, but the target holds {odd[0]:g}")
    magnitudes = np.abs(target[target != 0])
    if loss == "squared" or counts or has_bars or not len(magnitudes):
        return [LOSSES[loss]()]
    if target.min() > 0 or target.max() < 0:
        relative, mixed = 1e-3 * magnitudes.min(), np.median(magnitudes)
    else:  # near a zero of the target, a purely relative error means nothing
        relative, mixed = 1e-2 * np.median(magnitudes), np.quantile(magnitudes, 0.85)
    knees = [float(relative)] if loss == "relative" else [float(mixed), None, float(relative)]
    return [LOSSES[loss](knee) for knee in knees]
