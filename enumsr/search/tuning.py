"""How widely a visit to a sentence looks. One that stays good is visited again, more widely."""

from typing import NamedTuple

MOST_FREE_EXPONENTS = 10  # in one term


class Breadth(NamedTuple):
    price: float  # in the queue
    # What is screened:
    monomials: int
    variables: int  # at most this many single variables are arguments of functions
    promising: int  # so are this many monomials that screened well,
    compounds: int  # and this many products, ratios, sums and differences
    rich: int  # arguments that also get peaks and fast waves
    # What is fitted:
    children: int  # the best overall
    per_probe: int
    factors: int  # the best of those screened in logarithms
    sweeps: int  # pairs of place and argument at which every shape is fitted


BREADTHS = (
    Breadth(1, 1700, 10, 3, 0, 0, children=10, per_probe=1, factors=6, sweeps=1),
    Breadth(5, 6000, 20, 8, 40, 8, children=50, per_probe=3, factors=20, sweeps=4),
    Breadth(40, 24000, 100, 30, 300, 80, children=200, per_probe=10, factors=60, sweeps=12),
)
