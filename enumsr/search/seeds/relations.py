"""Exact relations: y or y² as a ratio of sparse polynomials.

Once the last term of such a relation joins a linear regression, the residual falls by orders of
magnitude, which no mere approximation does. Nothing is proposed without that fall. Every row counts
by its relative error, so a target over many decades is no harder than any other.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import multiply, power
from enumsr.expression.tree import HALF, Node, coefficient, number
from enumsr.fitting.fits import triangular_factor
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.screening import Candidates
from enumsr.fitting.stepwise import NO_RESIDUAL, Subset, forward_selections, significant_terms
from enumsr.runtime import work
from enumsr.runtime.work import WorkCounter
from enumsr.search.expand.monomials import (
    all_up_to_degree,
    exponent_table,
    monomial_complexities,
    monomial_tree,
    monomial_values,
    polynomial_tree,
)
from enumsr.search.seeds.factoring import View, plain_exponents

_GREEDY_ROWS = 64
_FLOOR = 0.3  # of the median: smaller values count by their absolute error
_FALL = 1e-3  # of the residual's norm, at one term
_MONOMIALS, _MOST_PICKS, _HANDICAP = 1700, 24, 0.1  # of forward selection
_MOST_COLUMNS = 145  # of a regression on all monomials
_FEW_INSIDE = 3  # variables, for which that reaches the fifth degree
_MOST_TERMS = 12


class _Polynomial(NamedTuple):
    exponents: np.ndarray  # (terms, variables)
    coefficients: np.ndarray


class _Relation(NamedTuple):
    """y**degree = above/below."""

    degree: int
    above: _Polynomial
    below: _Polynomial
    loss: float

    def spellings(self, may_be_negative: np.ndarray) -> Iterator[Node]:
        """Yield y as a monomial times roots of the two and, if it can be, with one sum."""
        front, roots = np.zeros(len(may_be_negative)), []
        for sign, (exponents, coefficients) in ((1, self.above), (-1, self.below)):
            common = exponents.min(axis=0) / self.degree
            common = np.where(
                may_be_negative, np.floor(common), common
            )  # a root would lose the sign
            front += sign * common
            if len(exponents) > 1:
                inside = polynomial_tree(exponents - self.degree * common, coefficients)
                roots.append(power(inside, number(sign / self.degree)))
        yield multiply(monomial_tree(front), *roots, coefficient(1.0))
        if len(self.below.exponents) == 1:
            exponents = self.above.exponents - self.below.exponents
            total = polynomial_tree(exponents, self.above.coefficients)
            yield total if self.degree == 1 else multiply(power(total, HALF), coefficient(1.0))


def relations_in(view: View, counter: WorkCounter) -> list[Node]:
    """Return the spellings of each short relation, up to the first that is exact."""
    found = []
    for relation in itertools.chain(_dense_relations(view, counter), _greedy(view, counter)):
        if len(relation.above.exponents) + len(relation.below.exponents) <= _MOST_TERMS:
            found.append(relation)
            if relation.loss < NO_RESIDUAL:
                break
    may_be_negative = view.columns.min(axis=1) < 0
    return [view.in_variables(tree) for r in found for tree in r.spellings(may_be_negative)]


def _dense_relations(view: View, counter: WorkCounter) -> Iterator[_Relation]:
    """Yield relations among all monomials in the variables that are no mere factor in front."""
    if (model := view.model) is None:
        no_factor = np.zeros(len(view.columns))
        yield from _dependences(view, no_factor, no_factor == 0, counter)
        return
    # A slope of 0 or ½ is often the mean of a bend, and near zeros of y all slopes are rough.
    has_whole_slope = model.is_factor & (model.factor != 0) & (model.factor % 1 == 0)
    bends_least = model.bends.argsort().argsort() < len(model.bends) - _FEW_INSIDE
    choices = {mask.tobytes(): mask for mask in (bends_least, has_whole_slope, model.is_factor)}
    exponents = np.where(model.is_factor, model.factor, model.slopes.round())
    for is_factor in reversed(choices.values()):
        yield from _dependences(view, exponents * is_factor, ~is_factor, counter)


def _dependences(
    view: View, factor: np.ndarray, is_inside: np.ndarray, counter: WorkCounter
) -> Iterator[_Relation]:
    """Yield the first dependence among the monomials m and m*(y/factor)**k, in order of degree."""
    rest = view.target / monomial_values(factor[None], view.columns)[0]
    for exponents, is_below in _terms_to_relate(is_inside, len(rest)):
        monomials = monomial_values(exponents, view.columns)
        for degree in (1, 2):
            design = np.where(is_below[:, None], monomials * rest**degree, monomials)
            counter.charge(work.PHRASE_SCREEN + 0.3 * design.size * len(design))
            if not (dependence := _first_dependence(design)):
                continue
            used, solution, loss = dependence
            if (below := is_below[used]).any() and not below.all():
                above = _Polynomial(exponents[used[~below]] + degree * factor, -solution[~below])
                sides = above, _Polynomial(exponents[used[below]], solution[below])
                numerator, denominator = (_positive(side, view.columns) for side in sides)
                yield _Relation(degree, numerator, denominator, loss)


def _terms_to_relate(is_inside: np.ndarray, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the exponents of a ratio's possible terms, and which of them are its denominator's.

    Few rows allow only a low degree, so a polynomial alone is tried too if it reaches a higher one.
    """

    def monomials(most: int) -> np.ndarray:
        low = all_up_to_degree(int(is_inside.sum()), most)
        exponents = np.zeros((len(low), len(is_inside)))
        exponents[:, is_inside] = low
        return exponents

    most = int(min(_MOST_COLUMNS, 0.7 * rows))
    both, above = monomials(most // 2), monomials(most - 1)
    yield both.repeat(2, axis=0), np.tile([False, True], len(both))
    if most < _MOST_COLUMNS and len(above) > len(both):
        yield np.vstack([above, above[0]]), np.arange(len(above) + 1) == len(above)


def _first_dependence(design: np.ndarray) -> Subset | None:
    """Return a few rows of the design, and the coefficients with which they add up to zero."""
    lengths = normalise_rows(design)
    design /= np.sqrt(np.sum(design**2, axis=0))  # so that no few of the table's rows decide
    lengths *= normalise_rows(design)
    if not lengths.all():
        return None
    if (last := _last_fall(np.abs(np.diag(triangular_factor(design.T))))) is None:
        return None
    kept, solution, loss = significant_terms(design[:last], design[last])
    used = np.append(kept, last)
    return Subset(used, np.append(solution, -1.0) / lengths[used], loss)


def _greedy(view: View, counter: WorkCounter) -> Iterator[_Relation]:
    """Yield a sparse sum of monomials that gives y, y² or a reciprocal, by forward selection."""
    step = max(len(view.target) // _GREEDY_ROWS, 1)
    columns, target = view.columns[:, ::step], view.target[::step]
    table = exponent_table(len(columns), min(_MONOMIALS, len(target) ** 2 // 2))
    values = monomial_values(table, columns)
    table = table[is_defined := np.isfinite(values).all(axis=1)]
    candidates = Candidates.of(values[is_defined], np.empty(0, int))
    trials = [*_trials(view, columns, target)]
    if not trials:
        return
    multipliers, targets = np.array([(trial.weights, trial.target) for trial in trials]).swapaxes(
        0, 1
    )
    preferences = np.exp(-_HANDICAP * monomial_complexities(table))
    most = min(_MOST_PICKS, len(target) // 2)
    picks, losses = forward_selections(candidates, multipliers, targets, most, preferences)
    each_pick = 40_000 + 12 * len(trials) * len(table)
    counter.charge(work.TABLE_CELL * values.size + each_pick * picks.shape[1])
    for trial, picked, left in zip(trials, picks, losses, strict=True):
        falls = _last_fall(np.sqrt(np.append(1.0, left))) is not None
        if falls or left.min(initial=1.0) < NO_RESIDUAL:
            design = monomial_values(table[picked], columns) * trial.weights
            kept, solution, loss = significant_terms(design, trial.target)
            total = _positive(_Polynomial(table[picked[kept]] + trial.centre, solution), columns)
            one = _Polynomial(np.zeros((1, len(columns))), np.ones(1))
            above, below = (total, one) if trial.degree > 0 else (one, total)
            yield _Relation(abs(trial.degree), above, below, loss)


class _Trial(NamedTuple):
    """y**degree over the monomial `centre`, as a target for forward selection."""

    degree: int
    centre: np.ndarray
    weights: np.ndarray
    target: np.ndarray  # weighted


def _trials(view: View, columns: np.ndarray, target: np.ndarray) -> Iterator[_Trial]:
    """Yield each power of y over each likely centre, if that is finite on all rows."""
    for degree in (1, -1, 2, -2):
        centres = _centres(view, degree)
        ratios = target**degree / monomial_values(centres, columns)
        weights = 1 / np.hypot(ratios, _FLOOR * np.median(np.abs(ratios), axis=1, keepdims=True))
        for centre, ratio, own in zip(centres, ratios, weights, strict=True):
            if np.isfinite(ratio * own).all():
                yield _Trial(degree, centre, own, ratio * own)


def _centres(view: View, degree: int) -> np.ndarray:
    """Return exponents near which those of the terms of y**degree may lie."""
    centres = [np.zeros(len(view.columns))]
    if view.model:
        slopes = degree * view.model.slopes
        centres += [degree * view.model.factor, slopes.round(), slopes]
    return np.unique(plain_exponents(np.array(centres), view.columns), axis=0)


def _last_fall(residuals: np.ndarray) -> int | None:
    """Return the last place at which a residual is far below all before it."""
    falls = residuals[1:] < _FALL * np.minimum.accumulate(residuals)[:-1]
    return int(np.flatnonzero(falls)[-1]) + 1 if falls.any() else None


def _positive(polynomial: _Polynomial, columns: np.ndarray) -> _Polynomial:
    """Return it or its negative, whichever is mostly positive and so can stand under a root."""
    values = polynomial.coefficients @ monomial_values(polynomial.exponents, columns)
    scale = np.copysign(np.median(np.abs(values)), np.median(values))
    return polynomial._replace(coefficients=polynomial.coefficients / scale)
