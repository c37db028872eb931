"""Constants that have a short exact spelling: fractions, and their multiples of pi and the like."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

# Spelling, value, and its cost in nats.
_IRRATIONALS = (
    ("pi", math.pi, 2.0),
    ("pi**2", math.pi**2, 4.0),
    ("pi**3", math.pi**3, 6.0),
    ("sqrt(2*pi)", math.sqrt(2 * math.pi), 4.0),
    ("sqrt(pi)", math.sqrt(math.pi), 5.0),
    ("sqrt(2)", math.sqrt(2), 4.0),
    ("sqrt(3)", math.sqrt(3), 5.0),
)
_LARGEST_PRODUCT = 10_000  # of a fraction's two parts


class Constant(NamedTuple):
    """A positive number, as factors above and below the line."""

    value: float
    cost: float
    above: tuple[str, ...]
    below: tuple[str, ...]


# Far commoner than other fractions with such digits.
_DEGREE = (
    Constant(math.pi / 180, 2.0, ("pi",), ("180",)),
    Constant(180 / math.pi, 2.0, ("180",), ("pi",)),
)


def _fractions_near(value: float) -> Iterator[tuple[int, int]]:
    """Yield ever closer fractions: the convergents of the continued fraction."""
    above, below, last_above, last_below = 1, 0, 0, 1
    while value <= _LARGEST_PRODUCT:
        whole = int(value + 1e-9)
        above, last_above = whole * above + last_above, above
        below, last_below = whole * below + last_below, below
        if above * below > _LARGEST_PRODUCT:
            return
        if above:
            yield above, below
        if value <= whole:
            return
        value = 1 / (value - whole)


def constants_near(magnitude: float, irrational: bool = True) -> Iterator[Constant]:
    """Yield the short constants that approximate a positive number, closely or not."""
    units = [("", 1.0, 0.0, 1)]
    if irrational:
        units += [(*unit, sign) for unit in _IRRATIONALS for sign in (1, -1)]
    for name, unit, cost, sign in units:
        for p, q in _fractions_near(magnitude / unit**sign):
            above, below = [str(p)] * (p != 1), [str(q)] * (q != 1)
            if name:
                (above if sign > 0 else below).append(name)
            value = p * unit / q if sign > 0 else p / (q * unit)
            yield Constant(value, cost + math.log(p * q), tuple(above), tuple(below))
    if irrational:
        yield from _DEGREE


@lru_cache(maxsize=4096)
def spelling(magnitude: float) -> Constant | None:
    """Return the cheapest constant that equals this number to rounding, if there is one."""
    exact = [
        c for c in constants_near(magnitude) if math.isclose(c.value, magnitude, rel_tol=1e-15)
    ]
    return min(exact, key=lambda constant: constant.cost, default=None)
