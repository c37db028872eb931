"""Edges that are planes or quadrics, such as x + y <= 1 or x**2 + y**2 <= 1.

From a point on the samples' rim, a linear program presses a surface against its nearest samples
with all others on one side. Of those that are true edges, the ones that cut off most are kept.
"""

import itertools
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
_NEIGHBOURS = 30
_STARTS, _ROUNDS = 10, 5
_BLUR = 0.15  # standard deviations by which probes stray from the samples
_SCALES = (300, 1000, 3000)  # the fit itself makes fewer rows look like an edge


class _Boundary(NamedTuple):
    condition: Node
    flat: bool
    cut_off: np.ndarray  # which probes


class _Surfaces:
    """Polynomials of one degree in the standardised variables."""

    def __init__(self, points: np.ndarray, degree: int) -> None:
        self._points = points
        self._monomials = [
            own
            for size in range(degree + 1)
            for own in itertools.combinations_with_replacement(range(len(points)), size)
        ]
        self._values = np.array([points[list(own)].prod(axis=0) for own in self._monomials])

    def _gradients(self, rows: np.ndarray) -> np.ndarray:
        """(monomials, variables, rows)"""
        gradients = np.zeros((len(self._monomials), len(self._points), len(rows)))
        for at, own in enumerate(self._monomials):
            for position, axis in enumerate(own):
                others = list(own[:position] + own[position + 1 :])
                gradients[at, axis] += self._points[:, rows][others].prod(axis=0)
        return gradients

    def pressed(self, near: np.ndarray, inward: np.ndarray) -> np.ndarray | None:
        """The surface's coefficients, starting from these rows and their inward directions."""
        count, barrier, surface = max(60, self._values.shape[1] // 200), near, None
        for _ in range(_ROUNDS):
            slope = np.einsum("mvr,vr->m", self._gradients(near), inward) / len(near)
            surface, barrier = self._closest(near, slope, barrier)
            if surface is None:
                return None
            near = np.argpartition(surface @ self._values, count)[:count]
            inward = np.einsum("m,mvr->vr", surface, self._gradients(near))
            inward /= np.linalg.norm(inward, axis=0).clip(1e-300)
        return surface

    def _closest(
        self, near: np.ndarray, slope: np.ndarray, barrier: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Few rows constrain the optimum, so violators are added until none is left."""
        height = self._values[:, near].mean(axis=1)
        for _ in range(20):
            limits = -self._values[:, barrier].T, np.zeros(len(barrier))
            solved = linprog(height, *limits, slope[None], [1.0], bounds=(-100, 100))
            if not solved.success:
                break
            heights = solved.x @ self._values
            lowest = np.argpartition(heights, 40)[:40]
            if heights.min() > -1e-6:
                return solved.x, lowest
            barrier = np.union1d(barrier, [*lowest, *np.flatnonzero(heights < 0)[:40]])
        return None, barrier

    def in_given_units(
        self, surface: np.ndarray, middle: np.ndarray, spread: np.ndarray
    ) -> dict[tuple[int, ...], float]:
        """The coefficient of each monomial but the constant."""
        expanded = dict.fromkeys(self._monomials, 0.0)
        for own, value in zip(self._monomials, surface, strict=True):
            for kept in itertools.product((True, False), repeat=len(own)):
                parts = [
                    (1 if k else -middle[a]) / spread[a] for a, k in zip(own, kept, strict=True)
                ]
                expanded[tuple(itertools.compress(own, kept))] += value * np.prod(parts)
        return {own: value for own, value in expanded.items() if own}


def _rim(points: np.ndarray, open_space: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose neighbours lie to one side, densest first, and the direction of that side."""
    distances, nearest = KDTree(points.T).query(points.T, _NEIGHBOURS)
    offsets, radii = points[:, nearest].mean(axis=2) - points, distances[:, -1].clip(1e-300)
    lengths = np.linalg.norm(offsets, axis=0).clip(1e-300)
    rows = np.flatnonzero((lengths > 0.33 * radii) & (open_space > radii))
    rows = rows[np.argsort(radii[rows], kind="stable")]
    return rows, offsets[:, rows] / lengths[rows]


def _patches(rim: np.ndarray) -> Iterator[np.ndarray]:
    """Places on the rim around each of a few starts, which lie far apart."""
    distances = np.full(rim.shape[1], np.inf)
    for _ in range(_STARTS):
        start = np.argmax(distances[: 1 + 2 * len(distances) // 3])
        own = np.linalg.norm(rim - rim[:, [start]], axis=0)
        distances = np.minimum(distances, own)
        yield np.argsort(own, kind="stable")[: max(10, len(own) // 8)]


def _as_condition(terms: dict[tuple[int, ...], float], points: np.ndarray) -> Node | None:
    """The inequality with as few digits as will do. None if the surface only touches a tail."""
    bodies = {own: multiply(ONE, *map(variable, own)) for own in terms}
    sizes = {own: abs(terms[own]) * evaluate(bodies[own], points).std() for own in terms}
    largest = max(sizes, key=sizes.__getitem__)
    count = max(60, points.shape[1] // 200)

    def written(digits: int) -> tuple[Node, float]:
        kept = [own for own in terms if sizes[own] > sizes[largest] * 0.3 * 10.0**-digits]
        values = [float(f"{terms[own] / abs(terms[largest]):.{digits}g}") for own in kept]
        tree = add(*[multiply(bodies[o], number(v)) for o, v in zip(kept, values, strict=True)])
        heights = evaluate(tree, points)
        bound = safe_bound(heights)
        return add(tree, number(-bound)), float(np.partition(heights, count)[count] - bound)

    exact, slack = written(12)
    if lower_edge(evaluate(exact, points), _SCALES) == -np.inf:
        return None
    # More slack is more empty space. That of 15 rows is within the fit's own uncertainty.
    options = map(written, range(1, 7))
    return next((tree for tree, own in options if own < slack * (1 + 15 / count)), exact)


def _greedy(boundaries: list[_Boundary], probes: int, most: int) -> tuple[list[Node], int]:
    chosen: list[Node] = []
    gone = np.zeros(probes, bool)
    while boundaries and len(chosen) < most:
        gains = [np.sum(own.cut_off & ~gone) * (1 if own.flat else 0.9) for own in boundaries]
        if max(gains) < max(20, 0.03 * gone.sum()):
            break
        best = boundaries[int(np.argmax(gains))]
        chosen.append(best.condition)
        gone |= best.cut_off
    return chosen, int(gone.sum())


def find_boundaries(points: np.ndarray, box: Support) -> tuple[Node, ...]:
    middle, spread = robust_scale(points)
    fitted = points[:, :_FITTED_ROWS]
    scaled = (fitted - middle[:, None]) / spread[:, None]
    to_box = np.minimum(fitted.T - box.low, box.high - fitted.T)[:_RIM_ROWS] / spread
    rim, inward = _rim(scaled[:, :_RIM_ROWS], to_box.min(axis=1))
    if len(rim) < 10:
        return ()
    probes = fitted + _BLUR * spread[:, None] * np.random.default_rng(0).normal(size=fitted.shape)
    probes = probes[:, box.contains(probes)]
    boundaries = []
    for degree in (1, 2):
        surfaces = _Surfaces(scaled, degree)
        for patch in _patches(scaled[:, rim]):
            surface = surfaces.pressed(rim[patch], inward[:, patch])
            if surface is None:
                continue
            if tree := _as_condition(surfaces.in_given_units(surface, middle, spread), points):
                boundaries.append(_Boundary(tree, degree == 1, evaluate(tree, probes) < 0))
    most = 2 * len(points) + 2
    planes, by_planes = _greedy([own for own in boundaries if own.flat], probes.shape[1], most)
    mixed, by_any = _greedy(boundaries, probes.shape[1], most)
    return tuple(planes if by_planes >= 0.95 * by_any else mixed)
