"""Seeds from linear algebra: power laws, sums of monomials and rational functions."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.editing import scale_terms
from enumsr.expression.operators import LOG
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.fits import norm
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.stepwise import backward_elimination, forward_selection
from enumsr.runtime.work import WorkCounter
from enumsr.search.expand.completions import Monomials, monomial_tree, monomial_values

_MOST_COLUMNS = 130
_MOST_DEGREE = 12
_MOST_TERMS = 16
_MOST_PICKS = 44
_HANDICAP = 0.1  # on a candidate's gain, for each unit of its complexity


def _sparse_solutions(
    design: np.ndarray, target: np.ndarray, most: int, meter: WorkCounter
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two subsets of at most `most` terms that best trade their number against the loss."""
    rows = len(target)

    def score(solution: tuple[np.ndarray, np.ndarray, float]) -> float:
        count, loss = len(solution[0]), solution[2]
        return 0.5 * (rows - count) * math.log(max(loss, 1e-24)) + 5 * count

    subsets = list(backward_elimination(design, target))
    meter.charge(sum(60_000 + 40 * len(subset.kept) * len(design) for subset in subsets))
    found = [subset for subset in subsets if len(subset.kept) <= most]
    return [(kept, values) for kept, values, _ in sorted(found, key=score)[:2]]


def _log_regression(data: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The usable columns, and the centred and weighted log |x| and log |y|."""
    columns, target, weights = data
    usable = np.flatnonzero(np.count_nonzero(columns, axis=1) > 0.8 * len(target))
    rows = (columns[usable] != 0).all(axis=0) & (target * weights != 0)
    if rows.sum() < 3 or not len(usable):
        return None
    logs = np.log(np.abs(np.vstack([columns[usable], target])[:, rows]))
    carried = np.abs(weights * target)[rows]
    carried /= carried.max()
    logs = (logs - np.average(logs, axis=1, weights=carried**2)[:, None]) * carried
    return usable, logs[:-1], logs[-1]


def power_law_exponents(data: Data, meter: WorkCounter) -> list[np.ndarray]:
    """Regress log |y| on each log |x|. A variable that changes sign gets a whole exponent."""
    if (regression := _log_regression(data)) is None:
        return []
    found = []
    for kept, solution in _sparse_solutions(*regression[1:], 12, meter):
        exponents = np.zeros(len(data.columns))
        exponents[regression[0][kept]] = solution
        if np.abs(solution).max() < 30:
            found.append(np.where(data.columns.min(axis=1) < 0, exponents.round(), exponents))
    return found


def power_law(exponents: np.ndarray) -> Node:
    powers = [
        power(variable(column), number(k) if k.is_integer() else coefficient(k))
        for column, k in enumerate(exponents.tolist())
    ]
    return multiply(coefficient(), *powers)


def sparse_sums(
    data: Data, monomials: Monomials, laws: list[np.ndarray], with_logs: bool, meter: WorkCounter
) -> Iterator[list[Node]]:
    """Sums of monomials near 1, and near the power law, whose exponents average its terms'."""
    centres = [np.zeros(len(data.columns))]
    for law in laws[:1]:
        centres += [np.where(np.abs(law - law.round()) < 0.05, law.round(), 0.0), law.round()]
    positive = np.flatnonzero(data.columns.min(axis=1) > 0).tolist() if with_logs else []
    units = (1 / data.columns[positive, 0]).tolist()
    logs = [
        apply(LOG, multiply(variable(at), coefficient(unit)))
        for at, unit in zip(positive, units, strict=True)
    ]
    relative = data.columns[positive] / data.columns[positive, :1]
    extras = np.vstack([np.log(relative), np.ones(len(data.target))]) * data.weights
    handicaps = np.append(np.exp(-_HANDICAP * monomials.complexities), np.ones(len(extras)))
    for centre in np.unique(centres, axis=0):
        exponents = monomials.exponents + centre
        with np.errstate(all="ignore"):
            factor = monomial_values(centre[None], data.columns) * data.weights
            dictionary = np.vstack([monomials.candidates.values * factor, extras])
            target = data.target * data.weights
            most = min(_MOST_PICKS, math.ceil(0.6 * len(target)))
            picked = np.array(forward_selection(dictionary, target, most, handicaps), int)
            meter.charge((len(picked) + 8) * (40_000 + 0.25 * dictionary.size))
            picked = np.union1d(picked, np.arange(len(exponents), len(dictionary)))
            chosen = monomial_values(exponents[picked[: -len(extras)]], data.columns) * data.weights
            found = _sparse_solutions(np.vstack([chosen, extras]), target, _MOST_TERMS, meter)
        sums = []
        for kept, solution in found:
            own = picked[kept] - len(exponents)
            others = [multiply([*logs, ONE][at], coefficient()) for at in own[own >= 0]]
            powers = exponents[own[own < 0]]
            sums.append(add(_polynomial(powers, solution[own < 0]), *others))
            if len(powers) > 2 and not others:
                common = np.sort(powers, axis=0)[len(powers) // 2]
                inside = _polynomial(powers - common, solution)
                sums.append(multiply(inside, monomial_tree(common), coefficient(1.0)))
        yield sums


def _up_to_degree(variables: int, degree: int) -> np.ndarray:
    choices = itertools.combinations_with_replacement(range(variables + 1), degree)
    return np.array([np.bincount(choice, minlength=variables + 1)[1:] for choice in choices])


def _polynomial(exponents: np.ndarray, values: np.ndarray) -> Node:
    pairs = zip(exponents.tolist(), values.tolist(), strict=True)
    return add(*[multiply(monomial_tree(own), coefficient(value)) for own, value in pairs])


def _degrees(data: Data, copies: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """All monomials up to each degree for which `copies` of them leave rows to spare."""
    variables, rows = data.columns.shape
    for degree in range(1, _MOST_DEGREE + 1):
        if copies * math.comb(variables + degree, degree) > min(_MOST_COLUMNS, 0.8 * rows):
            return
        exponents = _up_to_degree(variables, degree)
        yield exponents, monomial_values(exponents, data.columns)


def polynomials(data: Data, meter: WorkCounter) -> Iterator[list[Node]]:
    for exponents, values in _degrees(data, 1):
        with np.errstate(all="ignore"):
            design, target = values * data.weights, data.target * data.weights
            found = _sparse_solutions(design, target, _MOST_TERMS, meter)
        yield [_polynomial(exponents[kept], solution) for kept, solution in found]


def rational_functions(data: Data, meter: WorkCounter) -> Iterator[list[Node]]:
    """y*Q - P = 0 is linear in the coefficients of P and Q."""
    for exponents, values in _degrees(data, 2):
        with np.errstate(all="ignore"):
            found = list(_ratios(exponents, values, data, meter))
        yield found


def _ratios(
    exponents: np.ndarray, values: np.ndarray, data: Data, meter: WorkCounter
) -> Iterator[Node]:
    count = len(values)
    numerators = values * data.weights
    design = np.vstack([numerators, -numerators * data.target])
    scaled = numerators.copy()
    if not normalise_rows(scaled).all() or not np.isfinite(design).all():
        return
    # One term of Q is set to 1: the largest in the Q that makes |y*Q - P| / |Q| least. Without
    # that division, noise would favour any Q that is small.
    meter.charge(200 * design.size)
    basis, triangle = np.linalg.qr(scaled.T)
    moved = basis * (data.target / (norm(data.target) or 1.0))[:, None]
    best = np.linalg.svd(moved - basis @ (basis.T @ moved), full_matrices=False)[2][-1]
    pivot = count + int(np.argmax(np.abs(np.linalg.lstsq(triangle, best)[0])))
    others = np.delete(np.arange(2 * count), pivot)
    for kept, solution in _sparse_solutions(design[others], -design[pivot], _MOST_TERMS, meter):
        used, solution = np.append(others[kept], pivot), np.append(solution, 1.0)
        above, powers = used < count, exponents[used % count]
        powers = powers - powers.min(axis=0)  # cancel a common factor
        if above.any() and (~above).sum() > 1:
            denominator = invert(_polynomial(powers[~above], solution[~above]))
            numerator = _polynomial(powers[above], solution[above])
            yield multiply(numerator, denominator, coefficient(1.0))
            yield scale_terms(numerator, denominator)
