"""Seeds around the target's power law: that law, sums of such laws, and laws that bend."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, multiply, power, split_scale, terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.fits import STEADY, trace
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.screening import Screen
from enumsr.runtime import work
from enumsr.search.expand.monomials import monomial_tree
from enumsr.search.seeds.target import Target
from enumsr.search.tuning import BREADTHS, MOST_FREE_EXPONENTS

_MOST_TERMS = 4
_TRIES = 3  # new terms beside each old one
_MOST_BENT = 10  # variables


def power_laws(target: Target) -> Iterator[list[Node]]:
    """Yield the power laws that fit the target's logarithm best."""
    yield list(map(_power_law, target.power_laws))


def _power_law(exponents: np.ndarray) -> Node:
    powers = [
        power(variable(column), number(k) if k.is_integer() else coefficient(k))
        for column, k in enumerate(exponents.tolist())
    ]
    return multiply(coefficient(), *powers)


def sums_of_power_laws(target: Target) -> Iterator[list[Node]]:
    """Yield sums with one more term a round, each with a free power of each positive variable.

    Terms of a high degree are too many to list. But with free exponents a poor first guess at a
    term slides to the true one, and rounding does the rest.
    """
    positive, context = target.tables.positive, target.context
    if not (target.power_laws and 1 <= len(positive) <= MOST_FREE_EXPONENTS):
        return
    free = multiply(*[power(variable(column), coefficient(0.0)) for column in positive])
    starts = [multiply(_power_law(target.power_laws[0]), free)]
    for count in range(1, _MOST_TERMS + 1):
        if not starts or 1.5 * starts[0].unknowns > context.rows:
            return
        best = min(context.try_fits(starts, target.data, STEADY), key=lambda fit: fit.loss)
        if count > 1 and best.loss < math.inf:
            yield [best.tree()]
        if not EXACT_LOSS < best.loss < math.inf:
            return
        total, zero = best.tree(), coefficient(0.0)
        starts = [
            add(total, multiply(term, free, zero)) for term in _likeliest_terms(total, target)
        ]


def _likeliest_terms(total: Node, target: Target) -> Iterator[Node]:
    """Yield the best few monomials to add to a sum, alone and times each of its terms."""
    data, monomials = target.data, target.tables.monomials(BREADTHS[0].monomials)
    bodies = [ONE, *[multiply(*split_scale(term)[1]) for term in terms(total)]]
    traced = trace(total, data)
    multipliers = np.array([evaluate(body, data.columns) for body in bodies]) * data.weights
    residual = data.weights * (data.target - traced.values[-1])
    screen = Screen.of_additions(traced.jacobian, multipliers, residual)
    losses = screen.best(monomials.candidates, len(bodies))[0]
    price = work.MULTIPLICATION * screen.multiplications + 6 * work.PROBE * len(bodies)
    target.context.counter.charge(price)
    for body, body_losses in zip(bodies, losses, strict=True):
        for group in np.argsort(body_losses, kind="stable")[:_TRIES].tolist():
            yield multiply(body, monomials.tree(group))


def bent_power_laws(target: Target) -> Iterator[list[Node]]:
    """Yield the power law with x**a/(x**b + c)**k for one variable's power.

    That bends from one power of x to another, and the two must enclose the fitted one. Under noise
    many shapes screen about as well as these, which are far commoner in laws.
    """
    for exponents in target.power_laws[:1]:
        wholes, halves = np.round(exponents), np.round(2 * exponents) / 2
        rounded = np.where(np.abs(exponents - wholes) < 0.35, wholes, halves)
        for column in np.argsort(-np.abs(exponents - rounded), kind="stable")[:_MOST_BENT].tolist():
            seeds = []
            for a, b, k in itertools.product((-1, 0, 1, 2), (1, 2), (1, 0.5, 2, -0.5)):
                if min(a, a - b * k) < exponents[column] < max(a, a - b * k):
                    raised = multiply(power(variable(column), number(b)), coefficient())
                    powers = monomial_tree(np.where(np.arange(len(rounded)) == column, a, rounded))
                    bend = power(add(raised, coefficient()), number(-k))
                    seeds.append(multiply(powers, bend, coefficient()))
            yield seeds
