"""Seeds that are sums of power laws.

Terms of a high degree are too many to list. But with free exponents a poor first guess at a term
slides to the true one, and rounding does the rest.
"""

from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, multiply, power, split_scale, terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import ONE, Node, coefficient, variable
from enumsr.fitting.fits import STEADY, trace
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.screening import Screen
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.completions import Monomials

_MOST_TERMS = 4
_TRIES = 3  # new terms beside each old one


def sums_of_power_laws(
    first: Node, positive: list[int], monomials: Monomials, data: Data, bench: SearchContext
) -> Iterator[list[Node]]:
    """One more term a round, each with a free exponent for each positive variable."""
    free = multiply(*[power(variable(column), coefficient(0.0)) for column in positive])
    starts = [multiply(first, free)]
    for count in range(1, _MOST_TERMS + 1):
        if not starts or 1.5 * starts[0].unknowns > bench.rows:
            return
        best = min(bench.try_fits(starts, data, STEADY), key=lambda fit: fit.loss)
        if best.loss == np.inf:
            return
        total = best.tree()
        if count > 1:
            yield [total]
        if best.loss <= EXACT_LOSS:
            return
        bodies = [ONE, *[multiply(*split_scale(term)[1]) for term in terms(total)]]
        starts = [
            add(total, multiply(body, piece, free, coefficient(0.0)))
            for body, piece in _likeliest_terms(total, bodies, monomials, data, bench)
        ]


def _likeliest_terms(
    total: Node, bodies: list[Node], monomials: Monomials, data: Data, bench: SearchContext
) -> Iterator[tuple[Node, Node]]:
    traced = trace(total, data)
    with np.errstate(all="ignore"):
        multipliers = np.array([evaluate(body, data.columns) for body in bodies]) * data.weights
    residual = data.weights * (data.target - traced.values[-1])
    screen = Screen.of_additions(traced.jacobian, multipliers, residual)
    losses = screen.best(monomials.candidates, len(bodies))[0]
    bench.meter.charge(work.MULTIPLICATION * screen.multiplications + 6 * work.PROBE * len(bodies))
    for body, own in zip(bodies, losses, strict=True):
        for group in np.argsort(own, kind="stable")[:_TRIES].tolist():
            yield body, monomials.piece(group, group)
