"""What a fit returns."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.counts import Binomial
from enumsr.fitting.likelihoods import Likelihood, Observations, StudentT
from enumsr.fitting.losses import LOSSES
from enumsr.regression.groups.coefficients import NEW, GroupCoefficients, Grouping
from enumsr.regression.intervals import Band, Member, averaged_interval, interval_of_counts
from enumsr.selection.findings import Findings, Row
from enumsr.selection.rivals import Rival
from enumsr.selection.uncertainty import Coefficients, errors_in_interval, mixture_interval


class ChiSquared(NamedTuple):
    """Pearson's test of a fit against noise of a known size."""

    value: float
    freedom: int
    p_value: float


@dataclass(frozen=True)
class NamedLaw:
    """A law of the catalogue, with its usual parameters."""

    name: str
    also: str  # its other names
    parameters: Coefficients

    def as_json(self) -> dict[str, Any]:
        plain = self.parameters.as_json()
        names = {"name": self.name, "also": self.also, "form": plain["form"]}
        return names | {"parameters": plain["coefficients"], "intervals": plain["intervals"]}


@dataclass(frozen=True)
class Singularity:
    """A place at which a formula is unbounded, or its domain ends."""

    part: str  # of the formula, which passes through zero
    inside: bool  # the data's range; otherwise near it
    at: dict[str, float]  # one such point


@dataclass(frozen=True)
class Scatter:
    """The noise beyond the error bars: a standard deviation or, if relative, its share."""

    value: float
    stderr: float
    relative: bool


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
    law: NamedLaw | None = field(default=None, repr=False)
    singularities: list[Singularity] | None = field(default=None, repr=False)  # None if untested
    is_shrunk: bool = field(default=False, repr=False)  # as in ridge regression
    # If coefficients differ by group. `tree` and `estimates` are then those of a typical group.
    by_group: GroupCoefficients | None = field(default=None, repr=False, compare=False)
    checks: dict[str, str] = field(default_factory=dict, repr=False)  # "proved" or "sampled"
    # For each of its spellings with named coefficients, the unit of each.
    units: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    def as_json(self) -> dict[str, Any]:
        chi2 = {"chi2": self.chi2.value} if self.chi2 else {}
        law = {"law": self.law.name} if self.law else {}
        return self._json(rmse=self.rmse, test_rmse=self.test_rmse, **chi2, **law)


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
    has_trials: bool = False
    is_separated: bool = False  # whether outcomes of 0 and 1 were softened, to bound the fit
    outliers_set_aside: int = 0  # how many rows the fit leaves out
    scatter: Scatter | None = None
    probability: float | None = None  # that the best formula is the law; None without a search
    none_of_these: float | None = None  # the probability that no formula that was found is
    # The formulas over which the best one's intervals are averaged; empty for its own.
    average: list[Member] = field(default_factory=list, repr=False, compare=False)
    has_input_errors: bool = False
    grouping: Grouping | None = None
    telling_labels: list[str] = field(default_factory=list)  # columns that would explain more
    requirement_costs: dict[str, float] = field(default_factory=dict)  # in nats
    region: dict[str, tuple[float, float]] = field(default_factory=dict)  # where they hold
    value_bounds: tuple[float | None, float | None] = (None, None)  # that they set there
    column_units: list[str] = field(default_factory=list)  # of the inputs, and then of the target

    @property
    def printed(self) -> tuple[Node, list[str]]:
        """The chosen formula and its symbols: coefficients that differ by group, then columns."""
        if not (by_group := self.chosen.by_group):
            return self.chosen.tree, [*self.variables]
        return by_group.tree(len(self.variables)), [*by_group.varying_names, *self.variables]

    @property
    def estimates(self) -> Coefficients:
        return self.chosen.estimates

    @property
    def likelihood(self) -> Likelihood:
        """The noise model."""
        return LOSSES[self.loss](self.noise_floor, self.scatter.value if self.scatter else None)

    @property
    def is_best(self) -> bool:
        """Whether the formula in use is the one with the shortest description."""
        return self.row == self.ranked_rows[0]

    @property
    def knows_new_noise(self) -> bool:
        """Whether a new row's noise is known without its own error bar or number of trials."""
        return not (self.has_error_bars or self.has_input_errors or self.loss == Binomial.name)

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
            evaluate(row.tree, np.ones((len(self.variables), 1)))
            if row.by_group and self.grouping:
                row.by_group.as_json(self.grouping)
                row.by_group.stderr(
                    np.ones((len(self.variables), 1)), np.array([len(self.grouping.labels)])
                )
            if row.law:
                row.law.as_json()
        for band in [row.band for row in self.formulas] + [member.band for member in self.average]:
            band.check(len(self.variables))
        if not all(0 < member.weight <= 1 for member in self.average):
            raise ValueError("a weight is impossible")
        if self.loss not in LOSSES:
            raise ValueError(f"{self.loss!r} is no loss")

    def predict(self, columns: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Return the chosen formula's values, for columns of shape (variables, rows).

        Without each row's group, they are those of a typical one.
        """
        if groups is None or not self.chosen.by_group:
            return evaluate(self.chosen.tree, columns)
        return self.chosen.by_group.predict(columns, groups)

    def interval(
        self,
        columns: np.ndarray,
        level: float,
        noise: bool = False,
        groups: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the low and high ends: of the formula's value or, with `noise`, of a new row."""
        likelihood, values = self.likelihood, self.predict(columns, groups)
        with np.errstate(all="ignore"):
            centre = np.log(values) if likelihood.is_in_logs else values
            reaches = self._reaches(columns, values, centre, level, groups)
            if noise and not likelihood.is_for_counts:
                reaches = np.hypot(reaches, self._reach_of_noise(columns, values, level))
            low, high = centre - reaches[0], centre + reaches[1]
            if likelihood.is_in_logs:
                low, high = np.exp(low), np.exp(high)
            if noise and likelihood.is_for_counts:  # never narrower than that of the mean
                stderr = reaches.mean(axis=0) / errors_in_interval(level, self.estimates.freedom)
                fewest, most = interval_of_counts(values, self.chosen.noise, stderr, level)
                low, high = np.minimum(np.floor(low), fewest), np.maximum(np.ceil(high), most)
        ends = np.where(np.isfinite(values), [low, high], np.nan).clip(*likelihood.limits)
        return ends if noise else self._within_required_bounds(ends, columns)

    def _within_required_bounds(self, ends: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the intervals, cut off where the formula's value is required not to go."""
        if self.value_bounds == (None, None):
            return ends
        low, high = np.transpose([*self.region.values()])[:, :, None]
        inside = ((low <= columns) & (columns <= high))[self.columns_used].all(axis=0)
        return np.where(inside, np.clip(ends, *self.value_bounds), ends)

    def _reaches(
        self,
        columns: np.ndarray,
        values: np.ndarray,
        centre: np.ndarray,
        level: float,
        groups: np.ndarray | None,
    ) -> np.ndarray:
        """Return how far the interval of the value reaches below and above `centre`."""
        freedom, in_logs = self.estimates.freedom, self.likelihood.is_in_logs
        errors = errors_in_interval(level, freedom)
        if self.chosen.by_group:
            low, high = self._interval_in_groups(columns, groups, level)
            ends = np.log(np.clip([low, high], 1e-300, None)) if in_logs else (low, high)
            return np.array([centre - ends[0], ends[1] - centre]).clip(0)
        if self.average and self.is_best:
            low, high = averaged_interval(self.average, columns, level, freedom, in_logs)
            return np.array([centre - low, high - centre]).clip(0)
        reach = errors * self.chosen.band.stderr(columns) / (values if in_logs else 1)
        return np.array([reach, reach])

    def _interval_in_groups(
        self, columns: np.ndarray, groups: np.ndarray | None, level: float
    ) -> np.ndarray:
        """Return the interval of the value in each row's group, averaged over the rivals."""
        groups = np.full(columns.shape[1], NEW) if groups is None else groups
        rivals = self.rivals if self.is_best and self.rivals else [Rival(self.row, 1.0)]
        members = [by_group for r in rivals if (by_group := self.formulas[r.row - 1].by_group)]
        centres = np.array([member.predict(columns, groups) for member in members])
        errors = np.array([member.stderr(columns, groups) for member in members])
        weights, freedom = [rival.probability for rival in rivals], self.estimates.freedom
        ends = mixture_interval(centres, errors, weights, level, freedom)
        of_new = members[0].interval_of_new(columns, errors_in_interval(level, freedom))
        return np.where(groups == NEW, of_new, ends)

    def _reach_of_noise(self, columns: np.ndarray, values: np.ndarray, level: float) -> np.ndarray:
        """Return half the width of the interval that holds a new row's noise."""
        scale, tails = self.chosen.noise, self.chosen.tails
        freedom: float | None = self.estimates.freedom
        if tails:  # the doubt about the scale makes heavy tails heavier still
            scale, freedom = tails.scale, 1 / (1 / tails.freedom + 1 / (freedom or math.inf))
        if self.likelihood.is_in_logs:
            return np.full(len(values), errors_in_interval(level, freedom) * scale)
        spread = self.likelihood.spread(Observations(columns, values, np.ones(len(values))), values)
        return errors_in_interval(level, freedom) * scale * spread

    @property
    def units(self) -> dict[str, str]:
        """The unit of each of the chosen formula's coefficients, and of its law's parameters."""
        law = self.chosen.law
        forms = [*([law.parameters.form] if law else []), self.estimates.form]
        return {k: unit for form in forms for k, unit in self.chosen.units.get(form, {}).items()}

    def as_json(self) -> dict[str, Any]:
        chosen, places = self.chosen, self.chosen.singularities
        return super().as_json() | {
            "target": self.target,
            "loss": self.loss,
            **{key: getattr(chosen, key) for key in ("exact", "r2", "matches_digits", "structure")},
            "chi2": chosen.chi2 and chosen.chi2._asdict(),
            "unsnapped": chosen.unsnapped and chosen.unsnapped.as_json(),
            "law": chosen.law and chosen.law.as_json(),
            "shrunk": chosen.is_shrunk,
            "separated": self.is_separated,
            "probability": self.probability,
            "none_of_these": self.none_of_these,
            "scatter": self.scatter and asdict(self.scatter),
            "singularities": None if places is None else list(map(asdict, places)),
            "outliers": list(map(asdict, self.outliers)),
            "outliers_set_aside": self.outliers_set_aside,
            "by": chosen.by_group.as_json(self.grouping)
            if chosen.by_group and self.grouping
            else None,
            "telling_labels": self.telling_labels,
            "requirements": [
                {"text": text, "checked": how, "cost": self.requirement_costs.get(text)}
                for text, how in chosen.checks.items()
            ],
            "units": self.units if self.column_units else None,
        }
