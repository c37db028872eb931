"""Children of a fitted sentence that need no screening: parts dropped, exponents freed or fixed."""

import itertools
import math
from collections.abc import Iterator

from enumsr.expression.canonical import (
    add,
    build,
    is_scalar,
    multiply,
    power,
    split_power,
)
from enumsr.expression.editing import parts, replace, rewrite, scale_terms
from enumsr.expression.operators import ADD, CBRT, COEFFICIENT, EXP, FUNCTIONS, MUL, POW, VARIABLE
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import Trace
from enumsr.search.expand.phrases import Move, probes_of_sum, root_site

_LARGEST_EXPONENT = 16


def _is_free_power(node: Node) -> bool:
    return node.op == POW and node.args[1].op == COEFFICIENT


def has_free_exponent(tree: Node) -> bool:
    return tree.unknowns > 0 and (_is_free_power(tree) or any(map(has_free_exponent, tree.args)))


def rounded_exponents(tree: Node, magnitudes: list[float], step: float, reach: float) -> Node:
    """Each free exponent rounded to a multiple of `step`, if that is within `reach`.

    `magnitudes` are the columns' typical sizes: the coefficient makes up for the rounding there.
    """
    if not tree.unknowns or not tree.args:
        return tree
    args = tuple([rounded_exponents(arg, magnitudes, step, reach) for arg in tree.args])
    if _is_free_power(tree) and abs(exponent := args[1].value) < _LARGEST_EXPONENT:
        base, nearest = args[0], step * round(exponent / step)
        if abs(nearest - exponent) <= reach:
            makeup = magnitudes[base.index] ** (exponent - nearest) if base.op == VARIABLE else 1
            return multiply(power(base, number(nearest)), number(makeup))
    return tree if args == tree.args else build(tree.op, args)


def with_rounded_exponents(tree: Node, magnitudes: list[float]) -> Iterator[Node]:
    """Free exponents rounded to whole numbers, to halves, and only where they are close."""
    for step, reach in ((1, 0.5), (0.5, 0.25), (0.5, 0.03)):
        yield rounded_exponents(tree, magnitudes, step, reach)


def with_free_exponents(tree: Node, positive: list[int]) -> Iterator[Node]:
    """A term, and then every term, times a free power of each positive variable."""
    powers = multiply(*[power(variable(column), coefficient(0.0)) for column in positive])
    sites = [probe.site for probe in probes_of_sum(root_site(tree)) if probe.move is Move.TIMES]
    for site in sites:
        yield replace(tree, site.path, multiply(site.node, powers, coefficient(1.0)))

    def free_all(node: Node) -> Node:
        plain = node.op == MUL and any(split_power(f)[0].op == VARIABLE for f in node.args)
        return multiply(node, powers) if plain else node

    if len(sites) > 1:
        yield rewrite(tree, free_all)


def with_variable_exponent(
    tree: Node, positive: list[int], magnitudes: list[float]
) -> Iterator[Node]:
    """The formula times one variable to the power of another."""
    for base, exponent in itertools.product(positive, range(len(magnitudes))):
        scaled = multiply(variable(base), coefficient(1 / magnitudes[base]))
        slight = multiply(variable(exponent), coefficient(0.1 / magnitudes[exponent]))
        yield multiply(tree, power(scaled, slight), coefficient(1.0))


def with_part_dropped(tree: Node, traced: Trace) -> Iterator[Node]:
    """Without one term, or with one factor replaced by its typical value."""
    pending = [root_site(tree)]
    for site in pending:
        node, operands = site.node, list(site.operands())
        pending += operands
        for position, operand in enumerate(operands):
            others = node.args[:position] + node.args[position + 1 :]
            if node.op == ADD:
                yield replace(tree, site.path, add(*others))
            elif node.op == MUL and not is_scalar(operand.node) and is_scalar(node.args[-1]):
                typical = coefficient(float(traced.values[operand.at, 0]))
                yield replace(tree, site.path, multiply(*others, typical))


def with_function_dropped(tree: Node) -> Iterator[Node]:
    """An odd function of a small argument is that argument in disguise."""
    for path, node in parts(tree):
        if node.op in FUNCTIONS and FUNCTIONS[node.op].parity < 0 and node.op != CBRT:
            yield replace(tree, path, node.args[0])


def with_inner_intercepts(tree: Node) -> Node:
    """A constant term in each divisor and argument, for a grammar that insists on them."""

    def rule(node: Node) -> Node:
        if node.op < POW or node.op == EXP or (node.op == POW and node.args[0].op != ADD):
            return node
        unset = any(map(math.isnan, node.scalars))
        shifted = add(node.args[0], coefficient() if unset else coefficient(0.0))
        return build(node.op, (shifted, *node.args[1:]))

    return rewrite(tree, rule)


def expanded(tree: Node) -> Iterator[Node]:
    """A product with one of its brackets multiplied out."""
    for path, node in parts(tree):
        if node.op == MUL:
            for position, bracket in enumerate(node.args):
                if bracket.op == ADD:
                    rest = multiply(*node.args[:position], *node.args[position + 1 :])
                    yield replace(tree, path, scale_terms(bracket, rest))
