"""The likelihood of a record under a named family, for many values of its parameters at once."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from enumsr.density.families.coordinates import Coordinates
from enumsr.density.integration.panels import between_whole_numbers, gauss_rule
from enumsr.density.record import Record, between
from enumsr.expression.evaluation import evaluate, log_values
from enumsr.expression.tree import Node
from enumsr.fitting.linearisation import Linearised
from enumsr.fitting.objective import Evaluation
from enumsr.fitting.parameters import Parameters

_TAILS = np.geomspace(0.01, 1e12, 36)  # breaks beyond the sample, in units of its range
_NEAR_EDGE = 6.0 ** -np.arange(20)
_STEP, _LONGEST_STEP = 0.15, 0.2  # of differences: in standard errors, and in coordinates
_FLATTEST = 0.04  # curvature, so that a coordinate that changes nothing has an error of 5
_FADED = 1e-5  # the share of an integral that its farthest panels may hold
_SPIKE = 0.5  # nats by which the form at a value may exceed that at every node
_SHRINKINGS = 5  # of a step that leaves the family's domain


class Quadrature(NamedTuple):
    """Panels for the masses of a record's intervals, and of a support."""

    breaks: np.ndarray
    middle: float
    span: float

    @classmethod
    def of(cls, record: Record, filled: np.ndarray) -> "Quadrature":
        """Return panels that end at the record's intervals, and follow its `filled` sample."""
        span, some = float(np.ptp(filled)), filled[:: 1 + len(filled) // 24]
        tails = filled[0] - span * _TAILS, filled[-1] + span * _TAILS
        breaks = np.concatenate([some, np.linspace(filled[0], filled[-1], 12), *tails, record.ends])
        if record.is_discrete:
            breaks = between_whole_numbers(np.r_[breaks, -1:12])
        return cls(np.unique(breaks), float(filled[len(filled) // 2]), span)


class Point(NamedTuple):
    """A family's coordinates, as `Parameters` for the optimiser."""

    coordinates: np.ndarray
    tree: Node
    mixing: None = None

    def moved(self, step: np.ndarray) -> "Point":
        """Return the point with `step` added."""
        return Point(self.coordinates + step, self.tree)


class FamilyLikelihood:
    """An `Objective` whose derivatives are differences. `bounds` truncate the family."""

    def __init__(
        self, space: Coordinates, record: Record, quadrature: Quadrature, bounds: np.ndarray
    ) -> None:
        self.space, self.record, self.family = space, record, space.family
        self._quadrature, self._bounds = quadrature, bounds
        self._exact, self._intervals = record.exact.low, record.intervals
        ends = np.array(self._intervals[:2])
        self._ends = np.searchsorted(quadrature.breaks, ends).clip(0, len(quadrature.breaks) - 1)
        self._steps = np.eye(len(space.free)) * _STEP / math.sqrt(record.total)

    def support(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the lower and upper end for each column of values, and whether bounds cut it."""
        family, variables = self.family, np.vstack([values[:1], values])

        def end(text: str, default: float) -> np.ndarray:
            is_fixed = not any(
                name in text for name in family.kinds if name not in self.space.fixed
            )
            ends = evaluate(family.parsed(text), variables) if text else np.array([default])
            return ends[:1] if is_fixed else ends

        low, high = end(family.low, -np.inf), end(family.high, np.inf)
        if family.end:
            is_below = (either := end(family.end, 0)) < self._quadrature.middle
            low = np.where(is_below, np.maximum(low, either), low)
            high = np.where(is_below, high, either)
        known_low, known_high = self._bounds
        is_cut = bool((known_low > low).any() or (known_high < high).any())
        return np.fmax(low, known_low), np.fmin(high, known_high), is_cut

    def log_likelihoods(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each entry's log-likelihood at each point, and the log integrals of the form."""
        values = self.space.values(points)
        low, high, is_cut = self.support(values)
        logs = self._log_form(self._exact[None], values)
        logs = np.where(
            (low[:, None] <= self._exact) & (self._exact <= high[:, None]), logs, -np.inf
        )
        is_normalised = self.family.is_normalised and not is_cut
        if is_normalised and not len(self._intervals.low):
            return logs, np.zeros(len(points))
        masses, totals, peaks, heights = self._masses(values, *np.broadcast_arrays(low, high))
        log_totals = np.log(totals) + peaks
        if is_normalised:  # so that an error of the quadrature never favours a fit
            return np.hstack([logs, np.log(masses) + peaks - log_totals.clip(0)]), 0 * peaks[:, 0]
        # A peak that falls between the nodes would be missing from the integral.
        log_totals[logs.max(axis=1, keepdims=True, initial=-np.inf) > heights + _SPIKE] = np.inf
        return np.hstack([logs - log_totals, np.log(masses) + peaks - log_totals]), log_totals[:, 0]

    def _log_form(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        logs = log_values(self.family.template, [x, *values[:, :, None]])
        logs = np.broadcast_to(logs, (values.shape[1], x.shape[1]))
        return np.where(logs < np.inf, logs, -np.inf)

    def _masses(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """Return the form's integral on each interval and in all, and two logarithms.

        Those are of the integrals' unit, and of the form's highest value at any node.
        """
        breaks, middle, span = self._quadrature
        half, breaks = 0.5 * self.record.is_discrete, np.tile(breaks, (len(low), 1))
        if not half:  # a density may be singular at an edge
            for edge, inward in ((low[:, None], 1), (high[:, None], -1)):
                if np.isfinite(edge).any():
                    breaks = np.hstack([breaks, edge + inward * span * _NEAR_EDGE])
        breaks = breaks.clip(self._quadrature.breaks[0], self._quadrature.breaks[-1])
        breaks = breaks.clip(low[:, None] - half, high[:, None] + half)
        order = np.argsort(breaks, kind="stable")
        breaks, places = np.take_along_axis(breaks, order, 1), np.argsort(order)
        nodes, weights = gauss_rule(breaks[:, :-1], breaks[:, 1:], self.record.is_discrete)
        used = (weights > 0).any(axis=0)
        nodes = np.where(weights > 0, nodes, round(middle) if half else middle)[:, used]
        logs = np.full((values.shape[1], *used.shape), -np.inf)
        logs[:, used] = (at_nodes := self._log_form(nodes, values)) + np.log(weights[:, used])
        peaks = logs.max(axis=(1, 2))[:, None]
        panels = np.exp(logs - peaks[:, :, None]).sum(axis=2)
        first, last = places[:, self._ends[0]], places[:, self._ends[1]]
        totals = panels.sum(axis=1, keepdims=True)
        if not self.family.is_normalised:  # a form whose tail does not fade has no integral
            is_far = np.abs(breaks[:, 1:] - middle) > span * _TAILS[-3]
            totals[(panels * is_far).sum(axis=1, keepdims=True) > _FADED * totals] = np.inf
        return [between(panels, first, last), totals, peaks, at_nodes.max(axis=1, keepdims=True)]

    def costs(self, points: np.ndarray) -> np.ndarray:
        """Return minus the log posterior at each point, which is infinite outside the domain."""
        costs = (
            self.space.prior_cost(points) - self.log_likelihoods(points)[0] @ self.record.weights
        )
        return np.where(np.isfinite(costs), costs, np.inf)

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """Return the cost at one point."""
        assert isinstance(parameters, Point)
        return Evaluation(parameters, float(self.costs(parameters.coordinates[None])[0]))

    def linearise(self, point: Evaluation, reach: float = 1.0) -> Linearised | None:
        """Return the gradient and the curvature, by differences over `reach` usual steps.

        The steps follow the axes of the last curvature, so that a narrow valley costs no digits.
        """
        assert isinstance(point.parameters, Point)
        count = len(self._steps)
        if not count or point.cost == math.inf:
            return None
        axes, pairs = np.eye(count), list(itertools.combinations(range(count), 2))
        stencil = np.array([*axes, *[axes[i] + axes[j] for i, j in pairs]])
        for steps in (self._steps * reach / 8**power for power in range(_SHRINKINGS)):
            points = point.parameters.coordinates + np.vstack([stencil, -stencil]) @ steps.T
            ahead, behind = self.costs(points).reshape(2, -1) - point.cost
            if np.isfinite(bends := ahead + behind).all():
                break
        else:
            return None
        hessian, inverse = np.diag(bends[:count]), np.linalg.inv(steps)
        for (i, j), bend in zip(pairs, bends[count:], strict=True):
            hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
        curvatures, directions = np.linalg.eigh(inverse.T @ hessian @ inverse)
        singular = np.sqrt(np.abs(curvatures).clip(_FLATTEST))
        gradient = (ahead - behind)[:count] / 2 @ inverse
        self._steps = directions * np.minimum(_STEP / singular, _LONGEST_STEP)
        return Linearised(np.ones(count), singular, directions.T, -gradient @ directions / singular)

    def sandwiched(self, coordinates: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Return a covariance's factor, corrected for unequal weights by the sandwich estimator."""
        weights, squares = self.record.weights, self.record.squares
        is_irregular = self.space.edges or self.space.is_at_a_limit(coordinates)
        if np.allclose(weights, squares) or is_irregular or not factor.size:
            return factor
        moved = coordinates + 1e-3 * np.vstack([factor.T, -factor.T])
        ahead, behind = np.split(self.log_likelihoods(moved)[0], 2)
        scores = np.nan_to_num((ahead - behind) / 2e-3, posinf=0, neginf=0) * np.sqrt(squares)
        return np.asarray(factor @ np.transpose(np.linalg.qr(scores.T, mode="r")))
