"""Seeds for precise rows: y or y² as a ratio of sparse polynomials, in variables or their waves.

Once the last term of such a relation joins a linear regression, the residual falls by orders of
magnitude, which no mere approximation does. Nothing is proposed without that fall. Every row counts
by its relative error, so a target over many decades is no harder than any other.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import multiply, power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import VARIABLE
from enumsr.expression.tree import HALF, ONE, Node, coefficient, number, variable
from enumsr.fitting.fits import triangular_factor
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.screening import Candidates
from enumsr.fitting.stepwise import forward_selections, significant_terms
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
from enumsr.search.seeds.factoring import LogModel, log_model, terms_of_log_model
from enumsr.search.seeds.substitutions import substitutions
from enumsr.search.seeds.symmetries import MOST_VARIABLES, Reduction
from enumsr.search.seeds.target import Target

_ROWS, _GREEDY_ROWS = 256, 64
_FALL = 1e-3  # of the residual's norm, at one term
_MONOMIALS, _MOST_PICKS, _HANDICAP = 1700, 24, 0.15  # of forward selection
_MOST_COLUMNS = 145  # of a regression on all monomials
_MOST_TERMS = 12
_EXACT = 1e-22  # a loss
_SUBSTITUTIONS, _MOST_MISFIT = 8, 3.0  # how many are tried; times that without them


class _Polynomial(NamedTuple):
    exponents: np.ndarray  # (terms, variables)
    coefficients: np.ndarray


class _Relation(NamedTuple):
    """y**degree = above/below."""

    degree: int
    above: _Polynomial
    below: _Polynomial
    loss: float

    def spellings(self, is_signed: np.ndarray) -> Iterator[Node]:
        """Yield y as a monomial times roots of the two and, if it can be, with one sum."""
        front, roots = np.zeros(len(is_signed)), []
        for sign, (exponents, coefficients) in ((1, self.above), (-1, self.below)):
            common = exponents.min(axis=0) / self.degree
            common = np.where(is_signed, np.floor(common), common)  # a root would lose the sign
            front += sign * common
            if len(exponents) > 1:
                inside = polynomial_tree(exponents - self.degree * common, coefficients)
                roots.append(power(inside, number(sign / self.degree)))
        yield multiply(monomial_tree(front), *roots, coefficient(1.0))
        if len(self.below.exponents) == 1:
            exponents = self.above.exponents - self.below.exponents
            total = polynomial_tree(exponents, self.above.coefficients)
            yield total if self.degree == 1 else multiply(power(total, HALF), coefficient(1.0))


class _View(NamedTuple):
    """The rows in other variables."""

    groups: list[Node]
    columns: np.ndarray
    model: LogModel | None

    @property
    def misfit(self) -> float:
        return self.model.misfit if self.model else math.inf


def relations(target: Target) -> Iterator[list[Node]]:
    """Yield the relations among the variables, and then under the likeliest substitutions."""
    context = target.context
    problem, counter = context.problem, context.counter
    if problem.noisy or context.variables > MOST_VARIABLES:
        return
    rows = np.flatnonzero(problem.more_rows.weights * problem.more_rows.target)
    rows = rows[:: max(len(rows) // _ROWS, 1)]
    columns, values = problem.more_rows.columns[:, rows], problem.more_rows.target[rows]
    if len(rows) < _MOST_TERMS:
        return
    values = values / np.median(np.abs(values))
    known: dict[tuple[bytes, tuple[float, ...]], np.ndarray] = {}

    def view_of(groups: list[Node]) -> _View:
        for group in groups:
            if (group.key, group.scalars) not in known:
                known[group.key, group.scalars] = evaluate(group, columns)
        new = np.array([known[group.key, group.scalars] for group in groups])
        counter.charge(3 * work.CHILD + 0.3 * len(rows) * terms_of_log_model(len(new)) ** 2)
        return _View(groups, new, log_model(new, values))

    def ranked(view: _View) -> list[_View]:
        assert view.model and problem.units is not None
        is_open = ~view.model.is_factor | (view.model.factor == 0)
        among = [g.index for g in itertools.compress(view.groups, is_open) if g.op == VARIABLE]
        views = map(view_of, substitutions(view.groups, among, columns, problem.units))
        limit = _MOST_MISFIT * view.misfit
        return sorted([v for v in views if v.misfit < limit], key=lambda v: v.misfit)

    plain = view_of([*map(variable, range(context.variables))])
    yield _seeds(plain, values, counter)
    if plain.model and problem.units is not None:
        views = ranked(plain)
        yield _seeds(views[0], values, counter) if views else []
        further = ranked(views[0])[:2] if views else []
        for view in [*views[1:4], *further, *views[4:_SUBSTITUTIONS]]:
            yield _seeds(view, values, counter)


def _seeds(view: _View, target: np.ndarray, counter: WorkCounter) -> list[Node]:
    """Return the spellings of the shortest relation in one set of variables, if there is any."""
    found = []
    for relation in itertools.chain(
        _dense_relations(view, target, counter), _greedy(view, target, counter)
    ):
        if len(relation.above.exponents) + len(relation.below.exponents) <= _MOST_TERMS:
            found.append(relation)
            if relation.loss < _EXACT:
                break
    reduction, is_signed = Reduction(ONE, view.groups), view.columns.min(axis=1) < 0
    return [reduction.in_variables(tree) for r in found for tree in r.spellings(is_signed)]


def _dense_relations(view: _View, target: np.ndarray, counter: WorkCounter) -> Iterator[_Relation]:
    """Yield relations among all monomials in the variables that are no mere factor in front."""
    factor, choices = np.zeros(len(view.columns)), [np.zeros(len(view.columns), bool)]
    if view.model:  # a slope of 0 or ½ is often the mean of a bend
        factor, is_factor = view.model.factor, view.model.is_factor
        choices = [is_factor, is_factor & (factor != 0) & (factor % 1 == 0)]
    for is_factor in np.unique(choices, axis=0)[::-1]:
        yield from _dependences(view, target, factor * is_factor, ~is_factor, counter)


def _dependences(
    view: _View, target: np.ndarray, factor: np.ndarray, is_inside: np.ndarray, counter: WorkCounter
) -> Iterator[_Relation]:
    """Yield the first dependence among the monomials m and m*(y/factor)**k, in order of degree."""
    variables, inside = len(view.columns), np.flatnonzero(is_inside)
    most = int(min(_MOST_COLUMNS, 0.7 * len(target))) // 2
    low = all_up_to_degree(len(inside), most)
    exponents = np.zeros((len(low), variables))
    exponents[:, inside] = low
    monomials = monomial_values(exponents, view.columns)
    rest = target / monomial_values(factor[None], view.columns)[0]
    for degree in (1, 2):
        pairs = np.stack([monomials, monomials * rest**degree], axis=1)
        design = pairs.reshape(-1, len(target))
        lengths = normalise_rows(design)
        design /= np.sqrt(np.sum(design**2, axis=0))  # so that no few rows decide
        lengths *= normalise_rows(design)
        counter.charge(work.PHRASE_SCREEN + 0.3 * design.size * len(design))
        if not lengths.all():
            return
        if (last := _last_fall(np.abs(np.diag(triangular_factor(design.T))))) is None:
            continue
        kept, solution, loss = significant_terms(design[:last], design[last])
        used = np.append(kept, last)
        terms = _Polynomial(exponents[used // 2], np.append(solution, -1.0) / lengths[used])
        if (is_below := used % 2 == 1).any() and not is_below.all():
            above = terms.exponents[~is_below] + degree * factor, -terms.coefficients[~is_below]
            below = terms.exponents[is_below], terms.coefficients[is_below]
            sides = [_Polynomial(*side) for side in (above, below)]
            yield _Relation(degree, *[_positive(side, view.columns) for side in sides], loss)


def _greedy(view: _View, target: np.ndarray, counter: WorkCounter) -> Iterator[_Relation]:
    """Yield a sparse sum of monomials that gives y, y² or a reciprocal, by forward selection."""
    step = max(len(target) // _GREEDY_ROWS, 1)
    columns, target = view.columns[:, ::step], target[::step]
    table = exponent_table(len(columns), _MONOMIALS)
    values = monomial_values(table, columns)
    table = table[is_defined := np.isfinite(values).all(axis=1)]
    candidates = Candidates.of(values[is_defined], np.empty(0, int))
    # The terms' exponents lie around the target's own.
    trials = [(k, centre) for k in (1, -1, 2, -2) for centre in _centres(view, k)]
    powers, centres = np.array([k for k, _ in trials]), np.array([c for _, c in trials])
    multipliers = monomial_values(centres, columns) / target ** powers[:, None]
    most = min(_MOST_PICKS, len(target) // 2)
    preferences = np.exp(-_HANDICAP * monomial_complexities(table))
    picks, losses = forward_selections(
        candidates, multipliers, np.ones_like(multipliers), most, preferences
    )
    counter.charge(
        work.TABLE_CELL * values.size + picks.shape[1] * (40_000 + 12 * len(trials) * len(table))
    )
    for (k, centre), picked, left, multiplier in zip(
        trials, picks, losses, multipliers, strict=True
    ):
        if _last_fall(np.sqrt(np.append(1.0, left))) or left.min(initial=1.0) < _EXACT:
            design = monomial_values(exponents := table[picked], columns) * multiplier
            kept, solution, loss = significant_terms(design, np.ones(len(target)))
            total = _positive(_Polynomial(exponents[kept] + centre, solution), columns)
            one = _Polynomial(np.zeros((1, len(columns))), np.ones(1))
            yield _Relation(abs(k), *((total, one) if k > 0 else (one, total)), loss)


def _centres(view: _View, degree: int) -> np.ndarray:
    """Return exponents near which those of the terms of y**degree may lie."""
    centres = [np.zeros(len(view.columns))]
    if view.model:
        slopes = degree * view.model.slopes
        centres += [degree * view.model.factor, slopes.round(), (2 * slopes).round() / 2]
    is_signed = view.columns.min(axis=1) < 0
    return np.unique(np.where(is_signed, np.round(centres), centres), axis=0)


def _last_fall(residuals: np.ndarray) -> int | None:
    """Return the last place at which a residual is far below all before it."""
    falls = residuals[1:] < _FALL * np.minimum.accumulate(residuals)[:-1]
    return int(np.flatnonzero(falls)[-1]) + 1 if falls.any() else None


def _positive(polynomial: _Polynomial, columns: np.ndarray) -> _Polynomial:
    """Return it or its negative, whichever is mostly positive and so can stand under a root."""
    values = polynomial.coefficients @ monomial_values(polynomial.exponents, columns)
    scale = np.copysign(np.median(np.abs(values)), np.median(values))
    return polynomial._replace(coefficients=polynomial.coefficients / scale)
