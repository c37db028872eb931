"""Requirements as constraints on a formula's values at sample points."""

import itertools
from collections.abc import Sequence

import numpy as np

from enumsr.fitting.constraints import Constraints
from enumsr.knowledge.requirements import Requirement

_STENCILS = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])  # by the order of the derivative
_FINE_STEPS = (0.0, 1e-6, 3e-4)  # of the region's width
_COARSE_STEP = 0.05  # which spans a jump or a kink
_FAR, _FARTHER, _SETTLED = 1e20, 1e25, 5e-3  # widths, and the change between them in a finite limit
_MOST_CORNER_COLUMNS = 6


def sample_points(region: np.ndarray, count: int) -> np.ndarray:
    """Return about so many points of the region: spread evenly, crowding its faces, and corners."""
    dimensions, generator = region.shape[1], np.random.default_rng(0)
    shares = generator.permuted(np.tile(np.linspace(0, 1, count), (dimensions, 1)), axis=1)
    near = np.geomspace(1e-9, 0.1, count // 8)
    edges = generator.permuted(np.tile(np.r_[near, 1 - near], (dimensions, 1)), axis=1)
    faces = np.where(generator.random(edges.shape) < 0.5, edges, generator.random(edges.shape))
    corners = itertools.product((0.0, 1.0), repeat=dimensions)
    parts = [shares, edges, *[faces] * (dimensions > 1)]
    parts += [np.array([*corners]).T] if dimensions <= _MOST_CORNER_COLUMNS else []
    return np.asarray(region[0][:, None] + np.hstack(parts) * np.ptp(region, axis=0)[:, None])


def constraints_of(
    requirements: Sequence[Requirement], region: np.ndarray, scale: float, count: int
) -> Constraints:
    """Return the requirements at about `count` points each. `scale` is the target's range."""
    points, parts = sample_points(region, count), []
    for requirement in requirements:
        if requirement.at:
            parts += _at_a_place(requirement, points, region, scale)
            continue
        parts.append(
            _differences(requirement, points, region, scale, _FINE_STEPS[requirement.order])
        )
        if requirement.order:
            parts.append(_differences(requirement, points[:, ::2], region, scale, _COARSE_STEP))
    return Constraints.joined(parts)


def _rows(
    points: np.ndarray, weights: np.ndarray, low: float, high: float, scale: float, is_fitted: bool
) -> Constraints:
    count = points.shape[1]
    values = (np.full(count, value) for value in (low, high, scale, is_fitted))
    return Constraints(points, np.tile(weights, (count, 1)), *values)


def _differences(
    requirement: Requirement, points: np.ndarray, region: np.ndarray, scale: float, share: float
) -> Constraints:
    """Return the requirement on differences over this share of the region's width."""
    order, column = requirement.order, requirement.column
    (low, high), triples = region[:, column], np.repeat(points[:, :, None], 3, axis=2)
    step = share * (high - low)
    triples[column] = triples[column].clip(low + step, high - step) + step * np.array([-1, 0, 1])
    triples[column] = triples[column].clip(low, high)
    bounds = requirement.low, requirement.high
    return _rows(
        triples, _STENCILS[order] / step**order, *bounds, scale / (high - low) ** order, True
    )


def _at_a_place(
    requirement: Requirement, points: np.ndarray, region: np.ndarray, scale: float
) -> list[Constraints]:
    """Return the requirement at its place, for some values of the other columns."""
    is_one_point = len(requirement.at) == len(points)
    triples = np.repeat(points[:, : 1 if is_one_point else 8, None], 3, axis=2)
    for column, place in requirement.at.items():
        far = (
            np.sign(place) * np.abs(region[:, column]).max() * np.array([_FAR, _FARTHER, _FARTHER])
        )
        triples[column] = place if np.isfinite(place) else far
    parts = [_rows(triples, _STENCILS[0], requirement.low, requirement.high, scale, True)]
    if requirement.is_limit:
        parts.append(
            _rows(triples, _STENCILS[1], -_SETTLED * scale, _SETTLED * scale, scale, False)
        )
    return parts
