"""The support that goes with a formula: wider where it fades, and cut where it reaches zero."""

import math
from collections.abc import Sequence
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from enumsr.density.domain import Domain
from enumsr.density.integration.rule import MEDIUM
from enumsr.density.support.edges import lower_edge
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import is_scalar, split_scale, terms
from enumsr.expression.editing import columns_used, scale_terms
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import VARIABLE
from enumsr.expression.tree import Node, number

_TESTED_ROWS = 15_000
_FEW_ROWS = 500  # in which a tail can pass for an edge
_PER_EDGE_TERM = 5.0  # nats that it takes to state
_WIDER_COST = 3.0  # nats that a wider support may lose


def widened(domain: Domain, tree: Node) -> tuple[Domain, float]:
    """Without the estimated edges that the formula has no need of; and the nats that saves."""
    wider, saving, everything = domain, _WIDER_COST, np.ones(len(domain.sample.weights), bool)

    def log_total(variant: Domain) -> float:
        integral = variant.assessor(everything, _TESTED_ROWS, MEDIUM, 0).integrate(tree)
        return integral.log_total if integral else math.inf

    for condition in domain.support.conditions:
        others = tuple(other for other in wider.support.conditions if other is not condition)
        trial = wider.with_conditions(others)
        price = _PER_EDGE_TERM * len(terms(condition))
        if domain.sample.total * (log_total(trial) - log_total(wider)) < price:
            wider, saving = trial, saving + price
    points, support = domain.sample.points, wider.support

    def bounded(limits: np.ndarray) -> Domain:
        return changed(wider, support=replace(support, low=limits[0], high=limits[1]))

    bounds = np.array([support.low, support.high])
    for side, axis in np.argwhere(np.isfinite(bounds) & ~domain.known):
        last = points[:, [(np.argmin, np.argmax)[side](points[axis])]]
        moved = last.copy()
        moved[axis] = bounds[side, axis]
        at_bound, at_last = log_evaluate(tree, np.hstack([moved, last]))
        assumed = lower_edge(points[axis] * (1, -1)[side]) == -np.inf  # as zero can be
        if -np.inf < at_bound < at_last - (0 if assumed else 1):
            bounds[side, axis] = (-np.inf, np.inf)[side]
        elif bounds[side, axis] and domain.sample.total < _FEW_ROWS:
            without = bounds.copy()
            without[side, axis] = (-np.inf, np.inf)[side]
            loss = log_total(bounded(without)) - log_total(bounded(bounds))
            bounds = without if domain.sample.total * loss < _WIDER_COST else bounds
    if not np.array_equal(bounds, [support.low, support.high]):
        trial = bounded(bounds)
        wider = trial if log_total(trial) < math.inf else wider
    return wider, saving


def cut(support: Support, edges: Sequence[Node]) -> Support:
    """The support within a formula's own edges. One that is straight along an axis is a bound."""
    low, high, conditions = support.low.copy(), support.high.copy(), list(support.conditions)
    for edge in edges:
        scale, others = split_scale(edge)
        if len(others) == 1:
            edge = scale_terms(others[0], number(math.copysign(1, scale.value)))
        bodies = [split_scale(term)[1] for term in terms(edge) if not is_scalar(term)]
        if len(bodies) > 1 or [factor.op for factor in bodies[0]] != [VARIABLE]:
            conditions.append(edge)
            continue
        (axis,), slope = columns_used(edge), split_scale(terms(edge)[0])[0].value
        root = 0.0 - float(evaluate(edge, np.zeros((len(low), 1)))[0]) / slope
        (low if slope > 0 else high)[axis] = root
    return replace(support, low=low, high=high, conditions=tuple(conditions))
