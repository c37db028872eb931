"""Integrating a system by the three-stage Radau IIA method, with all steps at once.

Each step starts from a state of its own, as in multiple shooting, and the fit closes the gaps
between them. So errors cannot grow along a chaotic trajectory, stiffness does no harm, and the work
is known beforehand. A linearisation is one Newton step for the stages.
"""

from typing import NamedTuple

import numpy as np

from enumsr.dynamics.series import Series
from enumsr.dynamics.system import System

STAGES = np.array([(4 - np.sqrt(6)) / 10, (4 + np.sqrt(6)) / 10, 1.0])  # as shares of a step
_POWERS = np.arange(3)
# From the rates at the stages to the coefficients of the parabola through them.
_TO_PARABOLA = np.linalg.inv(STAGES[:, None] ** _POWERS)
_BUTCHER = STAGES[:, None] ** (_POWERS + 1) / (_POWERS + 1) @ _TO_PARABOLA
_TO_CUBIC = np.linalg.inv(np.vander(np.r_[0, STAGES], increasing=True))  # from start and stages
_HALVES = np.vander(np.r_[STAGES / 2, (1 + STAGES) / 2], 4, increasing=True) @ _TO_CUBIC
_ERROR_FACTOR = 0.2  # the local error, over the 3/2 power of the mismatch at a step's start


class Mesh(NamedTuple):
    """The times between which steps run: those of the rows, and more where accuracy needs them."""

    series: Series
    times: np.ndarray
    rows: np.ndarray  # the series' row at each time, or the last one before it
    is_measured: np.ndarray
    is_joined: np.ndarray  # for each step. One between two trajectories is not, and has no length.
    lengths: np.ndarray
    drives: np.ndarray  # the inputs and the time at every stage, (inputs + 1, steps * 3)

    @classmethod
    def of(cls, series: Series, times: np.ndarray, rows: np.ndarray) -> "Mesh":
        """Return the mesh with these times."""
        runs = series.runs[rows]
        is_joined = np.diff(runs) == 0
        lengths = np.diff(times) * is_joined
        at_stages = times[:-1, None] + lengths[:, None] * STAGES
        at_stages[:, -1] = np.where(is_joined, times[1:], times[:-1])
        drives = series.drives(at_stages.ravel(), runs[:-1].repeat(3))
        return cls(series, times, rows, np.diff(rows, prepend=-1) > 0, is_joined, lengths, drives)


class Path(NamedTuple):
    """An estimate of the true states, in units of `scales`."""

    mesh: Mesh
    scales: np.ndarray
    nodes: np.ndarray  # (times, states)
    stages: np.ndarray  # (steps, 3, states)

    @property
    def points(self) -> np.ndarray:
        """The states, the inputs and the time at every stage, as rows."""
        states = (self.stages * self.scales).reshape(-1, len(self.scales))
        return np.vstack([states.T, self.mesh.drives])

    @property
    def at_rows(self) -> np.ndarray:
        """The states at the series' times."""
        return np.asarray(self.nodes[self.mesh.is_measured])

    def halved(self, marked: np.ndarray) -> "Path":
        """Return the path with the marked steps cut in two."""
        mesh, steps = self.mesh, np.flatnonzero(marked)
        halves = _HALVES @ np.concatenate([self.nodes[steps, None], self.stages[steps]], axis=1)
        times = np.insert(mesh.times, steps + 1, mesh.times[steps] + mesh.lengths[steps] / 2)
        finer = Mesh.of(mesh.series, times, np.insert(mesh.rows, steps + 1, mesh.rows[steps]))
        stages = self.stages.copy()
        stages[steps] = halves[:, :3]
        stages = np.insert(stages, steps + 1, halves[:, 3:], axis=0)
        return Path(finer, self.scales, np.insert(self.nodes, steps + 1, halves[:, 2], 0), stages)


class Steps(NamedTuple):
    """How every step's stages respond to small changes. Stages and states are one axis."""

    stages: np.ndarray  # after the Newton step, (steps, 3 * states)
    by_start: np.ndarray  # (steps, 3 * states, states)
    by_rates: np.ndarray  # for a change of the rates at the stages, (steps, 3 * states, 3 * states)
    by_forcing: np.ndarray  # for a change of the rates throughout the step
    by_parameters: np.ndarray

    def ends(self, part: np.ndarray) -> np.ndarray:
        """Return a field's part for the last stage, at which a step ends."""
        return part[:, -self.by_start.shape[2] :]


def linearised_steps(system: System, path: Path) -> Steps | None:
    """Return the steps near a path, or None if a rate is undefined on it."""
    (count, _, states), scales = path.stages.shape, path.scales
    rates, by_states, by_parameters = system.linearised(path.points)
    if not np.isfinite(rates.sum() + by_states.sum() + by_parameters.sum()):
        return None
    rates = (rates.T / scales).reshape(count, 3, states)
    jacobians = (by_states * (scales / scales[:, None])[:, :, None]).reshape(states, states, -1, 3)
    weights, width = path.mesh.lengths[:, None, None] * _BUTCHER, 3 * states
    coupling = weights[:, :, None, :, None] * jacobians.transpose(2, 0, 3, 1)[:, None]
    try:
        inverse = np.linalg.inv(np.eye(width) - coupling.reshape(count, width, width))
    except np.linalg.LinAlgError:
        return None
    misses = (path.nodes[:-1, None] + weights @ rates - path.stages).reshape(count, width, 1)
    by_rates = inverse @ np.kron(_BUTCHER, np.eye(states)) * path.mesh.lengths[:, None, None]
    every_stage = np.tile(np.eye(states), (3, 1))
    moves = (by_parameters / scales[:, None, None]).transpose(2, 0, 1).reshape(count, width, -1)
    return Steps(
        path.stages.reshape(count, width) + (inverse @ misses)[:, :, 0],
        inverse @ every_stage,
        by_rates,
        by_rates @ every_stage,
        by_rates @ moves,
    )


def step_errors(system: System, path: Path) -> np.ndarray:
    """Return a rough local error for each step and state, from the rate at the step's start."""
    mesh, states = path.mesh, len(path.scales)
    after_any_jump = np.nextafter(mesh.times[:-1], np.inf)
    drives = mesh.series.drives(after_any_jump, mesh.series.runs[mesh.rows[:-1]])
    starts = np.vstack([(path.nodes[:-1] * path.scales).T, drives])
    at_start = system.linearised(starts)[0].T
    at_stages = system.linearised(path.points)[0].T.reshape(-1, 3, states)
    mismatch = np.abs(at_start - _TO_PARABOLA[0] @ at_stages) * mesh.lengths[:, None] / path.scales
    return np.asarray(_ERROR_FACTOR * np.nan_to_num(mismatch) ** 1.5)
