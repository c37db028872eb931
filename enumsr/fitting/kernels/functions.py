"""The values and slopes of each function in `operators.FUNCTIONS`."""

import math

import numpy as np

from enumsr.expression.operators import ABS, ACOS, ASIN, ASINH, ATAN, CBRT, COS, EXP, LOG, SIN, TANH
from enumsr.fitting.compiler import kernel
from enumsr.fitting.kernels import vector_maths as vector


@kernel
def apply_function(op: int, x: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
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
    elif op in (ASIN, ACOS):
        for row in range(len(x)):
            out[row] = np.arcsin(x[row]) if op == ASIN else np.arccos(x[row])
            cosine = np.sqrt(1.0 - x[row] * x[row])
            slopes[row] = (1.0 if op == ASIN else -1.0) / cosine if cosine != 0.0 else 0.0
    elif op == ATAN:
        for row in range(len(x)):
            out[row], slopes[row] = np.arctan(x[row]), 1.0 / (1.0 + x[row] * x[row])
    elif op == ASINH:
        for row in range(len(x)):
            out[row], slopes[row] = np.arcsinh(x[row]), 1.0 / np.sqrt(1.0 + x[row] * x[row])
    elif op == ABS:
        for row in range(len(x)):
            out[row], slopes[row] = abs(x[row]), math.copysign(1.0, x[row])
    else:  # a function whose kernel is still to be written
        vector.fill(out, math.nan)
