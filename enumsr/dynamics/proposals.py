"""Fillings that are worth a full fit: sums of terms, the search's formulas, and simpler ones."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.dynamics.fitting import SystemFit
from enumsr.dynamics.prior import body_of, degree_of, keys_of_terms, rate_cost, term_cost
from enumsr.dynamics.weak_form import WeakForm
from enumsr.expression.canonical import add, apply, multiply, terms
from enumsr.expression.editing import parts, replace
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, COS, SIN
from enumsr.expression.rewriting.identities import normal_form, without_spare_scales
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.stepwise import backward_elimination, best_subsets
from enumsr.selection.assessment import is_exponent
from enumsr.selection.uncertainty import row_lengths

_MOST_MONOMIALS, _HIGHEST_DEGREE = 60, 4
_MOST_TERMS, _BEAM = 6, 12
_ANGLES = (0.5, 100.0)  # the range of a variable that may be an angle in radians
_NATS_PER_COEFFICIENT = 4.0
_MOST_SIGMAS = 3.5  # by which a coefficient may move to a special value


class Proposal(NamedTuple):
    """A filling, with an estimate of the description length from the weak form."""

    description_length: float
    tree: Node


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


class Proposer:
    """Scores fillings of one hole in the weak form. `is_allowed` is the grammar's verdict."""

    def __init__(
        self, form: WeakForm, others: Sequence[Node], is_allowed: Callable[[Node], bool]
    ) -> None:
        self._form, self._is_allowed, self._others = form, is_allowed, others
        self._elsewhere = keys_of_terms(others)
        self._sample = form.points[:, :: 1 + form.points.shape[1] // 64]

    def _scored(self, tree: Node, squares: float) -> Proposal:
        misfit = 0.5 * self._form.rows * math.log(max(squares, 1e-3 * self._form.rows))
        cost = rate_cost(tree, self._sample, self._elsewhere)
        return Proposal(misfit + cost + _NATS_PER_COEFFICIENT * tree.unknowns, tree)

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
            term_cost(body, self._sample, self._elsewhere)
            + _NATS_PER_COEFFICIENT * (1 + body.unknowns)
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
