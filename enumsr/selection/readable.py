"""Spellings in which the coefficients mean something: a midpoint, a scale, a plateau."""

import math

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    is_scalar,
    multiply,
    power,
    split_power,
    split_scale,
)
from enumsr.expression.editing import grafted, part_at, parts, rewrite
from enumsr.expression.operators import ADD, COEFFICIENT, EXP, MUL, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, ONE, Node, branch, coefficient
from enumsr.selection.assessment import Assessment, estimates_of

_FACTOR_OF_BASE = (0, 1)  # the path from (x*c)**n to c
_STEEP = 3  # a fixed power from which its factor is no longer readable


def with_midpoints(tree: Node) -> Node:
    """Return the tree with each sigmoid as 1/(1 + (x50/x)**n) or 1/(1 + exp(k*(x - x50))).

    It is the same function, with no more coefficients.
    """
    rewritten = rewrite(tree, _with_midpoint)
    return rewritten if rewritten.unknowns <= tree.unknowns else tree


def _with_midpoint(node: Node) -> Node:
    base, exponent = split_power(node)
    if exponent.value >= 0 or base.op != ADD or len(base.args) != 2:
        return node
    term, level = base.args
    scale, factors = split_scale(term)
    if not is_scalar(level) or len(factors) != 1 or not level.value * scale.value > 0:
        return node
    ratio = scale.value / level.value
    if (step := _as_step(factors[0], ratio)) is None:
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
