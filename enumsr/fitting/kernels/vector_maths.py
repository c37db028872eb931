"""Elementary functions in branch-free loops, which LLVM vectorises where libm calls stay scalar.

Each reduces its argument to a short range and sums a Taylor series there.
"""

import math

import numpy as np

from enumsr.fitting.compiler import inlined, kernel, reduction

# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# ln 2 and pi/2 in pieces short enough that their products with an integer are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_HALF_PI = np.array(
    [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32]
)
_LARGEST_REDUCIBLE = 1e6
SMALLEST, LARGEST = 1e-307, 1e307  # magnitudes whose reciprocals are normal numbers too

# Taylor coefficients, the lowest power first. `_polynomial` takes just eight or twelve.
_EXPM1_SERIES = np.array([1 / math.factorial(k) for k in range(2, 14)])
_SIN_SERIES = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)])
_COS_SERIES = np.array([(-1) ** k / math.factorial(2 * k) for k in range(1, 9)])
_ATANH_SERIES = np.array([2 / (2 * k + 1) for k in range(1, 13)])


@inlined
def _cubic(series: np.ndarray, first: int, x: float) -> float:
    """Return the cubic with four of the coefficients, from the `first` on."""
    return (series[first] + series[first + 1] * x) + x * x * (
        series[first + 2] + series[first + 3] * x
    )


@inlined
def _polynomial(series: np.ndarray, x: float) -> float:
    """Return the sum of eight or twelve terms, by Estrin's scheme.

    A loop over the terms would keep the caller's loop from vectorising on some processors.
    """
    fourth = (x * x) * (x * x)
    highest = _cubic(series, np.int64(8), x) * fourth if len(series) > 8 else 0.0
    return _cubic(series, np.int64(0), x) + fourth * (_cubic(series, np.int64(4), x) + highest)


@inlined
def _bits(x: float) -> np.int64:
    return np.float64(x).view(np.int64)


@inlined
def _power_of_two(whole: float) -> float:
    biased = _bits(whole + _ROUNDER) + _EXPONENT_BIAS
    return np.int64(biased << _MANTISSA_BITS).view(np.float64)


@inlined
def _reduce_exponential(x: float) -> tuple[float, float]:
    """Return the whole number k and the rest m with exp(x) = 2**k * (1 + m)."""
    whole = np.rint(x * (1 / math.log(2)))
    rest = (x - whole * _LN2_HIGH) - whole * _LN2_LOW
    return whole, rest + rest * rest * _polynomial(_EXPM1_SERIES, rest)


@kernel
def exp(x: np.ndarray, scale: float, out: np.ndarray) -> None:
    """Write exp(scale * x)."""
    for row in range(len(x)):
        argument = scale * x[row]
        argument = 710.0 if argument > 710.0 else argument
        argument = -746.0 if argument < -746.0 else argument
        whole, rest = _reduce_exponential(argument)
        half = np.floor(0.5 * whole)  # two steps reach subnormals and infinity
        out[row] = (1.0 + rest) * _power_of_two(half) * _power_of_two(whole - half)


@kernel
def tanh(x: np.ndarray, out: np.ndarray) -> None:
    """Write tanh(x)."""
    for row in range(len(x)):
        twice = 2.0 * abs(x[row])
        whole, rest = _reduce_exponential(40.0 if twice > 40.0 else twice)
        scale = _power_of_two(whole)
        expm1 = scale * rest + (scale - 1.0)
        out[row] = math.copysign(expm1 / (expm1 + 2.0), x[row])


@kernel
def log(x: np.ndarray, out: np.ndarray) -> None:
    """Write the natural logarithm of x."""
    for row in range(len(x)):
        value = x[row]
        subnormal = value < 2.0**-1022
        bits = _bits(value * 2.0**54 if subnormal else value)
        # Split into 2**exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
        exponent = (bits - _bits(math.sqrt(0.5))) >> _MANTISSA_BITS
        mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
        whole: float = np.int64(exponent + _bits(_ROUNDER)).view(np.float64) - _ROUNDER
        whole -= 54.0 if subnormal else 0.0
        ratio: float = (mantissa - 1.0) / (mantissa + 1.0)
        series = 2.0 * ratio + ratio**3 * _polynomial(_ATANH_SERIES, ratio * ratio)
        result = whole * _LN2_HIGH + (series + whole * _LN2_LOW)
        result = result if value < math.inf else value
        result = result if value >= 0.0 else math.nan
        out[row] = -math.inf if value == 0.0 else result


@kernel
def sin_cos(x: np.ndarray, sines: np.ndarray, cosines: np.ndarray) -> None:
    """Write sin(x) and cos(x)."""
    huge = 0
    for row in range(len(x)):
        huge += abs(x[row]) > _LARGEST_REDUCIBLE
        quarters = np.rint(x[row] * (2 / math.pi))
        rest = x[row] - quarters * _HALF_PI[0] - quarters * _HALF_PI[1]
        rest = rest - quarters * _HALF_PI[2] - quarters * _HALF_PI[3]
        square = rest * rest
        sine = rest + rest * square * _polynomial(_SIN_SERIES, square)
        cosine = 1.0 + square * _polynomial(_COS_SERIES, square)
        quadrant = _bits(quarters + _ROUNDER)
        first = cosine if quadrant & 1 else sine
        second = -sine if quadrant & 1 else cosine
        sines[row] = -first if quadrant & 2 else first
        cosines[row] = -second if quadrant & 2 else second
    if huge:
        for row in range(len(x)):
            if abs(x[row]) > _LARGEST_REDUCIBLE:
                sines[row], cosines[row] = np.sin(x[row]), np.cos(x[row])


@kernel
def cbrt(x: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Write the real cube root of x."""
    for row in range(len(x)):
        out[row] = abs(x[row])
    log(out, scratch)
    exp(scratch, 1 / 3, out)
    for row in range(len(x)):
        root = math.copysign(out[row], x[row])
        refined = root + (x[row] / (root * root) - root) / 3.0  # one Newton step
        out[row] = refined if 0.0 < abs(root) < math.inf else root


@reduction
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return the inner product."""
    total = 0.0
    for row in range(len(first)):
        total += first[row] * second[row]
    return total


@reduction
def mean_magnitude(x: np.ndarray) -> float:
    """Return the mean of |x|."""
    total = 0.0
    for row in range(len(x)):
        total += abs(x[row])
    return total / len(x)


@inlined
def fill(out: np.ndarray, value: float) -> None:
    """Write one value to every row."""
    for row in range(len(out)):
        out[row] = value


@kernel
def scale(x: np.ndarray, factor: float, out: np.ndarray) -> None:
    """Write factor * x to another array."""
    for row in range(len(x)):
        out[row] = factor * x[row]


@kernel
def scale_in_place(x: np.ndarray, factor: float) -> None:
    """Multiply x by a factor. `scale` would not vectorise with one array on both sides."""
    for row in range(len(x)):
        x[row] *= factor


@kernel
def multiply(first: np.ndarray, second: np.ndarray, factor: float, out: np.ndarray) -> None:
    """Write factor * first * second."""
    for row in range(len(first)):
        out[row] = factor * first[row] * second[row]


@kernel
def accumulate(x: np.ndarray, factor: float, total: np.ndarray) -> None:
    """Add factor * x to a total."""
    for row in range(len(x)):
        total[row] += factor * x[row]
