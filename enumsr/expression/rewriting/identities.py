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
    is_whole,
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
    ABS,
    ADD,
    COS,
    EXP,
    FUNCTIONS,
    LOG,
    MAX,
    MIN,
    MUL,
    POW,
    SIN,
    TAN,
)
from enumsr.expression.tree import MINUS_ONE, ONE, ZERO, Node, coefficient, number

_SAMPLE_ROWS = 4096  # that suffice to judge a part's sign or size
_LARGEST_EXPONENT = 600  # whose exponential leaves room for the factors beside it
_NEGLIGIBLE = 1e-12  # of a sum's largest term


def _split_constant(total: Node) -> tuple[Node, Node]:
    """Return a sum's constant term (0 if it has none), and the rest."""
    last = terms(total)[-1]
    return (last, add(*terms(total)[:-1])) if is_scalar(last) else (ZERO, total)


def folded(node: Node) -> Node:
    """Return an operation on scalars as one scalar, and any other node as it is."""
    if not node.args or not all(map(is_scalar, node.args)):
        return node
    value = float(evaluate(node, np.empty((0, 1)))[0])
    return coefficient(value) if node.unknowns else number(value) if math.isfinite(value) else node


def _open_exponential(node: Node) -> Node:
    """Return exp(a*log(b) + rest + c) as C * b**a * exp(rest)."""
    if node.op != EXP:
        return node
    constant, rest = _split_constant(node.args[0])
    outside, inside = [], []
    if abs(constant.value) < _LARGEST_EXPONENT and constant.unknowns:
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
    """Return a wave with whole quarter turns moved into the choice of function and its sign."""
    if node.op not in (SIN, COS):
        return node
    phase, rest = _split_constant(node.args[0])
    quarters = round(phase.value / (math.pi / 2)) if abs(phase.value) < 1e9 else 0
    if not quarters:
        return node
    argument = add(rest, phase, number(-quarters * math.pi / 2))
    quarters += node.op == COS
    wave = apply(COS if quarters % 2 else SIN, argument)
    return negate(wave) if quarters % 4 >= 2 else wave


def _prefer_positive(node: Node) -> Node:
    """Return an even or odd function of -u as one of u."""
    parity = FUNCTIONS[node.op].parity if node.op in FUNCTIONS else 0
    if node.op == POW and is_whole(node.args[1]):
        parity = -1 if node.args[1].value % 2 else 1
    if not parity:
        return node
    signs = [split_scale(term)[0].value < 0 for term in terms(node.args[0]) if not is_scalar(term)]
    constant = _split_constant(node.args[0])[0].value
    if not all(signs) or (parity < 0 and node.op == POW and constant > 0):  # 1/(1 - x) is fine
        return node
    flipped = build(node.op, (scale_terms(node.args[0], number(-1)), *node.args[1:]))
    return negate(flipped) if parity < 0 else flipped


def _open_bracket(node: Node) -> Node:
    """Return a sum or an exponential with each constant times a sum multiplied out."""
    if node.op not in (ADD, EXP):
        return node
    opened = []
    for term in node.args:
        scale, others = split_scale(term)
        alone = len(others) == 1 and others[0].op == ADD and term.unknowns
        opened.append(scale_terms(others[0], scale) if alone else term)
    return build(node.op, opened) if tuple(opened) != node.args else node


def _open_power(node: Node, columns: np.ndarray) -> Node:
    """Return (a*b)**k as a**k * b**k, if k is whole or no factor is negative."""
    base, exponent = split_power(node)
    if exponent is ONE or base.op not in (MUL, POW, EXP):
        return node
    values = (evaluate(split_power(part)[0], columns[:, :_SAMPLE_ROWS]) for part in factors(base))
    if is_whole(exponent) or all(value.min() >= 0 for value in values):
        return multiply(*[folded(raised(part, exponent)) for part in factors(base)])
    return node


def normal_form(tree: Node, columns: np.ndarray) -> Node:
    """Return the tree with the identities applied that never make a formula worse."""

    def rule(node: Node) -> Node:
        node = _open_power(_open_exponential(folded(node)), columns)
        return _reduce_phase(_prefer_positive(_open_bracket(_join_exponentials(node))))

    return rewrite(rewrite(tree, rule), rule)


def without_negligible_terms(tree: Node, columns: np.ndarray) -> Node:
    """Return the tree without terms that are mere rounding error, as after a cancellation."""

    def rule(node: Node) -> Node:
        if node.op != ADD:
            return node
        sizes = np.abs([evaluate(term, columns) for term in node.args])
        matters = ~(sizes <= _NEGLIGIBLE * sizes.max(axis=0)).all(axis=1)
        return (
            add(*itertools.compress(node.args, matters)) if 0 < matters.sum() < len(sizes) else node
        )

    return rewrite(tree, rule)


def without_idle_kinks(tree: Node, columns: np.ndarray) -> Node:
    """Return the tree with each max, min or abs as its one branch, if all rows lie on that."""

    def rule(node: Node) -> Node:
        if node.op not in (MAX, MIN, ABS):
            return node
        first = node.args[0]
        second = scale_terms(first, MINUS_ONE) if node.op == ABS else node.args[1]
        values = evaluate(first, columns)
        lead = (values - evaluate(second, columns)) * (-1 if node.op == MIN else 1)
        rounding = _NEGLIGIBLE * np.abs(values)  # a fit may put the kink right on the last row
        if (lead >= -rounding).all():
            return first
        return second if (lead <= rounding).all() else node

    return rewrite(tree, rule)


def with_tangents(tree: Node) -> Node:
    """Return the tree with sin(u)/cos(v) as tan(u), where v differs from u only in coefficients."""

    def rule(node: Node) -> Node:
        for sine, cosine in itertools.permutations(factors(node), 2):
            (above, up), (below, down) = split_power(sine), split_power(cosine)
            is_ratio = (above.op, below.op) == (SIN, COS) and up.value == -down.value
            if is_ratio and above.args[0].key == below.args[0].key:
                others = [part for part in factors(node) if part not in (sine, cosine)]
                return multiply(*others, power(apply(TAN, above.args[0]), up))
        return node

    return rewrite(tree, rule)


def raised(factor: Node, exponent: Node) -> Node:
    """Return a power of a factor, with the exponent taken into a power or an exponential."""
    if factor.op == EXP:
        return apply(EXP, scale_terms(factor.args[0], exponent))
    base, inner = split_power(factor)
    return power(base, multiply(inner, exponent))


def brackets(term: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Yield each sum among a term's factors: the sum, its exponent and the rest of the term."""
    for factor in factors(term):
        base, exponent = split_power(factor)
        if base.op == ADD:
            yield base, exponent, multiply(*[part for part in factors(term) if part is not factor])


def with_unit_term(bracket: Node, exponent: Node, rest: Node, which: int) -> Node:
    """Return the same term, with the coefficient of one of the bracket's terms made 1 or -1."""
    value = split_scale(bracket.args[which])[0].value
    unit = value if is_whole(exponent) else abs(value)
    inside = [
        multiply(*split_scale(term)[1], number(value / unit))
        if position == which
        else multiply(term, coefficient(1 / unit))
        for position, term in enumerate(bracket.args)
    ]
    outer_scale = coefficient(float(np.float64(unit) ** exponent.value))
    return multiply(rest, outer_scale, power(add(*inside), exponent))


def scales_freely(part: Node) -> bool:
    """Return whether a sum, a maximum or a minimum takes up any positive factor in front of it."""
    inside = [term for arg in part.args for term in terms(arg)]
    return part.op in (ADD, MAX, MIN) and all(split_scale(term)[0].unknowns for term in inside)


def _with_unit_slope(product: Node) -> Node:
    """Return c*max(c*u, c) as c*max(u, c) or c*max(-u, c)."""
    for factor in product.args:
        if factor.op != ADD and scales_freely(factor):
            sloped = min(factor.args, key=is_scalar)
            first, *others = terms(sloped)
            slope, body = split_scale(first)
            if 0 < (unit := abs(slope.value)) < math.inf:
                shrink = coefficient(1 / unit)
                line = add(
                    multiply(*body, number(slope.value / unit)),
                    *[multiply(t, shrink) for t in others],
                )
                args = [line if arg is sloped else scale_terms(arg, shrink) for arg in factor.args]
                rest = [part for part in product.args if part is not factor]
                return multiply(*rest, apply(factor.op, *args), coefficient(unit))
    return product


def without_spare_scales(tree: Node, columns: np.ndarray) -> Node:
    """Return the tree with c*(c*a + c*b) as c*(a + c*b), where a is the largest term."""

    def rule(node: Node) -> Node:
        for bracket, exponent, rest in brackets(node) if node.op == MUL else ():
            if all(split_scale(term)[0].unknowns for term in (*bracket.args, rest)):
                sizes = [
                    np.abs(evaluate(term, columns[:, :_SAMPLE_ROWS])).mean()
                    for term in bracket.args
                ]
                if 0 < max(sizes) < math.inf:
                    return rule(with_unit_term(bracket, exponent, rest, int(np.argmax(sizes))))
        return _with_unit_slope(node) if node.op == MUL and split_scale(node)[0].unknowns else node

    return rewrite(tree, rule)
