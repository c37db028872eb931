"""Neighbours of a fitted sentence that need no screening, such as it with a part dropped."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from enumsr.expression.canonical import add, build, is_scalar, multiply, power
from enumsr.expression.editing import parts, replace, rewrite, scale_terms
from enumsr.expression.operators import ADD, CBRT, COEFFICIENT, EXP, FUNCTIONS, MUL, POW, VARIABLE
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import Trace
from enumsr.search.expand.phrases import HoleKind, Site, is_variable_power, phrases_of

_LARGEST_EXPONENT = 16
_ROUNDINGS = ((1, 0.5), (0.5, 0.25), (0.5, 0.03))  # a step, and how far an exponent may move
_SHORT, _FEW_VARIABLES = 5, 5  # for a variable exponent, which is not screened


class Sentence(NamedTuple):
    """A fitted sentence, with what its edits need to know."""

    tree: Node
    traced: Trace
    positive: list[int]  # the columns that may get a free exponent
    magnitudes: list[float]  # each column's typical size


def edited(sentence: Sentence) -> list[Node]:
    """Return the result of every edit."""
    return [tree for edit in EDITS.values() for tree in edit(sentence)]


def has_free_exponent(tree: Node) -> bool:
    """Return whether some exponent in the tree is a coefficient."""
    return tree.unknowns > 0 and (_is_free_power(tree) or any(map(has_free_exponent, tree.args)))


def _is_free_power(node: Node) -> bool:
    return node.op == POW and node.args[1].op == COEFFICIENT


def rounded_exponents(tree: Node, magnitudes: list[float], step: float, reach: float) -> Node:
    """Return the tree with each free exponent at a multiple of `step`, if that is within `reach`.

    The term's coefficient makes up for the rounding at the columns' typical `magnitudes`.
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


def roundings(tree: Node, magnitudes: list[float]) -> Iterator[Node]:
    """Yield the tree with free exponents rounded: to wholes, to halves, and only if close."""
    for step, reach in _ROUNDINGS if has_free_exponent(tree) else ():
        yield rounded_exponents(tree, magnitudes, step, reach)


def with_inner_intercepts(tree: Node) -> Node:
    """Return the tree with a constant in each divisor and argument, as some grammars demand."""

    def rule(node: Node) -> Node:
        if node.op < POW or node.op == EXP or (node.op == POW and node.args[0].op != ADD):
            return node
        unset = any(map(math.isnan, node.scalars))
        shifted = add(node.args[0], coefficient() if unset else coefficient(0.0))
        return build(node.op, (shifted, *node.args[1:]))

    return rewrite(tree, rule)


def _with_free_exponents(sentence: Sentence) -> Iterator[Node]:
    """Yield it with one term, and then every term, times a free power of each positive variable."""
    tree = sentence.tree
    powers = multiply(*[power(variable(column), coefficient(0.0)) for column in sentence.positive])
    terms = [p.site for p in phrases_of(Site.root(tree)) if p.kind is HoleKind.TIMES]
    for term in terms:
        yield replace(tree, term.path, multiply(term.node, powers, coefficient(1.0)))

    def free_all(node: Node) -> Node:
        has_variable = node.op == MUL and any(map(is_variable_power, node.args))
        return multiply(node, powers) if has_variable else node

    if len(terms) > 1:
        yield rewrite(tree, free_all)


def _with_variable_exponent(sentence: Sentence) -> Iterator[Node]:
    """Yield a short sentence times one variable to the power of another."""
    tree, _, positive, magnitudes = sentence
    if tree.size <= _SHORT and len(magnitudes) <= _FEW_VARIABLES:
        for base, exponent in itertools.product(positive, range(len(magnitudes))):
            scaled = multiply(variable(base), coefficient(1 / magnitudes[base]))
            slight = multiply(variable(exponent), coefficient(0.1 / magnitudes[exponent]))
            yield multiply(tree, power(scaled, slight), coefficient(1.0))


def _with_part_dropped(sentence: Sentence) -> Iterator[Node]:
    """Yield it without one term, or with one factor replaced by its value on the first row."""
    pending = [Site.root(sentence.tree)]
    for site in pending:
        node, operands = site.node, list(site.operands())
        pending += operands
        for position, operand in enumerate(operands):
            others = node.args[:position] + node.args[position + 1 :]
            if node.op == ADD:
                yield replace(sentence.tree, site.path, add(*others))
            elif node.op == MUL and not is_scalar(operand.node) and is_scalar(node.args[-1]):
                typical = coefficient(float(sentence.traced.values[operand.last, 0]))
                yield replace(sentence.tree, site.path, multiply(*others, typical))


def _with_function_dropped(sentence: Sentence) -> Iterator[Node]:
    """Yield it with an odd function replaced by its argument, which a small one is close to."""
    for path, node in parts(sentence.tree):
        if node.op in FUNCTIONS and FUNCTIONS[node.op].parity < 0 and node.op != CBRT:
            yield replace(sentence.tree, path, node.args[0])


def _with_bracket_opened(sentence: Sentence) -> Iterator[Node]:
    """Yield it with one bracket of a product multiplied out."""
    for path, node in parts(sentence.tree):
        for position, bracket in enumerate(node.args if node.op == MUL else ()):
            if bracket.op == ADD:
                rest = multiply(*node.args[:position], *node.args[position + 1 :])
                yield replace(sentence.tree, path, scale_terms(bracket, rest))


# By name, so that `benchmarks/ablation.py` can switch each off.
EDITS: dict[str, Callable[[Sentence], Iterator[Node]]] = {
    "variable exponent": _with_variable_exponent,
    "drop a part": _with_part_dropped,
    "drop a function": _with_function_dropped,
    "open a bracket": _with_bracket_opened,
    "round exponents": lambda sentence: roundings(sentence.tree, sentence.magnitudes),
    "free exponents": _with_free_exponents,
}
