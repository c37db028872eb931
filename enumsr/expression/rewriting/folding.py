"""A stronger canonical form, for grammars in which a coefficient can stand anywhere.

There most trees only spell a shorter one's family again: constants fold into one coefficient, and
a coefficient absorbs the signs, scales and inverses next to it. Each rule carries the values
through, so a folded tree gives every function that the original does.
"""

import math
from collections.abc import Collection, Iterable

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    build,
    invert,
    is_scalar,
    is_whole,
    multiply,
    negate,
    power,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ABS, ADD, COEFFICIENT, EXP, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import ONE, ZERO, Node, coefficient, number


class NowhereDefined(Exception):
    """The tree has a value on no row, as with 1/(x - x)."""


class Folder:
    """Folds trees. The `positive` columns need no absolute value."""

    def __init__(self, positive: Collection[int]) -> None:
        self._positive = positive
        self._rules = {ABS: self._absolute, POW: self._power, MUL: self._product}

    def __call__(self, tree: Node, folded: Iterable[Node] = ()) -> Node:
        """Return the folded tree. `folded` are parts that need no second look."""
        return self._fold(tree, {node.key for part in folded for node in part.walk()})

    def _fold(self, node: Node, done: set[bytes]) -> Node:
        if not node.args or node.key in done:
            return node
        args = tuple([self._fold(arg, done) for arg in node.args])
        if args != node.args:
            return self._fold(build(node.op, args), done)
        if all(map(is_scalar, args)):
            return _constant(node)
        other = self._rules[node.op](node) if node.op in self._rules else node
        done.add(node.key)  # which also ends any cycle of rules
        return self._fold(other, done)

    def _is_positive(self, node: Node) -> bool:
        """Return whether the node is positive or zero wherever it is defined."""
        if node.op == VARIABLE:
            return node.index in self._positive
        if node.op in (ADD, MUL):
            return all(map(self._is_positive, node.args))
        if node.op == POW:
            return not _is_odd(node.args[1]) or self._is_positive(node.args[0])
        return node.op in (ABS, EXP) or (node.op == NUMBER and node.value >= 0)

    def _absolute(self, node: Node) -> Node:
        """Return an absolute value, moved as far inwards as it goes."""
        (inner,) = node.args
        if self._is_positive(inner):
            return inner
        if inner.op == MUL:
            return multiply(*[apply(ABS, factor) for factor in inner.args])
        if inner.op == POW:
            return power(apply(ABS, inner.args[0]), inner.args[1])
        scale, rest = _monic(inner, False)
        return node if scale is ONE else multiply(apply(ABS, scale), apply(ABS, rest))

    def _power(self, node: Node) -> Node:
        """Return a power with the scale taken out of its base, and nested powers joined."""
        base, exponent = node.args
        if base.key in (ZERO.key, ONE.key):
            return base
        if is_scalar(base):
            return _exponential(base, exponent) or node
        if base.op == POW and (not is_whole(base.args[1]) or self._is_positive(base.args[0])):
            return power(base.args[0], multiply(base.args[1], exponent))
        if is_whole(exponent):
            if base.op == MUL:
                return multiply(*[power(factor, exponent) for factor in base.args])
            scale, rest = _monic(base, False)
            return node if scale is ONE else multiply(power(scale, exponent), power(rest, exponent))
        scale, others = split_scale(base)
        if scale.unknowns and is_scalar(exponent) and all(map(self._is_positive, others)):
            return multiply(power(scale, exponent), power(multiply(*others), exponent))
        if base.op == MUL and all(self._is_power_of_column(factor) for factor in others):
            flipped = invert(base)
            if (flipped.size, flipped.key) < (base.size, base.key):
                return power(flipped, negate(exponent))
        return node

    def _is_power_of_column(self, factor: Node) -> bool:
        base, exponent = split_power(factor)
        return base.op == VARIABLE and base.index in self._positive and not exponent.unknowns

    def _product(self, node: Node) -> Node:
        """Return a product with its constants in one place."""
        scale, others = split_scale(node)
        sums = [factor for factor in others if factor.op == ADD]
        if len(sums) == 1:
            rest = [factor for factor in others if factor is not sums[0]]
            plain = all(split_power(part)[0].op == VARIABLE and not part.unknowns for part in rest)
            if plain and (not scale.unknowns or len(_fixed_terms(sums[0])) < 2):
                return scale_terms(sums[0], multiply(scale, *rest))
        parts = [_with_monic_sum(factor, bool(scale.unknowns)) for factor in others]
        return multiply(scale, *self._joined_powers(parts))

    def _joined_powers(self, parts: list[Node]) -> list[Node]:
        """Return the factors with x**a * x**b as x**(a + b), and c**u * c**u as c**u."""
        joined: dict[object, Node] = {}
        for position, part in enumerate(parts):
            base, exponent = part.args if part.op == POW else (part, ONE)
            if base.op == COEFFICIENT and not exponent.unknowns:
                other = joined.get(part.key)
                joined[part.key] = power(multiply(base, other.args[0]), exponent) if other else part
            elif not base.unknowns and self._is_positive(base) and (other := joined.get(base.key)):
                joined[base.key] = power(base, add(exponent, _exponent_of(other, base)))
            else:
                joined[position if base.unknowns or base.key in joined else base.key] = part
        return list(joined.values())


def _exponent_of(part: Node, base: Node) -> Node:
    return part.args[1] if part.op == POW and part.args[0].key == base.key else ONE


def _is_odd(exponent: Node) -> bool:
    return exponent.op == NUMBER and exponent.value % 2 == 1


def _constant(node: Node) -> Node:
    """Return the one scalar that a tree of scalars comes to."""
    if node.unknowns and all(map(math.isnan, node.scalars)):
        return coefficient()
    value = float(evaluate(node, np.empty((0, 1)))[0])
    if not node.unknowns and not math.isfinite(value):
        raise NowhereDefined
    return coefficient(value) if node.unknowns else number(value)


def _exponential(base: Node, exponent: Node) -> Node | None:
    """Return c**(k*u) as c**u, and c**(u + c) as c * c**u; or None."""
    *others, last = terms(exponent)
    if base.unknowns and last.op == COEFFICIENT:
        return multiply(power(base, last), power(base, add(*others)))
    scale, rest = _monic(exponent, False)
    if exponent.op == MUL:
        scale, rest = split_scale(exponent)[0], multiply(*split_scale(exponent)[1])
    absorbs = scale is not ONE and (base.unknowns or scale.unknowns)
    return power(_constant(power(base, scale)), rest) if absorbs else None


def _fixed_terms(total: Node) -> list[Node]:
    return [term for term in total.args if not split_scale(term)[0].unknowns]


def _monic(total: Node, has_coefficient: bool) -> tuple[Node, Node]:
    """Return a sum as a scale, and a sum in which one term has no scale.

    Beside a coefficient, any term can be that one, since c*(1 + c*x) is c*(x + c).
    """
    if total.op != ADD:
        return ONE, total
    fixed = _fixed_terms(total)
    is_free = len(fixed) < 1 + has_coefficient
    lead = min(total.args if is_free else fixed, key=_rank_as_lead)
    scale, body = split_scale(lead)
    if scale.key == ONE.key:
        return ONE, total
    others = [multiply(term, invert(scale)) for term in total.args if term is not lead]
    return scale, add(multiply(*body), *others)


def _rank_as_lead(term: Node) -> tuple[bool, bytes]:
    body = split_scale(term)[1]
    return not body, b"".join([factor.key for factor in body])


def _with_monic_sum(factor: Node, has_coefficient: bool) -> Node:
    """Return a sum, or a power of one or of its magnitude, with the sum's scale taken out."""
    base, exponent = split_power(factor)
    inner = base.args[0] if base.op == ABS else base
    if base.op != ABS and not is_whole(exponent):
        return factor
    if not has_coefficient and exponent.unknowns:
        return factor
    scale, rest = _monic(inner, has_coefficient)
    if scale is ONE:
        return factor
    if base.op == ABS:
        scale, rest = _constant(apply(ABS, scale)), apply(ABS, rest)
    outside = scale if exponent is ONE else power(scale, exponent)
    return multiply(outside, power(rest, exponent))
