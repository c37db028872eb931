"""Products of powers of the variables, as rows of exponents."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from enumsr.expression.canonical import monomial
from enumsr.expression.tree import Node, variable
from enumsr.grammar.membership import Membership, States

_MOST_DEGREE = 9
_SINGLE_POWERS = (1, -1, 2, -2, 0.5, -0.5, 3, 4, -3, 1.5, -1.5, -4, 5, 6)


@lru_cache(maxsize=6)
def exponent_table(variables: int, most: int) -> np.ndarray:
    """Return 1, the powers of single variables, and whole degrees while they fit in `most` rows."""
    table = [np.zeros((1, variables)), *[power * np.eye(variables) for power in _SINGLE_POWERS]]
    total = 0
    for degree in range(2, _MOST_DEGREE + 1):
        total += sum(
            2**used * math.comb(variables, used) * math.comb(degree - 1, used - 1)
            for used in range(2, degree + 1)
        )
        if total > most:
            break
        table += _mixed_products(variables, degree)
    return np.concatenate(table, dtype=np.float32)


def _mixed_products(variables: int, degree: int) -> Iterator[np.ndarray]:
    """Yield the exponents of two or more variables whose magnitudes add up to the degree."""
    for used in range(2, min(variables, degree) + 1):
        cuts = itertools.combinations(range(1, degree), used - 1)
        magnitudes = np.array([np.diff((0, *cut, degree)) for cut in cuts])
        signs = np.array(list(itertools.product((1, -1), repeat=used)))
        exponents = (magnitudes[:, None] * signs).reshape(-1, used)
        for chosen in itertools.combinations(range(variables), used):
            rows = np.zeros((len(exponents), variables), np.float32)
            rows[:, chosen] = exponents
            yield rows


@lru_cache(maxsize=12)
def monomial_states(membership: Membership, variables: int, most: int) -> tuple[States, np.ndarray]:
    """Return the distinct states of the monomials in an `exponent_table`, and which each has."""
    ordered = np.sort(exponent_table(variables, most), axis=1)  # a grammar treats columns alike
    ordered = np.delete(ordered, np.s_[_MOST_DEGREE:-_MOST_DEGREE], axis=1)  # only zeros
    patterns, which = np.unique(ordered, axis=0, return_inverse=True)
    states = [membership.state(monomial_tree(pattern)) for pattern in patterns]
    numbers = {state: number for number, state in enumerate(dict.fromkeys(states))}
    return tuple(numbers), np.array([numbers[state] for state in states])[which.ravel()]


def monomial_values(exponents: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the values, of shape (monomials, rows). They are not finite where undefined."""
    values = np.ones((len(exponents), columns.shape[1]))
    for column, powers in zip(columns, exponents.T, strict=True):
        used = np.flatnonzero(powers)
        levels, which = np.unique(powers[used], return_inverse=True)
        values[used] *= (column ** levels[:, None].astype(float))[which]
    return values


def monomial_tree(exponents: Sequence[float] | np.ndarray) -> Node:
    """Return the product of the variables, each to its exponent."""
    return monomial((variable(column), float(k)) for column, k in enumerate(exponents) if k)
