"""A stored system on further rows: its solution from their first values, or fitted to them."""

from typing import NamedTuple

import numpy as np

from enumsr.dynamics.choice import fitted_alone
from enumsr.dynamics.collocation import STAGES
from enumsr.dynamics.fitting import Fitter, Point
from enumsr.dynamics.noise import first_path
from enumsr.dynamics.result import Equations, ODEResult
from enumsr.dynamics.series import Series, check_followable
from enumsr.dynamics.system import System
from enumsr.errors import InputError
from enumsr.selection.ranking import by_description_length

_FEWEST_FOR_A_START = 5  # values of a trajectory
_DRAWS, _ERRORS_IN_BAND = 200, 1.96


class Band(NamedTuple):
    """A fitted solution, more densely than it was measured. Each field has a row for each time."""

    times: np.ndarray
    runs: np.ndarray
    states: np.ndarray
    reaches: np.ndarray  # of the 95% intervals
    rates: np.ndarray

    def take(self, rows: np.ndarray) -> "Band":
        """Return these rows alone."""
        return Band._make(part[rows] for part in self)


@np.errstate(all="ignore")
def followed(equations: Equations, series: Series) -> Point:
    """Return the path of a system that comes closest to the rows, with its coefficients fixed."""
    check_followable(series, equations.states)
    estimates = equations.estimates
    values = np.array(estimates.values)
    system = System(equations.templates, equations.symbols, estimates.names, values, [], [])
    has_velocity = len(equations.rates) > series.values.shape[1]
    if not (
        fits := fitted_alone(system, *first_path(series, has_velocity), Fitter(is_frozen=True))
    ):
        raise InputError("the system is undefined on these rows")
    return min(fits, key=by_description_length).point


@np.errstate(all="ignore")
def band_on(equations: Equations, series: Series) -> Band:
    """Return the solution that fits the rows, with the errors of its start and coefficients."""
    fixed = followed(equations, series)
    point = Fitter().under(fixed, fixed.noise)
    path, mesh, generator = point.path, point.path.mesh, np.random.default_rng(0)
    misses = generator.normal(size=(*path.nodes.shape, _DRAWS))
    misses *= point.noise.deviations[mesh.rows][:, :, None]
    of_start = point.smoother.solve(np.zeros_like(misses[1:]), misses).moves
    of_coefficients = point.solution.moves[:, :, :-1] @ point.linear.covariance_factor
    errors = np.sqrt(np.mean(of_start**2, axis=2) + np.sum(of_coefficients**2, axis=2))
    errors = errors[:-1, None] + STAGES[:, None] * np.diff(errors, axis=0)[:, None]
    points, scales = path.points, path.scales
    reaches = _ERRORS_IN_BAND * scales * errors.reshape(-1, len(scales))
    runs, rates = series.runs[mesh.rows[:-1]].repeat(3), point.system.linearised(points)[0].T
    band = Band(points[-1], runs, points[: len(scales)].T, reaches, rates)
    return band.take(mesh.is_joined.repeat(3))


def simulated_like(result: ODEResult, series: Series) -> np.ndarray:
    """Return the states at a series' times, from the first row of each trajectory.

    What that row lacks, such as a velocity, is fitted to the trajectory's values.
    """
    parts, states = [], result.chosen.states
    for own in series.trajectories():
        start = np.r_[own.values[0], [np.nan] * (len(states) - own.values.shape[1])]
        if np.isnan(start).any():
            measured = own._replace(values=own.values[:, : len(result.variables)])
            if measured.counts.min() < _FEWEST_FOR_A_START:
                raise InputError(
                    f"the start at the time {own.times[0]:g} needs a value of "
                    f"{states[np.isnan(start).argmax()]}, or {_FEWEST_FOR_A_START} later values of "
                    "each variable to fit that to"
                )
            path = followed(result.chosen, measured).path
            start = np.where(np.isnan(start), path.nodes[0] * path.scales, start)
        parts.append(result.simulate(start, own))
    return np.vstack(parts)
