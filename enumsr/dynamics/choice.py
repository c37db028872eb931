"""From a finished search to a ranking of systems, by the evidence of the measured points."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from enumsr.dynamics.collocation import Path
from enumsr.dynamics.fitting import Fitter, SystemFit
from enumsr.dynamics.improving import Improver
from enumsr.dynamics.noise import DRIFT_COST, Noise, first_path
from enumsr.dynamics.series import Series
from enumsr.dynamics.simulation import simulated
from enumsr.dynamics.system import System
from enumsr.selection.ranking import by_description_length, distinct
from enumsr.selection.uncertainty import row_lengths

_ROUNDS = 25
_CALMING = (0.2, 0.2, 0.2)  # process noise is taken away in steps, so that the path can follow
_HOPELESS = 200.0  # nats that no last round makes up for
_CHECKED_STEPS = 20_000
_MOST_LAST_WORK = 6000  # on each hole, once the search is over


def without_process_noise(fit: SystemFit, fitter: Fitter) -> SystemFit | None:
    """Return the fit in which the path is a solution of the system, if one is found."""
    calm: SystemFit | None = fit
    for factor in (*_CALMING, 0.0):
        if calm is None:
            return None
        point = calm.point
        noise = replace(point.noise, drifts=factor * point.noise.drifts)
        noise = fitter.with_sizes(fitter.under(point, noise)).noise
        calm = fitter.fit(point.system, point.path, noise, 4 if factor else _ROUNDS)
    calm = calm and fitter.settled(calm, _ROUNDS)
    return calm if calm and calm.has_converged else None


def fitted_alone(system: System, path: Path, noise: Noise, fitter: Fitter) -> list[SystemFit]:
    """Return a system's fits from a rough path: without process noise, and with it."""
    if not (rough := fitter.fit(system, path, noise, _ROUNDS)):
        return []
    rough = fitter.settled(rough, _ROUNDS)
    return [*filter(None, [without_process_noise(rough, fitter)]), with_drift_cost(rough)]


def refitted(fit: SystemFit, series: Series) -> SystemFit | None:
    """Return the fit to all rows of a system that was fitted to some."""
    has_velocity = len(fit.point.path.scales) > series.values.shape[1]
    fits = fitted_alone(fit.point.system, *first_path(series, has_velocity), Fitter())
    return min(fits, key=by_description_length, default=None)


def with_drift_cost(fit: SystemFit) -> SystemFit:
    """Return a fit with process noise, which pays for that."""
    return fit._replace(description_length=fit.description_length + DRIFT_COST)


def finalists(improver: Improver) -> list[SystemFit]:
    """Return an improver's systems, after a last round in which the rates must explain it all."""
    improver = copy.copy(improver)  # the search's own work stays that which replays it
    fitter = improver.fitter = Fitter()
    improver.prune()
    drifting = [*map(with_drift_cost, [improver.best, *improver.tried.values()])]
    calm = without_process_noise(improver.best, fitter)
    improver.tried = {}
    is_hopeful = calm and calm.description_length < improver.best.description_length + _HOPELESS
    if (
        calm
        and is_hopeful
        and improver.restart(calm.point.system, calm.point.path, calm.point.noise)
    ):
        limit = fitter.work + _MOST_LAST_WORK * len(improver.pools)
        for _ in itertools.takewhile(lambda _: fitter.work < limit, improver.sweeps()):
            pass
        improver.prune()
    return [*improver.tried.values(), *drifting]


def solution_of(fit: SystemFit) -> np.ndarray:
    """Return the states at the rows' times, integrated from each trajectory's fitted start."""
    path = fit.point.path
    series, rates = path.mesh.series, fit.point.system.in_numbers
    starts = path.at_rows[np.diff(series.runs, prepend=-1) != 0] * path.scales
    return np.vstack(
        [
            simulated(rates, path.scales, start, own, 0, _CHECKED_STEPS)
            for start, own in zip(starts, series.trajectories(), strict=True)
        ]
    )


def _blows_up(fit: SystemFit) -> bool:
    return not np.isfinite(solution_of(fit)).all()


def is_same(first: SystemFit, second: SystemFit) -> bool:
    """Return whether two fits are one system, in one spelling or two."""
    one, other = first.point, second.point
    if one.system.key == other.system.key:
        return True
    if len(one.linear.singular) != len(other.linear.singular) or first.is_exact:
        return False
    return abs(one.cost - other.cost) < 0.02


def _is_idle(fit: SystemFit) -> bool:
    """Return whether a coefficient could as well be zero, or others can make up for it."""
    linear, values = fit.point.linear, fit.point.system.values
    return bool(
        ((row_lengths(linear.covariance_factor) > np.abs(values)) | ~linear.determined).any()
    )


def ranked(fits: Sequence[SystemFit]) -> list[SystemFit]:
    """Return the distinct systems, best first. The first does not blow up."""
    ranking = [*itertools.dropwhile(_blows_up, distinct(fits, is_same))]
    may_drift = ranking and ranking[0].point.noise.drifts.any()
    others = [fit for fit in ranking[1:] if may_drift or not fit.point.noise.drifts.any()]
    return ranking[:1] + [fit for fit in others if not _is_idle(fit)]
