"""Scoring many possible additions to a fit by matrix product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Programs, empty_tape
from enumsr.fitting.kernels.screening import best_of_groups, normalise_rows, probe_vectors
from enumsr.fitting.kernels.starts import tabulate


class Candidates(NamedTuple):
    """Columns of length 1, in groups. Only the best of a group is of interest."""

    values: np.ndarray  # (candidates, rows)
    squares: np.ndarray
    lengths: np.ndarray  # before scaling
    group_ends: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, group_ends: np.ndarray) -> "Candidates":
        lengths = normalise_rows(values)
        return cls(values, values * values, lengths, group_ends)


class Grid(NamedTuple):
    """Formulas evaluated at their starting values."""

    candidates: Candidates
    formulas: np.ndarray  # which formula each group is; one that is nowhere defined has none
    scalars: np.ndarray  # (candidates, most scalars)


def on_grid(
    trees: Sequence[Node], columns: np.ndarray, points: int, detail: int, in_logs: bool = False
) -> Grid:
    """Each tree at up to `points` of its starting values."""
    values = np.empty((len(trees) * points, columns.shape[1]))
    scalars = np.empty((len(values), max([len(tree.scalars) for tree in trees])))
    ends = tabulate(*Programs.of(trees), columns, detail, empty_tape(trees), values, scalars)
    values = values[: ends[-1]]
    values = np.log(np.abs(values).clip(1e-300)) if in_logs else values.copy()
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
        multipliers = multipliers.copy()
        self._lengths = normalise_rows(multipliers)
        self._squares = multipliers * multipliers
        self._vectors, self._ends, self._losses = probe_vectors(
            jacobian, adjusts, multipliers, residuals
        )
        self.multiplications = 0

    @classmethod
    def of_additions(
        cls, jacobian: np.ndarray, multipliers: np.ndarray, residual: np.ndarray
    ) -> "Screen":
        """Probes that share one residual, and in which every coefficient adjusts."""
        adjusts = np.ones((len(multipliers), len(jacobian)), bool)
        return cls(jacobian, adjusts, multipliers, np.tile(residual, (len(multipliers), 1)))

    def best(self, candidates: Candidates, probes: int) -> np.ndarray:
        """Loss, winning candidate and scaled amplitude, each by group, for the first `probes`."""
        vectors = self._vectors[: self._ends[probes]]
        self.multiplications += (len(vectors) + probes) * candidates.values.size
        return best_of_groups(
            vectors @ candidates.values.T,
            self._squares[:probes] @ candidates.squares.T,
            self._ends,
            self._losses[:probes],
            candidates.group_ends,
        )

    def amplitude(self, scaled: float, probe: int, candidates: Candidates, winner: int) -> float:
        """The coefficient of the unscaled candidate."""
        return scaled / float(self._lengths[probe]) / float(candidates.lengths[winner])
