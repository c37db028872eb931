"""A tree's values in plain NumPy. No operator is protected: outside its domain it gives NaN."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from enumsr.expression.operators import ADD, FUNCTIONS, MUL, POW, VARIABLE
from enumsr.expression.tree import Node

_BINARY = {ADD: operator.add, MUL: operator.mul, POW: operator.pow}


def evaluate(tree: Node, columns: np.ndarray) -> np.ndarray:
    """The tree on each row of `columns`, which has the shape (variables, rows)."""

    def visit(node: Node) -> Any:
        if not node.args:
            return columns[node.index] if node.op == VARIABLE else np.float64(node.value)
        if node.op in _BINARY:
            return reduce(_BINARY[node.op], map(visit, node.args))
        return FUNCTIONS[node.op].evaluate(visit(node.args[0]))

    with np.errstate(all="ignore"):
        values = visit(tree)
    return values if tree.args and np.ndim(values) else np.full(columns.shape[1], values)
