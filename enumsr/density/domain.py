"""The samples and the support of one formula, and the likelihoods on them."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from enumsr.density.integration.importance import ImportanceSampler
from enumsr.density.integration.panels import Panels
from enumsr.density.integration.rule import Rule
from enumsr.density.likelihood import DensityAssessor
from enumsr.density.record import Record
from enumsr.density.sample import Sample, standardised
from enumsr.density.support.estimation import find_box, find_support
from enumsr.density.support.shapes import Support
from enumsr.density.units import round_origins
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node

_FAR = 30  # spreads from zero, beyond which a variable is measured from near its middle
_CHECKED_POINTS = 40  # of a filled-in sample, at which a formula must be positive
_FEWEST_FOR_FITTED_EDGES = 3000  # about one fresh draw in that many falls past such an edge


@dataclass
class Domain:
    """Some columns of some rows, measured from `origin`, and their support."""

    columns: list[int]
    origin: np.ndarray
    sample: Sample
    support: Support
    bounds: np.ndarray  # those that are known, or else NaN, with the shape (2, variables)
    is_for_forms: bool = False  # which may fit their edges, and get all nodes, on any few rows
    _rules: dict[int, Rule] = field(default_factory=dict, init=False)
    _records: dict[int, Record] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, columns: list[int], sample: Sample, bounds: np.ndarray, kind: str, is_cluster: bool
    ) -> "Domain":
        """Return the domain of these columns, with a support of that `kind`."""
        record, origin = sample.record, round_origins(sample.points[columns], _FAR)
        origin = 0 * origin if record and record.is_discrete else origin
        points, bounds = sample.points[columns] - origin[:, None], bounds[:, columns] - origin
        if record and record.is_discrete:
            box = Support(np.fmax(bounds[0], 0), np.fmin(bounds[1], np.inf))
        else:
            box = find_box(points, *bounds)
        # A cluster's support is written into the formula, so it needs a closed form.
        kind = "box" if is_cluster and kind != "auto" else kind
        support = find_support(points, box, kind, with_region=not is_cluster)
        sample = sample._replace(points=points, record=record and record.measured(origin[0]))
        return cls(columns, origin, sample, support, bounds)

    def __post_init__(self) -> None:
        low, high, self._record = self.support.low, self.support.high, self.sample.record
        self._record = self._record and self._record.compact()
        ends = self._record.ends if self._record else ()
        self.sampler: Panels | ImportanceSampler = (
            Panels.around(self.sample.points[0], low[0], high[0], self.is_discrete, ends)
            if len(low) == 1
            else ImportanceSampler.around(self.sample.unweighted(20_000), low, high)
        )
        self.outermost = self._outermost()

    @property
    def is_discrete(self) -> bool:
        """Return whether its one variable is a count."""
        return bool(self.sample.record and self.sample.record.is_discrete)

    @property
    def estimated(self) -> np.ndarray:
        """Return which of the support's bounds are estimates, with the shape (2, variables)."""
        is_finite = np.isfinite([self.support.low, self.support.high])
        return np.asarray(is_finite & np.isnan(self.bounds) & (not self.is_discrete))

    def with_conditions(self, conditions: tuple[Node, ...]) -> "Domain":
        """Return a copy whose support has these conditions in place of its present ones."""
        other = copy(self)
        other.support, other._rules = replace(self.support, conditions=conditions), {}
        return other

    def rule(self, fineness: int) -> Rule:
        """Return the quadrature rule on the support."""
        if fineness not in self._rules:
            if isinstance(self.sampler, Panels):
                rule = self.sampler.rule(fineness)
            else:
                rule = self.sampler.rule(
                    fineness, np.inf if self.is_for_forms else self.sample.total
                )
            self._rules[fineness] = rule.take(self.support.contains(rule.nodes))
        return self._rules[fineness]

    def _outermost(self) -> np.ndarray:
        """Return which rows a formula's edge is likeliest to cut off."""
        points = self.sample.points
        scaled, marked = standardised(points), np.zeros(points.shape[1], bool)
        slanted = np.random.default_rng(0).normal(size=(24 * (len(points) > 1), len(points)))
        for direction in (*np.eye(len(points)), *slanted):
            heights = direction @ scaled
            marked[[heights.argmin(), heights.argmax()]] = True
        for condition in self.support.conditions:
            marked[np.argpartition(evaluate(condition, points), 30)[:30]] = True
        return marked

    def assessor(self, rows: np.ndarray, most: int, fineness: int, steps: int) -> DensityAssessor:
        """Return the likelihood of at most `most` of the marked rows, fitted in `steps` steps.

        The outermost rows always take part, at a lower weight, so that no formula cuts them off.
        """
        points, weights = self.sample.points, self.sample.weights
        fitted_edges = self.is_for_forms or self.sample.total >= _FEWEST_FOR_FITTED_EDGES
        settings = self.rule(fineness), fitted_edges, steps
        if record := self._record:
            some = np.sort(points)[:, :: 1 + points.shape[1] // _CHECKED_POINTS]
            points = np.hstack(
                [record.exact.low[None], np.rint(some) if self.is_discrete else some]
            )
            weights = np.r_[record.exact.weights, np.zeros(some.shape[1])]
            return DensityAssessor(points, weights, *settings, record.intervals)
        if len(points) > 1:
            rows = rows & (np.cumsum(rows) <= most)
        if not rows.all():
            weights = np.where(self.outermost, rows.mean(), rows) * weights
            points, weights = points[:, weights > 0], weights[weights > 0]
        if len(points) == 1:
            if (count := len(weights)) not in self._records:
                self._records[count] = Record.of_values(points[0], weights).compact()
            points, weights = self._records[count].low[None], self._records[count].weights
        return DensityAssessor(points, weights, *settings)
