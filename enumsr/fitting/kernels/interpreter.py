"""One interpreter for all formulas: values forwards, derivatives backwards.

A formula is a tape of nodes in postfix order, so a node's last operand is the node before it.
`planes` has the shape (3, nodes, rows) and holds each node's values, the slope of its function,
and its adjoint: the derivative of the formula by that node.
"""

import math

import numpy as np

from enumsr.expression.operators import ADD, ARITIES, COEFFICIENT, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import VARIABLE_SHIFT
from enumsr.fitting.compiler import entry_point, inlined, kernel
from enumsr.fitting.kernels import vector_maths as vector
from enumsr.fitting.kernels.functions import apply_unary, value_and_slopes

VALUES, SLOPES, ADJOINTS = range(3)
_ARITIES = np.array([ARITIES.get(op, 0) for op in range(max(ARITIES) + 1)])
_MOST_MULTIPLICATIONS = 64  # a higher power is cheaper as exp(k * log(x))

TAPE = np.dtype(
    [
        ("value", np.float64),  # of a scalar
        ("op", np.int32),
        ("variable", np.int32),
        ("left", np.int32),  # the first operand
        ("first", np.int32),  # where this node's subtree begins
        ("parent", np.int32),
        ("sum", np.int32),  # the root of the sum that this node is a term or partial sum of
        ("column", np.int32),  # a coefficient's place in the normal equations
        ("varies", np.bool_),  # holds a coefficient
        ("immediate", np.bool_),  # a scalar that its parent reads directly, so it has no row
        ("unset", np.bool_),  # a coefficient without a starting value
        ("projected", np.bool_),  # part of the outermost sum, which the linear solve stands for
    ],
    align=True,
)


@kernel
def decode(code: np.ndarray, scalars: np.ndarray, tape: np.ndarray) -> None:
    """Fill `tape`, which is as long as `code`, from a tree's tokens and scalars."""
    scalars_read = 0
    for index in range(len(code)):
        node = tape[index]
        node.op = code[index] & ((1 << VARIABLE_SHIFT) - 1)
        node.variable = code[index] >> VARIABLE_SHIFT
        node.left, node.first, node.parent, node.column = index - 1, index, -1, -1
        node.varies = node.op == COEFFICIENT
        node.immediate = node.unset = node.projected = False
        if node.op <= NUMBER:
            node.value = scalars[scalars_read]
            node.unset = math.isnan(node.value)
            scalars_read += 1
        elif node.op != VARIABLE:
            last = tape[index - 1]
            if _ARITIES[node.op] == 2:
                node.left = last.first - 1
                last.immediate = last.op <= NUMBER and node.op <= POW
            left = tape[node.left]
            node.first, node.varies = left.first, left.varies or last.varies
            left.parent = last.parent = index
    for index in range(len(code) - 1, -1, -1):
        node = tape[index]
        inside_sum = node.parent >= 0 and tape[node.parent].op == ADD
        node.sum = tape[node.parent].sum if inside_sum else index


@kernel
def store_scalars(tape: np.ndarray, scalars: np.ndarray) -> None:
    """Copy the tape's coefficients and numbers to `scalars`."""
    written = 0
    for index in range(len(tape)):
        if tape[index].op <= NUMBER:
            scalars[written] = tape[index].value
            written += 1


@kernel
def load_scalars(scalars: np.ndarray, tape: np.ndarray) -> None:
    """Copy `scalars` to the tape's coefficients and numbers."""
    read = 0
    for index in range(len(tape)):
        if tape[index].op <= NUMBER:
            tape[index].value = scalars[read]
            read += 1


@inlined
def scaled_sum(tape: np.ndarray, index: int) -> int:
    """Return the root of the sum in which this coefficient is a term, or a term's factor."""
    node = tape[index]
    return tape[node.parent].sum if node.immediate and tape[node.parent].op == MUL else node.sum


@kernel
def _fixed_power(base: np.ndarray, exponent: float, out: np.ndarray) -> None:
    """Write a whole or half power by multiplication, which is exact and takes negative bases."""
    whole = int(abs(exponent))
    if whole != abs(exponent):
        for row in range(len(base)):
            out[row] = np.sqrt(base[row])
    else:
        vector.fill(out, 1.0)
    for _ in range(whole):
        for row in range(len(base)):
            out[row] *= base[row]
    if exponent < 0:
        for row in range(len(base)):
            out[row] = 1.0 / out[row]


@kernel
def evaluate_node(
    tape: np.ndarray, index: int, columns: np.ndarray, start: int, rows: int, planes: np.ndarray
) -> None:
    """Write one node's values on `rows` rows from `start`, given its operands' values."""
    node, out = tape[index], planes[VALUES, index, :rows]
    if node.op == VARIABLE:
        vector.scale(columns[node.variable, start : start + rows], 1.0, out)
        return
    if node.op <= NUMBER:
        if not node.immediate:
            vector.fill(out, node.value)
        return
    last, slopes = tape[index - 1], planes[SLOPES, index, :rows]
    left, right = planes[VALUES, node.left, :rows], planes[VALUES, index - 1, :rows]
    scalar = last.value
    is_whole_or_half = 2 * scalar == np.rint(2 * scalar)
    if node.op == MUL and last.immediate:
        vector.scale(left, scalar, out)
    elif node.op == MUL:
        vector.multiply(left, right, 1.0, out)
    elif node.op == ADD and last.immediate:
        for row in range(len(out)):
            out[row] = left[row] + scalar
    elif node.op == ADD:
        for row in range(len(out)):
            out[row] = left[row] + right[row]
    elif _ARITIES[node.op] == 1:
        apply_unary(node.op, left, slopes, out)
    elif node.op != POW:
        for row in range(len(out)):
            out[row] = value_and_slopes(node.op, left[row], right[row])[0]
    elif last.op == NUMBER and abs(scalar) <= _MOST_MULTIPLICATIONS and is_whole_or_half:
        _fixed_power(left, scalar, out)
    else:
        vector.log(left, slopes)  # kept for the derivative by the exponent
        if last.immediate:
            vector.exp(slopes, scalar, out)
        else:
            product = planes[ADJOINTS, index, :rows]
            vector.multiply(slopes, right, 1.0, product)
            vector.exp(product, 1.0, out)
        if not (last.varies or last.immediate):  # as in (-1)**n, which has no logarithm
            for row in range(len(out)):
                if left[row] <= 0.0:
                    out[row] = left[row] ** right[row]


@kernel
def _propagate_power(
    tape: np.ndarray, index: int, rows: int, planes: np.ndarray, to_all: bool
) -> None:
    """Pass a power's adjoint to its base and its exponent."""
    node, last = tape[index], tape[index - 1]
    adjoint, values = planes[ADJOINTS, index, :rows], planes[VALUES, index, :rows]
    # At a base of zero the slope may be infinite, but no coefficient moves such a row.
    if to_all or tape[node.left].varies:
        base, out = planes[VALUES, node.left, :rows], planes[ADJOINTS, node.left, :rows]
        exponents = planes[VALUES, index - 1, :rows]
        if last.immediate:
            vector.fill(exponents, last.value)
        for row in range(len(out)):
            slope = exponents[row] * values[row] / base[row]
            out[row] = adjoint[row] * slope if base[row] != 0.0 else 0.0
    if last.varies or (to_all and not last.immediate):
        logarithm, out = planes[SLOPES, index, :rows], planes[ADJOINTS, index - 1, :rows]
        for row in range(len(out)):
            out[row] = adjoint[row] * values[row] * logarithm[row] if values[row] != 0.0 else 0.0


@kernel
def propagate(tape: np.ndarray, index: int, rows: int, planes: np.ndarray, to_all: bool) -> None:
    """Pass a node's adjoint to its operands: to all, or to those that hold a coefficient."""
    node = tape[index]
    if node.op <= VARIABLE:
        return
    last, adjoint = tape[index - 1], planes[ADJOINTS, index, :rows]
    left, right = planes[VALUES, node.left, :rows], planes[VALUES, index - 1, :rows]
    to_left, to_right = planes[ADJOINTS, node.left, :rows], planes[ADJOINTS, index - 1, :rows]
    if node.op == POW:
        _propagate_power(tape, index, rows, planes, to_all)
    elif _ARITIES[node.op] == 1:
        vector.multiply(adjoint, planes[SLOPES, index, :rows], 1.0, to_left)
    elif node.op > POW:  # a plane has room for one slope only, so both are worked out again
        for row in range(rows):
            _, by_left, by_right = value_and_slopes(node.op, left[row], right[row])
            to_left[row], to_right[row] = adjoint[row] * by_left, adjoint[row] * by_right
    else:
        if to_all or tape[node.left].varies:
            if node.op == ADD or last.immediate:
                vector.scale(adjoint, 1.0 if node.op == ADD else last.value, to_left)
            else:
                vector.multiply(adjoint, right, 1.0, to_left)
        if to_all or last.varies:
            if node.op == ADD:
                vector.scale(adjoint, 1.0, to_right)
            else:
                vector.multiply(adjoint, left, 1.0, to_right)


@entry_point
def trace(
    code: np.ndarray,
    scalars: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    tape: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Write every node's values and weighted adjoint on all rows."""
    rows = len(weights)
    decode(code, scalars, tape)
    for index in range(len(tape)):
        evaluate_node(tape, index, columns, np.int64(0), rows, planes)
        if tape[index].immediate:
            vector.fill(planes[VALUES, index], tape[index].value)
    vector.scale(weights, 1.0, planes[ADJOINTS, len(tape) - 1])
    for index in range(len(tape) - 1, -1, -1):
        propagate(tape, index, rows, planes, np.bool_(True))


@entry_point
def evaluate_batch(
    code: np.ndarray,
    code_ends: np.ndarray,
    scalars: np.ndarray,
    scalar_ends: np.ndarray,
    columns: np.ndarray,
    tape: np.ndarray,
) -> np.ndarray:
    """Return each formula's values, with the shape (formulas, rows)."""
    rows = columns.shape[1]
    planes, values = np.empty((3, len(tape), rows)), np.empty((len(code_ends) - 1, rows))
    for formula in range(len(values)):
        nodes = tape[: code_ends[formula + 1] - code_ends[formula]]
        first_scalar = scalar_ends[formula]
        decode(code[code_ends[formula] : code_ends[formula + 1]], scalars[first_scalar:], nodes)
        for index in range(len(nodes)):
            evaluate_node(nodes, index, columns, np.int64(0), rows, planes)
        vector.scale(planes[VALUES, len(nodes) - 1], 1.0, values[formula])
    return values
