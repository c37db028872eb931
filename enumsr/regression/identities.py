"""Other ways to write the same function, of which the shortest is shown."""

import math
from collections.abc import Callable, Iterator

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
from enumsr.expression.editing import parts, replace, rewrite, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COS, EXP, FUNCTIONS, LOG, MUL, NUMBER, POW, SIN, VARIABLE
from enumsr.expression.printing import printed_size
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
    """A constant times a sum, inside a sum, is multiplied out."""
    if node.op != ADD:
        return node
    opened = []
    for term in node.args:
        scale, others = split_scale(term)
        alone = len(others) == 1 and others[0].op == ADD and scale.unknowns
        opened.append(scale_terms(others[0], scale) if alone else term)
    return add(*opened) if tuple(opened) != node.args else node


def normal_form(tree: Node, columns: np.ndarray) -> Node:
    """Apply the identities that never make a formula worse."""

    def is_positive(node: Node) -> bool:
        return bool(evaluate(node, columns[:, :4096]).min() >= 0)

    def open_power(node: Node) -> Node:
        base, exponent = split_power(node)
        if exponent is ONE or base.op not in (MUL, POW, EXP):
            return node
        whole = exponent.op == NUMBER and exponent.value.is_integer()
        if not whole and not all(is_positive(split_power(part)[0]) for part in factors(base)):
            return node
        return multiply(*[_fold_constant(_raise(part, exponent)) for part in factors(base)])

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


def _raise(factor: Node, exponent: Node) -> Node:
    if factor.op == EXP:
        return apply(EXP, scale_terms(factor.args[0], exponent))
    base, inner = split_power(factor)
    return power(base, multiply(inner, exponent))


def _brackets(term: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Each sum among a term's factors: the sum, its exponent and the rest of the term."""
    for factor in factors(term):
        base, exponent = split_power(factor)
        if base.op == ADD:
            yield base, exponent, multiply(*[part for part in factors(term) if part is not factor])


def _terms(tree: Node) -> Iterator[tuple[tuple[int, ...], Node]]:
    """Every product, and every power that is not in one."""
    products = set()
    for path, node in reversed(list(parts(tree))):
        if node.op == MUL:
            products.add(path)
        if node.op == MUL or (node.op == POW and not (path and path[:-1] in products)):
            yield path, node


def _with_unit_term(bracket: Node, exponent: Node, rest: Node, which: int) -> Node:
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
        for bracket, exponent, rest in _brackets(node) if node.op == MUL else ():
            if _has_spare_scale(bracket, rest):
                sizes = [np.abs(evaluate(term, columns[:, :4096])).mean() for term in bracket.args]
                if 0 < max(sizes) < math.inf:
                    return rule(_with_unit_term(bracket, exponent, rest, int(np.argmax(sizes))))
        return node

    return rewrite(tree, rule)


def _other_scales(term: Node) -> Iterator[Node]:
    """The term with the 1 at each other place in one of its brackets, or in front."""
    for bracket, exponent, rest in _brackets(term):
        scales = [split_scale(part)[0] for part in (*bracket.args, rest)]
        if sum(not scale.unknowns for scale in scales) > 1 or not all(s.value for s in scales):
            continue
        for which in range(len(bracket.args)):
            yield _with_unit_term(bracket, exponent, rest, which)
        outer, others = split_scale(rest)
        if outer.unknowns and exponent.value:
            inward = coefficient(float(np.float64(abs(outer.value)) ** (1 / exponent.value)))
            sign = number(math.copysign(1, outer.value))
            yield multiply(*others, sign, power(scale_terms(bracket, inward), exponent))


def _fixed_powers(term: Node) -> dict[bytes, tuple[Node, float]]:
    powers = [split_power(factor) for factor in split_scale(term)[1] if not factor.unknowns]
    return {base.key: (base, exponent.value) for base, exponent in powers}


def _common_factors(total: Node) -> Iterator[Node]:
    """Products worth taking out of a sum: what its terms share, and each term's own."""
    own = [_fixed_powers(term) for term in total.args]
    bases = {key: base for powers in own for key, (base, _) in powers.items()}
    table = {key: sorted(powers.get(key, (ONE, 0.0))[1] for powers in own) for key in bases}
    choices: list[Callable[[list[float]], float]] = [
        lambda found: min(found, key=abs) if found[0] * found[-1] > 0 else 0.0,
        lambda found: found[0],
        lambda found: found[len(found) // 2],
    ]
    for choose in choices:
        yield multiply(*[power(bases[key], number(choose(table[key]))) for key in bases])
    for powers in own[:4]:
        yield multiply(*[power(base, number(exponent)) for base, exponent in powers.values()])


def _factored(node: Node) -> Iterator[Node]:
    base, exponent = split_power(node)
    if base.op != ADD or exponent.unknowns:
        return
    for common in _common_factors(base):
        if common.key != ONE.key:
            outside = [_raise(factor, exponent) for factor in factors(common)]
            yield multiply(*outside, power(scale_terms(base, invert(common)), exponent))


def _completed_squares(total: Node) -> Iterator[Node]:
    """a*x**2 + b*x as a*(x + b/2a)**2, where a constant takes up the difference."""
    bodies = {multiply(*split_scale(term)[1]).key: term for term in terms(total)}
    for linear in terms(total):
        slope, body = split_scale(linear)[0], multiply(*split_scale(linear)[1])
        square = bodies.get(power(body, number(2)).key) if body.op == VARIABLE else None
        if square is not None and (curvature := split_scale(square)[0]).value:
            shift = slope.value / (2 * curvature.value)
            others = [term for term in terms(total) if term not in (linear, square)]
            bracket = power(add(body, coefficient(shift)), number(2))
            excess = coefficient(-curvature.value * shift * shift)
            yield add(*others, multiply(bracket, curvature), excess)


def respellings(tree: Node) -> Iterator[Node]:
    """Trees one identity away. Some hold only where the variables are positive: check them."""
    for path, term in _terms(tree):
        for other in _other_scales(term):
            yield replace(tree, path, other)
        for bracket, exponent, rest in _brackets(term):
            if exponent is ONE and rest.unknowns == split_scale(rest)[0].unknowns:
                yield replace(tree, path, scale_terms(bracket, rest))
    for path, node in parts(tree):
        for other in (*_factored(node), *_completed_squares(node)):
            yield replace(tree, path, other)


def with_shared_scales(tree: Node) -> Node:
    """2*a + 2*b as 2*(a + b), where that is shorter."""

    def rule(node: Node) -> Node:
        scales = [split_scale(term)[0] for term in terms(node)]
        if node.op != ADD or any(scale.unknowns for scale in scales):
            return node
        options = [node]
        for scale in scales:
            unit = abs(scale.value)
            inside = [
                multiply(*split_scale(term)[1], number(float(f"{own.value / unit:.15g}")))
                for term, own in zip(node.args, scales, strict=True)
            ]
            options.append(multiply(add(*inside), number(unit)))
        return min(options, key=printed_size)

    return rewrite(tree, rule)
