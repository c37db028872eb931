"""A fit's derivatives on all rows, by SVD: for the optimiser's steps and for standard errors."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Trace, trace, triangular_factor
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.weighted import Data, norm, unweighted

_CHUNK = 16_384  # rows traced at once
_SINGULAR = 1e-11  # a singular value below this is a direction that the data leave free
_NO_NORM = 1e-307


class Linearised(NamedTuple):
    """A weighted Jacobian as (left @ diag(singular) @ right) * norms, and the residual on left."""

    norms: np.ndarray  # of each parameter's column
    singular: np.ndarray
    right: np.ndarray
    overlaps: np.ndarray
    unit: float = 1.0  # the standard deviation of a weighted residual

    def step(self, damping: float = 0.0) -> np.ndarray:
        """Return the Levenberg-Marquardt step."""
        along = self.overlaps * self.singular / (self.singular**2 + damping)
        return np.where(self.norms > _NO_NORM, along @ self.right / self.norms, 0.0)

    def gain(self, damping: float = 0.0) -> float:
        """Return roughly how many nats that step should gain."""
        gradient = self.overlaps / self.unit * self.singular
        return 0.5 * float(gradient @ (gradient / (self.singular**2 + damping)))

    @property
    def curvature(self) -> float:
        """Return the curvature along the gradient, on the scale of the damping."""
        gradient = self.overlaps * self.singular
        return (norm(gradient * self.singular) / norm(gradient)) ** 2

    @property
    def covariance_factor(self) -> np.ndarray:
        """Return a factor of the covariance, over the directions that the data determine."""
        return np.asarray(self.right.T / self.singular / self.norms[:, None] * self.unit)

    @property
    def determined(self) -> np.ndarray:
        """Return False for each parameter whose changes others can make up for."""
        return np.asarray(np.sum(self.right**2, axis=0) > 1 - 1e-6)


def traces(tree: Node, data: Data) -> Iterator[tuple[Data, Trace]]:
    """Yield the rows in chunks, each with the tree's trace on it."""
    for start in range(0, len(data.target), _CHUNK):
        chunk = Data(*(np.ascontiguousarray(part[..., start : start + _CHUNK]) for part in data))
        yield chunk, trace(tree, chunk)


def _blocks(
    tree: Node, data: Data, row_map: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the weighted Jacobian and residual, for some rows at a time."""
    if row_map is None:
        for chunk, traced in traces(tree, data):
            yield traced.jacobian, chunk.weights * (chunk.target - traced.values[-1])
    else:
        traced = trace(tree, unweighted(data.columns))
        residual = data.target - row_map @ traced.values[-1]
        yield data.weights * (traced.jacobian @ row_map.T), data.weights * residual


def linearise(
    tree: Node, data: Data, mixing: np.ndarray | None = None, row_map: np.ndarray | None = None
) -> Linearised | None:
    """Return the fit's linearisation, or None if a derivative is not finite.

    It is by the tree's coefficients or, given their derivatives `mixing`, by other parameters.
    """
    return linearised(
        np.vstack([jacobian if mixing is None else mixing.T @ jacobian, residual])
        for jacobian, residual in _blocks(tree, data, row_map)
    )


def linearised(blocks: Iterable[np.ndarray]) -> Linearised | None:
    """Return the same from blocks of rows, each the Jacobian above the residual."""
    triangles = []
    for matrix in blocks:
        if not np.isfinite(matrix).all():
            return None
        triangles.append(triangular_factor(matrix.T))
    stacked = np.ascontiguousarray(np.vstack(triangles).T)
    norms = normalise_rows(stacked[:-1])
    left, singular, right = np.linalg.svd(stacked[:-1].T, full_matrices=False)
    rank = int(np.sum(singular > _SINGULAR))
    overlaps = (stacked[-1] @ left)[:rank]
    return Linearised(norms.clip(_NO_NORM), singular[:rank], right[:rank], overlaps)


def loss_of(tree: Node, data: Data) -> float:
    """Return the weighted sum of squares, which is infinite if the tree is undefined on a row."""
    misfit = norm(data.weights * (data.target - evaluate(tree, data.columns)))
    return math.inf if math.isnan(misfit) else misfit * misfit
