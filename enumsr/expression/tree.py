"""Immutable expression trees with a Merkle hash that is blind to coefficient values."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from functools import cache

from xxhash import xxh3_128_digest

from enumsr.expression.operators import COEFFICIENT, HOLE, MUL, NUMBER, OPCODES, POW, VARIABLE

_token = struct.Struct("=i").pack
_OPERATOR_TOKENS = [_token(op) for op in range(OPCODES)]
TOKEN_BYTES = 4
VARIABLE_SHIFT = 8  # a variable's token holds its column above the opcode
MOST_VARIABLES = 1 << 23


class Node:
    """One node and all below it. Build trees with `canonical`, which keeps equal families equal.

    `key` is the hash, `size` counts the nodes as a binary tree, and `unknowns` the coefficients
    and holes. `code` is the tree in postfix tokens for the kernels, and `scalars` holds its
    coefficients and numbers in the same order.
    """

    # No dataclass: msgspec would store its fields, and never call `encoding.encoded`.
    __slots__ = (
        "args",
        "code",
        "is_reciprocal",
        "key",
        "op",
        "scalars",
        "size",
        "unknowns",
        "value",
    )

    op: int
    args: tuple[Node, ...]
    value: float
    key: bytes
    size: int
    unknowns: int
    is_reciprocal: int
    code: bytes
    scalars: tuple[float, ...]

    @property
    def index(self) -> int:
        """A variable's column, or a hole's grammar symbol."""
        return int(self.value)

    @property
    def has_hole(self) -> bool:
        """Whether the tree holds a nonterminal."""
        return self.op == HOLE or any(arg.unknowns and arg.has_hole for arg in self.args)

    def walk(self) -> Iterator[Node]:
        """Yield every node, children first."""
        for arg in self.args:
            yield from arg.walk()
        yield self


def _leaf(op: int, value: float, key: bytes, code: bytes) -> Node:
    node = Node()
    node.op, node.args, node.value, node.key, node.size, node.code = op, (), value, key, 1, code
    node.unknowns, node.is_reciprocal = int(op in (COEFFICIENT, HOLE)), 0
    node.scalars = (value,) if op <= NUMBER else ()
    return node


# Scalars get the highest keys. They then sort last, where the kernels expect them.
_COEFFICIENT_KEY = b"\xff" * 16
_NUMBER_PREFIX = b"\xff" * 7 + b"\xfe"


def coefficient(value: float = math.nan) -> Node:
    """Return a constant to be fitted, starting from `value` if that is known."""
    return _leaf(COEFFICIENT, float(value), _COEFFICIENT_KEY, _OPERATOR_TOKENS[COEFFICIENT])


def number(value: float) -> Node:
    """Return a fixed constant."""
    value = float(value) + 0.0  # no negative zero
    return _leaf(NUMBER, value, _NUMBER_PREFIX + struct.pack("<d", value), _OPERATOR_TOKENS[NUMBER])


@cache
def variable(column: int) -> Node:
    """Return the leaf for a column."""
    token = _token(VARIABLE | column << VARIABLE_SHIFT)
    return _leaf(VARIABLE, column, xxh3_128_digest(token), token)


@cache
def hole(symbol: int) -> Node:
    """Return a nonterminal that is still to be expanded."""
    token = _token(HOLE | symbol << VARIABLE_SHIFT)
    return _leaf(HOLE, symbol, xxh3_128_digest(token), token)


def branch(op: int, args: tuple[Node, ...]) -> Node:
    """Return an operator over `args`, exactly as given."""
    token = _OPERATOR_TOKENS[op]
    first = args[0]
    hashed, code, scalars = token + first.key, first.code, first.scalars
    size, unknowns, reciprocals = first.size, first.unknowns, first.is_reciprocal
    for arg in args[1:]:
        hashed += arg.key
        code += arg.code + token
        scalars += arg.scalars
        size += arg.size + 1
        unknowns += arg.unknowns
        reciprocals += arg.is_reciprocal
    if len(args) == 1:
        code += token
        size += 1
    elif op == MUL and reciprocals:  # among other factors, one is written as a division
        size -= 2 * min(reciprocals, len(args) - 1)
    elif op == POW and args[1].key == HALF.key:
        size -= 1  # written as sqrt
    node = Node()
    node.op, node.args, node.value, node.key = op, args, 0.0, xxh3_128_digest(hashed)
    node.size, node.unknowns, node.code, node.scalars = size, unknowns, code, scalars
    node.is_reciprocal = op == POW and args[1].key == MINUS_ONE.key
    return node


ZERO, HALF, ONE, MINUS_ONE = number(0), number(0.5), number(1), number(-1)
