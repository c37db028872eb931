"""Other ways to write the same function, of which the shortest is shown."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    factors,
    invert,
    multiply,
    negate,
    power,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.editing import parts, replace, rewrite, scale_terms
from enumsr.expression.operators import ADD, COS, EXP, LOG, MUL, NUMBER, POW, SIN, TANH, VARIABLE
from enumsr.expression.printing import printed_size
from enumsr.expression.rewriting.identities import brackets, raised, with_unit_term
from enumsr.expression.tree import HALF, ONE, Node, coefficient, number


def _products(tree: Node) -> Iterator[tuple[tuple[int, ...], Node]]:
    """Yield every product, and every power that is not in one, with its path."""
    products = set()
    for path, node in reversed(list(parts(tree))):
        if node.op == MUL:
            products.add(path)
        if node.op == MUL or (node.op == POW and not (path and path[:-1] in products)):
            yield path, node


def _other_scales(term: Node) -> Iterator[Node]:
    """Yield the term with the 1 at each other place in one of its brackets, or in front."""
    for bracket, exponent, rest in brackets(term):
        scales = [split_scale(part)[0] for part in (*bracket.args, rest)]
        if sum(not scale.unknowns for scale in scales) > 1 or not all(s.value for s in scales):
            continue
        for which in range(len(bracket.args)):
            yield with_unit_term(bracket, exponent, rest, which)
        outer, others = split_scale(rest)
        if outer.unknowns and exponent.value:
            inward = coefficient(float(np.float64(abs(outer.value)) ** (1 / exponent.value)))
            sign = number(math.copysign(1, outer.value))
            yield multiply(*others, sign, power(scale_terms(bracket, inward), exponent))


def _fixed_powers(term: Node) -> dict[bytes, tuple[Node, float]]:
    powers = [split_power(factor) for factor in split_scale(term)[1] if not factor.unknowns]
    return {base.key: (base, exponent.value) for base, exponent in powers}


def _common_factors(total: Node) -> Iterator[Node]:
    """Yield products worth taking out of a sum: what its terms share, and its first few terms."""
    by_term = [_fixed_powers(term) for term in total.args]
    bases = {key: base for powers in by_term for key, (base, _) in powers.items()}
    table = {key: sorted(powers.get(key, (ONE, 0.0))[1] for powers in by_term) for key in bases}
    choices: list[Callable[[list[float]], float]] = [
        lambda exponents: min(exponents, key=abs) if exponents[0] * exponents[-1] > 0 else 0.0,
        lambda exponents: exponents[0],
        lambda exponents: exponents[len(exponents) // 2],
    ]
    for choose in choices:
        yield multiply(*[power(bases[key], number(choose(table[key]))) for key in bases])
    for powers in by_term[:4]:
        yield multiply(*[power(base, number(exponent)) for base, exponent in powers.values()])


def _factored(node: Node) -> Iterator[Node]:
    base, exponent = split_power(node)
    if base.op != ADD or exponent.unknowns:
        return
    for common in _common_factors(base):
        if common.key != ONE.key:
            outside = [raised(factor, exponent) for factor in factors(common)]
            yield multiply(*outside, power(scale_terms(base, invert(common)), exponent))


def _completed_squares(total: Node) -> Iterator[Node]:
    """Yield a*x**2 + b*x as a*(x + b/2a)**2, where a constant takes up the difference."""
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


def _divided_out(term: Node) -> Iterator[Node]:
    """Yield (m*D + R)/D as m + R/D."""
    for numerator, exponent, rest in brackets(term):
        for denominator, below, outside in brackets(rest) if exponent is ONE else ():
            for part in numerator.args if below.value == -1 else ():
                quotient = multiply(part, invert(denominator.args[0]), coefficient(1.0))
                remainder = add(numerator, scale_terms(denominator, negate(quotient)))
                if len(terms(remainder)) <= len(numerator.args):
                    yield add(multiply(outside, quotient), multiply(rest, remainder))


def _other_functions(node: Node) -> Iterator[Node]:
    """Yield log(u) as -log(1/u), a cosine by its half angle and back, and tanh as a logistic."""
    one = coefficient(1.0)
    base, exponent = split_power(node)
    if node.op == LOG and node.args[0].op != ADD:
        yield negate(apply(LOG, invert(node.args[0])))
    if node.op == COS:
        half = scale_terms(node.args[0], HALF)
        yield add(one, multiply(coefficient(-2.0), power(apply(SIN, half), number(2))))
        yield add(negate(one), multiply(coefficient(2.0), power(apply(COS, half), number(2))))
    if base.op in (SIN, COS) and exponent.key == number(2).key:
        wave = apply(COS, scale_terms(base.args[0], number(2)))
        yield add(coefficient(0.5), multiply(coefficient(0.5 if base.op == COS else -0.5), wave))
    if base.op == TANH and exponent.op == NUMBER and abs(sign := exponent.value) == 1:
        for way in (1, -1):
            growth = multiply(one, apply(EXP, scale_terms(base.args[0], number(2 * way))))
            step = multiply(coefficient(-2.0 * sign * way), invert(add(growth, coefficient(sign))))
            yield add(coefficient(way), step)


def respellings(tree: Node) -> Iterator[Node]:
    """Yield trees one identity away. Some hold only for positive variables: check them."""
    for path, term in _products(tree):
        for other in (*_other_scales(term), *_divided_out(term)):
            yield replace(tree, path, other)
        for factor in factors(term):
            rest = multiply(*[part for part in factors(term) if part is not factor])
            for other in _other_functions(factor):
                yield replace(tree, path, scale_terms(other, rest))
        for bracket, exponent, rest in brackets(term):
            if exponent is ONE and rest.unknowns == split_scale(rest)[0].unknowns:
                yield replace(tree, path, scale_terms(bracket, rest))
    for path, node in parts(tree):
        for other in (*_factored(node), *_completed_squares(node), *_other_functions(node)):
            yield replace(tree, path, other)


def with_shared_roots(tree: Node) -> Node:
    """Return the tree with sqrt(a)*sqrt(b)/sqrt(c) as sqrt(a*b/c)."""

    def rule(node: Node) -> Node:
        roots = [factor for factor in factors(node) if _is_root(factor)]
        if len(roots) < 2:
            return node
        sign = math.copysign(0.5, max(root.args[1].value for root in roots))
        inside = multiply(*[raised(root, number(1 / sign)) for root in roots])
        return multiply(*[f for f in node.args if not _is_root(f)], power(inside, number(sign)))

    return rewrite(tree, rule)


def _is_root(factor: Node) -> bool:
    exponent = split_power(factor)[1]
    return exponent.op == NUMBER and abs(exponent.value) == 0.5


def with_shared_scales(tree: Node) -> Node:
    """Return the tree with 2*a + 2*b as 2*(a + b), where that is shorter."""

    def rule(node: Node) -> Node:
        scales = [split_scale(term)[0] for term in terms(node)]
        if node.op != ADD or any(scale.unknowns for scale in scales):
            return node
        options = [node]
        for scale in scales:
            unit = abs(scale.value)
            inside = [
                multiply(*split_scale(term)[1], number(float(f"{factor.value / unit:.15g}")))
                for term, factor in zip(node.args, scales, strict=True)
            ]
            options.append(multiply(add(*inside), number(unit)))
        return min(options, key=printed_size)

    return rewrite(tree, rule)
