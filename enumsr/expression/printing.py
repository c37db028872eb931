"""Trees as Python text that SymPy parses."""

import math
import re
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cachetools import LRUCache, cached

from enumsr.expression.canonical import is_scalar, split_power, split_scale
from enumsr.expression.constants import spelling
from enumsr.expression.operators import ADD, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node

# How tightly a piece of text binds.
SUM, PRODUCT, POWER, ATOM = range(4)

# For all coefficients, or for each by its magnitude. None is as many as it takes.
Digits = int | Mapping[float, int] | None


def rounded(value: float, digits: Digits) -> str:
    """Return a coefficient's value as it is printed."""
    if isinstance(digits, Mapping):
        return f"{value:#.{digits[abs(value)]}g}" if abs(value) in digits else f"{value:.10g}"
    return repr(value) if digits is None else f"{value:.{digits}g}"


class Text(NamedTuple):
    """A written part of a formula."""

    text: str
    binding: int
    size: int  # the nodes of the text as a binary tree


_CONSTANT_FIRST = re.compile(r"\d[\d.e+-]*+(?!\*\*)")
_ONE = Text("1", ATOM, 1)


class Printer:
    """Writes trees; unset coefficients as c0, c1, ... Other notations override the last methods."""

    def __init__(self, names: Sequence[str], digits: Digits = None) -> None:
        self.names, self.digits = names, digits
        self.coefficients: list[Node] = []  # in reading order

    def write(self, node: Node) -> Text:
        """Return the text of a tree."""
        if node.op == VARIABLE:
            return Text(self.names[node.index], ATOM, 1)
        if node.op == ADD:
            return self._sum(node)
        if node.op in FUNCTIONS:
            return self.call(FUNCTIONS[node.op].name, *map(self.write, node.args))
        text = self._magnitude(node)
        if not self.has_minus(node):
            return text
        # A sign before a constant is part of it.
        size = text.size + (not _CONSTANT_FIRST.match(text.text))
        return Text(f"-{self.within(text, PRODUCT)}", SUM, size)

    def _sum(self, node: Node) -> Text:
        """Write a sum, with a positive term first where that reads well."""
        ordered = sorted(node.args, key=_term_order)
        positive = [term for term in ordered if not _is_negative(term)]
        if positive and (len(ordered) == 2 or not is_scalar(positive[0])):
            ordered.remove(positive[0])
            ordered.insert(0, positive[0])
        text, _, size = self.write(ordered[0])
        for term in ordered[1:]:
            written = self._magnitude(term)
            text += f" {'-' if self.has_minus(term) else '+'} {self.within(written, PRODUCT)}"
            size += written.size + 1
        return Text(text, SUM, size)

    def _magnitude(self, term: Node) -> Text:
        """Return a product without its sign."""
        scale, others = split_scale(term)
        if scale.op == NUMBER:
            above, below = self.number(abs(scale.value))
        else:
            above, below = [self.coefficient(abs(scale.value))], []
            self.coefficients.append(scale)
        for factor in sorted(others, key=lambda part: (_is_divisor(part), _factor_order(part))):
            written = self._power(factor) if factor.op == POW else self.write(factor)
            if split_power(factor)[0].op == MUL and written.binding == PRODUCT:
                written = written._replace(binding=SUM)  # flattened, c*(1e199*x) could overflow
            (below if _is_divisor(factor) else above).append(written)
        numerator, denominator = (
            self.product(side) if len(side) > 1 else (*side, _ONE)[0] for side in (above, below)
        )
        return self.fraction(numerator, denominator) if below else numerator

    def _power(self, node: Node) -> Text:
        """Return a power or, for a divisor, its reciprocal."""
        base, exponent = self.write(node.args[0]), node.args[1]
        if exponent.op == NUMBER and abs(exponent.value) in (0.5, 1):
            return base if abs(exponent.value) == 1 else self.call("sqrt", base)
        raised = self._magnitude(exponent) if _is_divisor(node) else self.write(exponent)
        return self.raised(base, raised)

    def has_minus(self, term: Node) -> bool:
        """Return whether a term is written after a minus sign."""
        return _is_negative(term)

    def within(self, part: Text, binding: int) -> str:
        """Return the text, in brackets unless it binds at least this tightly."""
        return part.text if part.binding >= binding else f"({part.text})"

    def call(self, name: str, *arguments: Text) -> Text:
        """Return a function of its arguments."""
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
        return Text(text, ATOM, sum(argument.size for argument in arguments) + 1)

    def product(self, parts: list[Text]) -> Text:
        """Return the factors multiplied."""
        text = "*".join(self.within(part, PRODUCT) for part in parts)
        return Text(text, PRODUCT, sum(part.size + 1 for part in parts) - 1)

    def fraction(self, above: Text, below: Text) -> Text:
        """Return a quotient."""
        text = f"{self.within(above, PRODUCT)}/{self.within(below, POWER)}"
        return Text(text, PRODUCT, above.size + below.size + 1)

    def raised(self, base: Text, exponent: Text) -> Text:
        """Return a power."""
        text = f"{self.within(base, ATOM)}**{self.within(exponent, ATOM)}"
        return Text(text, POWER, base.size + exponent.size + 1)

    def literal(self, text: str) -> Text:
        """Return a decimal, or a constant such as pi**2."""
        size = 1 if text[0].isdigit() else len(re.findall(r"\w+|\*+", text))
        return Text(text, POWER if "**" in text else ATOM, size)

    def number(self, magnitude: float) -> tuple[list[Text], list[Text]]:
        """Return a fixed number, as factors above and below the line."""
        text = repr(magnitude).removesuffix(".0")
        # A short decimal reads better than a fraction.
        if (text == "1" or len(text) > 5) and (exact := spelling(magnitude)):
            return [*map(self.literal, exact.above)], [*map(self.literal, exact.below)]
        return [self.literal(text)], []

    def coefficient(self, magnitude: float) -> Text:
        """Return a coefficient's value, or its name if it has none."""
        if math.isnan(magnitude):
            return Text(f"c{len(self.coefficients)}", ATOM, 1)
        return self.literal(rounded(magnitude, self.digits))


class FormPrinter(Printer):
    """Names the coefficients, in the order in which `Printer` writes them. Names carry the sign."""

    def __init__(self, names: Sequence[str], labels: Sequence[str]) -> None:
        super().__init__(names)
        self._labels = labels

    def has_minus(self, term: Node) -> bool:
        return _is_negative(term) and not split_scale(term)[0].unknowns

    def coefficient(self, magnitude: float) -> Text:
        return Text(self._labels[len(self.coefficients)], ATOM, 1)


def _is_negative(term: Node) -> bool:
    return split_scale(term)[0].value < 0


def _is_divisor(factor: Node) -> bool:
    exponent = split_power(factor)[1]
    return exponent.op == NUMBER and exponent.value < 0


def _factor_order(factor: Node) -> tuple[int, int, int]:
    """Return a sort key: variables by column, then brackets, then functions."""
    base = split_power(factor)[0]
    columns = [node.index for node in base.walk() if node.op == VARIABLE]
    return min(base.op, POW + 1), min(columns, default=-1), base.size


def _term_order(term: Node) -> tuple[bool, list[tuple[tuple[int, int, int], float]]]:
    """Return a sort key: higher powers first, the constant last."""
    others = sorted(split_scale(term)[1], key=_factor_order)
    exponents = [split_power(factor)[1].value for factor in others]
    return not others, [
        (_factor_order(factor), 0.0 if math.isnan(k) else -k)
        for factor, k in zip(others, exponents, strict=True)
    ]


def to_text(tree: Node, names: Sequence[str], digits: Digits = None) -> str:
    """Return the tree as Python text."""
    return Printer(names, digits).write(tree).text


@cached(LRUCache(2048), lambda tree: (tree.key, tree.scalars), threading.Lock())
def printed_size(tree: Node) -> int:
    """Return the number of nodes that the printed formula has."""
    columns = [node.index for node in tree.walk() if node.op == VARIABLE]
    return Printer(["x"] * (max(columns, default=0) + 1)).write(tree).size
