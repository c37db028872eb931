"""Children of a fitted sentence that need no screening: parts dropped, exponents freed or fixed."""

from collections.abc import Iterator

from enumsr.expression.canonical import add, factors, is_scalar, multiply, power, split_power, terms
from enumsr.expression.editing import parts, replace, rewrite, scale_terms
from enumsr.expression.operators import ADD, COEFFICIENT, MUL, POW, VARIABLE
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import Trace
from enumsr.search.probes import Move, probes_of_sum, root_site


def _is_free_power(node: Node) -> bool:
    return node.op == POW and node.args[1].op == COEFFICIENT


def has_free_exponent(tree: Node) -> bool:
    return tree.unknowns > 0 and (_is_free_power(tree) or any(map(has_free_exponent, tree.args)))


def with_rounded_exponents(tree: Node, magnitudes: list[float]) -> Iterator[Node]:
    """Free exponents rounded to whole numbers, to halves, and only where they are close.

    `magnitudes` are the columns' typical sizes: the coefficient makes up for the rounding there.
    """

    def rounded(step: float, reach: float) -> Node:
        def rule(node: Node) -> Node:
            if not _is_free_power(node):
                return node
            base, exponent = node.args[0], node.args[1].value
            nearest = step * round(exponent / step) if abs(exponent) < 16 else exponent + 1
            if abs(nearest - exponent) > reach:
                return node
            if base.op != VARIABLE:
                return power(base, number(nearest))
            makeup = magnitudes[base.index] ** (exponent - nearest)
            return multiply(power(base, number(nearest)), number(makeup))

        return rewrite(tree, rule)

    yield from (rounded(1, 0.5), rounded(0.5, 0.25), rounded(0.5, 0.06))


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


def expanded(tree: Node) -> Iterator[Node]:
    """A product with one of its brackets multiplied out."""
    for path, node in parts(tree):
        if node.op == MUL:
            for position, bracket in enumerate(node.args):
                if bracket.op == ADD:
                    rest = multiply(*node.args[:position], *node.args[position + 1 :])
                    yield replace(tree, path, scale_terms(bracket, rest))
