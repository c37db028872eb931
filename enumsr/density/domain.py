"""The samples and the support of one formula, and the likelihoods on them."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from enumsr.density.integration.importance import ImportanceSampler
from enumsr.density.integration.panels import Panels
from enumsr.density.integration.rule import Rule
from enumsr.density.likelihood import DensityAssessor
from enumsr.density.sample import Sample, standardised
from enumsr.density.support.estimation import find_box, find_support
from enumsr.density.support.shapes import Support
from enumsr.density.units import round_origins
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node

_FAR = 30  # spreads from zero, beyond which a variable is measured from near its middle
_GROUPS = 3000  # of neighbouring values, which stand in for a long sample of one variable
_FEWEST_FOR_FITTED_EDGES = 3000  # about one fresh draw in that many falls past such an edge


@dataclass
class Domain:
    """Some columns of some rows, measured from `origin`, and their support."""

    columns: list[int]
    origin: np.ndarray
    sample: Sample
    support: Support
    known: np.ndarray  # which bounds the user gave, with the shape (2, variables)
    fitted_edges: bool = False  # whatever the number of rows
    _rules: dict[int, Rule] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, columns: list[int], sample: Sample, bounds: np.ndarray, kind: str, is_cluster: bool
    ) -> "Domain":
        """Return the domain of these columns, with a support of that `kind`."""
        origin = round_origins(sample.points[columns], _FAR)
        points = sample.points[columns] - origin[:, None]
        box = find_box(points, *(bounds[:, columns] - origin))
        # A cluster's support is written into the formula, so it needs a closed form.
        kind = "box" if is_cluster and kind != "auto" else kind
        support = find_support(points, box, kind, with_region=not is_cluster)
        known = ~np.isnan(bounds[:, columns])
        return cls(columns, origin, sample._replace(points=points), support, known)

    def __post_init__(self) -> None:
        low, high = self.support.low, self.support.high
        self.sampler: Panels | ImportanceSampler = (
            Panels.around(self.sample.points[0], low[0], high[0])
            if len(low) == 1
            else ImportanceSampler.around(self.sample.unweighted(20_000), low, high)
        )
        self.outermost = self._outermost()

    def with_conditions(self, conditions: tuple[Node, ...]) -> "Domain":
        """Return a copy whose support has these conditions in place of its present ones."""
        other = copy(self)
        other.support, other._rules = replace(self.support, conditions=conditions), {}
        return other

    def rule(self, fineness: int) -> Rule:
        """Return the quadrature rule on the support."""
        if fineness not in self._rules:
            rule = self.sampler.rule(fineness)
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
        if len(points) > 1:
            rows = rows & (np.cumsum(rows) <= most)
        if not rows.all():
            weights = np.where(self.outermost, rows.mean(), rows) * weights
            points, weights = points[:, weights > 0], weights[weights > 0]
        if len(points) == 1:
            points, weights = _grouped(points[0], weights)
        fitted_edges = self.fitted_edges or self.sample.total >= _FEWEST_FOR_FITTED_EDGES
        return DensityAssessor(points, weights, self.rule(fineness), fitted_edges, steps)


def _grouped(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and weights of runs so narrow that a log density is straight on each."""
    order = np.argsort(values, kind="stable")
    values, weights, rows = values[order], weights[order], len(values)
    if rows <= 2 * _GROUPS:
        return values[None], weights
    ranks = np.geomspace(1, rows - 1, 600).astype(int)
    gaps = np.argpartition(np.diff(values), -300)[-300:] + 1
    even = np.searchsorted(values, np.linspace(values[0], values[-1], 500))
    starts = np.unique(np.r_[np.arange(0, rows, rows // _GROUPS), ranks, rows - ranks, gaps, even])
    totals = np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * values, starts) / totals
    return means.clip(values[0], values[-1])[None], totals
