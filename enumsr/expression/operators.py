"""The kinds of tree node, and what is known about each function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Plain integers, because the compiled kernels branch on them too.
COEFFICIENT, NUMBER, VARIABLE, HOLE, ADD, MUL, POW = range(7)
EXP, LOG, SIN, COS, TANH, ASIN, ACOS, ATAN, ASINH, CBRT, ABS = range(7, 18)

# Where a function's argument has to lie for it to do something of interest.
WAVE, GROWTH, STEP, POSITIVE, CENTRED, BOUNDED = range(6)


class Function(NamedTuple):
    """A function of one argument. Its kernel is in `fitting/interpreter.py`."""

    name: str
    evaluate: Callable[[np.ndarray], np.ndarray]
    domain: int
    parity: int = 0  # 1 if even, -1 if odd


FUNCTIONS: dict[int, Function] = {
    EXP: Function("exp", np.exp, GROWTH),
    LOG: Function("log", np.log, POSITIVE),
    SIN: Function("sin", np.sin, WAVE, -1),
    COS: Function("cos", np.cos, WAVE, 1),
    TANH: Function("tanh", np.tanh, STEP, -1),
    ASIN: Function("asin", np.arcsin, BOUNDED, -1),
    ACOS: Function("acos", np.arccos, BOUNDED),
    ATAN: Function("atan", np.arctan, STEP, -1),
    ASINH: Function("asinh", np.arcsinh, STEP, -1),
    CBRT: Function("cbrt", np.cbrt, CENTRED, -1),
    ABS: Function("abs", np.abs, CENTRED, 1),
}
