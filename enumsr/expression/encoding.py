"""Trees and arrays in JSON: msgspec's hooks, for models and checkpoints."""

import math
from typing import Any

import msgspec
import numpy as np

from enumsr.expression.operators import (
    ADD,
    ARITIES,
    COEFFICIENT,
    FUNCTIONS,
    MUL,
    NUMBER,
    POW,
    VARIABLE,
)
from enumsr.expression.tree import MOST_VARIABLES, Node, branch, coefficient, number, variable

_LEAVES = {COEFFICIENT: "coefficient", NUMBER: "number", VARIABLE: "variable"}
_NAMES = {ADD: "add", MUL: "mul", POW: "pow", **{op: f.name for op, f in FUNCTIONS.items()}}
_OPERATORS = {name: op for op, name in _NAMES.items()}


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)  # JSON has no infinity


def encoded(value: Any) -> Any:
    """Return a tree as nested lists, or a NumPy value as Python's."""
    if isinstance(value, Node):
        if value.op in _LEAVES:
            return [_LEAVES[value.op], _number(value.value)]
        return [_NAMES[value.op], *value.args]
    if isinstance(value, np.ndarray) and not np.isfinite(value).all():
        return list(map(_number, value.tolist()))
    return value.tolist()


def _tree(parts: list[Any]) -> Node:
    """Return the tree that a stored list describes: an operator's name, then its operands."""
    name, *operands = parts
    if name in _LEAVES.values():
        (value,) = operands
        if name != "variable":
            leaf = number if name == "number" else coefficient
            return leaf(msgspec.convert(value, float, strict=False))
        if not 0 <= msgspec.convert(value, int) < MOST_VARIABLES:
            raise ValueError(f"there is no variable {value}")
        return variable(value)
    op = _OPERATORS.get(name, -1)
    if op < 0 or (len(operands) < 2 if op < POW else len(operands) != ARITIES[op]):
        raise ValueError(f"{name!r} with {len(operands)} operand(s) is no operator")
    # Not the canonical constructors: a stored formula is evaluated in the order that it was stored.
    return branch(op, tuple(map(_tree, operands)))


def decoded(kind: type, value: Any) -> Any:
    """Return the tree or the array that `encoded` wrote."""
    return _tree(value) if kind is Node else np.array(value, float)
