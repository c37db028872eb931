"""One variable: Gauss-Legendre panels that follow the samples, and close in on edges and tails."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from enumsr.density.integration.rule import FINE, LogDensity, Rule

_ABSCISSAE, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_FARTHEST, _NEAREST = 1e13, 1e-60  # times the samples' range: into a tail, and from a bound
_FINE_PIECES, _FLAT_PIECES = 8, 200  # of each panel: to normalise, and to draw
_MOST_SHARE, _MOST_SHARE_AT_ENDS = 0.05, 1e-5  # of the integral, at one node


def _outer_breaks(extreme: float, bound: float, span: float, direction: int) -> np.ndarray:
    """Return breaks that spread out from the outermost sample, and crowd towards a bound."""
    spreading = extreme + direction * span * np.geomspace(1e-4, _FARTHEST, 70)
    if np.isinf(bound):
        return spreading
    nearest = max(_NEAREST * span, 1e-14 * abs(bound))
    closing = np.geomspace(nearest, span, max(2, int(np.log(span / nearest) / np.log(3))))
    return np.r_[bound, bound - direction * closing, spreading]


class Panels(Struct, frozen=True, tag="line"):
    """The intervals between `breaks`, on each of which a density is smooth."""

    breaks: np.ndarray

    def check(self, variables: int) -> None:
        """Raise an error if this was read from a damaged file."""
        if variables != 1 or self.breaks.ndim != 1 or len(self.breaks) < 2:
            raise ValueError("a density's panels have the wrong shape")

    @classmethod
    def around(cls, values: np.ndarray, low: float, high: float) -> "Panels":
        """Return panels from `low` to `high` that are narrow wherever the values are dense."""
        ordered = np.sort(values)
        first, middle, last = ordered[[0, len(ordered) // 2, -1]]
        ranks = np.geomspace(1, len(ordered) // 2, 24).astype(int)
        distances = np.geomspace(ordered[3 * len(ordered) // 4] - middle, last - first, 24)
        breaks = [
            ordered[:: max(1, len(ordered) // 100)],
            *(ordered[ranks], ordered[-ranks], middle + distances, middle - distances),
            np.linspace(first, last, 50),
            _outer_breaks(first, low, last - first, -1),
            _outer_breaks(last, high, last - first, 1),
        ]
        return cls(np.unique(np.concatenate(breaks).clip(low, high)))

    def _subdivided(self, pieces: int) -> np.ndarray:
        places = np.arange(pieces * (len(self.breaks) - 1) + 1) / pieces
        return np.unique(np.interp(places, np.arange(len(self.breaks)), self.breaks))

    def rule(self, fineness: int) -> Rule:
        """Return the Gauss-Legendre rule on all panels."""
        breaks = self._subdivided(_FINE_PIECES if fineness == FINE else 1)
        halves = np.diff(breaks)[:, None] / 2
        nodes = (breaks[:-1, None] + halves * (1 + _ABSCISSAE)).ravel()
        most_shares = np.full(len(nodes), _MOST_SHARE)
        most_shares[: len(_WEIGHTS)] = most_shares[-len(_WEIGHTS) :] = _MOST_SHARE_AT_ENDS
        rule = Rule(nodes[None], np.log(halves * _WEIGHTS).ravel(), most_shares)
        return rule.take((nodes > breaks[0]) & (nodes < breaks[-1]))

    def draws(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield batches of about `count` draws, from panels so narrow that the density is flat."""
        breaks = self._subdivided(_FLAT_PIECES)
        widths = np.diff(breaks)
        logs = np.nan_to_num(log_density((breaks[:-1] + widths / 2)[None]), posinf=-np.inf)
        masses = np.exp(logs + np.log(widths))
        while 0 < masses.sum() < np.inf:
            panels = generator.choice(len(masses), count, p=masses / masses.sum())
            points = (breaks[panels] + widths[panels] * generator.random(count))[None]
            yield points[:, np.isfinite(log_density(points))]
