"""Formulas to start from: familiar shapes, with coefficients from the samples' moments.

Each source of seeds has a name in the table at the end, and `benchmarks/density_ablation.py`
measures what each gains. In one variable, the named families are seeds too.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product

import numpy as np
from msgspec.structs import replace

from enumsr.density.normals import growing_normals, normals_on_line
from enumsr.density.sample import robust_scale
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import add, apply, invert, multiply, negate, power, terms
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import EXP
from enumsr.expression.tree import HALF, ONE, Node, coefficient, number, variable

_MOST_COMPONENTS, _MIXTURE_ROWS, _MIXTURE_TOLERANCE = 8, 5000, 5e-4
_MOST_FOR_RATIOS = 3  # variables
_X = variable(0)


def times(value: float, *parts: Node) -> Node:
    """Return the product of the parts and a coefficient that starts at `value`."""
    return multiply(coefficient(value), *parts)


def plus(part: Node, value: float) -> Node:
    """Return the sum of the part and a coefficient that starts at `value`."""
    return add(part, coefficient(value))


def squared(part: Node) -> Node:
    """Return the part to the fixed power of 2."""
    return power(part, number(2))


def exp(*summands: Node) -> Node:
    """Return the exponential of the sum."""
    return apply(EXP, add(*summands))


def _raised(part: Node, value: float) -> Node:
    return power(part, coefficient(value))


def _bell(tree: Node, mean: float, variance: float) -> Node:
    return exp(times(-0.5 / variance, squared(plus(tree, -mean))))


def _distance(axis: Node, bound: float, side: int) -> Node:
    """Return the distance from a lower bound (side 1) or an upper one (side -1)."""
    return add(multiply(number(side), axis), number(-side * bound))


def _mahalanobis(mean: np.ndarray, covariance: np.ndarray) -> Node:
    """Return the squared Mahalanobis distance, as squares in which each coefficient stands once."""
    axes, scales = [*map(variable, range(len(mean)))], np.sqrt(np.diag(covariance))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance / np.outer(scales, scales))) / scales
    squares = []
    for axis, row in enumerate(whitening):
        slopes = row / row[axis]
        line = add(axes[axis], *map(times, slopes[:axis], axes))
        squares.append(times(row[axis] ** 2, squared(plus(line, -slopes @ mean))))
    return add(*squares)


def _sums_of_normals(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Yield sums of ever more normals, until two in a row have not improved the BIC."""
    points, scores = points[:, :_MIXTURE_ROWS], []
    most = np.clip(points.shape[1] // (12 * len(points)), 1, _MOST_COMPONENTS)
    for weights, means, covariances, bic in islice(
        growing_normals(points, _MIXTURE_TOLERANCE), most
    ):
        bells = [exp(scale_terms(d, number(-0.5))) for d in map(_mahalanobis, means, covariances)]
        log_heights = np.log(weights) - np.linalg.slogdet(covariances)[1] / 2
        yield add(*map(times, np.exp(log_heights - log_heights.max()), bells))
        scores.append(bic)
        if min(scores[:-2], default=math.inf) <= min(scores):
            break


def _peaks_on_backgrounds(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Yield the bump that stands out most, as a normal or a resonance, on each plain background."""
    if len(points) > 1:
        return
    values, low, high = points[0, :_MIXTURE_ROWS], support.low[0], support.high[0]
    *_, normals = islice(normals_on_line(values), int(np.clip(len(values) // 50, 2, 5)))
    means, widths = normals.means[:, 0], np.sqrt(normals.covariances[:, 0, 0])
    heights = normals.weights / widths * np.exp(-0.5 * ((means[:, None] - means) / widths) ** 2)
    heights /= math.sqrt(2 * math.pi)  # of each normal, at each mean
    inside = (low < means - 2 * widths) & (means + 2 * widths < high)
    peak = np.argmax(inside * np.diag(heights) / heights.sum(axis=1) * normals.weights / widths)
    rest = values[abs(values - means[peak]) > widths[peak]]
    square = times(0.5 / widths[peak] ** 2, squared(plus(_X, -means[peak])))
    backgrounds = [ONE, plus(times(0, _X), 1)] if math.isfinite(high - low) else []
    if math.isfinite(low) and len(rest):
        backgrounds.append(exp(times(-1 / (rest.mean() - low), _X)))
        backgrounds += [_raised(_X, -1 - 1 / np.log(rest / low).mean())] if low > 0 else []
    grid = np.linspace(values.min(), values.max(), 1000)
    for background in backgrounds:
        level = (1 - normals.weights[peak]) / np.trapezoid(evaluate(background, grid[None]), grid)
        for bump in (exp(negate(square)), invert(plus(square, 1))):
            yield add(scale_terms(background, coefficient(level)), times(heights[peak, peak], bump))


def _edge_powers(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Yield a power of the distance to each edge, as in the beta and Dirichlet densities."""
    lower, upper = [
        [_distance(variable(axis), b, side) for axis, b in enumerate(bounds) if math.isfinite(b)]
        for side, bounds in ((1, support.low.tolist()), (-1, support.high.tolist()))
    ]
    box, conditions = lower + upper, list(support.conditions)
    for edges in filter(None, [box, conditions, conditions and lower + conditions]):
        yield multiply(*[_raised(edge, 0.5) for edge in edges])
        fitted = [
            edge if edge in box and len(box) > 2 else _with_fitted_place(edge) for edge in edges
        ]
        yield multiply(*[_raised(edge, 1.5) for edge in fitted])


def _ratios(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Yield a quadratic, alone and over powers of a linear form, as phase space often gives."""
    if len(points) > _MOST_FOR_RATIOS or not (
        support.conditions or np.isfinite(support.high - support.low).all()
    ):
        return
    axes, (_, spreads) = np.array([*map(variable, range(len(points)))]), robust_scale(points)
    rows, columns = np.triu_indices(len(points))

    def expanded_square(slopes: np.ndarray, constant: float) -> Node:
        products = np.outer(slopes, slopes)[rows, columns] * np.where(rows == columns, 1, 2)
        summands = [
            *map(times, 2 * constant * slopes, axes),
            *map(times, products, axes[rows], axes[columns]),
        ]
        return plus(add(*summands), constant**2)

    yield expanded_square(np.zeros(len(points)), 1.0)
    # Each ratio starts flat, with a divisor that vanishes two spreads beyond the samples.
    for axis, side in product(range(len(points)), (1, -1)):
        slopes = side * (np.arange(len(points)) == axis) / spreads
        constant = 2 - (slopes @ points).min()
        divisor = plus(add(*map(times, slopes, axes)), constant)
        yield multiply(expanded_square(slopes, constant), power(divisor, number(-2)))


def _with_fitted_place(edge: Node) -> Node:
    first, *others = terms(edge)
    return add(first, *[times(1, term) for term in others])


def _elliptical(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Yield Student's t and a ring, as functions of the Mahalanobis distance."""
    if len(points) > 1:
        middle, spread = robust_scale(points)
        clipped = np.clip(points.T, middle - 4 * spread, middle + 4 * spread)
        square = _mahalanobis(clipped.mean(axis=0), np.cov(clipped.T))
        radii = np.sqrt(evaluate(square, points))
        yield _raised(add(scale_terms(square, number(0.3)), ONE), -2.0 - len(points) / 2)
        yield _bell(power(square, HALF), radii.mean(), radii.var())


SHAPES: dict[str, Callable[[np.ndarray, Support], Iterable[Node]]] = {
    "peaks on backgrounds": _peaks_on_backgrounds,
    "elliptical": _elliptical,
    "edge powers": _edge_powers,
    "ratios": _ratios,
    "sums of normals": _sums_of_normals,
}


def edge_seeds(points: np.ndarray, support: Support, axis: int) -> list[Node]:
    """Return the plainest seeds for one of the variables, which is their variable 0."""
    return [ONE, *_edge_powers(points, Support(support.low[[axis]], support.high[[axis]]))]


def joint_seeds(points: np.ndarray, support: Support) -> list[Node]:
    """Return the seeds for the density of all the variables."""
    return [ONE, *[seed for source in SHAPES.values() for seed in source(points, support)]]


def clear_of(support: Support, points: np.ndarray) -> Support:
    """Return the support with each bound moved off any values on it, where a power would be 0."""

    def lower(bound: float, values: np.ndarray) -> float:
        if values.min() > bound:
            return bound
        return bound - float(f"{(values[values > bound].min() - bound) / 2:.1g}")

    low, high = [*map(lower, support.low, points)], [*map(lower, -support.high, -points)]
    return replace(support, low=np.array(low), high=-np.array(high))
