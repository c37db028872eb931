"""Scoring many possible additions to a fit by matrix product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Programs, empty_tape
from enumsr.fitting.kernels.screening import best_of_groups, normalise_rows, probe_vectors
from enumsr.fitting.kernels.starts import tabulate

_NOTHING = np.empty((0, 0))
_MOST_PRODUCTS, _MOST_SQUARES = 500_000, 32_000  # at a time, which then stay in the cache


class Candidates(NamedTuple):
    """Columns of norm 1, in groups. Only the best of a group is of interest."""

    values: np.ndarray  # (candidates, rows)
    lengths: np.ndarray  # before scaling
    group_ends: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, group_ends: np.ndarray) -> "Candidates":
        """Return these columns as candidates. They are normalised in place."""
        return cls(values, normalise_rows(values), group_ends)

    @property
    def nbytes(self) -> int:
        """Return the memory that this takes."""
        return self.values.nbytes

    def spent(self) -> "Candidates":
        """Return only what is needed once they are screened."""
        return self._replace(values=_NOTHING)

    def squared_norms(self, multipliers: np.ndarray) -> np.ndarray:
        """Return |multiplier * candidate|², with the shape (multipliers, candidates)."""
        weights, (count, rows) = np.square(multipliers), self.values.shape
        norms, at_once = np.empty((len(weights), count)), _MOST_SQUARES // rows + 1
        for first in range(0, count, at_once):
            some = slice(first, first + at_once)
            np.matmul(weights, np.square(self.values[some]).T, out=norms[:, some])
        return norms


class Grid(NamedTuple):
    """Formulas evaluated at their starting values."""

    candidates: Candidates
    formulas: np.ndarray  # which formula each group is; one that is nowhere defined has none
    scalars: np.ndarray  # (candidates, most scalars)

    @property
    def nbytes(self) -> int:
        """Return the memory that this takes."""
        return self.candidates.nbytes + self.scalars.nbytes


def on_grid(
    trees: Sequence[Node], columns: np.ndarray, points: int, detail: int, in_logs: bool = False
) -> Grid:
    """Return each tree's values at up to `points` of its starting values."""
    values = np.empty((len(trees) * points, columns.shape[1]))
    scalars = np.empty((len(values), max([len(tree.scalars) for tree in trees])))
    ends = tabulate(*Programs.of(trees), columns, detail, empty_tape(trees), values, scalars)
    values.resize((ends[-1], columns.shape[1]), refcheck=False)  # these tables are slow to copy
    if in_logs:
        np.log(np.abs(values, out=values).clip(1e-300, out=values), out=values)
    candidates = Candidates.of(values, np.unique(ends))
    return Grid(candidates, np.flatnonzero(np.diff(ends)), scalars[: ends[-1]].copy())


class Screen:
    """Probes of one fit. A probe asks what `multiplier * candidate` gains on its residual."""

    def __init__(
        self,
        jacobian: np.ndarray,
        adjusts: np.ndarray,
        multipliers: np.ndarray,
        residuals: np.ndarray,
    ) -> None:
        self._multipliers = multipliers = multipliers.copy()
        self._norms = normalise_rows(multipliers)
        self._vectors, self._ends, self._losses = probe_vectors(
            jacobian, adjusts, multipliers, residuals
        )
        self.multiplications = 0

    @classmethod
    def of_additions(
        cls, jacobian: np.ndarray, multipliers: np.ndarray, residual: np.ndarray
    ) -> "Screen":
        """Return probes that share one residual, and in which every coefficient adjusts."""
        adjusts = np.ones((len(multipliers), len(jacobian)), bool)
        return cls(jacobian, adjusts, multipliers, np.tile(residual, (len(multipliers), 1)))

    def best(self, candidates: Candidates, probes: int) -> np.ndarray:
        """Return each group's loss, best candidate and scaled amplitude, for the first `probes`."""
        ends, count = self._ends, len(candidates.values)
        self.multiplications += int(ends[probes] + probes) * candidates.values.size
        at_once = max(probes * _MOST_PRODUCTS // max(ends[probes] * count, 1), 4)
        blocks, squared_norms = [], candidates.squared_norms(self._multipliers[:probes])
        for first in range(0, probes, at_once):
            last = min(first + at_once, probes)
            blocks.append(
                best_of_groups(
                    self._vectors[ends[first] : ends[last]] @ candidates.values.T,
                    squared_norms[first:last],
                    ends[first:] - ends[first],
                    self._losses[first:last],
                    candidates.group_ends,
                )
            )
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def amplitude(self, scaled: float, probe: int, candidates: Candidates, winner: int) -> float:
        """Return the coefficient of the unscaled candidate."""
        return scaled / float(self._norms[probe]) / float(candidates.lengths[winner])
