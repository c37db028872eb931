"""Expanding phrases from the top, a hole at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from enumsr.expression.editing import Path, replace
from enumsr.expression.operators import HOLE
from enumsr.expression.tree import Node, hole, variable
from enumsr.grammar.productions import Grammar


class Derivation(NamedTuple):
    """A tree that may still have holes, and the size of its shortest completion as written."""

    tree: Node
    size: int


def first_hole(tree: Node) -> tuple[Path, Node] | None:
    """Return the deepest hole, so that one part is finished before the next is begun."""
    if tree.op == HOLE:
        return (), tree
    best = None
    for position, arg in enumerate(tree.args):
        inner = first_hole(arg) if arg.unknowns else None
        if inner and (best is None or len(inner[0]) >= len(best[0])):
            best = (position, *inner[0]), inner[1]
    return best


class Deriver:
    """Expands phrases by a grammar's productions, and drops those whose hash it has seen."""

    def __init__(self, grammar: Grammar, variables: int, max_size: int | None) -> None:
        self.start = Derivation(hole(0), grammar.minimum_sizes[0])
        self.derived = 0
        self._grammar, self._variables = grammar, variables
        self._max_size = math.inf if max_size is None else max_size
        self._steps = [self._alternatives(symbol) for symbol in range(len(grammar.rules))]
        self._shortest: dict[bytes, int] = {}

    def _alternatives(self, symbol: int) -> list[Derivation]:
        """Return what may replace a hole."""
        sizes = self._grammar.minimum_sizes
        alternatives = []
        for production in self._grammar.alternatives(symbol):
            operands = production.operands
            if production.alias == "var":
                alternatives += [
                    Derivation(variable(column), 1) for column in range(self._variables)
                ]
            else:
                below = sum(sizes[part.index] if part.op == HOLE else 1 for part in operands)
                alternatives.append(
                    Derivation(production.build(operands), production.nodes + below)
                )
        return alternatives

    def children(self, phrase: Derivation, path: Path, symbol: int) -> Iterator[Derivation]:
        """Yield the new phrases with one production in the hole at `path`."""
        rest = phrase.size - self._grammar.minimum_sizes[symbol]
        for step in self._steps[symbol]:
            size = rest + step.size
            if size <= self._max_size:
                self.derived += 1
                tree = replace(phrase.tree, path, step.tree)
                # A shorter way to a known phrase leaves more room under the size limit.
                if size < self._shortest.get(tree.key, math.inf):
                    self._shortest[tree.key] = size
                    yield Derivation(tree, size)

    @property
    def remembered(self) -> int:
        return len(self._shortest)

    def forget(self) -> None:
        """Free the memory of which phrases were derived."""
        self._shortest.clear()
