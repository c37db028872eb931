"""The prior probability of a system's structure.

Most rates are sums of a few low monomials, perhaps with one other term, and a term that leaves one
variable often enters another. A tenth of the prior is that of any other formula.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from enumsr.expression.canonical import add, is_whole, multiply, split_power, split_scale, terms
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import VARIABLE
from enumsr.expression.tree import ZERO, Node
from enumsr.fitting.evidence import either, formula_cost

_EXPECTED_TERMS = (0.35, 1.0, 0.6, 0.2, 0.03)  # in a rate, by degree
_MOST_CHANCE, _CHANCE_OF_REPEAT = 0.5, 0.3  # of one monomial; of one that another rate has
_OTHER_TERMS = 0.25  # the chance of any that is no monomial
_ANY_FORMULA = 0.1
_CANCELLING = 100.0  # times the rate, which its terms seldom exceed
_TIME_COST = 8.0  # nats, since a function of time can imitate any rate


def body_of(term: Node) -> Node:
    """Return a term without its coefficient."""
    return multiply(*split_scale(term)[1])


def degree_of(body: Node) -> int | None:
    """Return the degree of a monomial, or None for anything else."""
    powers = [split_power(factor) for factor in split_scale(body)[1]]
    if not all(base.op == VARIABLE and is_whole(k) and k.value > 0 for base, k in powers):
        return None
    degree = round(sum(k.value for _, k in powers))
    return degree if degree < len(_EXPECTED_TERMS) else None


def _monomials(degree: int, variables: int) -> int:
    return math.comb(degree + variables - 1, degree)


def _chance(degree: int, variables: int) -> float:
    return min(_EXPECTED_TERMS[degree] / _monomials(degree, variables), _MOST_CHANCE)


def term_cost(body: Node, points: np.ndarray, elsewhere: Collection[bytes]) -> float:
    """Return the nats that one more term costs. The last row of `points` is the time."""
    if (degree := degree_of(body)) is None:
        cost = formula_cost(body, points[:-1] if _is_timeless(body, points) else points)
        cost -= math.log(_OTHER_TERMS)
    else:
        cost = -math.log(chance := _chance(degree, len(points) - 1)) + math.log1p(-chance)
    if body.key in elsewhere and degree not in (0, 1):
        cost = min(cost, math.log(1 / _CHANCE_OF_REPEAT - 1))
    return cost


def _is_timeless(tree: Node, points: np.ndarray) -> bool:
    return len(points) - 1 not in columns_used(tree)


def rate_cost(rate: Node, points: np.ndarray, elsewhere: Collection[bytes] = ()) -> float:
    """Return minus the log prior of a rate, given the keys of the terms of earlier ones."""
    variables, is_timeless = len(points) - 1, _is_timeless(rate, points)
    columns = points[:-1] if is_timeless else points
    as_terms = -sum(
        _monomials(degree, variables) * math.log1p(-_chance(degree, variables))
        for degree in range(len(_EXPECTED_TERMS))
    )
    others = []
    for term in terms(rate) if rate.key != ZERO.key else ():
        if degree_of(body := body_of(term)) is None and body.key not in elsewhere:
            others.append(term)
        else:
            as_terms += term_cost(body, points, elsewhere)
    if others:
        as_terms += formula_cost(add(*others), columns) - math.log(_OTHER_TERMS)
    else:
        as_terms -= math.log1p(-_OTHER_TERMS)
    as_either = either(
        as_terms - math.log1p(-_ANY_FORMULA), formula_cost(rate, columns) - math.log(_ANY_FORMULA)
    )
    return as_either + _TIME_COST * (not is_timeless) + _cancelling_cost(rate, points)


def _cancelling_cost(rate: Node, points: np.ndarray) -> float:
    """Return the nats for terms far larger than their sum, as when two powers imitate a log."""
    if len(parts := terms(rate)) == 1:
        return 0.0
    values = np.array([evaluate(term, points) for term in parts])
    ratio = np.abs(values).max() / np.abs(values.sum(axis=0)).max()
    return 2 * math.log(ratio / _CANCELLING) if _CANCELLING < ratio < math.inf else 0.0


def keys_of_terms(rates: Sequence[Node]) -> set[bytes]:
    """Return the keys of these rates' terms, without their coefficients."""
    return {body_of(term).key for rate in rates for term in terms(rate)}


def system_cost(rates: Sequence[Node], points: np.ndarray) -> float:
    """Return minus the log prior of some rates together."""
    return sum(rate_cost(rate, points, keys_of_terms(rates[:k])) for k, rate in enumerate(rates))
