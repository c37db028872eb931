"""A support: a box, cut by inequalities and perhaps by a region without a formula."""

import numpy as np
from msgspec import Struct

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node

_CELLS = 4_000_000  # facets times points at once


class Hull(Struct, frozen=True, tag="convex hull"):
    """The points that lie below the limit along each facet's normal."""

    normals: np.ndarray  # (facets, variables)
    limits: np.ndarray

    def excess(self, points: np.ndarray) -> np.ndarray:
        """Return how far each point lies beyond the hull: negative inside it."""
        chunks = np.array_split(points, 1 + points.shape[1] * len(self.limits) // _CELLS, axis=1)
        return np.concatenate(
            [(chunk.T @ self.normals.T - self.limits).max(axis=1) for chunk in chunks]
        )

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return which points, of the shape (variables, points), lie inside."""
        return self.excess(points) <= 0

    def __str__(self) -> str:
        return f"a convex hull of {len(self.limits):,} facets"


class LevelSet(Struct, frozen=True, tag="level set"):
    """The cells of a grid, one bit each."""

    first: np.ndarray
    steps: np.ndarray
    shape: list[int]
    bits: bytes

    def cells(self) -> np.ndarray:
        """Return 1 for each cell of the set and 0 for the others, in row-major order."""
        return np.unpackbits(np.frombuffer(self.bits, np.uint8))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return which points, of the shape (variables, points), lie inside."""
        indices = np.rint((points.T - self.first) / self.steps)
        on_grid = ((indices >= 0) & (indices < self.shape)).all(axis=1)
        places = np.ravel_multi_index(tuple(indices[on_grid].T.astype(int)), self.shape)
        on_grid[on_grid] = self.cells()[places]
        return np.asarray(on_grid)

    def __str__(self) -> str:
        return "a level set of the KDE"


Region = Hull | LevelSet


class Support(Struct, frozen=True):
    """The points between the bounds that meet all conditions, and lie in the region."""

    low: np.ndarray
    high: np.ndarray
    conditions: tuple[Node, ...] = ()  # none may be negative
    region: Region | None = None

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return which points, of the shape (variables, points), lie inside."""
        inside = np.asarray(((points >= self.low[:, None]) & (points <= self.high[:, None])).all(0))
        for condition in self.conditions:
            inside &= evaluate(condition, points) >= 0
        if self.region is not None:
            inside[inside] = self.region.contains(points[:, inside])
        return inside
