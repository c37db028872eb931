"""Products of powers of the variables, as rows of exponents."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from enumsr.expression.canonical import add, monomial, multiply
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.grammar.membership import Membership, States

_MOST_DEGREE, _MOST_FULL_DEGREE = 9, 12
_MOST_PAIRED = 10  # variables
_SINGLE_POWERS = (1, -1, 2, -2, 0.5, -0.5, 3, 4, -3, 1.5, -1.5, -4, 5, 6)


@lru_cache(maxsize=16)
def exponent_table(variables: int, most: int) -> np.ndarray:
    """Return 1, the powers of single variables, roots of pairs, and whole degrees up to `most`."""
    table = [np.zeros((1, variables)), *[power * np.eye(variables) for power in _SINGLE_POWERS]]
    if variables <= _MOST_PAIRED:
        table += [products / 2 for products in _mixed_products(variables, 2)]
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


@lru_cache(maxsize=64)
def all_up_to_degree(variables: int, most: int) -> np.ndarray:
    """Return the monomials without divisors in order of degree, for degrees that fit in `most`."""
    table, degree = [np.zeros(variables, int)], 1
    while (
        variables and degree <= _MOST_FULL_DEGREE and math.comb(variables + degree, degree) <= most
    ):
        choices = itertools.combinations_with_replacement(range(variables), degree)
        table += [np.bincount(choice, minlength=variables) for choice in choices]
        degree += 1
    return np.array(table)


def monomial_complexities(exponents: np.ndarray) -> np.ndarray:
    """Return about how many nodes each monomial has. Of two as long, the lower degree is less."""
    used = np.count_nonzero(exponents, axis=1)
    raised = used - np.count_nonzero(np.abs(exponents) == 1, axis=1)
    return np.asarray(2 * used + 2 * raised + 0.1 * np.abs(exponents).sum(axis=1))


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
    levels, which = np.unique(exponents, return_inverse=True)
    for column, numbers, powers in zip(columns, which.T, exponents.T, strict=True):
        if len(used := np.flatnonzero(powers)):
            values[used] *= (column ** levels[:, None].astype(float))[numbers[used]]
    return values


def monomial_tree(exponents: Sequence[float] | np.ndarray) -> Node:
    """Return the product of the variables, each to its exponent."""
    return monomial((variable(column), float(k)) for column, k in enumerate(exponents) if k)


def polynomial_tree(exponents: np.ndarray, coefficients: np.ndarray) -> Node:
    """Return the sum of these monomials, each with its coefficient."""
    terms = zip(exponents.tolist(), coefficients.tolist(), strict=True)
    return add(*[multiply(monomial_tree(powers), coefficient(value)) for powers, value in terms])
