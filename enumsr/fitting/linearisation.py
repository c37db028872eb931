"""A fit's derivatives on all rows, by SVD: for last digits and for standard errors."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Trace, norm, trace, triangular_factor
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.kernels.screening import normalise_rows

_CHUNK = 16_384  # rows traced at once
_SINGULAR = 1e-11
_NO_LENGTH = 1e-307


class Linearised(NamedTuple):
    """A fit's Jacobian as lengths * (left @ diag(singular) @ right), and the residual on left."""

    lengths: np.ndarray
    singular: np.ndarray
    right: np.ndarray
    overlaps: np.ndarray

    def step(self, damping: float = 0.0) -> np.ndarray:
        along = self.overlaps * self.singular / (self.singular**2 + damping)
        return np.where(self.lengths > _NO_LENGTH, along @ self.right / self.lengths, 0.0)

    @property
    def root(self) -> np.ndarray:
        """Times its transpose, the covariance over the directions that the data determine."""
        return np.asarray(self.right.T / self.singular / self.lengths[:, None])

    @property
    def determined(self) -> np.ndarray:
        """False where other coefficients can make up for any change."""
        return np.asarray(np.sum(self.right**2, axis=0) > 1 - 1e-6)


def traces(tree: Node, data: Data) -> Iterator[tuple[Data, Trace]]:
    for start in range(0, len(data.target), _CHUNK):
        chunk = Data(*(np.ascontiguousarray(part[..., start : start + _CHUNK]) for part in data))
        yield chunk, trace(tree, chunk)


def linearise(tree: Node, data: Data, mixing: np.ndarray | None = None) -> Linearised | None:
    """By the tree's coefficients; or by what they follow from, given their derivatives by that."""
    triangles = []
    for chunk, traced in traces(tree, data):
        jacobian = traced.jacobian if mixing is None else mixing.T @ traced.jacobian
        matrix = np.vstack([jacobian, chunk.weights * (chunk.target - traced.values[-1])])
        if not np.isfinite(matrix).all():
            return None
        triangles.append(triangular_factor(matrix.T))
    stacked = np.ascontiguousarray(np.vstack(triangles).T)
    lengths = normalise_rows(stacked[:-1])
    left, singular, right = np.linalg.svd(stacked[:-1].T, full_matrices=False)
    rank = int(np.sum(singular > _SINGULAR))
    return Linearised(
        lengths.clip(_NO_LENGTH), singular[:rank], right[:rank], (stacked[-1] @ left)[:rank]
    )


def loss_of(tree: Node, data: Data) -> float:
    misfit = norm(data.weights * (data.target - evaluate(tree, data.columns)))
    return math.inf if math.isnan(misfit) else misfit * misfit
