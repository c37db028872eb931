"""A grammar's distinct sentences by size, each built from the distinct parts of smaller sizes."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

from enumsr.expression.operators import HOLE
from enumsr.expression.rewriting.folding import Folder, NowhereDefined
from enumsr.expression.tree import Node, variable
from enumsr.grammar.derivation import Derivation
from enumsr.grammar.productions import Grammar, Production

# Bytes by which entries are counted. Measured memory would vary between runs.
_HASH_BYTES, _TREE_BYTES, _NODE_BYTES = 180, 500, 40


class Enumerator:
    """Gives out the sentences, the shortest first.

    Once its `room` in bytes is full it forgets nothing but stops remembering: it then builds
    parts again and gives out some sentences twice, but still gives out all.

    The generators yield None while they have nothing new, so that a caller can stop at any time.
    """

    def __init__(
        self,
        grammar: Grammar,
        variables: int,
        max_size: int,
        room: float = math.inf,
        positive: Collection[int] = (),
    ) -> None:
        # Every sentence below this size has been given out. None once all have.
        self.next_size: int | None = grammar.minimum_sizes[0]
        self._least, self._variables = grammar.minimum_sizes, variables
        self._max_size, self._room = max_size, room
        self._productions = [grammar.alternatives(symbol) for symbol in range(len(grammar.rules))]
        self._fold = Folder(positive) if grammar.is_unrestricted else None
        # By symbol: the trees of each size (None without room), and where each was first derived.
        self._tables: list[list[list[Node] | None]] = [[[]] for _ in grammar.rules]
        self._firsts: list[dict[bytes, int]] = [{} for _ in grammar.rules]
        self._steps = self._sentences()

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def step(self) -> Derivation | None:
        """Work for a few microseconds, and return the sentence that this gave, if any."""
        return next(self._steps, None)

    def __iter__(self) -> Iterator[Derivation]:
        return filter(None, self._steps)

    def _sentences(self) -> Iterator[Derivation | None]:
        """Yield the distinct sentences by size."""
        is_operand = any(
            part.op == HOLE and not part.index
            for rule in self._productions
            for production in rule
            for part in production.operands
        )
        for size in range(1, self._max_size + 1):
            self.next_size = max(size, self._least[0])
            keep = is_operand and size < self._max_size
            for tree in self._tabulate(0) if keep else self._derive(0, size):
                yield Derivation(tree, size) if tree else None
        self.next_size = None

    def _tabulate(self, symbol: int) -> Iterator[Node | None]:
        """Derive a symbol's next size, and keep it if there is room."""
        tables = self._tables[symbol]
        table: list[Node] | None = []
        for tree in self._derive(symbol, len(tables)):
            if tree and table is not None:
                self._room -= _TREE_BYTES + _NODE_BYTES * tree.size
                table.append(tree)
                table = None if self.is_full else table
            yield tree
        tables.append(table)

    def _derive(self, symbol: int, size: int) -> Iterator[Node | None]:
        """Yield a symbol's trees of one size, less those that were derived before."""
        firsts, place = self._firsts[symbol], size
        for tree in self._derivations(symbol, size):
            if tree:
                place += self._max_size  # unique to this size and derivation
                if tree.key not in firsts and not self.is_full:
                    firsts[tree.key] = place
                    self._room -= _HASH_BYTES
            yield tree if tree and firsts.get(tree.key, place) == place else None

    def _derivations(self, symbol: int, size: int) -> Iterator[Node | None]:
        """Yield the tree of every derivation of a symbol, at one size."""
        for production in self._productions[symbol]:
            if production.alias == "var":
                yield from map(variable, range(self._variables) if size == 1 else ())
                continue
            for operands in self._choices(production.operands, size - production.nodes):
                yield None if operands is None else self._built(production, operands)

    def _built(self, production: Production, operands: tuple[Node, ...]) -> Node | None:
        """Return a production's tree, with constants folded if allowed. None if nowhere defined."""
        tree = production.build(operands)
        try:
            return self._fold(tree, operands) if self._fold else tree
        except NowhereDefined:
            return None

    def _choices(self, parts: Sequence[Node], size: int) -> Iterator[tuple[Node, ...] | None]:
        """Yield each choice of a tree for each part, of this size together."""
        if not parts:
            yield None if size else ()
            return
        least, *others = [self._least[part.index] if part.op == HOLE else 1 for part in parts]
        most = size - sum(others)
        for first_size in range(least if others else max(least, most), most + 1):
            while parts[0].op == HOLE and len(self._tables[parts[0].index]) <= first_size:
                yield from (None for _ in self._tabulate(parts[0].index))
            if self._trees(parts[0], first_size) == []:
                continue
            for rest in self._choices(parts[1:], size - first_size):
                for tree in (None,) if rest is None else self._trees(parts[0], first_size):
                    yield None if tree is None or rest is None else (tree, *rest)

    def _trees(self, part: Node, size: int) -> Iterable[Node | None]:
        """Return an operand's trees of one size: from its table, or derived again."""
        if part.op != HOLE:
            return [part] * (size == 1)
        table = self._tables[part.index][size]
        return self._derive(part.index, size) if table is None else table
