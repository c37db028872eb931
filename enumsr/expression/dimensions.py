"""How many of a formula's constants must have dimensions, given those of its columns."""

import itertools
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import is_scalar
from enumsr.expression.operators import ABS, ADD, CBRT, MAX, MIN, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node

_FURTHER_CONSTANT = 0.5  # nats
_MOST_OPTIONS = 6

Exponents = tuple[float, ...]


class _Options(NamedTuple):
    """The fewest constants with dimensions that give a part each of some dimensions, or any."""

    counts: dict[Exponents, int]
    anything: int

    def count(self, exponents: Exponents) -> int:
        return min(self.counts.get(exponents, self.anything), self.anything)


class Dimensions(NamedTuple):
    """The exponents of the base dimensions in each column, and in the target."""

    columns: np.ndarray  # (columns, base dimensions)
    target: np.ndarray
    first_cost: float = 4.0  # nats, of the first constant with dimensions

    def constants(self, tree: Node) -> int:
        """Return how many constants need dimensions. One that happens to be 1 counts too."""
        return self._options(tree).count(_key(self.target))

    def cost(self, tree: Node) -> float:
        """Return the nats by which those constants make a formula less probable."""
        count = self.constants(tree)
        return self.first_cost + _FURTHER_CONSTANT * (count - 1) if count else 0.0

    def _options(self, node: Node) -> _Options:
        none = _key(0 * self.target)
        if not node.args:
            if node.op == NUMBER and node.value == 0:
                return _Options({}, 0)
            return _Options({_key(self.columns[node.index]) if node.op == VARIABLE else none: 0}, 1)
        parts = [self._options(arg) for arg in node.args]
        if node.op in (ADD, MAX, MIN, ABS):  # whose operands have the dimension of the whole
            kinds = dict.fromkeys(key for part in parts for key in part.counts)
            counts = {key: sum(part.count(key) for part in parts) for key in kinds}
            return _cheapest(counts, sum(part.anything for part in parts))
        if node.op == MUL:
            product = parts[0]
            for part in parts[1:]:
                product = _product(product, part)
            return product
        if node.op == CBRT or (node.op == POW and node.args[1].op == NUMBER):
            exponent = 1 / 3 if node.op == CBRT else node.args[1].value
            counts = {_key(exponent * np.array(key)): n for key, n in parts[0].counts.items()}
            return _cheapest(counts, parts[0].anything)
        if node.op == POW and is_scalar(node.args[1]):  # one constant in front takes up any power
            return _cheapest(
                {none: parts[0].count(none)}, min(parts[0].counts.values(), default=0) + 1
            )
        count = sum(part.count(none) for part in parts)
        return _Options({none: count}, count + 1)


def _key(exponents: np.ndarray) -> Exponents:
    return tuple((exponents.round(6) + 0.0).tolist())


def _cheapest(counts: dict[Exponents, int], anything: int) -> _Options:
    """Return the best options. One constant in front turns any dimension into any other."""
    best = sorted(counts.items(), key=lambda option: option[1])[:_MOST_OPTIONS]
    return _Options(dict(best), min([anything, *[count + 1 for _, count in best[:1]]]))


def _product(first: _Options, second: _Options) -> _Options:
    counts: dict[Exponents, int] = {}
    for (a, in_a), (b, in_b) in itertools.product(first.counts.items(), second.counts.items()):
        key = _key(np.add(a, b))
        counts[key] = min(counts.get(key, in_a + in_b), in_a + in_b)
    least = [min([part.anything, *part.counts.values()]) for part in (first, second)]
    return _cheapest(counts, min(first.anything + least[1], second.anything + least[0]))
