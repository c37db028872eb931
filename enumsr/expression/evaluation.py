"""A tree's values in plain NumPy. No operator is protected: outside its domain it gives NaN."""

import operator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np

from enumsr.expression.operators import ABS, ADD, EXP, FUNCTIONS, MUL, POW, VARIABLE
from enumsr.expression.tree import Node

_BINARY = {ADD: operator.add, MUL: operator.mul, POW: operator.pow}
_CHUNK = 16_384  # rows at a time, which stay in the cache
_ROWS_PER_THREAD = 150_000


def evaluate(tree: Node, columns: np.ndarray, threads: int = 1) -> np.ndarray:
    """The tree on each row of `columns`, which has the shape (variables, rows)."""
    rows = columns.shape[1]
    if rows <= _CHUNK:
        with np.errstate(all="ignore"):
            values = _values(tree, columns)
        return values if tree.args and np.ndim(values) else np.full(rows, values)
    result, threads = np.empty(rows), min(threads, rows // _ROWS_PER_THREAD)
    chunk = _CHUNK * (4 if threads > 1 else 1)  # threads take turns between two operations

    @np.errstate(all="ignore")
    def fill(starts: range) -> None:
        for start in starts:
            result[start : start + chunk] = _values(tree, columns[:, start : start + chunk])

    if threads < 2:
        fill(range(0, rows, chunk))
        return result
    with ThreadPoolExecutor(threads - 1) as pool:
        first, *others = [range(at * chunk, rows, threads * chunk) for at in range(threads)]
        filled = pool.map(fill, others)
        fill(first)
        list(filled)
    return result


def _values(node: Node, columns: np.ndarray) -> Any:
    if not node.args:
        return columns[node.index] if node.op == VARIABLE else np.float64(node.value)
    if node.op in _BINARY:
        return reduce(_BINARY[node.op], [_values(arg, columns) for arg in node.args])
    return FUNCTIONS[node.op].evaluate(_values(node.args[0], columns))


def log_evaluate(tree: Node, columns: np.ndarray) -> np.ndarray:
    """The logarithm of the same, where that would overflow or underflow too. NaN if negative."""

    def visit(node: Node, own: np.ndarray) -> tuple[Any, Any]:
        """The sign, and the logarithm of the magnitude."""
        if node.op == EXP:
            return 1.0, evaluate(node.args[0], own)
        if node.op == ABS:
            return 1.0, visit(node.args[0], own)[1]
        if node.op == POW and not node.args[1].args and node.args[1].op != VARIABLE:
            (sign, log), exponent = visit(node.args[0], own), node.args[1].value
            negative = (-1.0) ** exponent if exponent.is_integer() else np.nan
            return np.where(sign < 0, negative, sign), exponent * log
        if node.op == MUL:
            signs, logs = zip(*[visit(arg, own) for arg in node.args], strict=True)
            return reduce(operator.mul, signs), reduce(operator.add, logs)
        if node.op == ADD and any(part.op == EXP for part in node.walk()):
            signs, logs = zip(*[visit(arg, own) for arg in node.args], strict=True)
            peak = reduce(np.maximum, logs).clip(-1e300, 1e300)
            total = sum(sign * np.exp(log - peak) for sign, log in zip(signs, logs, strict=True))
            return np.copysign(1.0, total), np.log(np.abs(total)) + peak
        values = evaluate(node, own) if node.args or node.op == VARIABLE else node.value
        return np.copysign(1.0, values), np.log(np.abs(values))

    result = np.empty(columns.shape[1])
    with np.errstate(all="ignore"):
        for start in range(0, len(result), _CHUNK):
            sign, log = visit(tree, columns[:, start : start + _CHUNK])
            result[start : start + _CHUNK] = np.where((sign > 0) | (log == -np.inf), log, np.nan)
    return result
