"""A grammar's shapes: the simplest functions of one argument that any of its rules derives.

The guided search completes its phrases with these, such as `exp(c*u)` and `1/(c*u + c)`. A shape
holds its argument u as few times as its rule allows. Longer parts grow from shapes as the search
opens them again.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from enumsr.expression.canonical import (
    add,
    apply,
    is_polynomial,
    is_scalar,
    multiply,
    power,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.editing import rewrite
from enumsr.expression.operators import (
    ADD,
    COEFFICIENT,
    COS,
    EXP,
    FUNCTIONS,
    HOLE,
    LOG,
    MUL,
    NUMBER,
    POW,
    SIN,
    VARIABLE,
)
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import Grammar, Production

# What orders the shapes, in nats, beside each function's cost. A scale is nearly free, since most
# grammars put one everywhere.
_SCALE, _SHIFT, _RECIPROCAL, _POWER, _FREE_EXPONENT = 0.5, 1.5, 1.0, 1.0, 4.5
# Laws seldom put a function or a power around more than a polynomial, but for 1/(1 + exp(u)) etc.
_NESTING, _NESTING_IN_SUM = 3.0, 1.5
_MOST_DERIVATIONS = 20_000
_DERIVED_AT_ONCE = 64  # shapes, which is as many as a search asks for


class _Part(NamedTuple):
    tree: Node
    cost: float
    uses: int  # of the argument


def shapes_of(grammar: Grammar, count: int) -> list[Node]:
    """Return the simplest shapes, with u as variable 0 and without a factor in front."""
    return _simplest(grammar, max(count, _DERIVED_AT_ONCE))[:count]


@lru_cache(maxsize=64)
def _simplest(grammar: Grammar, count: int) -> list[Node]:
    """Return the shapes that can stand beside another part, and then those that cannot."""
    parts: dict[bytes, Node] = {}
    wholes: dict[bytes, Node] = {}
    for tree in _Deriver(grammar).trees():
        shape = multiply(*split_scale(tree)[1])
        if shape.op != ADD:  # a sum is reached term by term
            shapes = wholes if _is_only_whole(shape, grammar) else parts
            shapes.setdefault(multiply(*split_scale(_family(shape))[1]).key, shape)
        if max(len(parts), len(wholes)) == count:
            break
    return [*parts.values(), *[shape for key, shape in wholes.items() if key not in parts]]


def _is_only_whole(shape: Node, grammar: Grammar) -> bool:
    """Return whether a shape makes a sentence by itself, but not as a term or as a factor."""
    admit, term = membership(grammar).admit, multiply(shape, coefficient())
    other = multiply(variable(1), coefficient())
    return bool(admit(term)) and not (admit(add(term, other)) or admit(multiply(term, other)))


class _Deriver:
    """Derives every rule's parts from the bottom up, the cheapest first, as Dijkstra would."""

    def __init__(self, grammar: Grammar) -> None:
        self._rules = grammar.rules
        self._parts: list[dict[int, list[_Part]]] = [{} for _ in grammar.rules]  # by uses
        self._families: set[tuple[int, bytes]] = set()
        self._heap: list[tuple[float, int, int, Production, tuple[_Part, ...]]] = []
        self._ties = itertools.count()
        self._users: list[list[tuple[int, Production, int]]] = [[] for _ in grammar.rules]
        for symbol, rule in enumerate(grammar.rules):
            for production in rule:
                holes = [at for at, part in enumerate(production.operands) if part.op == HOLE]
                for position in holes:
                    self._users[production.operands[position].index].append(
                        (symbol, production, position)
                    )
                if not holes:
                    self._push(symbol, production, [_Part(n, 0, 0) for n in production.operands])

    def trees(self) -> Iterator[Node]:
        """Yield each part that holds the argument."""
        for _ in range(_MOST_DERIVATIONS):
            if not self._heap:
                return
            cost, _, symbol, production, operands = heapq.heappop(self._heap)
            uses = sum(operand.uses for operand in operands) + (production.alias == "var")
            if uses > self._most_uses(symbol):
                continue
            tree = production.build(tuple(operand.tree for operand in operands))
            if not self._is_new(symbol, part := _Part(tree, cost, uses)):
                continue
            if uses:
                yield tree
            # A power of u needs no shapes around it: the search takes powers as arguments too.
            if not (tree.op == POW and split_power(tree)[0].op == VARIABLE and self._has_u(symbol)):
                self._parts[symbol].setdefault(uses, []).append(part)
                self._push_users(symbol, part)

    def _most_uses(self, symbol: int) -> float:
        return min(filter(None, self._parts[symbol]), default=math.inf)

    def _has_u(self, symbol: int) -> bool:
        return any(part.tree.op == VARIABLE for part in self._parts[symbol].get(1, [])[:1])

    def _is_new(self, symbol: int, part: _Part) -> bool:
        if not part.uses and part.tree.args and 0 in self._parts[symbol]:
            return False  # a compound constant gives nothing that a plain one does not
        family = symbol, _family(part.tree).key
        is_new = family not in self._families
        self._families.add(family)
        return is_new

    def _push_users(self, symbol: int, part: _Part) -> None:
        """Queue each production that takes this new part, with all earlier ones beside it."""
        for user, production, position in self._users[symbol]:
            room = self._most_uses(user) - part.uses
            choices = [
                [part] if at == position else self._choices(operand, room)
                for at, operand in enumerate(production.operands)
            ]
            for operands in itertools.islice(itertools.product(*choices), _MOST_DERIVATIONS):
                self._push(user, production, list(operands))

    def _choices(self, operand: Node, most_uses: float) -> list[_Part]:
        if operand.op != HOLE:
            return [_Part(operand, 0, 0)]
        by_uses = self._parts[operand.index]
        return [part for uses, parts in by_uses.items() if uses <= most_uses for part in parts]

    def _push(self, symbol: int, production: Production, operands: list[_Part]) -> None:
        cost = _cost(production, operands) + sum(operand.cost for operand in operands)
        heapq.heappush(self._heap, (cost, next(self._ties), symbol, production, tuple(operands)))


_FUNCTION_COSTS = {function.name: function.cost for function in FUNCTIONS.values()}
_ARITHMETIC_COSTS = {None: 0, "var": 0, "mul": 0, "const": _SCALE, "neg": _SCALE}
_ARITHMETIC_COSTS |= {"add": _SHIFT, "sub": _SHIFT}
_EXPONENTS = {"div": -1, "inv": -1, "reciprocal": -1, "square": 2, "sqrt": 0.5}


def _cost(production: Production, operands: list[_Part]) -> float:
    """Return what a production adds to the cost of its operands."""
    alias = production.alias
    if alias is None or alias in _ARITHMETIC_COSTS:
        return _ARITHMETIC_COSTS[alias]
    nested = [operand.tree for operand in operands if not is_polynomial(operand.tree)]
    nesting = sum(_NESTING_IN_SUM if tree.op == ADD else _NESTING for tree in nested)
    if alias in _FUNCTION_COSTS:
        return _FUNCTION_COSTS[alias] + nesting
    if alias not in _EXPONENTS and operands[1].tree.op != NUMBER:
        return _FREE_EXPONENT + nesting
    exponent = _EXPONENTS.get(alias) or operands[1].tree.value or 1
    if exponent == -1:
        return _RECIPROCAL + nesting
    if exponent == 2 and operands[0].tree.op in FUNCTIONS:  # such as an intensity, sin(u)**2
        nesting = 0
    is_root, magnitude = not float(exponent).is_integer(), abs(math.log2(abs(exponent)))
    return _POWER + magnitude**2 + is_root + (exponent < 0) + nesting


def _family(tree: Node) -> Node:
    """Return one tree for all that give the same functions, up to a constant factor."""

    def rule(node: Node) -> Node:
        if not node.args:
            return node
        first, last = node.args[0], node.args[-1]
        scale, body = split_scale(first)[0], multiply(*split_scale(first)[1])
        is_shifted = first.op == ADD and first.args[-1].op == COEFFICIENT
        if node.op == COS and is_shifted:
            return apply(SIN, first)
        if node.op == EXP and is_shifted:
            return apply(EXP, add(*terms(first)[:-1]))
        if node.op == LOG and body.op == POW:
            return apply(LOG, multiply(split_power(body)[0], scale))
        if node.op == POW and is_scalar(last) and not is_scalar(first):
            base, exponent = split_power(body)
            return (
                body if body.op == EXP and body.unknowns else power(base, multiply(exponent, last))
            )
        if len(node.args) == 2 and last.op == COEFFICIENT and first.unknowns:
            if node.op == MUL and is_shifted:
                return first
            if node.op == ADD and (body.op == LOG or is_shifted):
                return first  # which takes up the constant
        return node

    return rewrite(rewrite(tree, rule), rule)
