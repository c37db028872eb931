"""The likeliest path under linearised steps, by one banded factorisation: a Kalman smoother.

The unknowns are a change for every node, and a Lagrange multiplier for every step. Written so, the
equations hold for values that were not measured, and for steps without process noise.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs

from enumsr.dynamics.collocation import Path, Steps
from enumsr.dynamics.noise import Noise

_START_SPREAD = 3.0  # scales: the prior of a trajectory's first state


class Solution(NamedTuple):
    """The smoother's answer to some problems, along the last axis."""

    moves: np.ndarray  # of the nodes, (times, states, problems)
    forcing: np.ndarray  # the process noise, as a rate, (steps, states, problems)
    white: np.ndarray  # the measurements' residuals and the process noise, in their own units


class Smoother:
    """Turns gaps between steps into independent residuals. That is a linear map."""

    def __init__(self, path: Path, steps: Steps, noise: Noise) -> None:
        mesh, (times, states) = path.mesh, path.nodes.shape
        misses = np.where(mesh.is_measured[:, None], mesh.series.values[mesh.rows], np.nan)
        misses = misses / path.scales - path.nodes
        self.is_seen, deviations = np.isfinite(misses), noise.deviations[mesh.rows]
        self._roots = np.where(self.is_seen, 1 / deviations, 0.0)[:, :, None]
        self.misses = np.nan_to_num(misses)[:, :, None]
        self._is_joined = joined = mesh.is_joined[:, None, None]
        self.gaps = (steps.ends(steps.stages) - path.nodes[1:])[:, :, None]
        lengths = np.where(mesh.is_joined, mesh.lengths, np.inf)
        typical = mesh.series.mean_step
        drifts = noise.drifts * noise.activity[mesh.rows[:-1]]
        self._spreads = (drifts / np.sqrt(typical * lengths)[:, None])[:, :, None]
        self._drifts = steps.ends(steps.by_forcing) * self._spreads.transpose(0, 2, 1)
        self._is_drifting, self._unit = noise.drifts > 0, float(np.min(noise.typical)) ** 2
        is_first = np.r_[True, ~mesh.is_joined][:, None]
        precisions = self._unit * (self._roots[:, :, 0] ** 2 + is_first / _START_SPREAD**2)
        covariances = self._drifts @ self._drifts.transpose(0, 2, 1) / self._unit
        covariances += np.eye(states) * ~joined
        self._factorise(precisions, steps.ends(steps.by_start) * joined, covariances)
        pivots = np.abs(self._factors[2 * self._band])
        volume = np.log(pivots).sum() - is_first.sum() * states * math.log(self._unit)
        scaled_back = np.broadcast_to(path.scales, (times, states)) * deviations
        self.constant = float(
            volume / 2
            + is_first.sum() * states * math.log(_START_SPREAD)
            + np.log(math.sqrt(2 * math.pi) * scaled_back[self.is_seen]).sum()
        )

    def _factorise(
        self, precisions: np.ndarray, transitions: np.ndarray, covariances: np.ndarray
    ) -> None:
        """Factorise the matrix in LAPACK's band storage, with nodes and steps in turn."""
        (times, states), self._band = precisions.shape, 2 * precisions.shape[1] - 1
        diagonal, (row, column) = 2 * self._band, np.indices((states, states))
        blocks = np.zeros((times, 2, states, 3 * self._band + 1))
        blocks[:, 0, :, diagonal] = precisions
        blocks[:-1, 0, column, diagonal + states + row - column] = -transitions
        blocks[:-1, 1, row, diagonal - states + column - row] = -transitions
        blocks[:-1, 1, column, diagonal + row - column] = -covariances
        blocks[1:, 0, :, diagonal - states] = self._is_joined[:, 0]
        blocks[:-1, 1, :, diagonal + states] = self._is_joined[:, 0]
        matrix = blocks.reshape(2 * times * states, -1)[:-states].T
        self._factors, self._pivots, _ = dgbtrf(matrix, self._band, self._band, overwrite_ab=True)

    def solve(self, gaps: np.ndarray, misses: np.ndarray | None = None) -> Solution:
        """Return the changes that close these gaps, (steps, states, problems).

        `misses` are the residuals of the measurements, for the last so many problems.
        """
        (count, states, problems), band = gaps.shape, self._band
        residuals = np.zeros((count + 1, states, problems))
        if misses is not None:
            residuals[:, :, problems - misses.shape[2] :] = misses
        sides = np.empty((count + 1, 2, states, problems))
        sides[:, 0], sides[:-1, 1] = self._unit * self._roots**2 * residuals, gaps * self._is_joined
        flat = sides.reshape(-1, problems)[:-states]
        flat[:] = dgbtrs(self._factors, band, band, flat, self._pivots)[0]
        moves, pushes = sides[:, 0], self._drifts.transpose(0, 2, 1) @ sides[:-1, 1] / self._unit
        white = [(self._roots * (residuals - moves))[self.is_seen], pushes[:, self._is_drifting]]
        rows = [part.reshape(-1, problems) for part in white]
        return Solution(moves, pushes * self._spreads, np.vstack(rows))
