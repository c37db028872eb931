"""Expanding phrases, and enumerating a grammar's distinct sentences by size."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from enumsr.expression.editing import Path, replace
from enumsr.expression.operators import HOLE
from enumsr.expression.tree import Node, hole, variable
from enumsr.grammar.table import Grammar


class Phrase(NamedTuple):
    """A tree that may still have holes, and the size of its shortest completion as written."""

    tree: Node
    size: int


def first_hole(tree: Node) -> tuple[Path, Node] | None:
    """The deepest hole, so that one part is finished before the next is begun."""
    if tree.op == HOLE:
        return (), tree
    best = None
    for position, arg in enumerate(tree.args):
        found = first_hole(arg) if arg.unknowns else None
        if found and (best is None or len(found[0]) >= len(best[0])):
            best = (position, *found[0]), found[1]
    return best


class Deriver:
    """Expands phrases by a grammar's productions, and drops those whose hash it has seen."""

    def __init__(self, grammar: Grammar, variables: int, max_size: int | None) -> None:
        self.start = Phrase(hole(0), grammar.minimum_sizes[0])
        self.derived = 0
        self._grammar, self._variables = grammar, variables
        self._max_size = math.inf if max_size is None else max_size
        self._steps = [self._alternatives(symbol) for symbol in range(len(grammar.rules))]
        self._shortest: dict[bytes, int] = {}

    def _alternatives(self, symbol: int) -> list[Phrase]:
        """What may replace a hole, with rules that only rename looked through."""
        sizes = self._grammar.minimum_sizes
        found = []
        for production in self._grammar.rules[symbol]:
            operands = production.operands
            if production.alias == "var":
                found += [Phrase(variable(column), 1) for column in range(self._variables)]
            elif production.alias is None and operands[0].op == HOLE:
                found += self._alternatives(operands[0].index)
            else:
                below = sum(sizes[part.index] if part.op == HOLE else 1 for part in operands)
                found.append(Phrase(production.build(operands), production.nodes + below))
        return found

    def children(self, phrase: Phrase, path: Path, symbol: int) -> Iterator[Phrase]:
        rest = phrase.size - self._grammar.minimum_sizes[symbol]
        for step in self._steps[symbol]:
            size = rest + step.size
            if size <= self._max_size:
                self.derived += 1
                tree = replace(phrase.tree, path, step.tree)
                # A shorter way to a known phrase leaves more room under the size limit.
                if size < self._shortest.get(tree.key, math.inf):
                    self._shortest[tree.key] = size
                    yield Phrase(tree, size)

    def is_superseded(self, phrase: Phrase) -> bool:
        return self._shortest.get(phrase.tree.key, phrase.size) < phrase.size


class Enumerator:
    """A grammar's distinct sentences, shortest first."""

    def __init__(self, grammar: Grammar, variables: int, max_size: int | None = None) -> None:
        self.deriver = Deriver(grammar, variables, max_size)
        self._ties = itertools.count(0, -1)  # newest first, which keeps few phrases open
        self._open = [(self.deriver.start.size, next(self._ties), self.deriver.start)]

    @property
    def next_size(self) -> int | None:
        """Every sentence below this size has been given out. None once all have."""
        return self._open[0][0] if self._open else None

    def step(self) -> Phrase | None:
        """Take one phrase: return it if it is a sentence, or else expand it."""
        phrase = heapq.heappop(self._open)[2]
        if self.deriver.is_superseded(phrase):
            return None
        found = first_hole(phrase.tree)
        if found is None:
            return phrase
        for child in reversed(list(self.deriver.children(phrase, found[0], found[1].index))):
            heapq.heappush(self._open, (child.size, next(self._ties), child))
        return None

    def __iter__(self) -> Iterator[Phrase]:
        while self._open:
            if (sentence := self.step()) is not None:
                yield sentence
