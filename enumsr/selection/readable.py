"""Spellings in which the coefficients mean something: a midpoint, a scale, a plateau."""

import math

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    factors,
    invert,
    is_scalar,
    multiply,
    negate,
    power,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.editing import grafted, part_at, parts, rewrite, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, EXP, LOG, MAX, MIN, MUL, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, ONE, ZERO, Node, branch, coefficient
from enumsr.selection.assessment import Assessment, estimates_of

_FACTOR_OF_BASE = (0, 1)  # the path from (x*c)**n to c
_STEEP = 3  # a fixed power from which its factor is no longer readable


def with_midpoints(tree: Node) -> Node:
    """Return the tree with each sigmoid as 1/(1 + (x50/x)**n) or 1/(1 + exp(k*(x - x50))).

    A kink becomes level + slope*max(x - x0, 0). It is the same function, with no more coefficients.
    """
    rewritten = rewrite(tree, lambda node: _with_threshold(_with_midpoint(node)))
    return rewritten if rewritten.unknowns <= tree.unknowns else tree


def _with_midpoint(node: Node) -> Node:
    base, exponent = split_power(node)
    if exponent.value >= 0 or base.op != ADD or len(base.args) != 2:
        return node
    term, level = base.args
    scale, others = split_scale(term)
    if not is_scalar(level) or len(others) != 1 or not level.value * scale.value > 0:
        return node
    ratio = scale.value / level.value
    if (step := _as_step(others[0], ratio)) is None:
        return node
    front = coefficient(float(np.float64(level.value) ** exponent.value))
    bracket = power(add(step, ONE), exponent)
    return bracket if level.key == ONE.key else multiply(bracket, front)


def _as_step(factor: Node, ratio: float) -> Node | None:
    """Return `ratio * factor`, with the ratio inside it as the place at which that is 1."""
    base, exponent = split_power(factor)
    if base.op == VARIABLE and (exponent.op == COEFFICIENT or abs(exponent.value) > _STEEP):
        inner = coefficient(float(np.float64(ratio) ** (1 / abs(exponent.value))))
        x = base if exponent.value > 0 else power(base, MINUS_ONE)
        return branch(POW, (multiply(x, inner), multiply(exponent, MINUS_ONE if x.args else ONE)))
    rate, inside = split_scale(factor.args[0]) if factor.op == EXP else (ONE, ())
    if len(inside) == 1 and inside[0].op == VARIABLE and rate.value:
        shifted = add(inside[0], coefficient(math.log(ratio) / rate.value))
        return apply(EXP, multiply(shifted, rate))
    return None


def _with_threshold(node: Node) -> Node:
    """Return the greater of a line and a level by the place where they meet."""
    scale, others = split_scale(node)
    is_sum = len(others) == 1 and others[0].op == ADD
    if is_sum and any(part.op == MAX for term in others[0].args for part in factors(term)):
        return scale_terms(others[0], scale)
    if node.op != MAX or not node.unknowns:
        return node
    line, level = sorted(node.args, key=is_scalar)
    slope, inside = split_scale(terms(line)[0])
    offset = add(*terms(line)[1:])
    if [part.op for part in inside] != [VARIABLE] or not (is_scalar(level) and is_scalar(offset)):
        return node
    if not offset.value:
        place = coefficient(level.value / slope.value)
        return multiply(apply(MAX if slope.value > 0 else MIN, inside[0], place), slope)
    place = coefficient((offset.value - level.value) / abs(slope.value))
    hinge = apply(MAX, add(inside[0] if slope.value > 0 else negate(inside[0]), place), ZERO)
    return add(multiply(hinge, coefficient(abs(slope.value))), level)


def without_double_negatives(tree: Node, columns: np.ndarray) -> Node:
    """Return -c/(x - 5) as c/(5 - x) and -c*log(a/b) as c*log(b/a), where those are positive."""

    def rule(node: Node) -> Node:
        scale, others = split_scale(node)
        for factor in others if scale.value < 0 else ():
            base, exponent = split_power(factor)
            opposite = _opposite(base) if exponent.value in (1, -1) else None
            if opposite and not exponent.unknowns and evaluate(base, columns).max() < 0:
                rest = [other for other in others if other is not factor]
                return multiply(*rest, power(opposite, exponent), negate(scale))
        return node

    return rewrite(tree, rule)


def _opposite(node: Node) -> Node | None:
    """Return minus a difference or the logarithm of a ratio, written without a minus in front."""
    if node.op == ADD:
        return scale_terms(node, MINUS_ONE)
    if node.op == LOG and any(factor.is_reciprocal for factor in factors(node.args[0])):
        return apply(LOG, invert(node.args[0]))
    return None


def with_scales_as_divisors(fit: Assessment) -> Assessment:
    """Return the fit with (c*x)**n as (x/x0)**n, in which x0 has the unit of x."""
    tree, factor = fit.tree, fit.covariance_factor.copy()
    paths = [path for path, node in parts(tree) if node.op == COEFFICIENT]
    for index, path in enumerate(paths):
        if path[-2:] != _FACTOR_OF_BASE or fit.parameter_map:
            continue
        outer, product = part_at(tree, path[:-2]), part_at(tree, path[:-1])
        is_scaled = product.op == MUL and len(product.args) == 2 and product.args[0].op == VARIABLE
        if outer.op == POW and is_scaled and 1e-150 < (value := product.args[1].value) < 1e150:
            tree = grafted(tree, path, branch(POW, (coefficient(1 / value), MINUS_ONE)))
            factor[index] /= -(value**2)
    unsnapped = fit.unsnapped and with_scales_as_divisors(fit.unsnapped)
    if tree is fit.tree:
        return fit._replace(unsnapped=unsnapped)
    known = np.array([estimate.determined for estimate in fit.estimates])
    estimates = estimates_of(tree, None, factor, known)
    return fit._replace(
        tree=tree, estimates=estimates, covariance_factor=factor, unsnapped=unsnapped
    )
