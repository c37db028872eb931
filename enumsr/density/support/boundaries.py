"""Edges that are planes or quadrics, such as x + y <= 1 or x**2 + y**2 <= 1.

From a patch of the samples' rim, a linear program finds the surface that is closest to the patch
and has all samples on one side. Of those that are true edges, the ones that cut off most are kept.

A surface is an upper triangular matrix Q: its height at x is h @ Q @ h, where h = (1, *x).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import KDTree

from enumsr.density.sample import robust_scale
from enumsr.density.support.edges import lower_edge, safe_bound
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import add, multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import ONE, Node, number, variable

_FITTED_ROWS, _RIM_ROWS = 100_000, 10_000
_NEIGHBOURS, _LOPSIDED = 30, 0.33  # a row is on the rim if their mean is so many radii away
_PATCHES, _ROUNDS = 10, 5  # more find smaller faces, and follow each further
_CONSTRAINTS, _MOST_SOLVES = 40, 20  # rows added to a linear program at a time, and how often
_BLUR = 0.15  # standard deviations by which probes stray from the samples
_TAIL_SIZES = (300, 1000, 3000)  # the fit itself makes fewer rows look like an edge


class _Boundary(NamedTuple):
    condition: Node
    flat: bool
    cut_off: np.ndarray  # which probes


def _nearby_count(points: np.ndarray) -> int:
    """Return how many of the rows nearest to a surface decide where it lies."""
    return max(60, int(points.shape[1]) // 200)


def _fit_surface(
    points: np.ndarray, flat: bool, near: np.ndarray, inward: np.ndarray
) -> np.ndarray | None:
    """Return a surface that touches the points, starting at the rows `near`, or else None.

    Its mean slope along those rows' `inward` directions is held at 1, so heights are distances.
    """
    h, inward = np.insert(points, 0, 1, axis=0), np.insert(inward, 0, 0, axis=0)
    i, j = (index[: len(h) if flat else None] for index in np.triu_indices(len(h)))
    monomials, surface, active = h[i] * h[j], np.zeros((len(h), len(h))), near
    for _ in range(_ROUNDS):
        slopes = np.mean(inward[i] * h[:, near][j] + h[:, near][i] * inward[j], axis=1)
        if (solved := _lowest_surface(monomials, near, slopes, active)) is None:
            return None
        surface[i, j], active = solved
        count = _nearby_count(points)
        near = np.argpartition(surface[i, j] @ monomials, count)[:count]
        inward = (surface + surface.T) @ h[:, near]
        inward[0] = 0
        inward /= np.linalg.norm(inward, axis=0).clip(1e-300)
    return surface


def _lowest_surface(
    monomials: np.ndarray, near: np.ndarray, slopes: np.ndarray, active: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the coefficients of least height at `near` and none below 0, and the lowest rows.

    Few rows constrain the optimum, so violators are added to `active` until none is left.
    """
    mean_height = monomials[:, near].mean(axis=1)
    for _ in range(_MOST_SOLVES):
        limits = -monomials[:, active].T, np.zeros(len(active))
        solved = linprog(mean_height, *limits, slopes[None], [1.0], bounds=(-100, 100))
        if not solved.success:
            break
        heights = solved.x @ monomials
        lowest = np.argpartition(heights, _CONSTRAINTS)[:_CONSTRAINTS]
        if heights.min() > -1e-6:
            return solved.x, lowest
        active = np.union1d(active, [*lowest, *np.flatnonzero(heights < 0)[:_CONSTRAINTS]])
    return None


def _rim(points: np.ndarray, to_box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows clear of the box whose neighbours lie to one side, and which side that is."""
    distances, nearest = KDTree(points.T).query(points.T, _NEIGHBOURS)
    offsets, radii = points[:, nearest].mean(axis=2) - points, distances[:, -1].clip(1e-300)
    norms = np.linalg.norm(offsets, axis=0).clip(1e-300)
    rows = np.flatnonzero((norms > _LOPSIDED * radii) & (to_box > radii))
    rows = rows[np.argsort(radii[rows], kind="stable")]  # densest first
    return rows, offsets[:, rows] / norms[rows]


def _patches(rim: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rim's rows around each of a few centres, which lie far apart where it is dense."""
    to_centres = np.full(rim.shape[1], np.inf)
    for _ in range(_PATCHES):
        centre = np.argmax(to_centres[: 1 + 2 * len(to_centres) // 3])
        distances = np.linalg.norm(rim - rim[:, [centre]], axis=0)
        to_centres = np.minimum(to_centres, distances)
        yield np.argsort(distances, kind="stable")[: max(10, len(distances) // 8)]


def _as_condition(form: np.ndarray, points: np.ndarray) -> Node | None:
    """Return a quadratic form's inequality in as few digits as will do; None if it is no edge."""
    h, count = [ONE, *map(variable, range(len(points)))], _nearby_count(points)
    i, j = (index[1:] for index in np.triu_indices(len(h)))  # without the constant
    monomials = [multiply(h[row], h[column]) for row, column in zip(i, j, strict=True)]
    values = (form + np.tril(form, -1).T)[i, j]
    effects = np.abs(values) * [evaluate(monomial, points).std() for monomial in monomials]
    values /= abs(values[effects.argmax()])

    def rounded(digits: int) -> tuple[Node, float]:
        """Return the inequality, and its distance from the nearby rows."""
        kept = np.flatnonzero(effects > effects.max() * 0.3 * 10.0**-digits)
        tree = add(
            *[multiply(monomials[k], number(float(f"{values[k]:.{digits}g}"))) for k in kept]
        )
        heights = evaluate(tree, points)
        bound = safe_bound(heights)
        return add(tree, number(-bound)), float(np.partition(heights, count)[count] - bound)

    exact, least_slack = rounded(12)
    if lower_edge(evaluate(exact, points), _TAIL_SIZES) == -np.inf:
        return None
    # More slack is more empty space. That of 15 rows is within the fit's uncertainty.
    allowed = least_slack * (1 + 15 / count)
    return next((tree for tree, slack in map(rounded, range(1, 7)) if slack < allowed), exact)


def _greedy_cover(boundaries: list[_Boundary], most: int) -> tuple[tuple[Node, ...], int]:
    """Return a few conditions that together cut off most probes, and how many they cut off."""
    chosen: list[Node] = []
    gone = np.array(False)
    while boundaries and len(chosen) < most:
        gains = [np.sum(edge.cut_off & ~gone) * (1 if edge.flat else 0.9) for edge in boundaries]
        if max(gains) < max(20, 0.03 * gone.sum()):
            break
        best = boundaries[int(np.argmax(gains))]
        chosen.append(best.condition)
        gone = gone | best.cut_off
    return tuple(chosen), int(gone.sum())


def find_boundaries(points: np.ndarray, box: Support) -> tuple[Node, ...]:
    """Return polynomials that are positive at all points, and zero on an edge inside the box."""
    middle, spread = robust_scale(points)
    fitted = points[:, :_FITTED_ROWS]
    scaled = (fitted - middle[:, None]) / spread[:, None]
    scaling = np.diag(np.r_[1, 1 / spread])  # from h to the h of `scaled`
    scaling[1:, 0] = -middle / spread
    to_box = np.minimum(fitted.T - box.low, box.high - fitted.T)[:_RIM_ROWS] / spread
    rim, inward = _rim(scaled[:, :_RIM_ROWS], to_box.min(axis=1))
    if len(rim) < 10:
        return ()
    probes = fitted + _BLUR * spread[:, None] * np.random.default_rng(0).normal(size=fitted.shape)
    probes, boundaries = probes[:, box.contains(probes)], []
    for flat in (True, False):
        for patch in _patches(scaled[:, rim]):
            surface = _fit_surface(scaled, flat, rim[patch], inward[:, patch])
            if surface is not None and (
                edge := _as_condition(scaling.T @ surface @ scaling, points)
            ):
                boundaries.append(_Boundary(edge, flat, evaluate(edge, probes) < 0))
    most = 2 * len(points) + 2
    planes, by_planes = _greedy_cover([edge for edge in boundaries if edge.flat], most)
    mixed, by_any = _greedy_cover(boundaries, most)
    return planes if by_planes >= 0.95 * by_any else mixed
