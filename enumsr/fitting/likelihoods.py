"""The observations, and models of their noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import chdtrc, exprel, gammaln

from enumsr.errors import InputError
from enumsr.fitting.weighted import Data, norm, weighted_rows

# Below this share of the target's weighted square, a residual is rounding error.
EXACT_LOSS = 1e-24
_OTHER_ERROR_BARS_COST = 5.0  # nats by which larger error bars must beat the given ones
_FREEDOM = 3  # of Student's t: a quarter of the rows can then be outliers
_MOST_LOG_MISS = 3.0  # a row that a formula misses by more is weighted as if by this
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_TAIL_FREEDOMS = (1, 1.5, 2, 3, 4, 6, 10, 20, 100)  # of the Student's t that describes new rows


class Observations(NamedTuple):
    """A table's rows, as they are fitted."""

    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    weights: np.ndarray  # how much each row counts; their sum is the number of measurements
    sigma: np.ndarray | None = None  # error bars
    steps: np.ndarray | None = None  # the worth of the target's last recorded digit
    copies: np.ndarray | None = None  # how many equal rows were merged into each
    labels: np.ndarray | None = None  # the number by which the user knows each
    trials: np.ndarray | None = None  # of which the target is the share that succeeded
    groups: np.ndarray | None = None  # the index of each row's group; -1 for an unknown one
    sigma_x: np.ndarray | None = None  # the inputs' error bars, (variables, rows)
    shifts: np.ndarray | None = None  # errors that move all of the target together, (errors, rows)

    @property
    def rows(self) -> int:
        """Return the number of rows, with their copies."""
        return len(self.target) if self.copies is None else int(self.copies.sum())

    def take(self, rows: np.ndarray | slice) -> "Observations":
        """Return these rows alone."""
        return Observations._make([None if part is None else part[..., rows] for part in self])

    def thinned(self, most: int) -> "Observations":
        """Return at most so many rows, evenly spaced."""
        return self.take(slice(None, None, math.ceil(len(self.target) / most)))


class Noise(NamedTuple):
    """What a formula's residuals say under one noise model."""

    negative_log_likelihood: float
    scale: float  # the likeliest common factor on each row's spread
    residuals: int | None  # how many the scale was estimated from; None if it is known
    p_value: float | None = None  # of χ², if the size of the noise is known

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


class Projection(NamedTuple):
    """How much of the noise a fit takes up."""

    rank: int  # the number of parameters that the data determine
    # Given residuals and their standard deviations, the part of their χ² that it would remove.
    explained: Callable[[np.ndarray, np.ndarray], float]


LOSSES: dict[str, type["Likelihood"]] = {}  # each noise model registers itself


@dataclass(frozen=True)
class Likelihood:
    """A noise model. A subclass that sets `name` becomes a choice of `--loss`.

    With a `noise_floor`, the noise is proportional to the formula's value above that floor. With
    error bars, that is the noise beyond them, whose size is `scatter`.
    """

    noise_floor: float | None = None
    scatter: float | None = None
    name: ClassVar[str]
    cost = 0.0  # nats by which it must beat constant normal noise, to be chosen
    follows_fit = False  # whether the target alone gives only rough weights
    is_for_counts = False
    is_in_logs = False
    resists_outliers = False
    limits = (-math.inf, math.inf)  # of the target's mean

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls

    @classmethod
    def candidates(cls, observations: Observations) -> list["Likelihood"]:
        """Return the models that this loss leaves open, or refuse data that it cannot describe."""
        return [cls()]

    @property
    def is_constant(self) -> bool:
        """Whether the noise is the same at any value of the formula."""
        return self.noise_floor is None and not self.is_for_counts

    def prepared(self, observations: Observations) -> Observations:
        """Return the rows as this model counts them."""
        return observations

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """Return the likelihood of a formula's values, and the scale of the noise around them.

        The negative log-likelihood is infinite if the model does not admit these values.
        """
        raise NotImplementedError

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return each row's standard deviation where its mean is `level`, up to a common factor."""
        if observations.sigma is None:
            return self.growth(level)
        if not self.scatter:
            return observations.sigma
        return np.asarray(np.hypot(observations.sigma, self.scatter * self.growth(level)))

    def growth(self, level: np.ndarray) -> np.ndarray:
        """Return how the noise that no error bar states depends on the mean."""
        floor = self.noise_floor
        return np.ones_like(level) if floor is None else np.hypot(level, floor)

    def standardised(self, observations: Observations, prediction: np.ndarray) -> np.ndarray:
        """Return the residuals on a scale on which all rows have the same noise."""
        return (observations.target - prediction) / self.spread(observations, prediction)

    def stabilised(self, values: np.ndarray) -> np.ndarray:
        """Return the values on a scale on which the noise does not depend on them."""
        return np.arcsinh(values / self.noise_floor) if self.noise_floor else values

    def wary_spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        """Return the spread for standard errors, which must not trust a barely known level."""
        return self.spread(observations, level)

    def residuals(
        self, observations: Observations, prediction: np.ndarray, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's working residual r and standard deviation s, for Fisher scoring.

        r/s² must be the derivative of the row's log-likelihood by its prediction. The default
        holds for exponential families.
        """
        return observations.target - prediction, scale * self.spread(observations, prediction)

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        """Return the rows, weighted for any formula's fit, given at most one formula's values."""
        spread = self.spread(observations, observations.target if level is None else level)
        weights = np.sqrt(observations.weights) / spread
        return weighted_rows(observations.columns, observations.target, weights)

    def chi_squared(
        self, observations: Observations, prediction: np.ndarray
    ) -> tuple[float, int] | None:
        """Return Pearson's χ² and its number of terms, if the size of the noise is known."""
        if observations.sigma is None:
            return None
        copies = observations.rows / float(observations.weights.sum())
        squares = replace(self, scatter=None).standardised(observations, prediction) ** 2
        return min(copies * float(observations.weights @ squares), 1e308), observations.rows

    def tested(self, observations: Observations, prediction: np.ndarray, fit: Projection) -> Noise:
        """Return what `assess` does for a finished fit, with the p-value of its χ²."""
        noise = self.assess(observations, prediction)
        value, terms = self.chi_squared(observations, prediction) or (0.0, 0)
        return noise._replace(p_value=p_value_of(value, terms - fit.rank))

    def tails(self, observations: Observations, prediction: np.ndarray) -> StudentT | None:
        """Return the residuals' heavy-tailed distribution, or None for normal noise."""
        return None


class Gaussian(Likelihood):
    """Normal noise: of an estimated size, or as the error bars say unless far too small."""

    name = "squared"

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        counts, target = observations.weights, observations.target
        spread = self.spread(observations, prediction)
        total = float(counts.sum())
        weights = np.sqrt(counts / total) / spread
        misfit = max(norm(weights * (target - prediction)), rounding_error(weights, target))
        base = float(counts @ np.log(spread)) + total * math.log(_ROOT_TWO_PI)
        if observations.sigma is None or self.scatter:
            return Noise(base + total * (0.5 + math.log(misfit)), misfit, observations.rows)
        return given_or_wider(base, total, misfit, observations.rows)

    def residuals(
        self, observations: Observations, prediction: np.ndarray, scale: float | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals, plus the pull that a row has by the spread that grows with it."""
        residual, spread = observations.target - prediction, self.spread(observations, prediction)
        if self.noise_floor is not None:
            pull = prediction * (self.scatter or 1.0) ** 2
            residual = residual + pull * ((residual / spread) ** 2 - scale**2)
        return residual, scale * spread


class Relative(Gaussian):
    """Normal noise in proportion to the formula's value."""

    name = "relative"
    cost = 1.0

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        refuse_error_bars(observations, cls.name)
        floor = noise_floors(observations)[-1]
        return [Gaussian() if floor is None else cls(floor)]


class LogNormal(Gaussian):
    """Normal noise in the target's logarithm. The formula is then the target's median.

    An error bar is taken as a share of its row's value, which is the error of its logarithm.
    """

    name = "lognormal"
    follows_fit = is_in_logs = True
    limits = (0.0, math.inf)
    cost = 1.5

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        if (least := observations.target.min()) <= 0:
            raise InputError(f"the {cls.name} loss needs a positive target, which holds {least:g}")
        return [cls()] if observations.sigma is None else [cls(), cls(0.0, scatter=0.0)]

    @property
    def is_constant(self) -> bool:
        return False

    def _widths(self, observations: Observations) -> np.ndarray:
        """Return each row's standard deviation in logarithms, up to a common factor."""
        if observations.sigma is None:
            return np.ones(len(observations.target))
        return np.asarray(np.hypot(observations.sigma / observations.target, self.scatter or 0))

    def spread(self, observations: Observations, level: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(level) * self._widths(observations))

    def stabilised(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(values))

    def standardised(self, observations: Observations, prediction: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(observations.target / prediction) / self._widths(observations))

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        counts, target = observations.weights, observations.target
        if not min(prediction.min(), target.min()) > 0:
            return Noise(math.inf, 1.0, None)
        total = float(counts.sum())
        misfit = norm(np.sqrt(counts / total) * self.standardised(observations, prediction))
        misfit = max(misfit, math.sqrt(EXACT_LOSS))
        base = float(counts @ np.log(target * self._widths(observations) * _ROOT_TWO_PI))
        if observations.sigma is None or self.scatter:
            return Noise(base + total * (0.5 + math.log(misfit)), misfit, observations.rows)
        return given_or_wider(base, total, misfit, observations.rows)

    def residuals(
        self, observations: Observations, prediction: np.ndarray, scale: float | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals in logarithms. A row at or below zero is pulled to its target."""
        is_positive, target = prediction > 0, observations.target
        level = np.where(is_positive, prediction, target)
        residual = np.where(is_positive, level * np.log(target / level), target - prediction)
        return residual, scale * self.spread(observations, level)

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        """Return the rows with weights under which least squares has this model's gradient."""
        target = observations.target
        level = target if level is None else np.where(level > 0, level, target)
        logs = np.log(target / level).clip(-_MOST_LOG_MISS, _MOST_LOG_MISS)
        return super().rough_rows(observations, target * np.exp(-logs) * np.sqrt(exprel(logs)))


def p_value_of(chi_squared: float, freedom: int, excess_variance: float = 0.0) -> float | None:
    """Return the chance of a larger χ², from the χ² distribution scaled to its variance."""
    if freedom < 1:
        return None
    stretch = 1 + excess_variance / (2 * freedom)
    return float(chdtrc(freedom / stretch, chi_squared / stretch))


class Robust(Likelihood):
    """Student's t, under which a gross outlier costs little and hardly pulls the fit."""

    name = "robust"
    follows_fit = resists_outliers = True
    cost = 5.0

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        return [cls(noise_floor) for noise_floor in noise_floors(observations)]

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

    def rough_rows(self, observations: Observations, level: np.ndarray | None = None) -> Data:
        level = observations.target if level is None else level
        weights = observations.weights / (_FREEDOM + self._scaled(observations, level)[0])
        return super().rough_rows(observations._replace(weights=weights), level)

    def residuals(
        self, observations: Observations, prediction: np.ndarray, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return those of normal noise that is wider on each row the more that row misses."""
        squares, scale = self._scaled(observations, prediction)
        scales = scale * np.sqrt((_FREEDOM + squares) / (_FREEDOM + 1))
        return Gaussian(self.noise_floor).residuals(observations, prediction, scales)

    def assess(self, observations: Observations, prediction: np.ndarray) -> Noise:
        """Return the likelihood, and the scale of normal noise that leaves as much doubt."""
        (squares, scale), counts = self._scaled(observations, prediction), observations.weights
        widths = scale * self.spread(observations, prediction)
        cost = counts @ (np.log(widths) - _log_student_t(squares, _FREEDOM))
        trust = counts / counts.sum() / (_FREEDOM + squares) ** 2
        pull, stiffness = trust @ squares, trust @ (_FREEDOM - squares)
        scale *= max(math.sqrt(pull) / max(stiffness, 0.05), 1.0)
        return Noise(float(cost), scale, observations.rows)

    def tails(self, observations: Observations, prediction: np.ndarray) -> StudentT:
        """Return the tails that the rows have. The fit assumes heavy ones only to be safe."""

        def fitted(freedom: float) -> tuple[float, StudentT]:
            squares, scale = self._scaled(observations, prediction, freedom)
            costs = math.log(scale) - _log_student_t(squares, freedom)
            return float(observations.weights @ costs), StudentT(scale, freedom)

        return min(map(fitted, _TAIL_FREEDOMS))[1]


def _log_student_t(squares: np.ndarray, freedom: float) -> np.ndarray:
    """Return the log density of Student's t at points with these squares."""
    peak = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - math.log(freedom * math.pi) / 2
    return np.asarray(peak - (freedom + 1) / 2 * np.log1p(squares / freedom))


def given_or_wider(base: float, total: float, misfit: float, residuals: int) -> Noise:
    """Return the noise as given or, if a misfit in its units clearly calls for it, scaled up."""
    given = base + 0.5 * total * misfit * misfit
    wider = base + total * (0.5 + math.log(max(misfit, 1))) + _OTHER_ERROR_BARS_COST
    return Noise(wider, misfit, residuals) if wider < given else Noise(given, 1.0, None)


def rounding_error(weights: np.ndarray, target: np.ndarray) -> float:
    """Return the largest weighted residual of an exact fit: far below the target's variation."""
    size, variation = norm(weights * target), norm(weights * (target - target[0]))
    return min(math.sqrt(EXACT_LOSS) * size, max(1e-6 * variation, 4e-16 * size)) or 1e-12


def refuse_error_bars(observations: Observations, loss: str) -> None:
    if observations.sigma is not None:
        raise InputError(f"error bars already say how large the noise is: drop the {loss} loss")


def noise_floors(observations: Observations) -> list[float | None]:
    """Return the floors of mixed, constant and relative noise, or only that of constant noise."""
    target = observations.target
    magnitudes = np.abs(target[target != 0])
    if observations.sigma is not None or not len(magnitudes):
        return [None]
    if target.min() > 0 or target.max() < 0:
        return [float(np.median(magnitudes)), None, float(1e-3 * magnitudes.min())]
    # Near a zero of the target, a purely relative error means nothing.
    step = 0.0 if observations.steps is None else float(observations.steps.min())
    least = max(float(1e-2 * np.median(magnitudes)), step)
    return [float(np.quantile(magnitudes, 0.85)), None, least]
