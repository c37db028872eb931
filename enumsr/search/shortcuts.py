"""Seeds from linear algebra: power laws, polynomials and rational functions."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, invert, multiply, power
from enumsr.expression.editing import scale_terms
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.search.pieces import monomial_tree, monomial_values
from enumsr.search.work import Meter

_MOST_COLUMNS = 130
_MOST_DEGREE = 12
_MOST_TERMS = 16


def _eliminations(
    design: np.ndarray, target: np.ndarray, meter: Meter
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Backward elimination: ever fewer of the rows of `design`, their coefficients and the loss."""
    design = np.vstack([design, target])
    lengths = normalise_rows(design)
    kept = np.flatnonzero(lengths[:-1])
    # A trace of damping keeps dependent columns solvable.
    triangle = np.linalg.qr(np.vstack([design.T, 1e-14 * np.eye(len(design))]), "r")
    while len(kept):
        meter.charge(60_000 + 40 * len(kept) * len(design))
        reduced = np.linalg.qr(triangle[:, [*kept, -1]], "r")
        inverse = np.linalg.inv(reduced[:-1, :-1])
        solution = inverse @ reduced[:-1, -1]
        yield kept, solution * lengths[-1] / lengths[kept], float(reduced[-1, -1] ** 2)
        harm = solution**2 / np.sum(inverse**2, axis=1)
        spare = np.argsort(harm, kind="stable")[: 1 + max(0, len(kept) - 24) // 8]
        kept = np.delete(kept, spare)


def _sparse_solutions(
    design: np.ndarray, target: np.ndarray, most: int, meter: Meter
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two subsets of at most `most` terms that best trade their number against the loss."""
    rows = len(target)

    def score(solution: tuple[np.ndarray, np.ndarray, float]) -> float:
        count, loss = len(solution[0]), solution[2]
        return 0.5 * (rows - count) * math.log(max(loss, 1e-24)) + 5 * count

    found = [step for step in _eliminations(design, target, meter) if len(step[0]) <= most]
    return [(kept, values) for kept, values, _ in sorted(found, key=score)[:2]]


def power_laws(data: Data, meter: Meter) -> Iterator[Node]:
    """Regress log |y| on each log |x|. A variable that changes sign gets a whole exponent."""
    columns, target, weights = data
    usable = np.flatnonzero(np.count_nonzero(columns, axis=1) > 0.8 * len(target))
    rows = (columns[usable] != 0).all(axis=0) & (target != 0)
    if rows.sum() < 3 or not len(usable):
        return
    logs, level = np.log(np.abs(columns[usable][:, rows])), np.log(np.abs(target[rows]))
    carried = np.abs(weights * target)[rows]
    if not carried.any():
        return
    logs -= np.average(logs, axis=1, weights=carried**2)[:, None]
    level -= np.average(level, weights=carried**2)
    for kept, exponents in _sparse_solutions(logs * carried, level * carried, 12, meter):
        powers = []
        for column, exponent in zip(usable[kept].tolist(), exponents.tolist(), strict=True):
            signed = columns[column].min() < 0
            powers.append(power(variable(column), number(round(exponent)) if signed else coefficient(exponent)))
        if np.abs(exponents).max() < 30:
            yield multiply(coefficient(), *powers)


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


def polynomials(data: Data, meter: Meter) -> Iterator[list[Node]]:
    for exponents, values in _degrees(data, 1):
        with np.errstate(all="ignore"):
            design, target = values * data.weights, data.target * data.weights
            found = _sparse_solutions(design, target, _MOST_TERMS, meter)
        yield [_polynomial(exponents[kept], solution) for kept, solution in found]


def rational_functions(data: Data, meter: Meter) -> Iterator[list[Node]]:
    """y*Q - P = 0 is linear in the coefficients of P and Q."""
    for exponents, values in _degrees(data, 2):
        with np.errstate(all="ignore"):
            found = list(_ratios(exponents, values, data, meter))
        yield found


def _ratios(exponents: np.ndarray, values: np.ndarray, data: Data, meter: Meter) -> Iterator[Node]:
    count = len(values)
    numerators = values * data.weights
    design = np.vstack([numerators, -numerators * data.target])
    scaled = design.copy()
    if not normalise_rows(scaled).all():
        return
    # One term of Q is set to 1: the one that the nearest thing to a null vector needs most.
    meter.charge(300 * design.size)
    null = np.linalg.svd(scaled.T, full_matrices=False)[2][-1]
    pivot = count + int(np.argmax(np.abs(null[count:])))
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
