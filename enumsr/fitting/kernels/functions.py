"""The registry's functions, compiled to run over rows. Adding one needs no change here."""

import math
from collections.abc import Callable

import numpy as np

from enumsr.expression.operators import ABS, CBRT, COS, EXP, FUNCTIONS, LOG, SIN, TANH
from enumsr.fitting.compiler import inlined, kernel
from enumsr.fitting.kernels import vector_maths as vector

_VECTORISED = (EXP, LOG, SIN, COS, TANH, CBRT, ABS)  # those with a branch in `apply_unary`


def _dispatcher(ops: list[int]) -> Callable[[int, float, float], tuple[float, ...]]:
    """Return a kernel from an opcode and two arguments to the value and both slopes.

    numba cannot cache a table of functions, so this is a binary search among the sorted opcodes.
    Each part is named after its opcodes, or cached machine code could be linked to the wrong one.
    """
    if len(ops) == 1:
        function = FUNCTIONS[ops[0]]
        function.kernel.__qualname__ = function.name
        compiled = inlined(function.kernel)
        unary, binary = lambda op, x, y: (*compiled(x), 0.0), lambda op, x, y: compiled(x, y)
        dispatch = unary if function.arity == 1 else binary
    else:
        middle = len(ops) // 2
        below, above, threshold = _dispatcher(ops[:middle]), _dispatcher(ops[middle:]), ops[middle]

        def dispatch(op: int, x: float, y: float) -> tuple[float, ...]:
            return below(op, x, y) if op < threshold else above(op, x, y)

    dispatch.__qualname__ = f"functions_{ops[0]}_to_{ops[-1]}"
    return kernel(dispatch)


value_and_slopes = _dispatcher(sorted(op for op in FUNCTIONS if op not in _VECTORISED))


@kernel
def apply_unary(op: int, x: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    """Write a function's values and slopes. The common functions take a vectorised shortcut."""
    if op == EXP:
        vector.exp(x, 1.0, out)
        vector.scale(out, 1.0, slopes)
    elif op == SIN:
        vector.sin_cos(x, out, slopes)
    elif op == COS:
        vector.sin_cos(x, slopes, out)
        vector.scale_in_place(slopes, -1.0)
    elif op == LOG:
        vector.log(x, out)
        for row in range(len(x)):
            slopes[row] = 1.0 / x[row]
    elif op == TANH:
        vector.tanh(x, out)
        for row in range(len(x)):
            slopes[row] = 1.0 - out[row] * out[row]
    elif op == CBRT:
        vector.cbrt(x, slopes, out)
        for row in range(len(x)):
            slopes[row] = out[row] / (3.0 * x[row]) if x[row] != 0.0 else 0.0
    elif op == ABS:
        for row in range(len(x)):
            out[row], slopes[row] = abs(x[row]), math.copysign(1.0, x[row])
    else:
        for row in range(len(x)):
            out[row], slopes[row], _ = value_and_slopes(op, x[row], 0.0)
