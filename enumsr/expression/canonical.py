"""Constructors that give one tree, and so one hash, to the spellings of one family of functions.

Parts merge only when they hold no inner coefficient or hole: `c*x + c*x` is `c*x`, but
`c*sin(c*x) + c*sin(c*x)` stays. Coefficient values are carried through each merge.
"""

import math
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from enumsr.expression.operators import ADD, ARITIES, COEFFICIENT, EXP, MUL, NUMBER, POW
from enumsr.expression.tree import MINUS_ONE, ONE, ZERO, Node, branch, coefficient, number

_by_key = attrgetter("key")


def terms(node: Node) -> tuple[Node, ...]:
    """Return a sum's terms, or else the node alone."""
    return node.args if node.op == ADD else (node,)


def factors(node: Node) -> tuple[Node, ...]:
    """Return a product's factors, or else the node alone."""
    return node.args if node.op == MUL else (node,)


def is_scalar(node: Node) -> bool:
    """Return whether the node is a coefficient or a number."""
    return node.op <= NUMBER


def is_whole(node: Node) -> bool:
    """Return whether the node is a fixed whole number."""
    return node.op == NUMBER and node.value.is_integer()


def is_polynomial(tree: Node) -> bool:
    """Return whether a tree only adds and multiplies."""
    if tree.op == POW:
        base, exponent = tree.args
        return is_whole(exponent) and exponent.value > 0 and is_polynomial(base)
    return all(map(is_polynomial, tree.args)) if tree.op in (ADD, MUL) else not tree.args


def split_scale(term: Node) -> tuple[Node, tuple[Node, ...]]:
    """Return a term's scalar factor (1 if it has none), and its other factors."""
    parts = factors(term)
    return (parts[-1], parts[:-1]) if parts[-1].op <= NUMBER else (ONE, parts)


def split_power(factor: Node) -> tuple[Node, Node]:
    """Return a factor's base and scalar exponent (1 if it has none)."""
    if factor.op == POW and factor.args[1].op <= NUMBER:
        return factor.args[0], factor.args[1]
    return factor, ONE


def _merged_scalar(first: Node, second: Node, value: float) -> Node:
    return coefficient(value) if COEFFICIENT in (first.op, second.op) else number(value)


def _scalar_sum(first: Node, second: Node) -> Node:
    return _merged_scalar(first, second, first.value + second.value)


def _assemble(op: int, parts: list[Node], neutral: Node) -> Node:
    if len(parts) > 1:
        parts.sort(key=_by_key)
        return branch(op, tuple(parts))
    return parts[0] if parts else neutral


def add(*operands: Node) -> Node:
    """Return the sum: flat, sorted, and with like terms merged."""
    kept: list[Node] = []
    alike: dict[bytes, Node] = {}
    for operand in operands:
        for term in terms(operand):
            scale, rest = split_scale(term)
            if term.unknowns > scale.unknowns:
                kept.append(term)
                continue
            body = b"".join([factor.key for factor in rest])
            if body in alike:
                term = multiply(_scalar_sum(scale, split_scale(alike[body])[0]), *rest)
            alike[body] = term
    kept += [term for term in alike.values() if term.key != ZERO.key]
    if len(kept) > 1 and any([term.op == ADD for term in kept]):  # noqa: C419  2*s - s left a sum
        return add(*kept)
    return _assemble(ADD, kept, ZERO)


def multiply(*operands: Node) -> Node:
    """Return the product: flat, sorted, and with scalars and like powers merged."""
    scale = ONE
    kept: list[Node] = []
    alike: dict[bytes, Node] = {}
    merged = False
    for operand in operands:
        for factor in factors(operand):
            if factor.op <= NUMBER:
                if factor.key == ZERO.key:
                    return ZERO
                product = scale.value * factor.value
                scale = factor if scale is ONE else _merged_scalar(scale, factor, product)
            elif (family := _power_family(factor)) is None:
                kept.append(factor)
            elif family in alike:
                alike[family], merged = _merge_powers(alike[family], factor), True
            else:
                alike[family] = factor
    kept += alike.values()
    if merged:  # a merge can leave a scalar or a product
        return multiply(scale, *kept)
    if scale.key != ONE.key:
        kept.append(scale)
    return _assemble(MUL, kept, ONE)


def _power_family(factor: Node) -> bytes | None:
    """Return a key shared by factors that merge into one power or exponential, or None."""
    if factor.op == EXP and factor.unknowns == 1 and split_scale(factor.args[0])[0].unknowns:
        return factor.key
    base = split_power(factor)[0]
    return None if base.unknowns else base.key


def _merge_powers(first: Node, second: Node) -> Node:
    if first.op == EXP and first.unknowns:
        return apply(EXP, add(first.args[0], second.args[0]))
    base, exponent = split_power(first)
    return power(base, _scalar_sum(exponent, split_power(second)[1]))


def power(base: Node, exponent: Node) -> Node:
    """Return the power, simplified where the exponent is a number."""
    if exponent.op != NUMBER:
        return branch(POW, (base, exponent))
    if exponent.value in (0, 1):
        return base if exponent.value else ONE
    if base.op == NUMBER or (base.op == COEFFICIENT and exponent.value == -1):
        with np.errstate(all="ignore"):
            value = float(np.power(base.value, exponent.value))
        if base.op == COEFFICIENT or math.isfinite(value):
            return _merged_scalar(base, exponent, value)
    if base.op == MUL and exponent.value == -1:
        return multiply(*[power(factor, exponent) for factor in base.args])
    inner_base, inner = split_power(base)
    if inner is not ONE and exponent.value.is_integer():
        return power(inner_base, _merged_scalar(inner, exponent, inner.value * exponent.value))
    return branch(POW, (base, exponent))


def apply(function: int, *arguments: Node) -> Node:
    """Return the function with this opcode, of these arguments."""
    assert len(arguments) == ARITIES[function]  # or the kernels would read outside their tape
    return branch(function, arguments)


def negate(node: Node) -> Node:
    """Return -node."""
    return multiply(MINUS_ONE, node)


def invert(node: Node) -> Node:
    """Return 1/node."""
    return power(node, MINUS_ONE)


def build(op: int, args: Sequence[Node]) -> Node:
    """Return the canonical tree for any operator."""
    if op == ADD:
        return add(*args)
    if op == MUL:
        return multiply(*args)
    return power(*args) if op == POW else apply(op, *args)


def monomial(powers: Iterable[tuple[Node, float]]) -> Node:
    """Return the product of these bases, each raised to its exponent."""
    return multiply(*[power(base, number(exponent)) for base, exponent in powers])
