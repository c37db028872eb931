"""A grammar as a table of productions, and the aliases that give them meaning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from enumsr.expression.canonical import add, apply, invert, multiply, negate, power
from enumsr.expression.operators import FUNCTIONS, HOLE
from enumsr.expression.tree import HALF, Node, coefficient, hole, number, variable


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
    "square": Alias(1, 2, lambda base: power(base, number(2))),
    "sqrt": Alias(1, 1, lambda base: power(base, HALF)),
    **{function.name: Alias(1, 1, partial(apply, op)) for op, function in FUNCTIONS.items()},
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
        return operands[0] if self.alias is None else ALIASES[self.alias].build(*operands)


@dataclass(frozen=True, eq=False)
class Grammar:
    """Rules by symbol number. Symbol 0 is the start."""

    names: tuple[str, ...]
    rules: tuple[tuple[Production, ...], ...]
    minimum_sizes: tuple[int, ...]

    def starting_at(self, name: str) -> "Grammar":
        return _with_start(self, self.names.index(name))


@lru_cache(maxsize=16)
def _with_start(grammar: Grammar, start: int) -> Grammar:
    order = list(range(len(grammar.rules)))
    order[0], order[start] = start, 0

    def renumbered(production: Production) -> Production:
        operands = [
            hole(order[own.index]) if own.op == HOLE else own for own in production.operands
        ]
        return production._replace(operands=tuple(operands))

    return Grammar(
        tuple(grammar.names[at] for at in order),
        tuple(tuple(map(renumbered, grammar.rules[at])) for at in order),
        tuple(grammar.minimum_sizes[at] for at in order),
    )
