"""Fitting a system to the measured points by Gauss-Newton steps, and its evidence."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from enumsr.dynamics.collocation import Path, Steps, linearised_steps, step_errors
from enumsr.dynamics.noise import FLOORS, LEAST_DRIFT, RESOLUTION, Noise
from enumsr.dynamics.prior import system_cost
from enumsr.dynamics.smoother import Smoother, Solution
from enumsr.dynamics.system import System
from enumsr.fitting.evidence import occam_cost
from enumsr.fitting.linearisation import Linearised, linearised
from enumsr.fitting.weighted import norm

_GAIN = 0.01  # nats, below which a fit has converged
_SECOND_ORDER = 0.02  # of the noise: the error that linearising and integrating may each make
_PATIENCE = 3  # rejected steps, after which one is taken
_LARGEST_MOVE = 1.0  # scales
_MOST_HALVINGS, _MOST_ADDED_STEPS = 10, 1200
_FLOOR_COST = 2.0  # nats, for noise that follows the values


@dataclass(frozen=True, eq=False)
class Point:
    """A system on a path, linearised. The last problem of its solution is the data's."""

    system: System
    path: Path
    noise: Noise
    steps: Steps
    smoother: Smoother
    solution: Solution
    linear: Linearised

    @property
    def squares(self) -> float:
        """The sum of the squared residuals, after the best move of the path."""
        return float(self.solution.white[:, -1] @ self.solution.white[:, -1])

    @property
    def white(self) -> np.ndarray:
        """The residuals after the next step, in their own units. The measurements' come first."""
        return np.asarray(self.solution.white @ np.append(self.linear.step(), 1.0))

    @cached_property
    def cost(self) -> float:
        """The negative log-likelihood after the next step, with the path integrated out."""
        white, states = self.white, self.smoother.is_seen.nonzero()[1]
        is_finest = self.noise.typical < 2 * RESOLUTION  # so that closer is no better
        spare = np.bincount(states, 1 - white[: len(states)] ** 2, len(is_finest)).clip(0)
        cost = (white @ white + spare[is_finest].sum()) / 2 + self.smoother.constant
        return float(cost + _FLOOR_COST * (self.noise.floor < math.inf))

    @property
    def uncertainties(self) -> np.ndarray:
        """How far noise of both kinds leaves each state open, in a step."""
        return np.asarray(np.hypot(self.noise.typical, self.noise.drifts))

    def moved(self, step: np.ndarray) -> tuple[System, Path, float]:
        """Return the system after a step and the path that follows it, with its largest move."""
        mix, steps, path = np.r_[step, 1.0], self.steps, self.path
        moves, forcing = self.solution.moves @ mix, self.solution.forcing @ mix
        stages = steps.by_start @ moves[:-1, :, None] + steps.by_forcing @ forcing[:, :, None]
        stages = steps.stages + stages[:, :, 0] + steps.by_parameters @ step
        shifts = stages.reshape(path.stages.shape) - path.stages
        largest = float(max(np.abs(shifts).max(), np.abs(moves).max()))
        share = min(1.0, _LARGEST_MOVE / (largest or 1))
        moved = path._replace(nodes=path.nodes + share * moves, stages=path.stages + share * shifts)
        return self.system.with_values(self.system.values + share * step), moved, largest


class SystemFit(NamedTuple):
    """A fitted system, as an entry of a ranking."""

    point: Point
    has_converged: bool
    description_length: float

    @property
    def is_exact(self) -> bool:
        """Whether it comes as close to the rows as fits are compared."""
        return bool(self.has_converged and self.point.uncertainties.max() < 3 * RESOLUTION)


class Fitter:
    """Fits systems, and counts the work. With `is_frozen` it fits only their paths."""

    def __init__(self, is_frozen: bool = False) -> None:
        self.work, self.fits, self._is_frozen = 0.0, 0, is_frozen

    def point(
        self, system: System, path: Path, noise: Noise, steps: Steps | None = None
    ) -> Point | None:
        """Return the linearisation, or None if it is undefined."""
        self.work += (3 + path.nodes.size * (2 + len(path.scales)) / 600) * (1 if steps else 2)
        if not (steps := steps or linearised_steps(system, path)):
            return None
        smoother = Smoother(path, steps, noise)
        gaps = np.concatenate([steps.ends(steps.by_parameters), smoother.gaps], axis=2)
        solution = smoother.solve(gaps, smoother.misses)
        signs = np.r_[-np.ones(gaps.shape[2] - 1) * (not self._is_frozen), 1]
        linear = linearised([(solution.white * signs).T])
        if not (linear and math.isfinite(smoother.constant)):
            return None
        return Point(system, path, noise, steps, smoother, solution, linear)

    def under(self, point: Point, noise: Noise) -> Point:
        """Return the same linearisation under other noise."""
        return self.point(point.system, point.path, noise, point.steps) or point

    def fit(self, system: System, path: Path, noise: Noise, rounds: int) -> SystemFit | None:
        """Return the fit after at most so many steps, or None if the system is undefined."""
        self.fits += 1
        if not (best := self.point(system, path, noise)):
            return None
        damping, rejected = 0.0, 0
        for _ in range(rounds):
            system, path, move = best.moved(best.linear.step(damping))
            is_small = move**2 < _SECOND_ORDER * best.uncertainties.min()
            if is_small and best.linear.gain() < _GAIN:
                return self.assessed(best, True)
            trial = self.point(system, path, noise)
            if trial and (trial.squares < 1.01 * best.squares + 1 or rejected >= _PATIENCE):
                best, damping, rejected = trial, damping / 10, 0
            else:
                damping = max(30 * damping, float(best.linear.singular.min(initial=1)) ** 2)
                rejected += 1
        return self.assessed(best, False)

    def assessed(self, point: Point, has_converged: bool) -> SystemFit:
        """Return the fit with its description length."""
        weights = np.isfinite(point.path.mesh.series.values) / point.noise.deviations**2
        states = point.path.at_rows
        means = np.sum(weights * states, axis=0) / weights.sum(axis=0).clip(1e-300)
        signal = norm(np.sqrt(weights) * (states - means))
        length = point.cost + occam_cost(signal, len(point.linear.singular))
        length += system_cost(point.system.fillings or point.system.in_numbers, point.path.points)
        return SystemFit(point, has_converged, length)

    def with_sizes(self, point: Point) -> Point:
        """Return the point with the noise's size that its residuals give."""
        noise, is_seen = point.noise, point.smoother.is_seen
        white = point.white
        spent = len(point.linear.singular) + len(noise.sizes) * len({*point.path.mesh.series.runs})
        spare = max(1 - spent / is_seen.sum(), 0.2)
        if noise.drifts.any():  # which takes its share of the residual
            factor = math.sqrt(white @ white / (spare * is_seen.sum()))
            sizes, drifts = factor * noise.sizes, factor * noise.drifts
            noise = replace(noise, sizes=sizes.clip(RESOLUTION / 10))
            drifts = np.where(drifts > 0, np.maximum(drifts, LEAST_DRIFT * noise.typical), 0)
            return self.under(point, replace(noise, drifts=drifts))
        rows, states = point.path.mesh.rows[is_seen.nonzero()[0]], is_seen.nonzero()[1]
        squares = (white * (noise.deviations / noise.shapes)[rows, states]) ** 2
        counts = np.bincount(states, minlength=len(noise.sizes))
        sizes = np.sqrt(np.bincount(states, squares, len(counts)) / (spare * counts.clip(1)))
        sizes = np.where(counts, sizes, sizes[0]).clip(RESOLUTION / 10)
        return self.under(point, replace(noise, sizes=sizes))

    def tuned(self, point: Point) -> Point:
        """Return the point under the likeliest noise."""
        point = self.under(point, replace(point.noise, levels=point.path.at_rows))
        for factor in (6.0, 2.0) if point.noise.drifts.any() else (1.0,):
            point = self.with_sizes(point)
            for state in range(len(point.noise.sizes) * point.noise.drifts.any()):
                point = self._along_state(point, state, factor)
            others = [
                self._with_floor(point, floor) for floor in FLOORS if floor != point.noise.floor
            ]
            point = min([point, *others], key=_cost)
        return point

    def _with_floor(self, point: Point, floor: float) -> Point:
        other = replace(point.noise, floor=floor)
        ratios = np.exp(np.log(point.noise.shapes / other.shapes).mean(axis=0))
        return self.with_sizes(self.under(point, replace(other, sizes=other.sizes * ratios)))

    def _along_state(self, point: Point, state: int, factor: float) -> Point:
        """Return the best point of a pattern search in one state's two kinds of noise."""
        is_own, root = np.arange(len(point.noise.sizes)) == state, math.sqrt(factor)
        moves = [(1.0, 1 / factor), (1.0, factor)] * bool(point.noise.drifts[state])
        moves += [(1 / root, 1.0), (root, 1.0)] * bool(point.smoother.is_seen[:, state].any())
        for of_size, of_drift in moves:
            while True:  # each round gains, and the cost has a lower bound
                sizes = (point.noise.sizes * np.where(is_own, of_size, 1)).clip(RESOLUTION / 10)
                noise = replace(point.noise, sizes=sizes).with_drift(state, of_drift)
                if (trial := self.under(point, noise)).cost > point.cost - 0.1:
                    break
                point = trial
        return point

    def settled(self, fit: SystemFit, rounds: int) -> SystemFit:
        """Return the fit with its noise tuned, and steps short enough for that noise."""
        for _ in range(2):
            point = self.tuned(fit.point)
            fit = self.fit(point.system, self._refined(point), point.noise, rounds) or fit
            if fit.point.cost > point.cost - 1 and fit.point.path.mesh is point.path.mesh:
                break
        return fit

    def _refined(self, point: Point) -> Path:
        """Return the path with shorter steps where the integration errs too much."""
        path, allowed = point.path, _SECOND_ORDER * point.uncertainties
        for _ in range(_MOST_HALVINGS):
            excess = (step_errors(point.system, path) / allowed).max(axis=1)
            room = _MOST_ADDED_STEPS - np.count_nonzero(~path.mesh.is_measured)
            marked = np.zeros(len(excess), bool)
            marked[np.argsort(-excess, kind="stable")[:room]] = True
            if not (marked := marked & (excess > 1)).any():
                break
            finer = self.point(point.system, path.halved(marked), point.noise)
            if finer is None:
                break
            path = finer.moved(np.zeros(len(point.system.values)))[1]
        return path


def _cost(point: Point) -> float:
    return point.cost
