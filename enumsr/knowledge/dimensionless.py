"""A search in dimensionless groups: by Buckingham's theorem, in fewer variables."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from enumsr.expression.canonical import invert, monomial, multiply
from enumsr.expression.dimensions import Dimensions
from enumsr.expression.editing import with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import ONE, Node, coefficient, variable
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.weighted import norm
from enumsr.grammar.membership import membership
from enumsr.grammar.prior import structure_cost
from enumsr.grammar.productions import Grammar
from enumsr.grammar.shapes import shapes_of
from enumsr.runtime.jobs import Workers
from enumsr.search.loop import Outcome, Plan, Search
from enumsr.search.seeds.symmetries import Reduction
from enumsr.search.tuning import FINE

_MOST_COLUMNS, _MOST_IN_GROUP = 14, 5
_ROWS = 512
_ODDS_OF_SOUND = 0.2  # that a law needs no constant with dimensions, where that is possible
_COSTS = (1.0, 12.0)  # the least and the most nats for the first such constant


def _solutions(
    columns: np.ndarray, wanted: np.ndarray, among: range | list[int]
) -> Iterator[np.ndarray]:
    """Yield the exponents of independent columns whose product has the wanted dimension."""
    for count in range(min(np.linalg.matrix_rank(columns), _MOST_IN_GROUP) + 1):
        for chosen in map(list, itertools.combinations(among, count)):
            some, _, rank, _ = np.linalg.lstsq(columns[chosen].T, wanted)
            exponents = np.zeros(len(columns))
            exponents[chosen] = [Fraction(value).limit_denominator(12) for value in some]
            if rank == count == np.count_nonzero(exponents) and np.allclose(
                exponents @ columns, wanted
            ):
                yield exponents


def _product(exponents: np.ndarray) -> Node:
    return monomial((variable(column), power) for column, power in enumerate(exponents.tolist()))


def sound_products(dimensions: Dimensions) -> list[Node]:
    """Return the products of powers that have the target's dimension, the likeliest first."""
    count = len(dimensions.columns)
    if count > _MOST_COLUMNS or not dimensions.columns.size:
        return []
    solutions = _solutions(dimensions.columns, dimensions.target, range(count))
    products = [multiply(_product(exponents), coefficient(1.0)) for exponents in solutions]
    return sorted(products, key=lambda product: structure_cost(product, count))


def with_prior_odds(dimensions: Dimensions, simplest: Node) -> Dimensions:
    """Return the dimensions with the cost by which sound formulas get a fixed share of the prior.

    The less probable the `simplest` of them is by its structure alone, the more they all gain.
    """
    nats = structure_cost(simplest, len(dimensions.columns)) + math.log(_ODDS_OF_SOUND)
    return dimensions._replace(first_cost=float(np.clip(nats, *_COSTS)))


def reduction_of(dimensions: Dimensions, rows: Observations) -> Reduction | None:
    """Return the simplest groups, or None if the units allow no fewer variables."""
    columns = dimensions.columns
    rank = np.linalg.matrix_rank(dimensions.columns) if dimensions.columns.size else 0
    if not 0 < rank < len(columns) <= _MOST_COLUMNS:
        return None

    def is_usable(exponents: np.ndarray, divides: bool = False) -> bool:
        values = evaluate(_product(exponents), rows.columns)
        return bool(np.isfinite(values).all() and (values.all() or not divides))

    candidates = []
    for column, unit in enumerate(np.eye(len(columns))):
        for others in _solutions(columns, columns[column], range(column)):
            exponents = unit - others
            whole = exponents * math.lcm(
                *[Fraction(e).limit_denominator(12).denominator for e in exponents]
            )
            candidates += [*filter(is_usable, [whole.round(), -whole.round()])][:1]
    groups: list[np.ndarray] = []
    for exponents in sorted(candidates, key=lambda e: (np.count_nonzero(e), np.abs(e).sum())):
        if np.linalg.matrix_rank([*groups, exponents]) > len(groups):
            groups.append(exponents)
    scales = [
        e for e in _solutions(columns, dimensions.target, range(len(columns))) if is_usable(e, True)
    ]
    if not scales or len(groups) < len(columns) - rank:
        return None
    sample = rows.thinned(_ROWS)

    def scatter(exponents: np.ndarray) -> float:
        """Return how much of the target is left to explain, with a cost for any root."""
        ratios = np.abs(sample.target / evaluate(_product(exponents), sample.columns))
        return float(np.log(ratios[ratios > 0]).std() + 0.5 * (exponents % 1).any())

    scale = _product(min(scales, key=scatter))
    reduced = sample.target / evaluate(scale, sample.columns)

    def upright(exponents: np.ndarray) -> Node:
        """Return a group or its inverse: that along which the target runs straighter."""
        signs = (1, -1) if np.count_nonzero(exponents) > 1 and is_usable(-exponents) else (1,)
        ways = [_product(sign * exponents) for sign in signs]
        slopes = [np.corrcoef(evaluate(way, sample.columns), reduced)[0, 1] for way in ways]
        return ways[int(np.abs(np.nan_to_num(slopes)).argmax())]

    return Reduction(scale, [*map(upright, groups)])


def _seeds(groups: int, grammar: Grammar) -> list[Node]:
    """Return the shapes of a lone group and of its inverse, times their powers.

    The factor in front of a reduction is known only up to such a power.
    """
    ways = [variable(0), invert(variable(0))] if groups == 1 else []
    shapes = [shape for shape in shapes_of(grammar, FINE.shapes) if shape.unknowns]
    seeds = [
        multiply(with_variables(shape, [argument]), front, coefficient())
        for shape, argument, front in itertools.product(shapes, ways, [ONE, *ways])
    ]
    return list(filter(None, map(membership(grammar).admit, seeds)))


class ReducedSearch(Search):
    """A search in the groups, whose formulas are given in the columns."""

    share = 3.0  # most laws are dimensionally sound

    def __init__(
        self, reduction: Reduction, rows: Observations, plan: Plan, workers: Workers
    ) -> None:
        self._reduction, self._likelihood = reduction, plan.likelihoods[0]
        scale = evaluate(reduction.factor, rows.columns)
        # Dividing the target changes its noise, which tiny error bars carry over as weights.
        spread = self._likelihood.spread(rows, rows.target) / np.abs(scale)
        target = rows.target / scale
        sigma = spread * (1e-12 * norm(target) / norm(spread))
        groups = np.array([evaluate(group, rows.columns) for group in reduction.groups])
        plain = replace(
            plan,
            likelihoods=[Gaussian()],
            seeds=_seeds(len(groups), plan.grammar),
            sets_outliers_aside=False,
            constraints=None,
        )
        super().__init__(Observations(groups, target, rows.weights, sigma), plain, workers)

    def _restored(self, tree: Node) -> Node:
        return self._reduction.restored(tree)[-1]

    @property
    def best(self) -> Node | None:
        """The best formula so far."""
        return (tree := super().best) and self._restored(tree)

    def outcome(self, most: int | None = None) -> Outcome:
        """Return the archive's formulas."""
        ranked, front, exact, _ = super().outcome(most)
        restored = self._restored
        return Outcome([*map(restored, ranked)], [*map(restored, front)], exact, self._likelihood)
