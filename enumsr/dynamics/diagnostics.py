"""Whether the trajectories contradict a system's shared coefficients."""

import numpy as np
from scipy.special import fdtrc

from enumsr.dynamics.fitting import SystemFit

_FALSE_ALARMS = 1e-3
_FAINTEST = 1e-6  # of the best determined combination of coefficients, for another to count


def trajectories_differ(fit: SystemFit) -> bool:
    """Return whether each would fit far better with its own coefficients: a linearised F-test."""
    point, mesh = fit.point, fit.point.path.mesh
    runs = mesh.series.runs[mesh.rows[point.smoother.is_seen.nonzero()[0]]]
    breaks = np.flatnonzero(np.diff(runs)) + 1
    residual, effects = point.white, point.solution.white[:, :-1] @ point.linear.covariance_factor
    if fit.is_exact or point.noise.drifts.any() or not (breaks.size and effects.size):
        return False
    left, own_coefficients = 0.0, 0
    for design, target in zip(np.split(effects, breaks), np.split(residual, breaks), strict=True):
        solution, _, rank, _ = np.linalg.lstsq(design, target, _FAINTEST)
        left += float(np.sum((target - design @ solution) ** 2))
        own_coefficients += int(rank)
    more = own_coefficients - int(np.linalg.matrix_rank(effects, rtol=_FAINTEST))
    spare = len(residual) - own_coefficients - (len(breaks) + 1) * len(point.path.scales)
    if more < 1 or spare < 1 or not left:
        return False
    ratio = (residual @ residual - left) / more / (left / spare)
    return bool(fdtrc(more, spare, ratio) < _FALSE_ALARMS)
