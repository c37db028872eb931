"""Seeds for a joint density, from searches on its marginals and on conditional slices."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from enumsr.density.sample import Sample, standardised
from enumsr.density.seeds import exp, plus, squared, times
from enumsr.expression.canonical import add, multiply, split_scale, terms
from enumsr.expression.editing import parts, replace, scale_terms, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.tree import MINUS_ONE, ONE, Node, coefficient, variable
from enumsr.selection.assessment import is_exponent

_SLICE_SHARE = 0.12
_REGRESSION_ROWS = 20_000
_MOST_DEGREE = 3


def slices(sample: Sample, axis: int) -> Iterator[Sample]:
    """The rows whose other variables lie near their lower, and near their upper, quartiles."""
    others = np.delete(standardised(sample.points), axis, axis=0)
    for quantile in (0.25, 0.75):
        centre = np.quantile(others, quantile, axis=1, keepdims=True)
        distances = np.abs(others - centre).max(axis=0)
        yield sample.take(distances <= np.quantile(distances, _SLICE_SHARE))


def along(tree: Node, axis: int) -> Node:
    return with_variables(tree, [variable(axis)])


def _bodies(tree: Node) -> list[Node]:
    return [multiply(*split_scale(term)[1]) for term in terms(tree)]


def from_marginals(marginals: Sequence[Node]) -> Iterator[Node]:
    """Their product, their sum, and every product of their terms."""
    yield multiply(*marginals, coefficient(1.0))
    yield add(*marginals, coefficient(0.0))
    bodies = [[*_bodies(marginal), ONE] for marginal in marginals]
    if math.prod(map(len, bodies)) <= 30:
        products = [multiply(*chosen) for chosen in itertools.product(*bodies)]
        yield add(
            *[
                times(1, product)
                for product in {product.key: product for product in products}.values()
            ]
        )


def from_slice(conditional: Node, axis: int, marginals: Sequence[Node]) -> Iterator[Node]:
    """A slice in place of its marginal; and with its coefficients drifting with the others."""
    others = [at for at in range(len(marginals)) if at != axis]
    rest = multiply(*[marginals[at] for at in others], coefficient(1.0))
    yield from itertools.islice(from_marginals([conditional, *[marginals[at] for at in others]]), 2)
    drift = add(*[times(0, variable(at)) for at in others])
    for path, node in parts(conditional):
        if node.op == COEFFICIENT and not is_exponent(conditional, path):
            yield multiply(replace(conditional, path, add(node, drift)), rest)


def _regression(target: np.ndarray, axes: Sequence[int], points: np.ndarray) -> Node:
    """A sparse polynomial for the mean of `target`, a monomial at a time while BIC improves."""
    monomials = [
        multiply(*map(variable, chosen))
        for degree in range(1, (_MOST_DEGREE if len(axes) < 4 else 2) + 1)
        for chosen in itertools.combinations_with_replacement(axes, degree)
    ]
    values = np.array([evaluate(monomial, points) for monomial in (ONE, *monomials)])
    lengths = np.abs(values).max(axis=1)
    values /= lengths[:, None]
    chosen, open_ones, residual = (
        [0],
        values - values.mean(axis=1, keepdims=True),
        target - target.mean(),
    )
    for _ in monomials:
        gains = (open_ones @ residual) ** 2 / (np.sum(open_ones**2, axis=1) + 1e-12)
        best = int(np.argmax(np.nan_to_num(gains)))
        if not gains[best] * len(target) > 2 * math.log(len(target)) * (residual @ residual):
            break
        chosen.append(best)
        direction = open_ones[best] / np.linalg.norm(open_ones[best])
        residual = residual - direction * (direction @ residual)
        open_ones = open_ones - np.outer(open_ones @ direction, direction)
    slopes = np.linalg.lstsq(values[chosen].T, target)[0] / lengths[chosen]
    return plus(add(*map(times, slopes[1:], [monomials[at - 1] for at in chosen[1:]])), slopes[0])


def polynomial_trends(points: np.ndarray, order: Sequence[int]) -> list[Node]:
    """The mean of each variable but the first, given those before it."""
    points = points[:, :_REGRESSION_ROWS]
    return [_regression(points[axis], order[:at], points) for at, axis in enumerate(order) if at]


def normal_conditionals(points: np.ndarray, order: Sequence[int], trends: list[Node]) -> list[Node]:
    """Each variable but the first as a normal around its trend: of fixed, and of drifting width."""
    steady, drifting = [], []
    for at, trend in enumerate(trends, 1):
        given = list(order[:at])
        deviation = add(variable(order[at]), scale_terms(trend, MINUS_ONE))
        squares = evaluate(deviation, points) ** 2
        if not np.isfinite(squares).all():
            return []
        steady.append(times(-0.5 / squares.mean(), squared(deviation)))
        design = np.vstack([points[given], np.ones(len(squares))]).T
        units = np.abs(design).max(axis=0)
        slopes = (np.linalg.lstsq(design / units, np.log(squares + 1e-300))[0] / units)[:-1]
        log_precision = add(*map(times, -slopes, map(variable, given)))
        level = np.mean(squares * np.exp(evaluate(log_precision, points)))
        drifting.append(times(-0.5 / level, squared(deviation), exp(log_precision)))
        drifting += map(times, -slopes / 2, map(variable, given))
    return [exp(*steady), exp(*drifting)]
