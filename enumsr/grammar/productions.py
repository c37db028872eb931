"""A grammar as a table of productions, and the aliases that give them meaning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from enumsr.expression.canonical import add, apply, invert, multiply, negate, power
from enumsr.expression.operators import ABS, FUNCTIONS, HOLE
from enumsr.expression.tree import HALF, Node, coefficient, hole, number, variable

MOST_NODES, LARGEST_SIZE = 80, 200  # in a sentence: by default, and with any size limit


class Alias(NamedTuple):
    """What `-> name` after a production means."""

    operands: int | None  # None: two or more
    nodes: int  # what it adds to the size, for each operand after the first if there are many
    build: Callable[..., Node]


ALIASES: dict[str, Alias] = {
    "const": Alias(0, 1, coefficient),
    "var": Alias(0, 1, lambda: variable(0)),
    "add": Alias(None, 1, add),
    "mul": Alias(None, 1, multiply),
    "sub": Alias(2, 1, lambda left, right: add(left, negate(right))),
    "div": Alias(2, 1, lambda left, right: multiply(left, invert(right))),
    "pow": Alias(2, 1, power),
    "neg": Alias(1, 1, negate),
    "inv": Alias(1, 2, invert),
    "reciprocal": Alias(1, 1, invert),
    "abs_pow": Alias(2, 1, lambda base, exponent: power(apply(ABS, base), exponent)),
    "square": Alias(1, 2, lambda base: power(base, number(2))),
    "sqrt": Alias(1, 1, lambda base: power(base, HALF)),
    **{f.name: Alias(f.arity, 1, partial(apply, op)) for op, f in FUNCTIONS.items()},
}


class Production(NamedTuple):
    """One alternative of a rule. Its operands are holes and numbers."""

    alias: str | None  # None passes the only operand through
    operands: tuple[Node, ...]

    @property
    def nodes(self) -> int:
        """The size that the operator adds to that of the operands."""
        if self.alias is None:
            return 0
        return ALIASES[self.alias].nodes * max(1, len(self.operands) - 1)

    def build(self, operands: tuple[Node, ...]) -> Node:
        """Return the canonical tree of this alternative, with these operands."""
        return operands[0] if self.alias is None else ALIASES[self.alias].build(*operands)


@dataclass(frozen=True, eq=False)
class Grammar:
    """Rules by symbol number. Symbol 0 is the start."""

    names: tuple[str, ...]
    rules: tuple[tuple[Production, ...], ...]
    minimum_sizes: tuple[int, ...]

    @cached_property
    def digest(self) -> str:
        """A hash of the grammar's meaning. Comments, spacing and brackets do not count."""
        rules = [
            [
                (alias, [(part.op == HOLE, part.value) for part in operands])
                for alias, operands in rule
            ]
            for rule in self.rules
        ]
        return xxh3_64_hexdigest(repr((self.names, rules)).encode())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grammar) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def is_unrestricted(self) -> bool:
        """Whether any part of a sentence may be replaced by any other, or by a coefficient."""
        return len(self.rules) == 1 and any(alias == "const" for alias, _ in self.rules[0])

    @property
    def has_shorthand(self) -> bool:
        """Whether it counts an operator as fewer nodes than are printed."""
        return any(p.alias in ("reciprocal", "abs_pow") for rule in self.rules for p in rule)

    def alternatives(self, symbol: int) -> list[Production]:
        """Return a symbol's productions, with those that only rename looked through."""
        productions, reached = [], [symbol]
        for rule in reached:
            for production in self.rules[rule]:
                if production.alias is not None or production.operands[0].op != HOLE:
                    productions.append(production)
                elif production.operands[0].index not in reached:
                    reached.append(production.operands[0].index)
        return productions

    def starting_at(self, name: str) -> "Grammar":
        """Return the same grammar with the named rule as its start."""
        return _with_start(self, self.names.index(name))


@lru_cache(maxsize=16)
def _with_start(grammar: Grammar, start: int) -> Grammar:
    """Return the grammar with another rule as its start, which is always rule 0."""
    order = list(range(len(grammar.rules)))
    order[0], order[start] = start, 0

    def renumbered(production: Production) -> Production:
        operands = [
            hole(order[part.index]) if part.op == HOLE else part for part in production.operands
        ]
        return production._replace(operands=tuple(operands))

    return Grammar(
        tuple(grammar.names[symbol] for symbol in order),
        tuple(tuple(map(renumbered, grammar.rules[symbol])) for symbol in order),
        tuple(grammar.minimum_sizes[symbol] for symbol in order),
    )
