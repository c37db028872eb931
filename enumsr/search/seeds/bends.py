"""Power laws that bend: x**a/(x**b + c)**k in one variable, from one power of it to another.

Under noise many shapes screen about as well as these, which are far commoner in laws.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, multiply, power
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.search.expand.completions import monomial_tree

_MOST_BENT = 10


def bent_power_laws(exponents: np.ndarray) -> Iterator[list[Node]]:
    """For each variable, the bends whose two ends enclose its fitted exponent."""
    rounded = np.round(2 * exponents) / 2
    rounded = np.where(np.abs(exponents - np.round(exponents)) < 0.35, np.round(exponents), rounded)
    for column in np.argsort(-np.abs(exponents - rounded), kind="stable")[:_MOST_BENT].tolist():
        seeds = []
        for a, b, k in itertools.product((-1, 0, 1, 2), (1, 2), (1, 0.5, 2, -0.5)):
            if min(a, a - b * k) < exponents[column] < max(a, a - b * k):
                raised = multiply(power(variable(column), number(b)), coefficient())
                powers = monomial_tree(np.where(np.arange(len(rounded)) == column, a, rounded))
                bend = power(add(raised, coefficient()), number(-k))
                seeds.append(multiply(powers, bend, coefficient()))
        yield seeds
