"""One variable: Gauss-Legendre panels that follow the samples, and close in on edges and tails."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from enumsr.density.integration.rule import FINE, LogDensity, Rule

_ORDER = 6
_ABSCISSAE, _WEIGHTS = np.polynomial.legendre.leggauss(_ORDER)
_FARTHEST, _NEAREST = 1e13, 1e-60  # times the samples' range: into a tail, and from a bound
_FINE_PIECES, _FLAT_PIECES = 8, 200  # of each panel: to normalise, and to draw
_MOST_SHARE, _MOST_SHARE_AT_ENDS = 0.05, 1e-5  # of the integral, at one node


def gauss_rule(low: np.ndarray, high: np.ndarray, is_discrete: bool) -> tuple[np.ndarray, ...]:
    """Return the nodes and the weights on each interval, along a new last axis.

    If discrete, the ends lie halfway between whole numbers, and the rule sums over those.
    """
    low, widths = low[..., None], (high - low)[..., None]
    if not is_discrete:
        return low + widths / 2 * (1 + _ABSCISSAE), widths / 2 * _WEIGHTS
    # Golub and Welsch's method, for the discrete Chebyshev polynomials.
    sizes, which = np.unique(widths[..., 0].clip(1), return_inverse=True)
    k, jacobi = np.arange(1, _ORDER), np.zeros((len(sizes), _ORDER, _ORDER))
    jacobi[:, k, k - 1] = k / 2 * np.sqrt((1 - (k / sizes[:, None]) ** 2).clip(0) / (4 * k * k - 1))
    places, vectors = np.linalg.eigh(jacobi)
    nodes, is_short = low + widths * (0.5 + places[which]), widths <= _ORDER
    weights = np.where(is_short, np.arange(_ORDER) < widths, widths * vectors[which, 0] ** 2)
    return np.where(is_short, low + 0.5 + np.arange(_ORDER), nodes), weights


def between_whole_numbers(breaks: np.ndarray) -> np.ndarray:
    """Return the distinct breaks, each moved to halfway between two whole numbers."""
    return np.unique(np.floor(breaks) + 0.5)


def _outer_breaks(extreme: float, bound: float, span: float, direction: int) -> np.ndarray:
    """Return breaks that spread out from the outermost sample, and crowd towards a bound."""
    spreading = extreme + direction * span * np.geomspace(1e-4, _FARTHEST, 70)
    if np.isinf(bound):
        return spreading
    nearest = max(_NEAREST * span, 1e-14 * abs(bound))
    closing = np.geomspace(nearest, span, max(2, int(np.log(span / nearest) / np.log(3))))
    return np.r_[bound, bound - direction * closing, spreading]


class Panels(Struct, frozen=True, omit_defaults=True, tag="line"):
    """The intervals between `breaks`, on each of which a density is smooth."""

    breaks: np.ndarray
    is_discrete: bool = False  # whether only whole numbers have any probability

    def check(self, variables: int) -> None:
        """Raise an error if this was read from a damaged file."""
        if variables != 1 or self.breaks.ndim != 1 or len(self.breaks) < 2:
            raise ValueError("a density's panels have the wrong shape")

    @classmethod
    def around(
        cls,
        values: np.ndarray,
        low: float,
        high: float,
        is_discrete: bool = False,
        ends: np.ndarray | tuple[()] = (),
    ) -> "Panels":
        """Return panels from `low` to `high` that are narrow wherever the values are dense.

        Each of `ends` is a break too.
        """
        ordered = np.sort(values)
        first, middle, last = ordered[[0, len(ordered) // 2, -1]]
        ranks = np.geomspace(1, len(ordered) // 2, 24).astype(int)
        quartile = ordered[3 * len(ordered) // 4] - middle or (last - first) / 4
        distances = np.geomspace(quartile, last - first, 24)
        parts = [
            ordered[:: max(1, len(ordered) // 100)],
            *(ordered[ranks], ordered[-ranks], middle + distances, middle - distances),
            np.linspace(first, last, 50),
            _outer_breaks(first, low, last - first, -1),
            _outer_breaks(last, high, last - first, 1),
            ends,
        ]
        breaks = np.unique(np.concatenate(parts).clip(low, high))
        if is_discrete:
            breaks = between_whole_numbers(np.r_[np.ceil(breaks[0]) - 1, breaks])
        return cls(breaks, is_discrete)

    def _subdivided(self, pieces: int) -> np.ndarray:
        places = np.arange(pieces * (len(self.breaks) - 1) + 1) / pieces
        breaks = np.interp(places, np.arange(len(self.breaks)), self.breaks)
        return between_whole_numbers(breaks) if self.is_discrete else np.unique(breaks)

    def rule(self, fineness: int) -> Rule:
        """Return the Gauss rule on all panels."""
        breaks = self._subdivided(_FINE_PIECES if fineness == FINE else 1)
        nodes, weights = map(np.ravel, gauss_rule(breaks[:-1], breaks[1:], self.is_discrete))
        if self.is_discrete:  # any one number may be likely, but none in a far tail
            most_shares = np.where(np.abs(nodes) > _FARTHEST / 10, _MOST_SHARE_AT_ENDS, 1.0)
        else:
            most_shares = np.full(len(nodes), _MOST_SHARE)
            most_shares[:_ORDER] = most_shares[-_ORDER:] = _MOST_SHARE_AT_ENDS
        kept = (nodes > breaks[0]) & (nodes < breaks[-1]) & (weights > 0)
        return Rule(nodes[None, kept], np.log(weights[kept]), most_shares[kept])

    def draws(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield batches of about `count` draws, from panels so narrow that the density is flat."""
        breaks = self._subdivided(_FLAT_PIECES)
        widths, on_support = np.diff(breaks), np.rint if self.is_discrete else np.asarray
        logs = log_density(on_support(breaks[:-1] + widths / 2)[None])
        masses = np.exp(np.nan_to_num(logs, posinf=-np.inf) + np.log(widths))
        while 0 < masses.sum() < np.inf:
            panels = generator.choice(len(masses), count, p=masses / masses.sum())
            points = on_support(breaks[panels] + widths[panels] * generator.random(count))[None]
            yield points[:, np.isfinite(log_density(points))] + 0.0
