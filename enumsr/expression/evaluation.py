"""A tree's values in plain NumPy. No operator is protected: outside its domain it gives NaN."""

import operator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np

from enumsr.expression.canonical import is_scalar
from enumsr.expression.operators import ABS, ADD, COSH, EXP, FUNCTIONS, MUL, POW, SINH, VARIABLE
from enumsr.expression.tree import Node

_ARITHMETIC = {ADD: operator.add, MUL: operator.mul, POW: operator.pow}
_CHUNK = 16_384  # rows at a time, which stay in the cache
_ROWS_PER_THREAD = 150_000


def evaluate(tree: Node, columns: np.ndarray, threads: int = 1) -> np.ndarray:
    """Return the tree's value on each row of `columns`, which has the shape (variables, rows)."""
    rows = columns.shape[1]
    if rows <= _CHUNK:
        with np.errstate(all="ignore"):
            values = _values(tree, columns)
        return values if tree.args and np.ndim(values) else np.full(rows, values)
    result, threads = np.empty(rows), max(1, min(threads, rows // _ROWS_PER_THREAD))
    chunk = _CHUNK * (4 if threads > 1 else 1)  # threads take turns between two operations

    @np.errstate(all="ignore")
    def fill(start: int) -> None:
        result[start : start + chunk] = _values(tree, columns[:, start : start + chunk])

    with ThreadPoolExecutor(threads) as pool:  # which starts no thread until it is used
        list((pool.map if threads > 1 else map)(fill, range(0, rows, chunk)))
    return result


@np.errstate(all="ignore")
def values_on(tree: Node, variables: Any) -> np.ndarray:
    """Return the tree's values on a sequence of arrays, which are broadcast together."""
    return np.asarray(_values(tree, variables))


def _values(node: Node, columns: np.ndarray) -> Any:
    if not node.args:
        return columns[node.index] if node.op == VARIABLE else np.float64(node.value)
    operands = [_values(arg, columns) for arg in node.args]
    if node.op in _ARITHMETIC:
        return reduce(_ARITHMETIC[node.op], operands)
    return FUNCTIONS[node.op].evaluate(*operands)


def log_evaluate(tree: Node, columns: np.ndarray) -> np.ndarray:
    """Return the logarithm of the tree's values, even where they overflow. NaN if negative."""
    result = np.empty(columns.shape[1])
    with np.errstate(all="ignore"):
        for start in range(0, len(result), _CHUNK):
            result[start : start + _CHUNK] = log_values(tree, columns[:, start : start + _CHUNK])
    return result


def log_values(tree: Node, variables: Any) -> np.ndarray:
    """Return `log_evaluate` for a sequence of arrays, which are broadcast together."""
    sign, log = _sign_and_log(tree, variables)
    return np.where((sign > 0) | (log == -np.inf), log, np.nan)


def _sign_and_log(node: Node, columns: np.ndarray) -> tuple[Any, Any]:
    """Return the sign of a node's values, and the logarithm of their magnitude."""
    if node.op == EXP:
        return 1.0, _values(node.args[0], columns)
    if node.op in (SINH, COSH):
        x = _values(node.args[0], columns)
        log_cosh = np.logaddexp(x, -x) - np.log(2)
        ratio = np.tanh(x) if node.op == SINH else 1.0
        return np.copysign(1.0, ratio), log_cosh + np.log(np.abs(ratio))
    if node.op == ABS:
        return 1.0, _sign_and_log(node.args[0], columns)[1]
    if node.op == POW and is_scalar(node.args[1]):
        (sign, log), exponent = _sign_and_log(node.args[0], columns), node.args[1].value
        negative = (-1.0) ** exponent if exponent.is_integer() else np.nan
        return np.where(sign < 0, negative, sign), exponent * log
    if node.op == POW and np.all((base := _values(node.args[0], columns)) > 0):
        return 1.0, _values(node.args[1], columns) * np.log(base)
    if node.op == MUL or (node.op == ADD and any(p.op in (EXP, SINH, COSH) for p in node.walk())):
        signs, logs = zip(*[_sign_and_log(arg, columns) for arg in node.args], strict=True)
        if node.op == MUL:
            return reduce(operator.mul, signs), reduce(operator.add, logs)
        peak = reduce(np.maximum, logs).clip(-1e300, 1e300)
        total = sum(sign * np.exp(log - peak) for sign, log in zip(signs, logs, strict=True))
        return np.copysign(1.0, total), np.log(np.abs(total)) + peak
    values = _values(node, columns)
    return np.copysign(1.0, values), np.log(np.abs(values))
