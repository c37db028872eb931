"""A density as one formula, and its support as inequalities."""

import math
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from enumsr.density.model import Density, Factor, Mixture, Product, factors_of
from enumsr.expression.canonical import add, factors, is_scalar, multiply, split_scale, terms
from enumsr.expression.editing import scale_terms, with_variables
from enumsr.expression.operators import POW
from enumsr.expression.printing import SUM, Digits, Printer, Text, to_text
from enumsr.expression.tree import MINUS_ONE, Node, branch, coefficient, number, variable

_MOST_DECADES = 290  # of a constant that is written as one number


def wide_product(*trees: Node) -> Node:
    """Return the product. A constant that no float can hold is split, as in `1e-20*x/1e300`."""
    values, others, is_fitted = [], [], False
    for part in (part for tree in trees for part in factors(tree)):
        if is_scalar(part):
            values.append(part.value)
            is_fitted |= bool(part.unknowns)
        elif part.op == POW and not part.unknowns and all(map(is_scalar, part.args)):
            values.append(part.args[0].value ** part.args[1].value)
        else:
            others.append(part)
    decades = sum(math.log10(abs(value)) for value in values if value)
    if abs(decades) > _MOST_DECADES:
        values.append(1e300 if decades < 0 else 1e-300)
        others.append(branch(POW, (number(values[-1]), MINUS_ONE)))
    mantissas, exponents = np.frexp(values)
    constant = float(np.ldexp(mantissas.prod(), exponents.sum()))
    return multiply(*others, (coefficient if is_fitted else number)(constant))


def substituted(tree: Node, axes: Sequence[Node]) -> Node:
    """Return the tree with these in place of its variables, whatever the size of its constant."""
    return wide_product(*[with_variables(factor, axes) for factor in factors(tree)])


def in_columns(tree: Node, factor: Factor) -> Node:
    """Return a factor's tree, or a condition of its support, in the table's columns."""
    shifts = zip(factor.columns, factor.origin.tolist(), strict=True)
    return substituted(tree, [add(variable(column), number(-shift)) for column, shift in shifts])


def plain_tree(density: Density) -> Node:
    """Return the whole density as one tree, without regard to its parts' supports."""
    if isinstance(density, Factor):
        return in_columns(density.tree, density)
    parts = [plain_tree(part) for part in density.parts]
    if isinstance(density, Product):
        return wide_product(*parts)
    return add(*map(multiply, parts, map(coefficient, density.weights)))


def conditions_of(density: Density) -> list[Node]:
    """Return the trees that are at least zero on the support of a density that is no mixture."""
    conditions = []
    for factor in factors_of(density):
        support = factor.support
        for side, bounds in ((1, support.low + factor.origin), (-1, support.high + factor.origin)):
            for column, bound in zip(factor.columns, bounds.tolist(), strict=True):
                if math.isfinite(bound):
                    conditions.append(
                        scale_terms(add(variable(column), number(-bound)), number(side))
                    )
        conditions += [in_columns(condition, factor) for condition in support.conditions]
    return conditions


def _parts_differ(density: Density) -> bool:
    """Return whether it holds a mixture whose parts have different supports."""
    if isinstance(density, Mixture):
        supports = map(conditions_of, density.parts)
        return (
            len({frozenset((edge.key, edge.scalars) for edge in edges) for edges in supports}) > 1
        )
    return isinstance(density, Product) and any(map(_parts_differ, density.parts))


def product_of_sums(density: Density) -> list[list[tuple[Node, list[Node]]]]:
    """Return the density's factors, each as terms: a tree, and the conditions where it holds.

    Only the parts of a mixture whose supports differ are kept apart, and have conditions.
    """
    if isinstance(density, Factor) or not _parts_differ(density):
        return [[(plain_tree(density), [])]]
    if isinstance(density, Product):
        return [factor for part in density.parts for factor in product_of_sums(part)]
    parts = zip(map(coefficient, density.weights), density.parts, strict=True)
    return [[(multiply(plain_tree(part), weight), conditions_of(part)) for weight, part in parts]]


def common_conditions(density: Density) -> list[Node]:
    """Return the conditions of the support that `write` leaves out."""
    if isinstance(density, Factor):
        return conditions_of(density)
    if isinstance(density, Product):
        return [edge for part in density.parts for edge in common_conditions(part)]
    return [] if _parts_differ(density) else common_conditions(density.parts[0])


def _piecewise(printer: Printer, part: Text, conditions: list[Node]) -> Text:
    tests = [f"({inequality(edge, printer.names, printer.digits)})" for edge in conditions]
    return part._replace(text=f"Piecewise(({part.text}, {' & '.join(tests)}), (0, True))")


class TextWriter(NamedTuple):
    """A notation: by default, Python that SymPy parses."""

    printer: Printer
    guard: Callable[[Printer, Text, list[Node]], Text] = _piecewise  # a term with conditions

    def sum(self, texts: list[Text]) -> Text:
        """Return the sum of these terms."""
        size = sum(text.size + 1 for text in texts) - 1
        return Text(" + ".join(t.text for t in texts), SUM, size) if texts[1:] else texts[0]


def write(density: Density, writer: TextWriter) -> Text:
    """Return the density as text, with any support that is only one part's."""
    printer, guard = writer

    def term(tree: Node, conditions: list[Node]) -> Text:
        text = printer.write(tree)
        return guard(printer, text, conditions) if conditions else text

    sums = [writer.sum([*starmap(term, summands)]) for summands in product_of_sums(density)]
    return printer.product(sums) if sums[1:] else sums[0]


def sides(condition: Node) -> tuple[Node, str, float]:
    """Return a condition's left side, sign and limit, such as x + y, <= and 1."""
    limit = 0.0 - add(*filter(is_scalar, terms(condition))).value
    rest = add(*[term for term in terms(condition) if not is_scalar(term)])
    if all(split_scale(term)[0].value < 0 for term in terms(rest)):
        return scale_terms(rest, MINUS_ONE), "<=", 0.0 - limit
    return rest, ">=", limit


def inequality(condition: Node, symbols: Sequence[str], digits: Digits = None) -> str:
    """Return the condition as text, such as `x + y <= 1`."""
    rest, sign, limit = sides(condition)
    text = repr(rounded_limit(limit, digits)).removesuffix(".0")
    return f"{to_text(rest, symbols, digits)} {sign} {text}"


def rounded_limit(limit: float, digits: Digits) -> float:
    """Return an inequality's limit as it is printed. A short one is never rounded."""
    if isinstance(digits, int) and len(repr(limit).removesuffix(".0")) > 12:
        return float(f"{limit:.{digits + 2}g}")
    return limit


def describe_support(density: Density, symbols: Sequence[str], digits: int | None = None) -> str:
    """Return the support as text, which is empty for all of space."""
    if isinstance(density, Factor):
        texts = [inequality(edge, symbols, digits) for edge in conditions_of(density)]
        if density.support.region is not None:
            names = ", ".join(symbols[column] for column in density.columns)
            texts.append(f"({names}) in {density.support.region}")
        texts += [f"{symbols[density.columns[0]]} % 1 == 0"] * density.is_discrete
        return " and ".join(texts)
    texts = list(dict.fromkeys(describe_support(part, symbols, digits) for part in density.parts))
    if isinstance(density, Product):
        return " and ".join(filter(None, texts))
    if len(texts) == 1 or "" in texts:
        return min(texts)
    return f"({' or '.join(f'({text})' for text in texts)})"
