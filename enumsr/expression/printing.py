"""Trees as Python text that SymPy parses."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from enumsr.expression.canonical import is_scalar, split_power, split_scale
from enumsr.expression.constants import spelling
from enumsr.expression.operators import ADD, FUNCTIONS, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node

# How tightly a piece of text binds.
_SUM, _PRODUCT, _POWER, _ATOM = range(4)


class Text(NamedTuple):
    text: str
    binding: int
    size: int  # the nodes of the text as a binary tree

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


_CONSTANT_FIRST = re.compile(r"\d[\d.e+-]*+(?!\*\*)")
_ONE = Text("1", _ATOM, 1)


class Printer:
    """Writes trees. Coefficients get `digits` digits (all by default), or c0, c1, ... if unset."""

    def __init__(self, names: Sequence[str], digits: int | None = None) -> None:
        self.names, self.digits = names, digits
        self.coefficients: list[Node] = []  # in reading order

    def write(self, node: Node) -> Text:
        if node.op == VARIABLE:
            return Text(self.names[node.index], _ATOM, 1)
        if node.op == ADD:
            return self._sum(node)
        if node.op in FUNCTIONS:
            return _call(FUNCTIONS[node.op].name, self.write(node.args[0]))
        text = self._magnitude(node)
        if not _is_negative(node):
            return text
        # A sign before a constant is part of it.
        return Text(
            f"-{text.within(_PRODUCT)}", _SUM, text.size + (not _CONSTANT_FIRST.match(text.text))
        )

    def _sum(self, node: Node) -> Text:
        ordered = sorted(node.args, key=_term_order)
        positive = [term for term in ordered if not _is_negative(term)]
        if positive and (len(ordered) == 2 or not is_scalar(positive[0])):
            ordered.remove(positive[0])
            ordered.insert(0, positive[0])
        text, _, size = self.write(ordered[0])
        for term in ordered[1:]:
            written = self._magnitude(term)
            text += f" {'-' if _is_negative(term) else '+'} {written.within(_PRODUCT)}"
            size += written.size + 1
        return Text(text, _SUM, size)

    def _magnitude(self, term: Node) -> Text:
        """A product without its sign."""
        scale, others = split_scale(term)
        above, below = self._constant(scale)
        for factor in sorted(
            others, key=lambda factor: (_is_divisor(factor), _factor_order(factor))
        ):
            written = self._power(factor) if factor.op == POW else self.write(factor)
            (below if _is_divisor(factor) else above).append(written)
        numerator = _product(above)
        if not below:
            return numerator
        denominator = _product(below)
        text = f"{numerator.within(_PRODUCT)}/{denominator.within(_POWER)}"
        return Text(text, _PRODUCT, numerator.size + denominator.size + 1)

    def _power(self, node: Node) -> Text:
        """A power or, for a divisor, its reciprocal."""
        base, exponent = self.write(node.args[0]), node.args[1]
        if exponent.op == NUMBER and abs(exponent.value) in (0.5, 1):
            return base if abs(exponent.value) == 1 else _call("sqrt", base)
        raised = self._magnitude(exponent) if _is_divisor(node) else self.write(exponent)
        text = f"{base.within(_ATOM)}**{raised.within(_ATOM)}"
        return Text(text, _POWER, base.size + raised.size + 1)

    def _constant(self, scalar: Node) -> tuple[list[Text], list[Text]]:
        """A scalar's magnitude, as factors above and below the line."""
        magnitude = abs(scalar.value)
        text = repr(magnitude)
        if scalar.op == NUMBER:
            text = text.removesuffix(".0")
            # A short decimal reads better than a fraction.
            if (text == "1" or len(text) > 5) and (exact := spelling(magnitude)):
                return [*map(_spelled, exact.above)], [*map(_spelled, exact.below)]
        else:
            if math.isnan(magnitude):
                text = f"c{len(self.coefficients)}"
            elif self.digits is not None:
                text = f"{magnitude:.{self.digits}g}"
            self.coefficients.append(scalar)
        return [Text(text, _ATOM, 1)], []


def _spelled(text: str) -> Text:
    return Text(text, _POWER if "**" in text else _ATOM, len(re.findall(r"\w+|\*+", text)))


def _call(name: str, argument: Text) -> Text:
    return Text(f"{name}({argument.text})", _ATOM, argument.size + 1)


def _product(factors: list[Text]) -> Text:
    if len(factors) < 2:
        return factors[0] if factors else _ONE
    text = "*".join(factor.within(_PRODUCT) for factor in factors)
    return Text(text, _PRODUCT, sum(factor.size + 1 for factor in factors) - 1)


def _is_negative(term: Node) -> bool:
    return split_scale(term)[0].value < 0


def _is_divisor(factor: Node) -> bool:
    exponent = split_power(factor)[1]
    return exponent.op == NUMBER and exponent.value < 0


def _factor_order(factor: Node) -> tuple[int, int, int]:
    """Variables by column, then brackets, then functions."""
    base = split_power(factor)[0]
    columns = [node.index for node in base.walk() if node.op == VARIABLE]
    return min(base.op, POW + 1), min(columns, default=-1), base.size


def _term_order(term: Node) -> tuple[bool, list[tuple[tuple[int, int, int], float]]]:
    """Higher powers first, the constant last."""
    others = sorted(split_scale(term)[1], key=_factor_order)
    exponents = [split_power(factor)[1].value for factor in others]
    return not others, [
        (_factor_order(factor), 0.0 if math.isnan(k) else -k)
        for factor, k in zip(others, exponents, strict=True)
    ]


def to_text(tree: Node, names: Sequence[str], digits: int | None = None) -> str:
    return Printer(names, digits).write(tree).text


def printed_size(tree: Node) -> int:
    columns = [node.index for node in tree.walk() if node.op == VARIABLE]
    return Printer(["x"] * (max(columns, default=0) + 1)).write(tree).size
