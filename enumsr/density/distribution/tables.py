"""The cumulative distribution of one column of a formula."""

import math
from typing import cast

import numpy as np

from enumsr.density.integration.panels import Panels, between_whole_numbers, gauss_rule
from enumsr.density.integration.rule import FINE, ROUGH
from enumsr.density.model import Factor
from enumsr.expression.evaluation import log_evaluate

_FARTHEST = 1e100  # spreads: how far a tail is followed, and how near a bound at zero
_NEAR_BOUND = 1e-9  # of a bound: nearer than that, floats are too sparse for a quadrature
_TOLERANCE, _NEGLIGIBLE = 1e-11, 1e-130  # of a panel's mass, and a mass that needs no accuracy
_MOST_ROUNDS, _MOST_PANELS = 60, 50_000
_CHUNK = 100_000


class LineTable:
    """Panels on which a formula of one column is integrated to nearly the last digit.

    Each tail is summed from its own end, so that a small probability keeps its digits. `ends`
    become breaks too. `places`, `points` and `masses` are the nodes, with their probabilities.
    """

    def __init__(self, factor: Factor, ends: np.ndarray) -> None:
        self._factor, self._origin = factor, float(factor.origin[0])
        self._is_discrete, self._log_total = factor.is_discrete, 0.0
        self._low, self._high = float(factor.support.low[0]), float(factor.support.high[0])
        if self._is_discrete:
            self._low, self._high = np.ceil(self._low) - 0.5, np.floor(self._high) + 0.5
        self._breaks = breaks = self._refined(self._first_breaks(ends - self._origin))
        masses = self._masses(breaks[:-1], breaks[1:])
        self._powers = [math.nan, math.nan]
        for end, bound in ((0, self._low), (-1, self._high)):
            if math.isfinite(bound) and not self._is_discrete:
                self._powers[end], masses[end] = self._at_bound(bound, breaks[1 + 3 * end] - bound)
        self._log_total = math.log(total := masses.sum())
        masses /= total
        self._below = np.r_[0, masses.cumsum()]
        self._above = np.r_[masses[::-1].cumsum()[::-1], 0]
        nodes, weights = gauss_rule(breaks[:-1], breaks[1:], self._is_discrete)
        self.log_masses = self._log_density(nodes) + np.log(weights)
        self.log_masses += np.nan_to_num(np.log(masses / np.exp(self.log_masses).sum(1)), posinf=0)[
            :, None
        ]
        self.places = nodes[weights > 0] + self._origin
        self.log_masses = self.log_masses[weights > 0]
        self.nodes, self.breaks = nodes[weights > 0][None], breaks + self._origin

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        logs = log_evaluate(self._factor.tree, x.reshape(1, -1)).reshape(x.shape)
        return np.where(logs < np.inf, logs, -np.inf) - self._log_total

    def _masses(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        nodes, weights = gauss_rule(low, high, self._is_discrete)
        return np.asarray(np.exp(self._log_density(nodes) + np.log(weights)).sum(axis=-1))

    def _at_bound(self, bound: float, width: float) -> tuple[float, float]:
        """Return p and the mass of the panel at a bound, where mass grows as the distance to p."""
        near, far = self._log_density(bound + width * np.array([1.0, 2.0]))
        power = 1 + (far - near) / math.log(2)
        return (power, math.exp(near) * abs(width) / power) if 0 < power < math.inf else (1.0, 0.0)

    def _first_breaks(self, ends: np.ndarray) -> np.ndarray:
        """Return the formula's own breaks, continued far into its tails and up to its bounds."""
        rule = self._factor.sampler.rule(ROUGH)
        rule = rule.take(self._factor.support.contains(rule.nodes))
        cumulative = np.exp(self._log_density(rule.nodes[0]) + rule.log_weights).cumsum()
        ranks = np.searchsorted(cumulative, cumulative[-1] * np.array([0.05, 0.5, 0.95]))
        first, middle, last = rule.nodes[0, ranks]
        spread = max(last - first, self._is_discrete)
        distances = np.geomspace(spread, min(spread * _FARTHEST, 1e307), 200)
        own = cast(Panels, self._factor.sampler).breaks
        parts = [own, ends]
        for side, last in ((-1, own[0]), (1, own[-1])):
            # Past its own panels a formula was never checked, so it counts only while it fades.
            places, is_beyond = middle + side * distances, distances > abs(last - middle)
            heights = self._log_density(places) + np.log(distances)
            rises = is_beyond & (heights > np.r_[np.inf, heights[:-1]])
            parts.append(places[~np.logical_or.accumulate(rises)])
        inner = [self._low, self._high]
        for end, (bound, inward) in enumerate(((self._low, 1), (self._high, -1))):
            if math.isfinite(bound) and not self._is_discrete:
                nearest = min(_NEAR_BOUND * abs(bound), 1e-5 * spread)
                nearest = max(nearest, spread / _FARTHEST, 1e-306, 4 * math.ulp(bound))
                parts.append(bound + inward * np.geomspace(nearest, spread, 100))
                inner[end] = bound + inward * nearest
        bounds = list(filter(math.isfinite, (self._low, self._high)))
        breaks = np.unique(np.r_[np.concatenate(parts).clip(inner[0], inner[1]), bounds])
        return between_whole_numbers(breaks) if self._is_discrete else breaks

    def _refined(self, breaks: np.ndarray) -> np.ndarray:
        """Return the breaks with panels halved until that no longer changes their masses."""
        low, high = breaks[:-1], breaks[1:]
        inside = self._is_discrete | ((low != self._low) & (high != self._high))
        low, high, found = low[inside], high[inside], [breaks]
        for _ in range(_MOST_ROUNDS):
            middle = low / 2 + high / 2
            middle = np.floor(middle) + 0.5 if self._is_discrete else middle
            whole, left, right = self._masses(
                np.array([low, low, middle]), np.array([high, middle, high])
            )
            # The nodes of a narrow panel are rounded, which no halving mends.
            tolerance = _TOLERANCE + 1e-14 * np.abs(middle) / (high - low)
            at_ends = np.exp(self._log_density(np.array([low, high])).max(axis=0)) * (high - low)
            unsettled = np.abs(left + right - whole) > tolerance * (left + right) + _NEGLIGIBLE
            # All nodes can miss a steep tail.
            unsettled |= (
                (at_ends > 1e3 * whole + _NEGLIGIBLE) & (not self._is_discrete) & (tolerance < 1e-3)
            )
            unsettled &= (low < middle) & (middle < high)
            if not unsettled.any() or sum(map(len, found)) > _MOST_PANELS:
                break
            found.append(middle := middle[unsettled])
            low, high = np.r_[low[unsettled], middle], np.r_[middle, high[unsettled]]
        return np.unique(np.concatenate(found))

    def tails(self, x: np.ndarray) -> np.ndarray:
        """Return the probabilities below and above each x.

        That of a whole number is spread evenly over the half a unit on each side of it.
        """
        chunks = np.array_split(x - self._origin, 1 + len(x) // _CHUNK)
        return np.hstack([self._tails(chunk.clip(*self._breaks[[0, -1]])) for chunk in chunks])

    def _tails(self, x: np.ndarray) -> np.ndarray:
        breaks = self._breaks
        panel = (np.searchsorted(breaks, x, "right") - 1).clip(0, len(breaks) - 2)
        low, high = breaks[panel], breaks[panel + 1]
        if self._is_discrete:
            whole = np.minimum(np.floor(x + 0.5), high - 0.5)
            share, mass = x - whole + 0.5, np.exp(self._log_density(whole))
            before = self._masses(low, whole - 0.5) + share * mass
            after = self._masses(whole + 0.5, high) + (1 - share) * mass
        else:
            before, after = self._masses(low, x), self._masses(x, high)
        for end, (near, far) in ((0, (before, after)), (-1, (after, before))):
            if self._powers[end] > 0:
                inside = panel == end % (len(breaks) - 1)
                mass = self._above[-2] if end else self._below[1]
                near[inside] = (
                    mass * (np.abs(x - breaks[end]) / (high - low))[inside] ** self._powers[end]
                )
                far[inside] = mass - near[inside]
        return np.array([self._below[panel] + before, self._above[panel + 1] + after])


class CloudTable:
    """The same for a formula of several columns, from its Sobol points: to about four digits."""

    def __init__(self, factor: Factor, axis: int) -> None:
        rule = factor.sampler.rule(FINE)
        logs = factor.shifted_log_density(rule.nodes) + rule.log_weights
        order = np.argsort(rule.nodes[axis], kind="stable")
        order = order[np.isfinite(logs[order])]
        self.nodes, self.log_masses = rule.nodes[:, order], logs[order]
        self.log_masses -= np.logaddexp.reduce(self.log_masses)
        self.places = self.nodes[axis] + factor.origin[axis]
        self.breaks = np.r_[self.places[:: 1 + len(order) // 1000], self.places[-1]]
        masses = np.exp(self.log_masses)
        self._below = masses.cumsum() - masses / 2
        self._above = masses[::-1].cumsum()[::-1] - masses / 2
        self._below[0] = self._above[-1] = 0.0

    def tails(self, x: np.ndarray) -> np.ndarray:
        """Return the probabilities below and above each x."""
        below = np.interp(x, self.places, self._below, right=1)
        return np.array([below, np.interp(x, self.places, self._above, left=1)])
