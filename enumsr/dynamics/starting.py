"""A stored system on further rows: its solution from their first values, or fitted to them."""

import numpy as np

from enumsr.dynamics.choice import fitted_alone
from enumsr.dynamics.fitting import Fitter, Point
from enumsr.dynamics.noise import first_path
from enumsr.dynamics.result import Equations, ODEResult
from enumsr.dynamics.series import Series
from enumsr.dynamics.system import System
from enumsr.errors import InputError
from enumsr.selection.ranking import by_description_length

_FEWEST_FOR_VELOCITY = 5  # values of a trajectory


@np.errstate(all="ignore")
def followed(equations: Equations, series: Series) -> Point:
    """Return the path of a system that comes closest to the rows, with its coefficients fixed."""
    estimates = equations.estimates
    values = np.array(estimates.values)
    system = System(equations.templates, equations.symbols, estimates.names, values, [], [])
    has_velocity = len(equations.rates) > series.values.shape[1]
    if not (
        fits := fitted_alone(system, *first_path(series, has_velocity), Fitter(is_frozen=True))
    ):
        raise InputError("the system is undefined on these rows")
    return min(fits, key=by_description_length).point


def simulated_like(result: ODEResult, series: Series) -> np.ndarray:
    """Return the states at a series' times, from the first row of each trajectory.

    A velocity that the series lacks is fitted to the trajectory's values.
    """
    parts = []
    for own in series.trajectories():
        start = own.values[0]
        if len(start) < len(result.chosen.rates):
            if np.isfinite(own.values).sum() < _FEWEST_FOR_VELOCITY:
                raise InputError(
                    f"the start needs a velocity: add the column {result.chosen.states[1]}, "
                    f"or give {_FEWEST_FOR_VELOCITY} values or more to fit it to"
                )
            path = followed(result.chosen, own).path
            start = np.r_[start, path.nodes[0, 1] * path.scales[1]]
        parts.append(result.simulate(start, own.times, own.inputs))
    return np.vstack(parts)
