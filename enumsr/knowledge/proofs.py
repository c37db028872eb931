"""Checking a requirement over a whole region, by interval arithmetic where that decides."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from enumsr.expression import operators as op
from enumsr.expression.canonical import (
    add,
    apply,
    invert,
    is_scalar,
    multiply,
    negate,
    power,
    split_power,
)
from enumsr.expression.editing import columns_used, rewrite
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import ONE, ZERO, Node, number
from enumsr.knowledge.requirements import Requirement
from enumsr.knowledge.sampling import constraints_of, sample_points

_SAMPLES, _MOST_BOXES, _MOST_ROUNDS = 6000, 2000, 30
_TOLERANCE = 1e-11  # of the target's range, for rounding errors

Interval = tuple[np.ndarray, np.ndarray]


def _one_plus(sign: int, u: Node, exponent: float) -> Node:
    return power(add(ONE, multiply(number(sign), power(u, number(2)))), number(exponent))


_SLOPES: dict[int, Callable[[Node], Node]] = {
    op.EXP: lambda u: apply(op.EXP, u),
    op.LOG: invert,
    op.SIN: lambda u: apply(op.COS, u),
    op.COS: lambda u: negate(apply(op.SIN, u)),
    op.TANH: lambda u: power(apply(op.COSH, u), number(-2)),
    op.SINH: lambda u: apply(op.COSH, u),
    op.COSH: lambda u: apply(op.SINH, u),
    op.ASIN: lambda u: _one_plus(-1, u, -0.5),
    op.ATAN: lambda u: _one_plus(1, u, -1),
    op.ASINH: lambda u: _one_plus(1, u, -0.5),
}
_RISING = (op.EXP, op.LOG, op.TANH, op.SINH, op.ASIN, op.ATAN, op.ASINH, op.CBRT, op.MAX, op.MIN)


def derivative(tree: Node, column: int) -> Node:
    """Return a derivative by a column. Raise a `KeyError` for a function that has no rule."""
    if column not in columns_used(tree):
        return ZERO
    if not tree.args:
        return ONE
    args, slopes = tree.args, [derivative(arg, column) for arg in tree.args]
    if tree.op == op.ADD:
        return add(*slopes)
    if tree.op == op.MUL:
        return add(*[multiply(slope, *args[:k], *args[k + 1 :]) for k, slope in enumerate(slopes)])
    if tree.op == op.POW:
        by_base = multiply(args[1], power(args[0], add(args[1], number(-1))), slopes[0])
        return add(by_base, multiply(tree, apply(op.LOG, args[0]), slopes[1]))
    return multiply(_SLOPES[tree.op](args[0]), slopes[0])


def enclosure(tree: Node, low: np.ndarray, high: np.ndarray) -> Interval:
    """Return bounds on a tree in each box, (variables, boxes). NaN means that none is known."""
    if not tree.args:
        if tree.op == op.VARIABLE:
            return low[tree.index], high[tree.index]
        return (np.full(low.shape[1], tree.value),) * 2
    parts = [enclosure(arg, low, high) for arg in tree.args]
    lows, highs = zip(*parts, strict=True)
    if tree.op == op.ADD:
        return np.sum(lows, axis=0), np.sum(highs, axis=0)
    if tree.op == op.MUL:
        return reduce(_product, parts)
    if tree.op == op.POW and not is_scalar(tree.args[1]):
        least, most = _product(parts[1], (np.log(lows[0]), np.log(highs[0])))
        return np.exp(least), np.exp(most)
    least, most = parts[0]
    if tree.op == op.POW:
        exponent, has_zero = tree.args[1].value, (least < 0) & (most > 0)
        at_zero = np.where(has_zero, 0.0 if exponent > 0 else np.nan, least**exponent)
        return _hull(least**exponent, most**exponent, at_zero)
    function = op.FUNCTIONS[tree.op].evaluate
    if tree.op in _RISING:
        return function(*lows), function(*highs)
    if tree.op in (op.ABS, op.COSH):
        return _hull(function(least), function(most), function(np.clip(0, least, most)))
    if tree.op in (op.SIN, op.COS):  # the first two turning points above the lower end
        turn = np.ceil(least / np.pi - (tree.op == op.SIN) / 2) + (tree.op == op.SIN) / 2
        turns = [np.minimum((turn + k) * np.pi, most) for k in (0, 1)]
        return _hull(*map(function, [least, most, *turns]))
    return (np.full(low.shape[1], np.nan),) * 2


def _hull(*values: np.ndarray) -> Interval:
    return np.min(values, axis=0), np.max(values, axis=0)


def _product(first: Interval, second: Interval) -> Interval:
    return _hull(*[a * b for a in first for b in second])


@np.errstate(all="ignore")
def verdict(tree: Node, requirement: Requirement, region: np.ndarray, scale: float) -> str | None:
    """Return "proved" or "sampled" if the formula meets the requirement, and otherwise None."""
    if constraints_of([requirement], region, scale, _SAMPLES).broken(tree).any():
        return None
    if requirement.at:
        is_plain = not requirement.is_limit and set(columns_used(tree)) <= set(requirement.at)
        return "proved" if is_plain else "sampled"
    points = sample_points(region, _SAMPLES)
    divisors = [evaluate(base, points) for base, k in map(split_power, tree.walk()) if k.value < 0]
    if any(values.min() < 0 < values.max() for values in divisors):
        return None
    bounded = tree = rewrite(tree, lambda node: number(node.value) if is_scalar(node) else node)
    try:
        for _ in range(requirement.order):
            bounded = derivative(bounded, requirement.column)
    except KeyError:
        return "sampled"
    slack = _TOLERANCE * scale / np.ptp(region[:, requirement.column]) ** requirement.order
    return _by_bisection(tree, bounded, requirement.low - slack, requirement.high + slack, region)


def _by_bisection(
    tree: Node, bounded: Node, least: float, most: float, region: np.ndarray
) -> str | None:
    """Return the verdict on bounds for the tree or its derivative, halving the undecided boxes."""
    low, high, columns = region[0][:, None], region[1][:, None], columns_used(tree) or [0]
    for round_ in range(_MOST_ROUNDS):
        middle, (below, above) = low / 2 + high / 2, enclosure(bounded, low, high)
        values = evaluate(bounded, np.hstack([low, middle, high]))
        if ((values < least) | (values > most)).any():
            return None
        is_continuous = np.isfinite(enclosure(tree, low, high)).all(axis=0)
        undecided = ~((least <= below) & (above <= most) & is_continuous)
        if not 0 < undecided.sum() <= _MOST_BOXES:
            break
        low, middle, high = low[:, undecided], middle[:, undecided], high[:, undecided]
        is_cut = (np.arange(len(low)) == columns[round_ % len(columns)])[:, None]
        low = np.hstack([low, np.where(is_cut, middle, low)])
        high = np.hstack([np.where(is_cut, middle, high), high])
    return "sampled" if undecided.any() else "proved"
