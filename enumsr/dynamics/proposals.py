"""Fillings that are worth a full fit: sums of terms, the search's formulas, and simpler ones."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.dynamics.fitting import SystemFit
from enumsr.dynamics.prior import body_of, degree_of, keys_of_terms, rate_cost, term_cost
from enumsr.dynamics.weak_form import WeakForm
from enumsr.expression.canonical import add, apply, is_polynomial, multiply, terms
from enumsr.expression.editing import parts, replace, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, COS, SIN
from enumsr.expression.rewriting.identities import normal_form, without_spare_scales
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.evidence import occam_cost
from enumsr.fitting.fits import Fit, fit_trees
from enumsr.fitting.kernels.least_squares import Effort
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.stepwise import backward_elimination, best_subsets
from enumsr.fitting.weighted import norm
from enumsr.grammar.productions import Grammar
from enumsr.grammar.shapes import shapes_of
from enumsr.search.scoring import quick_score
from enumsr.selection.assessment import is_exponent
from enumsr.selection.uncertainty import row_lengths

_MOST_MONOMIALS, _HIGHEST_DEGREE = 60, 4
_MOST_TERMS, _BEAM = 6, 12
_ANGLES = (0.5, 100.0)  # the range of a variable that may be an angle in radians
_SHAPES, _MOST_SHAPED = 40, 400
_EFFORT = Effort(passes=25, tolerance=1e-5, starts=30, descents=3)
_TYPICAL_COEFFICIENTS = 3
_MOST_SIGMAS = 3.5  # by which a coefficient may move to a special value


class Proposal(NamedTuple):
    """A filling, with an estimate of the description length from the weak form."""

    description_length: float
    tree: Node
    squares: float


def plain(tree: Node, points: np.ndarray) -> Node:
    """Return the same function without spare coefficients."""
    return without_spare_scales(normal_form(tree, points), points)


def common_terms(points: np.ndarray) -> list[Node]:
    """Return the low monomials, and the waves of what may be angles. The last row is the time."""
    variables, bodies = [*map(variable, range(len(points) - 1))], list[Node]()
    for degree in range(_HIGHEST_DEGREE + 1):
        products = itertools.combinations_with_replacement(variables, degree)
        new = [multiply(*factors) for factors in products]
        bodies += new if degree <= 2 or len(bodies + new) <= _MOST_MONOMIALS else []
    angles = [x for x in variables if _ANGLES[0] < np.ptp(points[x.index]) < _ANGLES[1]]
    waves = [apply(wave, x) for x in angles[:3] for wave in (SIN, COS)]
    pairs = [multiply(*pair) for pair in itertools.combinations(waves, 2)]
    return [*bodies, *waves, *pairs, variable(len(variables))]


def polynomials_with_a_shape(table: Observations, grammar: Grammar, max_size: int) -> list[Fit]:
    """Return fits of a low polynomial plus one of the grammar's shapes of a variable, best first.

    The shape may have another variable as a factor. With few of its terms, no such sum fits well,
    so a search that adds one term at a time is slow to reach it.
    """
    variables = [*map(variable, range(len(table.columns)))]
    pairs = itertools.combinations_with_replacement(variables * (len(variables) <= 2), 2)
    bodies = [ONE, *variables, *itertools.starmap(multiply, pairs)]
    polynomial = add(*[multiply(body, coefficient()) for body in bodies])
    shapes = [s for s in shapes_of(grammar, _SHAPES) if s.unknowns and not is_polynomial(s)]
    arguments = variables + [multiply(x, x) for x in variables * (len(variables) == 1)]
    trees = [
        add(polynomial, multiply(with_variables(shape, [argument]), factor, coefficient()))
        for factor, shape, argument in itertools.product([ONE, *variables], shapes, arguments)
    ]
    trees = [tree for tree in trees[:_MOST_SHAPED] if tree.size <= max_size]
    fits = fit_trees(trees, Gaussian().rough_rows(table), _EFFORT)
    fits = [fit for fit in fits if fit.loss < math.inf]
    return sorted(fits, key=lambda fit: quick_score(fit, table.rows))


class Proposer:
    """Scores fillings of one hole in the weak form. `is_allowed` is the grammar's verdict."""

    def __init__(
        self, form: WeakForm, others: Sequence[Node], is_allowed: Callable[[Node], bool]
    ) -> None:
        self._form, self._is_allowed, self._others = form, is_allowed, others
        self._elsewhere = keys_of_terms(others)
        self._price = occam_cost(norm(form.target), _TYPICAL_COEFFICIENTS) / _TYPICAL_COEFFICIENTS
        self._sample = form.points[:, :: 1 + form.points.shape[1] // 64]

    def _scored(self, tree: Node, squares: float) -> Proposal:
        misfit = 0.5 * self._form.rows * math.log(max(squares, self._form.least_squares))
        cost = rate_cost(tree, self._sample, self._elsewhere)
        return Proposal(misfit + cost + self._price * tree.unknowns, tree, squares)

    def refitted(self, trees: Sequence[Node]) -> list[Proposal]:
        """Return those that are defined, with better coefficients."""
        fits = map(self._form.fit, trees)
        return [self._scored(tree, squares) for tree, squares in fits if squares < math.inf]

    def sums(self, sources: Sequence[Node]) -> list[Proposal]:
        """Return the best sums of common terms, and of those of the sources and the other rates."""
        borrowed = [body_of(term) for tree in (*sources, *self._others) for term in terms(tree)]
        bodies = [*common_terms(self._form.points), *[b for b in borrowed if degree_of(b) is None]]
        bodies = [*{body.key: body for body in reversed(bodies)}.values()]
        values = np.array([evaluate(body, self._form.points) for body in bodies])
        bodies = [*itertools.compress(bodies, is_finite := np.isfinite(values).all(axis=1))]
        nats = [
            term_cost(body, self._sample, self._elsewhere) + self._price * (1 + body.unknowns)
            for body in bodies
        ]
        form, found, effects = self._form, [], self._form(values[is_finite])
        prices = 2 * np.array(nats) / form.rows
        subsets = [*best_subsets(effects, form.target, prices, _MOST_TERMS, _BEAM)]
        # Terms that nearly cancel, as in a stiff rate, help only together. Elimination finds those.
        degrees = np.array([degree_of(body) for body in bodies], float)
        for low in (np.flatnonzero(degrees <= highest) for highest in (2, 3)):
            ever_fewer = backward_elimination(effects[low], form.target)
            subsets += [
                s._replace(kept=low[s.kept]) for s in ever_fewer if len(s.kept) <= _MOST_TERMS
            ]
        for kept, factors, loss in {frozenset(s.kept.tolist()): s for s in subsets}.values():
            tree = add(*map(multiply, [bodies[k] for k in kept], map(coefficient, factors)))
            if self._is_allowed(tree):
                found.append(self._scored(tree, loss * float(form.target @ form.target)))
        return found


def simpler(fit: SystemFit, hole: int) -> Iterator[Node]:
    """Yield a filling with one coefficient fixed at a value that its error allows."""
    point = fit.point
    tree, points = point.system.fillings[hole], point.path.points
    errors = row_lengths(point.linear.covariance_factor)[point.system.places(hole)]
    is_free = ~point.linear.determined[point.system.places(hole)]
    nodes = dict(parts(tree))
    places = [(path, node.value) for path, node in nodes.items() if node.op == COEFFICIENT]
    for (path, value), error, free in zip(places, errors, is_free, strict=True):
        targets = {0.0}
        if is_exponent(tree, path):
            targets |= {float(round(value)), round(2 * value) / 2}
        elif free or any(nodes[path[:depth]].op in (SIN, COS) for depth in range(len(path))):
            targets.add(math.copysign(1, value))  # an angle is likely to be in radians
        for target in sorted(targets):
            if free or abs(value - target) < _MOST_SIGMAS * error:
                yield plain(replace(tree, path, number(target)), points)
