"""Formulas to start from: familiar shapes, with coefficients from the samples' moments."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.stats import norm

from enumsr.density.normals import Normals, fit_normals
from enumsr.density.sample import robust_scale
from enumsr.density.support.edges import safe_bound
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import (
    add,
    apply,
    invert,
    multiply,
    negate,
    power,
    split_scale,
    terms,
)
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ABS, COS, EXP, LOG, TANH
from enumsr.expression.tree import HALF, ONE, Node, coefficient, number, variable

_MOST_COMPONENTS = 8
_MIXTURE_ROWS = 5000


def times(value: float, *parts: Node) -> Node:
    return multiply(coefficient(value), *parts)


def plus(part: Node, value: float) -> Node:
    return add(part, coefficient(value))


def squared(part: Node) -> Node:
    return power(part, number(2))


def raised(part: Node, value: float) -> Node:
    return power(part, coefficient(value))


def exp(*summands: Node) -> Node:
    return apply(EXP, add(*summands))


def quadratic_form(axes: list[Node], mean: np.ndarray, covariance: np.ndarray) -> Node:
    """The squared Mahalanobis distance, as squares in which each coefficient stands once."""
    scales = np.sqrt(np.diag(covariance))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance / np.outer(scales, scales))) / scales
    squares = []
    for at, row in enumerate(whitening):
        slopes = row / row[at]
        line = add(axes[at], *map(times, slopes[:at], axes[:at]))
        squares.append(times(row[at] ** 2, squared(plus(line, -slopes @ mean))))
    return add(*squares)


def _sum_of_normals(axes: list[Node], normals: Normals, slope: float = 0.0) -> Node:
    """With a `slope`, each is multiplied by exp(slope * axis), which only moves it."""
    bumps, logs = [], []
    for weight, mean, covariance in zip(*normals[:3], strict=True):
        form = quadratic_form(axes, mean + slope * covariance.sum(axis=1), covariance)
        bumps.append(apply(EXP, scale_terms(form, number(-0.5))))
        shift = slope * mean.sum() + slope**2 * covariance.sum() / 2
        logs.append(math.log(weight) - np.linalg.slogdet(covariance)[1] / 2 + shift)
    return add(*map(times, np.exp(np.array(logs) - max(logs)), bumps))


def mixtures(points: np.ndarray, support: Support) -> Iterator[Node]:
    """Sums of normals for as long as they improve; of log-normals too, above a lower bound."""
    points = points[:, :_MIXTURE_ROWS]
    axes = [variable(axis) for axis in range(len(points))]
    spaces = [(axes, points, 0.0)]
    if len(points) == 1 and -math.inf < support.low[0] < points.min():
        distance = add(axes[0], number(-support.low[0]))
        spaces.append(([apply(LOG, distance)], np.log(points - support.low[0]), -1.0))
    most = min(_MOST_COMPONENTS, points.shape[1] // (12 * len(points)))
    for own_axes, own_points, slope in spaces:
        scores: list[float] = []
        for components in range(1, max(most, 1) + 1):
            normals = fit_normals(own_points, components, 5e-4)
            scores.append(normals.bic)
            yield _sum_of_normals(own_axes, normals, slope)
            if components >= int(np.argmin(scores)) + 3:
                break


def shapes_on_line(values: np.ndarray, low: float, high: float) -> Iterator[Node]:
    """The usual families in one variable or, if a constant stands twice, the next wider one."""
    (middle,), (spread,) = robust_scale(values[None])
    x = variable(0)
    centred = plus(x, -middle)
    yield ONE
    yield exp(times(-0.5 / values.var(), squared(plus(x, -values.mean()))))
    yield exp(times(-1 / spread, apply(ABS, centred)))
    yield exp(times(-1 / spread**1.5, raised(apply(ABS, centred), 1.5)))
    step = apply(TANH, plus(times(0.8 / spread, x), -0.8 * middle / spread))
    yield add(ONE, negate(squared(step)))
    # A beta density may fade so gently that its ends pass for tails.
    first = add(x, number(-low)) if math.isfinite(low) else plus(x, -safe_bound(values))
    yield multiply(raised(first, 2.0), raised(plus(negate(x), -safe_bound(-values)), 3.0))
    if math.isfinite(high - low):  # von Mises
        turn = 2 * math.pi / (high - low)
        phase = float(np.angle(np.exp(1j * turn * values).mean()))
        yield exp(times(1, apply(COS, plus(times(turn, x), -phase))))
    for exponent in (number(-1), coefficient(-3.0)):
        yield power(plus(times(0.3 / spread**2, squared(centred)), 1), exponent)
    for rate in (1 / spread, -1 / spread) if abs(middle) < 100 * spread else ():
        yield exp(times(rate, x), times(-math.exp(-rate * middle), exp(times(rate, x))))
    origins = [(low, 1), (high, -1)] + [(0.0, 1)] * bool(low != 0 and values.min() > 0)
    for origin, side in origins:
        if math.isfinite(origin):
            distance = add(multiply(number(side), x), number(-side * origin))
            yield from _shapes_on_half_line(distance, side * (values - origin))
            if origin:  # the true edge may lie a little off the estimated one
                free = plus(multiply(number(side), x), -side * origin)
                yield from itertools.islice(_shapes_on_half_line(free, side * (values - origin)), 2)


def _shapes_on_half_line(t: Node, values: np.ndarray) -> Iterator[Node]:
    mean, middle, shape = values.mean(), float(np.median(values)), values.mean() ** 2 / values.var()
    decay = times(-shape / mean * split_scale(terms(t)[0])[0].value, variable(0))
    yield multiply(raised(t, shape - 1), exp(decay))  # gamma
    logs = np.log(values.clip(1e-300))
    yield exp(times(-0.5 / logs.var(), squared(plus(apply(LOG, t), logs.var() - logs.mean()))))
    yield exp(decay)
    yield raised(t, -2.0)
    yield raised(plus(t, middle), -3.0)
    weibull = 1.28 / logs.std()
    for k in (weibull, -weibull):  # Weibull and Frechet
        yield multiply(raised(t, k - 1), exp(times(-0.7 * middle**-k, raised(t, k))))
    yield multiply(raised(t, 1.0), exp(times(-0.7 / middle**2, squared(t))))  # Rayleigh, Maxwell
    yield multiply(raised(t, -2.5), exp(times(-middle, power(t, number(-1)))))  # inverse gamma
    yield multiply(raised(t, -1.5), exp(times(-middle, power(t, number(-1))), decay))  # Wald
    yield multiply(raised(t, 1.0), raised(plus(t, middle), -4.5))  # beta prime
    k = 1.8 / logs.std()
    yield multiply(raised(t, k - 1), raised(plus(times(middle**-k, raised(t, k)), 1), -2.0))  # Burr


def peaks_on_backgrounds(values: np.ndarray, low: float, high: float) -> Iterator[Node]:
    """The bump that stands out most, as a normal or a resonance, on each plain background."""
    values = values[:_MIXTURE_ROWS]
    normals = fit_normals(values[None], int(np.clip(len(values) // 50, 2, 5)), 5e-4)
    means, widths = normals.means[:, 0], np.sqrt(normals.covariances[:, 0, 0])
    heights = normals.weights * norm.pdf(means[:, None], means, widths)
    inside = (low < means - 2 * widths) & (means + 2 * widths < high)
    at = np.argmax(inside * np.diag(heights) / heights.sum(axis=1) * normals.weights / widths)
    x, share, rest = variable(0), normals.weights[at], values[abs(values - means[at]) > widths[at]]
    square = times(0.5 / widths[at] ** 2, squared(plus(x, -means[at])))
    backgrounds = [ONE, plus(times(0, x), 1)] if math.isfinite(high - low) else []
    if math.isfinite(low) and len(rest):
        backgrounds.append(exp(times(-1 / (rest.mean() - low), x)))
        backgrounds += [raised(x, -1 - 1 / np.log(rest / low).mean())] if low > 0 else []
    grid = np.linspace(values.min(), values.max(), 1000)
    for background in backgrounds:
        level = (1 - share) / np.trapezoid(evaluate(background, grid[None]), grid)
        for peak in (exp(negate(square)), invert(plus(square, 1))):
            yield add(scale_terms(background, coefficient(level)), times(heights[at, at], peak))


def edge_powers(support: Support) -> Iterator[Node]:
    """A power of the distance to each edge, as in the beta and Dirichlet densities."""
    faces = [
        add(multiply(number(side), variable(axis)), number(-side * bound))
        for side, bounds in ((1, support.low), (-1, support.high))
        for axis, bound in enumerate(bounds.tolist())
        if math.isfinite(bound)
    ]
    conditions = list(support.conditions)
    lower = faces[: int(np.isfinite(support.low).sum())]
    choices = [faces, *([conditions, lower + conditions] if conditions else [])]
    for chosen in filter(None, choices):
        yield multiply(*[raised(edge, 0.5) for edge in chosen])
        freed = [edge if edge in faces and len(faces) > 2 else _freed(edge) for edge in chosen]
        yield multiply(*[raised(edge, 1.5) for edge in freed])


def _freed(edge: Node) -> Node:
    first, *others = terms(edge)
    return add(first, *[times(1, term) for term in others])


def elliptical(points: np.ndarray) -> Iterator[Node]:
    """Heavy tails, a cone and a ring, in the Mahalanobis distance."""
    middle, spread = robust_scale(points)
    tamed = np.clip(points.T, middle - 4 * spread, middle + 4 * spread)
    axes = [variable(axis) for axis in range(len(points))]
    form = quadratic_form(axes, tamed.mean(axis=0), np.cov(tamed.T))
    radii = np.sqrt(evaluate(form, points))
    yield raised(add(scale_terms(form, number(0.3)), ONE), -2.0 - len(points) / 2)
    yield exp(times(-len(points) / radii.mean(), power(form, HALF)))
    yield exp(times(-0.5 / radii.var(), squared(plus(power(form, HALF), -radii.mean()))))
    yield exp(times(-0.5 / np.var(radii**2), squared(plus(form, -np.mean(radii**2)))))


def clear_of(support: Support, points: np.ndarray) -> Support:
    """With each bound moved off the rounded values on it, where a power of zero is no density."""

    def lower(bound: float, values: np.ndarray) -> float:
        if values.min() > bound:
            return bound
        return bound - float(f"{(values[values > bound].min() - bound) / 2:.1g}")

    low = [lower(*own) for own in zip(support.low, points, strict=True)]
    high = [-lower(*own) for own in zip(-support.high, -points, strict=True)]
    return replace(support, low=np.array(low), high=np.array(high))


def familiar_shapes(points: np.ndarray, support: Support) -> list[Node]:
    if len(points) == 1:
        line = points[0], support.low[0], support.high[0]
        own = [*shapes_on_line(*line), *peaks_on_backgrounds(*line)]
    else:
        own = [ONE, *elliptical(points)]
    return [*own, *edge_powers(support), *mixtures(points, support)]
