"""Seeds from linear algebra: sums of monomials, polynomials and rational functions."""

import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply
from enumsr.expression.editing import scale_terms
from enumsr.expression.operators import LOG
from enumsr.expression.tree import ONE, Node, coefficient, variable
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.stepwise import forward_selection
from enumsr.fitting.weighted import Data, norm
from enumsr.search.expand.monomials import (
    all_up_to_degree,
    monomial_tree,
    monomial_values,
    polynomial_tree,
)
from enumsr.search.seeds.target import Target
from enumsr.search.tuning import BREADTHS

_MOST_CANDIDATES = 130  # of a full polynomial
_MOST_TERMS = 16
_MOST_PICKS = 44  # far more than a law has terms, so that its terms are usually among them
_HANDICAP = 0.1  # on a monomial's gain, for each unit of its complexity


def sums_of_monomials(target: Target) -> Iterator[list[Node]]:
    """Yield sparse sums of monomials near 1, and near the power law that averages their powers."""
    centres = [np.zeros(len(target.data.columns))]
    for law in [] if target.transform.in_logs else target.power_laws[:1]:
        centres += [np.where(np.abs(law - law.round()) < 0.05, law.round(), 0.0), law.round()]
    for centre in np.unique(centres, axis=0):
        yield list(_sparse_sums(target, centre))


def _sparse_sums(target: Target, centre: np.ndarray) -> Iterator[Node]:
    """Yield sums of the monomials around these exponents, a constant and, for log y, each log x."""
    columns, values, weights = target.data
    monomials = target.tables.monomials(BREADTHS[0].monomials)
    logged = np.flatnonzero((columns.min(axis=1) > 0) & target.transform.in_logs)
    logs = [
        apply(LOG, multiply(variable(k), coefficient(1 / columns[k, 0]))) for k in logged.tolist()
    ]
    extras = (
        np.vstack([np.log(columns[logged] / columns[logged, :1]), np.ones(len(values))]) * weights
    )
    factor, count = monomial_values(centre[None], columns) * weights, len(monomials.exponents)
    candidates = np.vstack([monomials.candidates.values * factor, extras])
    preferences = np.append(np.exp(-_HANDICAP * monomials.complexities), np.ones(len(extras)))
    most = min(_MOST_PICKS, math.ceil(0.6 * len(values)))
    picked = forward_selection(candidates, values * weights, most, preferences)
    target.context.counter.charge((len(picked) + 8) * (40_000 + 0.25 * candidates.size))
    exponents = monomials.exponents[sorted(k for k in picked if k < count)] + centre
    design = np.vstack([monomial_values(exponents, columns) * weights, extras])
    for kept, solution, _ in target.sparse_fits(design, values * weights, _MOST_TERMS):
        is_monomial = kept < len(exponents)
        powers, extra = exponents[kept[is_monomial]], kept[~is_monomial] - len(exponents)
        others = [multiply([*logs, ONE][number], coefficient()) for number in extra]
        yield add(polynomial_tree(powers, solution[is_monomial]), *others)
        if len(powers) > 2 and not others:  # with a common factor in front
            common = np.sort(powers, axis=0)[len(powers) // 2]
            inside = polynomial_tree(powers - common, solution)
            yield multiply(inside, monomial_tree(common), coefficient(1.0))


def polynomials(target: Target) -> Iterator[list[Node]]:
    """Yield sparse polynomials of ever higher degree."""
    data = target.data
    for exponents, values in _degrees(data, 1):
        fits = target.sparse_fits(values * data.weights, data.target * data.weights, _MOST_TERMS)
        yield [polynomial_tree(exponents[fit.kept], fit.coefficients) for fit in fits]


def rational_functions(target: Target) -> Iterator[list[Node]]:
    """Yield ratios P/Q of ever higher degree. y*Q - P = 0 is linear in their coefficients."""
    for exponents, values in _degrees(target.data, 2):
        yield list(_ratios(exponents, values, target))


def _ratios(exponents: np.ndarray, values: np.ndarray, target: Target) -> Iterator[Node]:
    """Yield the sparse ratios of these monomials, each as one fraction and term by term."""
    count, data = len(values), target.data
    numerators = values * data.weights
    design = np.vstack([numerators, -numerators * data.target])
    scaled = numerators.copy()
    if not normalise_rows(scaled).all() or not np.isfinite(design).all():
        return
    # One term of Q is set to 1: the largest in the Q that makes |y*Q - P| / |Q| least. Without
    # that division, noise would favour any Q that is small.
    target.context.counter.charge(200 * design.size)
    basis, triangle = np.linalg.qr(scaled.T)
    moved = basis * (data.target / (norm(data.target) or 1.0))[:, None]
    best = np.linalg.svd(moved - basis @ (basis.T @ moved), full_matrices=False)[2][-1]
    pivot = count + int(np.argmax(np.abs(np.linalg.lstsq(triangle, best)[0])))
    others = np.delete(np.arange(2 * count), pivot)
    for kept, solution, _ in target.sparse_fits(design[others], -design[pivot], _MOST_TERMS):
        used, solution = np.append(others[kept], pivot), np.append(solution, 1.0)
        above, powers = used < count, exponents[used % count]
        powers = powers - powers.min(axis=0)  # cancel a common factor
        if above.any() and (~above).sum() > 1:
            denominator = invert(polynomial_tree(powers[~above], solution[~above]))
            numerator = polynomial_tree(powers[above], solution[above])
            yield multiply(numerator, denominator, coefficient(1.0))
            yield scale_terms(numerator, denominator)


def _degrees(data: Data, copies: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield all monomials up to each degree, while `copies` of them leave rows to spare."""
    variables, rows = data.columns.shape
    table = all_up_to_degree(variables, int(min(_MOST_CANDIDATES, 0.8 * rows) / copies))
    degrees = table.sum(axis=1)
    for degree in range(1, degrees[-1] + 1):
        yield table[degrees <= degree], monomial_values(table[degrees <= degree], data.columns)
