"""Whether a formula is a density on a support and, if so, its integral there."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.density.integration.rule import Rule
from enumsr.expression.canonical import (
    add,
    factors,
    is_polynomial,
    is_scalar,
    is_whole,
    multiply,
    split_power,
)
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import ADD, LOG, MUL, POW
from enumsr.expression.tree import MINUS_ONE, Node, coefficient

_SPIKE = 1.5  # nats by which the formula at a sample may exceed its value at every node
# Of the formula's mean at the samples: how far a sum may dip below zero, and its least value after.
_DIP, _CLEARANCE = 0.1, 2e-4


class Integral(NamedTuple):
    """A formula's integral over a support."""

    tree: Node
    log_total: float
    shares: np.ndarray  # each node's part of it
    log_values: np.ndarray  # at the samples
    edges: tuple[Node, ...]  # conditions by which the formula itself cuts the support


def _possible_edges(tree: Node) -> Iterator[Node]:
    """Return the polynomials at whose zeros the formula vanishes, or ceases to be defined."""
    vanishing = [base for base, k in map(split_power, factors(tree)) if k.value > 0]
    limited = [
        node.args[0]
        for node in tree.walk()
        if node.op == LOG or (node.op == POW and not is_whole(node.args[1]))
    ]
    distinct = {(base.key, base.scalars): base for base in (*vanishing, *limited)}
    return (base for base in distinct.values() if not is_scalar(base) and is_polynomial(base))


def _has_pole(tree: Node, nodes: np.ndarray, edges: list[Node]) -> bool:
    """Return whether a divisor changes sign among the nodes, or is a fitted edge."""
    for base, exponent in map(split_power, tree.walk()):
        if exponent.value < 0:
            # Likelihood is unbounded as a singular edge moves up to a sample.
            if base.unknowns and any(edge is base for edge in edges):
                return True
            values = evaluate(base, nodes)
            if (values < 0).any() and (values > 0).any():
                return True
    return False


def integrate(tree: Node, rule: Rule, points: np.ndarray, fitted_edges: bool) -> Integral | None:
    """Return the integral; None if it diverges, or the formula is negative, or zero at a point.

    Where a factor such as (1 - x)**3 reaches zero beyond the points, the support ends. If the
    factor has a coefficient, that needs `fitted_edges`: fresh draws may fall past such an edge.
    """
    integral = _integral(tree, rule, points, fitted_edges)
    if integral is None and (lifted := _lifted(tree, rule.nodes, points)):
        return _integral(lifted, rule, points, fitted_edges)
    return integral


def _lifted(tree: Node, nodes: np.ndarray, points: np.ndarray) -> Node | None:
    """Return a sum that only just dips below zero with its constant raised, or else None.

    If a density touches zero, half of all fits to it do so. The sum may be a factor.
    """
    if tree.op == MUL:
        parts = [_lifted(part, nodes, points) or part for part in tree.args]
        return multiply(*parts) if tuple(parts) != tree.args else None
    if tree.op != ADD or not is_scalar(tree.args[-1]):
        return None
    at_points = evaluate(tree, points)
    least, typical = min(at_points.min(), evaluate(tree, nodes).min()), at_points.mean()
    if not -_DIP * typical < least <= 0:
        return None
    *others, constant = tree.args
    rise = _CLEARANCE * typical - least
    if constant.unknowns or constant.value < 0:
        return add(tree, coefficient(rise))
    # A fixed constant sets the scale, so the rest shrinks instead.
    return add(constant, scale_terms(add(*others), coefficient(1 / (1 + rise / constant.value))))


def _integral(tree: Node, rule: Rule, points: np.ndarray, fitted_edges: bool) -> Integral | None:
    log_values = log_evaluate(tree, points)
    if not np.isfinite(log_values).all():
        return None
    inside, edges = np.ones(len(rule.log_weights), bool), []
    for base in _possible_edges(tree):
        at_points = evaluate(base, points)
        if not (at_points.min() > 0 or at_points.max() < 0) or (base.unknowns and not fitted_edges):
            continue
        edge = base if at_points[0] > 0 else scale_terms(base, MINUS_ONE)
        if (cut := inside & (evaluate(edge, rule.nodes) <= 0)).any():
            inside &= ~cut
            edges.append(edge)
    nodes = rule.nodes[:, inside] if edges else rule.nodes
    at_nodes = np.full(len(inside), -np.inf)
    at_nodes[inside] = log_evaluate(tree, nodes)
    logs = at_nodes + rule.log_weights
    peak = float(logs.max())  # NaN if the formula is anywhere negative or undefined
    if not math.isfinite(peak) or log_values.max() > at_nodes.max() + _SPIKE:
        return None
    shares = np.exp(logs - peak)
    total = float(shares.sum())
    if (shares > total * rule.most_shares).any() or _has_pole(tree, nodes, edges):
        return None
    return Integral(tree, peak + math.log(total), shares / total, log_values, tuple(edges))
