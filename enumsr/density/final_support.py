"""The support that goes with a formula: wider where it fades, and cut where it reaches zero."""

import dataclasses
import math
from collections.abc import Sequence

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
_FADED = 1.0  # nats by which the formula falls from the outermost sample to a needless bound
_WIDER_COST = 3.0  # nats that a wider support may lose


def widened(domain: Domain, tree: Node) -> tuple[Domain, float]:
    """Return the domain without the estimated edges that the formula can do without.

    Also return the nats that this saves in stating the support.
    """
    wider, saving = domain, _WIDER_COST
    for condition in domain.support.conditions:
        others = tuple(other for other in wider.support.conditions if other is not condition)
        trial, price = wider.with_conditions(others), _PER_EDGE_TERM * len(terms(condition))
        if _normalising_cost(trial, tree) - _normalising_cost(wider, tree) < price:
            wider, saving = trial, saving + price
    trial = _without_needless_bounds(wider, tree)
    return trial if trial is wider or _normalising_cost(trial, tree) < math.inf else wider, saving


def _normalising_cost(domain: Domain, tree: Node) -> float:
    """Return the part of the negative log-likelihood that depends on the support."""
    assess = domain.assessor(np.ones(len(domain.sample.weights), bool), _TESTED_ROWS, MEDIUM, 0)
    if (integral := assess.integrate(tree)) is None:
        return math.inf
    return (
        assess.cost(integral) if domain.sample.record else domain.sample.total * integral.log_total
    )


def _without_needless_bounds(domain: Domain, tree: Node) -> Domain:
    """Return the domain without the bounds at which the formula has faded anyway."""
    points, bounds = domain.sample.points, np.array([domain.support.low, domain.support.high])
    for side, axis in np.argwhere(domain.estimated):
        inward, without = (1, -1)[side], np.array([domain.support.low, domain.support.high])
        without[side, axis] = -inward * np.inf
        ends = points[:, [np.argmin(inward * points[axis])] * 2]
        ends[axis, 0] = bounds[side, axis]
        at_bound, at_outermost = log_evaluate(tree, ends)
        is_assumed = lower_edge(inward * points[axis]) == -np.inf  # as a bound of zero can be
        fades = -np.inf < at_bound < at_outermost - (0 if is_assumed else _FADED)
        if fades or (
            bounds[side, axis] and (domain.sample.total < _FEW_ROWS or domain.sample.record)
        ):
            support = replace(domain.support, low=without[0], high=without[1])
            trial = dataclasses.replace(domain, support=support)
            if (
                fades
                or _normalising_cost(trial, tree) < _normalising_cost(domain, tree) + _WIDER_COST
            ):
                domain = trial
    return domain


def cut(support: Support, edges: Sequence[Node]) -> Support:
    """Return the support within a formula's edges. One that lies along an axis is a bound."""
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
