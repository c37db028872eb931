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
    """A function of one argument. Its kernel is in `fitting/kernels/functions.py`."""

    name: str  # in grammars, forms, formulas and SymPy
    evaluate: Callable[[np.ndarray], np.ndarray]  # one of NumPy's, which the export names
    domain: int
    cost: float  # in nats: the rarer a function is in laws, the more evidence it needs
    parity: int = 0  # 1 if even, -1 if odd
    latex: str = ""  # a command, or a template with %s; by default the name, upright
    c_name: str = ""  # by default the name


FUNCTIONS: dict[int, Function] = {
    EXP: Function("exp", np.exp, GROWTH, 3.5, latex=r"\exp"),
    LOG: Function("log", np.log, POSITIVE, 4, latex=r"\ln"),
    SIN: Function("sin", np.sin, WAVE, 5, -1, r"\sin"),
    COS: Function("cos", np.cos, WAVE, 5, 1, r"\cos"),
    TANH: Function("tanh", np.tanh, STEP, 6.5, -1, r"\tanh"),
    ASIN: Function("asin", np.arcsin, BOUNDED, 6.5, -1, r"\arcsin"),
    ACOS: Function("acos", np.arccos, BOUNDED, 6.5, latex=r"\arccos"),
    ATAN: Function("atan", np.arctan, STEP, 6.5, -1, r"\arctan"),
    ASINH: Function("asinh", np.arcsinh, STEP, 6.5, -1, r"\mathrm{arsinh}"),
    CBRT: Function("cbrt", np.cbrt, CENTRED, 5, -1, r"\sqrt[3]{%s}"),
    ABS: Function("abs", np.abs, CENTRED, 5, 1, r"\left|%s\right|", "fabs"),
}
