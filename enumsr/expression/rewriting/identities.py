"""Identities that never make a formula worse, applied to all results."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    build,
    factors,
    is_scalar,
    multiply,
    negate,
    power,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.editing import rewrite, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import (
    ADD,
    COS,
    EXP,
    FUNCTIONS,
    LOG,
    MUL,
    NUMBER,
    POW,
    SIN,
)
from enumsr.expression.tree import ONE, ZERO, Node, coefficient, number


def _split_constant(total: Node) -> tuple[Node, Node]:
    """A sum's constant term (0 if it has none), and the rest."""
    last = terms(total)[-1]
    return (last, add(*terms(total)[:-1])) if is_scalar(last) else (ZERO, total)


def _like(scalar: Node, value: float) -> Node:
    return number(value) if scalar.op == NUMBER else coefficient(value)


def _fold_constant(node: Node) -> Node:
    if not node.args or not all(map(is_scalar, node.args)):
        return node
    value = float(evaluate(node, np.empty((0, 1)))[0])
    return coefficient(value) if node.unknowns else number(value) if math.isfinite(value) else node


def _open_exponential(node: Node) -> Node:
    """exp(a*log(b) + rest + c) as C * b**a * exp(rest)."""
    if node.op != EXP:
        return node
    constant, rest = _split_constant(node.args[0])
    outside, inside = [], []
    if abs(constant.value) < 600 and constant.unknowns:
        outside.append(coefficient(math.exp(constant.value)))
    else:
        inside.append(constant)
    for term in terms(rest):
        logs = [factor for factor in factors(term) if factor.op == LOG]
        if len(logs) == 1:
            exponent = multiply(*[factor for factor in factors(term) if factor is not logs[0]])
            outside.append(power(logs[0].args[0], exponent))
        else:
            inside.append(term)
    argument = add(*inside)
    return multiply(*outside, ONE if argument.key == ZERO.key else apply(EXP, argument))


def _join_exponentials(node: Node) -> Node:
    exponentials = [factor for factor in factors(node) if factor.op == EXP]
    if len(exponentials) < 2:
        return node
    others = [factor for factor in factors(node) if factor.op != EXP]
    return multiply(*others, apply(EXP, add(*[factor.args[0] for factor in exponentials])))


def _reduce_phase(node: Node) -> Node:
    """Whole quarter turns go into the choice of function and its sign."""
    if node.op not in (SIN, COS):
        return node
    phase, rest = _split_constant(node.args[0])
    quarters = round(phase.value / (math.pi / 2)) if abs(phase.value) < 1e9 else 0
    if not quarters:
        return node
    argument = add(rest, _like(phase, phase.value - quarters * math.pi / 2))
    quarters += node.op == COS
    wave = apply(COS if quarters % 2 else SIN, argument)
    return negate(wave) if quarters % 4 >= 2 else wave


def _prefer_positive(node: Node) -> Node:
    """An even or odd function's argument gets more plus signs than minus signs."""
    exponent = split_power(node)[1]
    if node.op in FUNCTIONS:
        parity = FUNCTIONS[node.op].parity
    else:
        whole = node.op == POW and exponent.op == NUMBER and exponent.value.is_integer()
        parity = (-1 if exponent.value % 2 else 1) if whole else 0
    if not parity:
        return node
    signs = [split_scale(term)[0].value < 0 for term in terms(node.args[0]) if not is_scalar(term)]
    constant = _split_constant(node.args[0])[0].value
    if not all(signs) or (parity < 0 and node.op == POW and constant > 0):  # 1/(1 - x) is fine
        return node
    flipped = scale_terms(node.args[0], number(-1))
    function = apply(node.op, flipped) if node.op in FUNCTIONS else power(flipped, exponent)
    return negate(function) if parity < 0 else function


def _open_bracket(node: Node) -> Node:
    """A constant times a sum is multiplied out, inside a sum or an exponential."""
    if node.op not in (ADD, EXP):
        return node
    opened = []
    for term in node.args:
        scale, others = split_scale(term)
        alone = len(others) == 1 and others[0].op == ADD and term.unknowns
        opened.append(scale_terms(others[0], scale) if alone else term)
    return build(node.op, opened) if tuple(opened) != node.args else node


def normal_form(tree: Node, columns: np.ndarray) -> Node:
    """Apply the identities that never make a formula worse."""

    def open_power(node: Node) -> Node:
        base, exponent = split_power(node)
        if exponent is ONE or base.op not in (MUL, POW, EXP):
            return node
        whole = exponent.op == NUMBER and exponent.value.is_integer()
        parts = factors(base)
        if whole or all(
            evaluate(split_power(part)[0], columns[:, :4096]).min() >= 0 for part in parts
        ):
            return multiply(*[_fold_constant(raised(part, exponent)) for part in parts])
        return node

    def rule(node: Node) -> Node:
        for identity in (
            _fold_constant,
            _open_exponential,
            open_power,
            _join_exponentials,
            _open_bracket,
            _prefer_positive,
            _reduce_phase,
        ):
            node = identity(node)
        return node

    return rewrite(rewrite(tree, rule), rule)


def without_negligible_terms(tree: Node, columns: np.ndarray) -> Node:
    """Terms that an identity has cancelled are left as rounding error."""

    def rule(node: Node) -> Node:
        if node.op != ADD:
            return node
        sizes = np.abs([evaluate(term, columns) for term in node.args])
        matters = ~(sizes <= 1e-12 * sizes.max(axis=0)).all(axis=1)
        return (
            add(*itertools.compress(node.args, matters)) if 0 < matters.sum() < len(sizes) else node
        )

    return rewrite(tree, rule)


def raised(factor: Node, exponent: Node) -> Node:
    if factor.op == EXP:
        return apply(EXP, scale_terms(factor.args[0], exponent))
    base, inner = split_power(factor)
    return power(base, multiply(inner, exponent))


def brackets(term: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Each sum among a term's factors: the sum, its exponent and the rest of the term."""
    for factor in factors(term):
        base, exponent = split_power(factor)
        if base.op == ADD:
            yield base, exponent, multiply(*[part for part in factors(term) if part is not factor])


def with_unit_term(bracket: Node, exponent: Node, rest: Node, which: int) -> Node:
    """The same term, with the coefficient of one of the bracket's terms made 1 or -1."""
    value = split_scale(bracket.args[which])[0].value
    whole = exponent.op == NUMBER and exponent.value.is_integer()
    unit = value if whole else abs(value)
    inside = [
        multiply(*split_scale(term)[1], number(value / unit))
        if position == which
        else multiply(term, coefficient(1 / unit))
        for position, term in enumerate(bracket.args)
    ]
    makeup = coefficient(float(np.float64(unit) ** exponent.value))
    return multiply(rest, makeup, power(add(*inside), exponent))


def _has_spare_scale(bracket: Node, rest: Node) -> bool:
    return all(split_scale(term)[0].unknowns for term in (*bracket.args, rest))


def without_spare_scales(tree: Node, columns: np.ndarray) -> Node:
    """c*(c*a + c*b) has a coefficient too many. The largest term of such a bracket loses its."""

    def rule(node: Node) -> Node:
        for bracket, exponent, rest in brackets(node) if node.op == MUL else ():
            if _has_spare_scale(bracket, rest):
                sizes = [np.abs(evaluate(term, columns[:, :4096])).mean() for term in bracket.args]
                if 0 < max(sizes) < math.inf:
                    return rule(with_unit_term(bracket, exponent, rest, int(np.argmax(sizes))))
        return node

    return rewrite(tree, rule)
