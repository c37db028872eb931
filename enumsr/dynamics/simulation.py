"""Integrating a fitted system forwards, within a bounded number of steps."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from enumsr.dynamics.series import Series
from enumsr.expression.evaluation import values_on
from enumsr.expression.tree import Node

_TOLERANCE = 1e-10
_STEPS, _STEPS_PER_TIME = 100_000, 20
_BLOW_UP = 1e12  # times the scale of a state


@np.errstate(all="ignore")
def simulated(
    rates: Sequence[Node],
    scales: np.ndarray,
    start: np.ndarray,
    series: Series,
    first: int = 0,
    most_steps: int = _STEPS,
) -> np.ndarray:
    """Return the states at the times of one trajectory, from `start` at the row `first`.

    Past a blow-up they are NaN. `scales` holds a typical size of each state.
    """
    drives = series.interpolants()

    def rate(time: float, state: np.ndarray) -> list[np.ndarray]:
        variables = [*state, *[drive(np.asarray(time)) for drive in drives], np.float64(time)]
        return [values_on(tree, variables) for tree in rates]

    # A longer step could pass over a pulse of an input.
    longest = np.diff(series.times).max(initial=0) if drives else np.inf
    before, after = (
        _integrated(rate, scales, start, times, longest, most_steps)
        for times in (series.times[first::-1], series.times[first:])
    )
    return np.vstack([before[:0:-1], after])


def _integrated(
    rate: Callable[[float, np.ndarray], list[np.ndarray]],
    scales: np.ndarray,
    start: np.ndarray,
    times: np.ndarray,
    longest: float,
    most_steps: int,
) -> np.ndarray:
    """Return the states at times that rise or fall from the start's."""
    from scipy.integrate import LSODA  # slow to import

    states, done = np.full((len(times), len(start)), np.nan), 1
    states[0], distances = start, np.abs(times - times[0])
    if len(times) == 1 or not np.isfinite(rate(times[0], start)).all():
        return states
    solver = LSODA(
        rate, times[0], start, times[-1], max_step=longest, rtol=_TOLERANCE, atol=1e-12 * scales
    )
    with warnings.catch_warnings(action="ignore"):  # a failure shows as NaN
        for _ in range(most_steps + _STEPS_PER_TIME * len(times)):
            solver.step()
            if solver.status == "failed" or not (np.abs(solver.y) < _BLOW_UP * scales).all():
                break
            if (
                reached := int(np.searchsorted(distances, abs(solver.t - times[0]), "right"))
            ) > done:
                states[done:reached], done = solver.dense_output()(times[done:reached]).T, reached
            if solver.status == "finished":
                break
    return states
