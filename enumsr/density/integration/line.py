"""One variable: Gauss-Legendre panels that follow the samples, and close in on edges and tails."""

import numpy as np
from msgspec import Struct

from enumsr.density.integration.rule import FINE, LogDensity, Rule

_ABSCISSAE, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_FARTHEST, _NEAREST = 1e13, 1e-60  # times the samples' range


def _outward(extreme: float, bound: float, span: float, direction: int) -> np.ndarray:
    steps = span * np.geomspace(1e-4, _FARTHEST, 70)
    if np.isinf(bound):
        return extreme + direction * steps
    nearest = max(_NEAREST * span, 1e-14 * abs(bound))
    closing = np.geomspace(nearest, span, max(2, int(np.log(span / nearest) / np.log(3))))
    return np.r_[bound, bound - direction * closing, extreme + direction * steps]


class Line(Struct, frozen=True, tag="line"):
    breaks: np.ndarray

    def check(self, variables: int) -> None:
        if variables != 1 or self.breaks.ndim != 1 or len(self.breaks) < 2:
            raise ValueError("a density's panels have the wrong shape")

    @classmethod
    def around(cls, values: np.ndarray, low: float, high: float) -> "Line":
        ordered = np.sort(values)
        first, middle, last = ordered[[0, len(ordered) // 2, -1]]
        ranks = np.geomspace(1, len(ordered) // 2, 24).astype(int)
        distances = np.geomspace(ordered[3 * len(ordered) // 4] - middle, last - first, 24)
        parts = [
            ordered[:: max(1, len(ordered) // 100)],
            *(ordered[ranks], ordered[-ranks], middle + distances, middle - distances),
            np.linspace(first, last, 50),
            _outward(first, low, last - first, -1),
            _outward(last, high, last - first, 1),
        ]
        return cls(np.unique(np.concatenate(parts).clip(low, high)))

    def _panels(self, pieces: int) -> np.ndarray:
        places = np.arange(pieces * (len(self.breaks) - 1) + 1) / pieces
        return np.unique(np.interp(places, np.arange(len(self.breaks)), self.breaks))

    def rule(self, fineness: int) -> Rule:
        breaks = self._panels(8 if fineness == FINE else 1)
        halves = np.diff(breaks)[:, None] / 2
        nodes = (breaks[:-1, None] + halves * (1 + _ABSCISSAE)).ravel()
        most_shares = np.full(len(nodes), 0.05)
        most_shares[[*range(6), *range(-6, 0)]] = 1e-5
        rule = Rule(nodes[None], np.log(halves * _WEIGHTS).ravel(), most_shares)
        return rule.take((nodes > breaks[0]) & (nodes < breaks[-1]))

    def draw(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """About so many points, from panels so narrow that the density is flat in each."""
        breaks = self._panels(200)
        widths = np.diff(breaks)
        logs = np.nan_to_num(log_density((breaks[:-1] + widths / 2)[None]), posinf=-np.inf)
        masses = np.exp(logs + np.log(widths))
        if not 0 < masses.sum() < np.inf:
            return np.empty((1, 0))
        panels = generator.choice(len(masses), count, p=masses / masses.sum())
        points = (breaks[panels] + widths[panels] * generator.random(count))[None]
        return np.asarray(points[:, np.isfinite(log_density(points))])
