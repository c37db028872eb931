"""The kinds of tree node, and the registry of functions.

An entry of `FUNCTIONS` is all that there is to a function. Grammars, forms, starting values, the
kernels, printing, stored models and the exports read it from here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

# Opcodes are plain integers, because the kernels branch on them. Hashes and checkpoints hold them,
# so they never change. A function's opcode needs a name only if some rule is about that function.
COEFFICIENT, NUMBER, VARIABLE, HOLE, ADD, MUL, POW = range(7)
EXP, LOG, SIN, COS, TANH, ASIN, ACOS, ATAN, ASINH, CBRT, ABS, TAN, SINH, COSH = range(7, 21)
MAX, MIN, STEP_FUNCTION = 21, 22, 26

# Where starting values put an argument: over some turns, some e-foldings, a bend at zero, above
# zero, around zero, within -1 to 1, or across the other argument. See `fitting/kernels/starts.py`.
WAVE, GROWTH, STEP, POSITIVE, CENTRED, BOUNDED, CROSSING = range(7)
EVEN, ODD = 1, -1


@dataclass(frozen=True)
class Function:
    """A function of one or two arguments. Its other names default to `name`."""

    name: str  # in grammars, forms, printed formulas and stored models
    # From floats to the value, then the slope by each argument. numba must be able to compile it.
    kernel: Callable[..., tuple[float, ...]]
    domain: int
    cost: float  # in nats: the rarer a function is in laws, the more evidence it needs
    parity: int = 0  # of a function of one argument
    latex: str = ""  # a command, or a template with a %s for each argument
    numpy: str = ""  # the full name of a function of arrays, such as "scipy.special.erf"
    numpy_arguments: tuple[float, ...] = ()  # that follow the function's own
    c: str = ""  # a function of <math.h>, or an expression in x and y
    sympy: Callable[..., Any] | None = None  # from the module and the arguments to an expression

    @cached_property
    def arity(self) -> int:
        """The number of arguments."""
        return self.kernel.__code__.co_argcount

    @property
    def array_function(self) -> str:
        """The full name of `evaluate`."""
        return self.numpy or f"numpy.{self.name}"

    @cached_property
    def evaluate(self) -> Callable[..., np.ndarray]:
        """The function of arrays, which is imported on first use."""
        function, more = resolve_name(self.array_function), self.numpy_arguments
        return (lambda *arguments: function(*arguments, *more)) if more else function


def _lgamma(x: float) -> tuple[float, float]:
    """Return the logarithm of |gamma(x)|, and the digamma function by its asymptotic series."""
    z, slope = (x, 0.0) if x > 0 else (1 - x, -np.pi / np.tan(np.pi * x))
    while z < 10:
        z, slope = z + 1, slope - 1 / z
    s = 1 / (z * z)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return math.lgamma(x), slope + np.log(z) - 0.5 / z - series


def _bessel(order: int) -> Callable[[float], tuple[float, float]]:
    """Return a kernel for the Bessel function of the first kind, and its slope."""

    def kernel(x: float) -> tuple[float, float]:
        if not abs(x) < 200:  # Hankel's expansion, to its second term
            z, sign = abs(x), np.sign(x)
            phase = z - (order + 0.5) * np.pi / 2 + (order * order / 2 - 1 / 8) / z
            size = np.sqrt(2 / (np.pi * z)) * sign**order
            return size * np.cos(phase), -sign * size * (np.sin(phase) + np.cos(phase) / (2 * z))
        count, value, slope = int(0.6 * abs(x)) + 14, 0.0, 0.0
        for node in range(count):  # the midpoint rule on Bessel's integral
            angle = (node + 0.5) * np.pi / count
            phase = order * angle - x * np.sin(angle)
            value, slope = value + np.cos(phase), slope + np.sin(angle) * np.sin(phase)
        return value / count, slope / count

    return kernel


# fmt: off
# Where a slope is infinite it is given as 0, so that one such row does not end a fit.
FUNCTIONS: dict[int, Function] = {
    EXP: Function("exp", lambda x: (np.exp(x), np.exp(x)), GROWTH, 3.5, latex=r"\exp"),
    LOG: Function("log", lambda x: (np.log(x), 1 / x), POSITIVE, 4, latex=r"\ln"),
    SIN: Function("sin", lambda x: (np.sin(x), np.cos(x)), WAVE, 5, ODD, r"\sin"),
    COS: Function("cos", lambda x: (np.cos(x), -np.sin(x)), WAVE, 5, EVEN, r"\cos"),
    TANH: Function("tanh", lambda x: (np.tanh(x), np.cosh(x) ** -2), STEP, 6.5, ODD, r"\tanh"),
    ASIN: Function(
        "asin", lambda x: (np.arcsin(x), 1 / np.sqrt(1 - x * x) if abs(x) != 1 else 0.0),
        BOUNDED, 6.5, ODD, r"\arcsin", numpy="numpy.arcsin"),
    ACOS: Function(
        "acos", lambda x: (np.arccos(x), -1 / np.sqrt(1 - x * x) if abs(x) != 1 else 0.0),
        BOUNDED, 6.5, latex=r"\arccos", numpy="numpy.arccos"),
    ATAN: Function(
        "atan", lambda x: (np.arctan(x), 1 / (1 + x * x)),
        STEP, 6.5, ODD, r"\arctan", numpy="numpy.arctan"),
    ASINH: Function(
        "asinh", lambda x: (np.arcsinh(x), 1 / np.sqrt(1 + x * x)),
        STEP, 6.5, ODD, r"\mathrm{arsinh}", numpy="numpy.arcsinh"),
    CBRT: Function(  # SymPy's cube root of a negative number is complex
        "cbrt", lambda x: (np.cbrt(x), np.cbrt(x) / (3 * x) if x else 0.0), CENTRED, 5, ODD,
        r"\sqrt[3]{%s}", sympy=lambda sympy, x: sympy.sign(x) * sympy.cbrt(sympy.Abs(x))),
    ABS: Function(
        "abs", lambda x: (abs(x), np.copysign(1.0, x)), CENTRED, 6.5, EVEN,
        r"\left|%s\right|", c="fabs", sympy=lambda sympy, x: sympy.Abs(x)),
    TAN: Function("tan", lambda x: (np.tan(x), np.cos(x) ** -2), WAVE, 6.5, ODD, r"\tan"),
    SINH: Function("sinh", lambda x: (np.sinh(x), np.cosh(x)), STEP, 6.5, ODD, r"\sinh"),
    COSH: Function("cosh", lambda x: (np.cosh(x), np.sinh(x)), STEP, 6.5, EVEN, r"\cosh"),
    MAX: Function(
        "max", lambda x, y: (np.maximum(x, y), 1.0 * (x >= y), 1.0 * (x < y)), CROSSING, 6.5,
        latex=r"\max", numpy="numpy.maximum", c="isunordered(x, y) ? NAN : fmax(x, y)",
        sympy=lambda sympy, x, y: sympy.Max(x, y)),
    MIN: Function(
        "min", lambda x, y: (np.minimum(x, y), 1.0 * (x <= y), 1.0 * (x > y)), CROSSING, 6.5,
        latex=r"\min", numpy="numpy.minimum", c="isunordered(x, y) ? NAN : fmin(x, y)",
        sympy=lambda sympy, x, y: sympy.Min(x, y)),
    23: Function(
        "lgamma", _lgamma, POSITIVE, 8, latex=r"\ln\Gamma", numpy="scipy.special.gammaln",
        sympy=lambda sympy, x: sympy.re(sympy.loggamma(x))),
    24: Function(
        "erfc", lambda x: (math.erfc(x), -2 / np.sqrt(np.pi) * np.exp(-x * x)), STEP, 7,
        numpy="scipy.special.erfc"),
    25: Function(
        "erf", lambda x: (math.erf(x), 2 / np.sqrt(np.pi) * np.exp(-x * x)), STEP, 7, ODD,
        numpy="scipy.special.erf"),
    STEP_FUNCTION: Function(
        "step", lambda x: (1.0 if x >= 0 else 0.0 if x < 0 else np.nan, 0.0), STEP, 7,
        latex=r"\Theta", numpy="numpy.heaviside", numpy_arguments=(1.0,),
        c="x >= 0 ? 1.0 : x < 0 ? 0.0 : NAN", sympy=lambda sympy, x: sympy.Heaviside(x, 1)),
    27: Function(
        "j0", _bessel(0), WAVE, 8, EVEN, "J_0", numpy="scipy.special.j0",
        sympy=lambda sympy, x: sympy.besselj(0, x)),
    28: Function(
        "j1", _bessel(1), WAVE, 8, ODD, "J_1", numpy="scipy.special.j1",
        sympy=lambda sympy, x: sympy.besselj(1, x)),
}
# fmt: on

# The number of operands, by opcode. A sum or a product may have more in a tree, but not on a tape.
ARITIES = {ADD: 2, MUL: 2, POW: 2, **{op: function.arity for op, function in FUNCTIONS.items()}}
OPCODES = max(FUNCTIONS) + 1  # the size of a table by opcode
