"""Integrating a fitted system forwards, within a bounded number of steps."""

import warnings
from collections.abc import Sequence

import numpy as np

from enumsr.dynamics.series import interpolant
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
    times: np.ndarray,
    inputs: np.ndarray,
    most_steps: int = _STEPS,
) -> np.ndarray:
    """Return the states at rising times, from `start` at the first. Past a blow-up they are NaN.

    `inputs` has the shape (times, inputs), and `scales` holds a typical size of each state.
    """
    from scipy.integrate import LSODA  # slow to import

    drives = [interpolant(times, column) for column in inputs.T]
    states, done = np.full((len(times), len(start)), np.nan), int(np.sum(times == times[0]))
    states[:done] = start

    def rate(time: float, state: np.ndarray) -> list[np.ndarray]:
        variables = [*state, *[drive(np.asarray(time)) for drive in drives], np.float64(time)]
        return [values_on(tree, variables) for tree in rates]

    if done == len(times) or not np.isfinite(rate(times[0], start)).all():
        return states
    # A longer step could pass over a pulse of an input.
    longest = np.median(np.diff(times)) if drives else np.inf
    solver = LSODA(
        rate, times[0], start, times[-1], max_step=longest, rtol=_TOLERANCE, atol=1e-12 * scales
    )
    with warnings.catch_warnings(action="ignore"):  # a failure shows as NaN
        for _ in range(most_steps + _STEPS_PER_TIME * len(times)):
            solver.step()
            if solver.status == "failed" or not (np.abs(solver.y) < _BLOW_UP * scales).all():
                break
            if (reached := int(np.searchsorted(times, solver.t, "right"))) > done:
                states[done:reached], done = solver.dense_output()(times[done:reached]).T, reached
            if solver.status == "finished":
                break
    return states
