"""What a fit returns."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import unweighted
from enumsr.fitting.likelihoods import LOSSES, Likelihood, Observations, StudentT
from enumsr.fitting.linearisation import traces
from enumsr.selection.findings import Findings, Row
from enumsr.selection.uncertainty import Coefficients, errors_in_interval, row_lengths


class ChiSquared(NamedTuple):
    """Pearson's test of a fit against noise of a known size."""

    value: float
    freedom: int
    p_value: float


@dataclass(frozen=True, eq=False)
class Band:
    """The uncertainty of a formula's values, from before its constants were snapped."""

    tree: Node
    covariance_factor: np.ndarray  # times its transpose, the covariance of the tree's coefficients

    def stderr(self, columns: np.ndarray) -> np.ndarray:
        """Return the standard error of the formula's value at each point."""
        if not self.covariance_factor.size:
            return np.zeros(columns.shape[1])
        chunks = traces(self.tree, unweighted(columns))
        return np.concatenate(
            [row_lengths(part.jacobian.T @ self.covariance_factor) for _, part in chunks]
        )


@dataclass(frozen=True)
class Formula(Row):
    """One formula of a fit, with all that is reported of it."""

    rmse: float
    test_rmse: float | None  # None without test rows, or if it is undefined on one
    r2: float = field(repr=False)
    chi2: ChiSquared | None = field(repr=False)
    exact: bool = field(repr=False)
    matches_digits: bool = field(repr=False)
    structure: list[str] | None = field(repr=False)  # along which symbols; None if untested
    negative_log_likelihood: float = field(repr=False)
    noise: float = field(repr=False)  # the factor on the likelihood's spread
    estimates: Coefficients = field(repr=False)
    unsnapped: Coefficients | None = field(repr=False)  # if a constant was snapped under noise
    digits: dict[float, int] = field(repr=False)  # of each coefficient, for a paper
    tree: Node = field(repr=False, compare=False)
    band: Band = field(repr=False, compare=False)
    tails: StudentT | None = field(default=None, repr=False)  # of new rows, unless normal

    def as_json(self) -> dict[str, Any]:
        chi2 = {"chi2": self.chi2.value} if self.chi2 else {}
        return self._json(rmse=self.rmse, test_rmse=self.test_rmse, **chi2)


@dataclass(frozen=True)
class Outlier:
    """A row that lies far from the fit."""

    row: int  # of the file, or the array's index
    value: float
    expected: float


@dataclass(frozen=True)
class Result(Findings[Formula]):
    """The formulas that were found for a table, and the noise model that judged them."""

    target: str  # its column's name, if it had one
    loss: str
    noise_floor: float | None  # above which the noise grows with the target
    has_error_bars: bool
    outliers: list[Outlier]  # the worst first

    @property
    def estimates(self) -> Coefficients:
        return self.chosen.estimates

    @property
    def likelihood(self) -> Likelihood:
        """The noise model."""
        return LOSSES[self.loss](self.noise_floor)

    @property
    def columns_used(self) -> list[int]:
        """The indices of the columns in the chosen formula."""
        return columns_used(self.chosen.tree)

    def check(self) -> None:
        super().check()
        for row in self.formulas:
            row.estimates.as_json()
            if not all(1 <= digits <= 17 for digits in row.digits.values()):
                raise ValueError("a number of digits is impossible")
            for tree in (row.tree, row.band.tree):
                evaluate(tree, np.ones((len(self.variables), 1)))
            if row.band.covariance_factor.size and row.band.covariance_factor.shape[:-1] != (
                row.band.tree.unknowns,
            ):
                raise ValueError("a covariance has the wrong shape")
        if self.loss not in LOSSES:
            raise ValueError(f"{self.loss!r} is no loss")

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return the chosen formula's values, for columns of shape (variables, rows)."""
        return evaluate(self.chosen.tree, columns)

    def interval(self, columns: np.ndarray, level: float, noise: bool = False) -> np.ndarray:
        """Return the low and high ends: of the formula's value or, with `noise`, of a new row."""
        chosen, values, counts = self.chosen, self.predict(columns), self.likelihood.is_for_counts
        with np.errstate(all="ignore"):
            stderr = chosen.band.stderr(columns)
            reach = errors_in_interval(level, chosen.estimates.freedom) * stderr
            if noise and not counts:
                reach = np.hypot(reach, self._reach_of_noise(columns, values, level))
            low, high = values - reach, values + reach
            if noise and counts:  # never narrower than that of the mean
                fewest, most = _interval_of_counts(values, chosen.noise, stderr, level)
                low, high = np.minimum(np.floor(low), fewest), np.maximum(np.ceil(high), most)
        ends = np.where(np.isfinite(values), [low, high], np.nan)
        return ends.clip(0) if counts else ends

    def _reach_of_noise(self, columns: np.ndarray, values: np.ndarray, level: float) -> np.ndarray:
        """Return half the width of the interval that holds a new row's noise."""
        scale, tails = self.chosen.noise, self.chosen.tails
        freedom: float | None = self.estimates.freedom
        if tails:  # the doubt about the scale makes heavy tails heavier still
            scale, freedom = tails.scale, 1 / (1 / tails.freedom + 1 / (freedom or math.inf))
        spread = self.likelihood.spread(Observations(columns, values, np.ones(len(values))), values)
        return errors_in_interval(level, freedom) * scale * spread

    def as_json(self) -> dict[str, Any]:
        chosen = self.chosen
        return super().as_json() | {
            "target": self.target,
            "loss": self.loss,
            **{key: getattr(chosen, key) for key in ("exact", "r2", "matches_digits", "structure")},
            "chi2": chosen.chi2 and chosen.chi2._asdict(),
            "unsnapped": chosen.unsnapped and chosen.unsnapped.as_json(),
            "outliers": list(map(asdict, self.outliers)),
        }


def _interval_of_counts(
    value: np.ndarray, scale: float, stderr: np.ndarray, level: float
) -> np.ndarray:
    """Return the quantiles of a negative binomial: counts whose mean is itself uncertain.

    That mean is normal around the formula's value, and counts as zero where it is negative.
    """
    from scipy.stats import nbinom, norm  # slow to import

    sigmas = np.nan_to_num(value / stderr)
    positive, edge = norm.cdf(sigmas), stderr * norm.pdf(sigmas)
    mean = np.maximum(value * positive + edge, 1e-300)
    variance = (stderr**2 * positive + mean * (value - mean)).clip(0)
    chance = (1 / (scale**2 + variance / mean)).clip(1e-300, 1 - 1e-9)
    return np.array(nbinom.interval(level, (mean * chance / (1 - chance)).clip(1e-300), chance))
