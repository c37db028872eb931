"""What a density search returns."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from enumsr.density.distribution.goodness import Goodness
from enumsr.density.distribution.marginal import Marginal, box_probability
from enumsr.density.families.rows import FamilyRow
from enumsr.density.model import Density, before_snapping, factors_of
from enumsr.density.recording import Recording
from enumsr.density.uncertainty import log_density_errors, printed_coefficients
from enumsr.selection.findings import Findings, Row
from enumsr.selection.uncertainty import Coefficients, mixture_interval

Box = dict[int, tuple[float | None, float | None]]  # the ends of some columns
_NO_DENSITY = 1e6  # nats below zero
_SIGNIFICANT = 2.5  # standard errors
# Description lengths overstate how sure a ranking is, so an average divides them by this.
_TEMPERATURE, _LEAST_WEIGHT = 2.0, 0.005


@dataclass(frozen=True)
class Part:
    """A node of the outline of a density's groups and clusters."""

    kind: str  # "formula", "product" or "mixture"
    variables: list[str]
    weight: float = 1.0  # in the mixture that holds it
    family: str = ""
    parts: list["Part"] = field(default_factory=list)


@dataclass(frozen=True)
class DensityFormula(Row):
    """One density of the front or the ranking."""

    log_likelihood: float  # of all rows together
    test_log_density: float | None  # the mean, over the test rows inside the support
    test_outside: int
    support: str  # empty if it is all of space
    rounded_support: str = field(repr=False)
    named: Coefficients | None = field(repr=False)  # if it is a user's form, or a family's
    density: Density = field(repr=False, compare=False)
    family: str | None = None

    @property
    def remark(self) -> str:
        """Return what a table says beside the formula."""
        return self.family or super().remark

    def as_json(self) -> dict[str, Any]:
        """Return its entry in `--json`."""
        keys = ("log_likelihood", "support", "test_log_density", "test_outside", "family")
        return self._json(**{key: getattr(self, key) for key in keys})


@dataclass(frozen=True)
class HeldOut:
    """Mean log densities on rows that neither the search nor the KDE was fitted to."""

    rows: int
    formula: float
    kde: float
    stderr: float  # of their difference
    bandwidth: float

    @property
    def adequate(self) -> bool:
        """Return whether the formula is not significantly worse than the KDE."""
        return self.formula > self.kde - _SIGNIFICANT * self.stderr


@dataclass(frozen=True)
class Quantile:
    """A column's quantile, with its 95% interval."""

    variable: str
    level: float
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class DensityResult(Findings[DensityFormula]):
    """The densities that a search found, one of them in use."""

    effective_rows: float  # what the rows count for, given their weights
    decomposition: Part  # this, `held_out` and `goodness` are the best formula's
    links: list[tuple[str, str]]  # the dependence graph
    held_out: HeldOut | None  # None for counts, classes and censored values
    recording: Recording = field(default_factory=Recording)
    families: list[FamilyRow] = field(default_factory=list, repr=False)  # best first
    goodness: Goodness | None = None
    is_averaged: bool = False  # whether intervals include the doubt about the formula
    quantile_levels: list[float] = field(default_factory=list)  # of the quantiles to report
    box: Box = field(default_factory=dict)  # whose probability to report

    @property
    def family(self) -> FamilyRow | None:
        """Return the chosen formula's family, if it has one."""
        return next((row for row in self.families if row.family == self.chosen.family), None)

    @property
    def estimates(self) -> Coefficients:
        """Return the chosen density's coefficients and their errors."""
        with np.errstate(all="ignore"):
            return self.chosen.named or printed_coefficients(self.chosen.density, [*self.variables])

    @property
    def unsnapped(self) -> Coefficients | None:
        """Return the coefficients before snapping, if any was snapped."""
        if not any(factor.unsnapped for factor in factors_of(self.chosen.density)):
            return None
        with np.errstate(all="ignore"):
            return printed_coefficients(before_snapping(self.chosen.density), [*self.variables])

    @property
    def columns_used(self) -> list[int]:
        """Return all columns, since a density covers them all."""
        return list(range(len(self.variables)))

    def check(self) -> None:
        """Raise an error if this was read from a damaged file."""
        super().check()
        for row in self.formulas:
            with np.errstate(all="ignore"):
                log_density_errors(before_snapping(row.density), np.ones((len(self.variables), 1)))
            for factor in factors_of(row.density):
                factor.sampler.check(len(factor.columns))
        self.estimates.as_json()

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return log densities: minus infinity outside the support."""
        with np.errstate(all="ignore"):
            return self.chosen.density.log_density(columns)

    @property
    def averaged(self) -> tuple[list[DensityFormula], list[float]]:
        """Return the formulas over which intervals are averaged, and their weights."""
        if not self.is_averaged or self.row != self.ranked_rows[0]:
            return [self.chosen], [1.0]
        excesses = [
            row.description_length - self.chosen.description_length for row in self.formulas
        ]
        weights = [math.exp(-excess / _TEMPERATURE) for excess in excesses]
        kept = [index for index, weight in enumerate(weights) if weight > _LEAST_WEIGHT]
        return [self.formulas[index] for index in kept], [weights[index] for index in kept]

    @np.errstate(all="ignore")
    def interval(self, columns: np.ndarray, level: float) -> np.ndarray:
        """Return the low and high ends of the log density's confidence interval."""
        rows, weights = self.averaged
        centres = np.array([row.density.log_density(columns) for row in rows])
        errors = np.array([log_density_errors(before_snapping(r.density), columns) for r in rows])
        # A formula whose support excludes a point counts there too, for a density of zero.
        errors = np.where(centres < -_NO_DENSITY, 1.0, errors)
        ends = mixture_interval(centres.clip(-_NO_DENSITY), errors, weights, level)
        return _around(self.predict(columns), np.where(ends < -_NO_DENSITY / 2, -np.inf, ends))

    @cached_property
    def _marginals(self) -> dict[tuple[int, int], Marginal]:
        return {}

    def marginal(self, column: int, row: int | None = None) -> Marginal:
        """Return the distribution of a column, under the chosen formula or that of another row."""
        if (key := (column, row or self.row)) not in self._marginals:
            self._marginals[key] = Marginal(self.formulas[key[1] - 1].density, column)
        return self._marginals[key]

    @np.errstate(all="ignore")
    def quantile_interval(self, column: int, shares: np.ndarray, level: float) -> np.ndarray:
        """Return the low and high ends of the confidence intervals of a column's quantiles."""
        chosen, (rows, weights) = self.marginal(column), self.averaged
        quantiles, (middle, spread) = chosen.ppf(shares), chosen.scale
        centres, errors = np.empty((2, len(rows), len(shares)))
        for index, row in enumerate(rows):
            marginal = self.marginal(column, row.row)
            centres[index] = (marginal.smooth_quantiles(shares, 1 - shares) - middle) / spread
            if any(factor.unsnapped for factor in factors_of(row.density)):
                marginal = Marginal(before_snapping(row.density), column)
            errors[index] = marginal.quantile_errors(shares) / spread
        # A far quantile is known to within a factor, so its error is nearly normal in asinh.
        ends = mixture_interval(np.arcsinh(centres), errors / np.hypot(1, centres), weights, level)
        marginals = [self.marginal(column, row.row) for row in rows]
        # What is positive under the formula is taken to be so by nature.
        support = chosen.low and min(m.low for m in marginals), max(m.high for m in marginals)
        ends = (middle + spread * np.sinh(ends)).clip(*support)
        ends = np.rint(ends) if chosen.is_discrete else ends
        return _around(quantiles, np.where((shares > 0) & (shares < 1), ends, np.nan))

    def quantiles(self, shares: Sequence[float]) -> list[Quantile]:
        """Return these quantiles of each column, with their 95% intervals."""
        found, levels = [], np.array(shares, float)
        for column, symbol in enumerate(self.variables if shares else ()):
            values = self.marginal(column).ppf(levels)
            table = np.vstack([levels, values, self.quantile_interval(column, levels, 0.95)])
            found += [Quantile(symbol, *numbers) for numbers in table.T.tolist()]
        return found

    def probability(self, box: Box) -> float:
        """Return the probability that these columns lie within these ends. None is no end."""
        ends = np.array([box.get(column, (None, None)) for column in self.columns_used], float)
        low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends).T
        return box_probability(self.chosen.density, low, high)

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Return draws, in the shape (variables, count)."""
        draws = np.zeros((len(self.variables), count))
        with np.errstate(all="ignore"):
            self.chosen.density.draw(draws, generator)
        return draws

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return super().as_json() | {
            "support": self.chosen.support,
            "unsnapped": self.unsnapped and self.unsnapped.as_json(),
            "effective_rows": self.effective_rows,
            "decomposition": asdict(self.decomposition),
            "links": self.links,
            "held_out": _with_verdict(self.held_out),
            "goodness_of_fit": _with_verdict(self.goodness),
            "recording": asdict(self.recording),
            **self.families_as_json(),
            "moments": self.marginal(0).moments()._asdict() if len(self.variables) == 1 else None,
            "quantiles": list(map(asdict, self.quantiles(self.quantile_levels))),
            "box_probability": self.probability(self.box) if self.box else None,
        }

    def families_as_json(self) -> dict[str, Any]:
        """Return the chosen formula's family and parameters, and the table of all families."""
        return {
            "family": self.chosen.family,
            "parameters": self.family and asdict(self.family)["parameters"],
            "families": [asdict(row) | {"nats": self.nats_behind(row)} for row in self.families],
        }

    def nats_behind(self, family: FamilyRow) -> float:
        """Return by how much a family's description is longer than the chosen formula's."""
        return (
            0.0
            if family is self.family
            else family.description_length - self.chosen.description_length
        )


def _with_verdict(test: HeldOut | Goodness | None) -> dict[str, Any] | None:
    return {**asdict(test), "adequate": test.adequate} if test else None


def _around(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the intervals, widened to hold the values."""
    return np.array([np.fmin(ends[0], values), np.fmax(ends[1], values)])
