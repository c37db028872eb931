"""Several variables: importance sampling with Sobol points from a mixture of normals.

The mixture lives in coordinates that open the box out to all of space and pull in heavy tails.
Its widest components reach far beyond the samples, where a formula that diverges gives itself away.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from scipy.special import ndtr, ndtri

from enumsr.density.integration.rule import LogDensity, Rule
from enumsr.density.sample import robust_scale

_NODES = (2**14, 2**16, 2**20)  # by fineness
_PILOT_ROWS = 6000
_WIDENING = 1.15
_GUARDS = ((0.12, 1.5), (0.03, 5.0))  # share, and width beside the whole sample's
_CHUNK = 16_384
_MOST_REJECTIONS = 200


class Axes(Struct, frozen=True):
    """The change of coordinates."""

    low: np.ndarray
    high: np.ndarray
    middle: np.ndarray
    reach: np.ndarray

    def _each(self, rows: np.ndarray) -> zip:
        return zip(rows, self.low, self.high, self.middle, self.reach, strict=True)

    def opened(self, points: np.ndarray) -> np.ndarray:
        opened = []
        for x, low, high, middle, reach in self._each(points):
            if np.isfinite([low, high]).all():
                opened.append(ndtri(((x - low) / (high - low)).clip(1e-15, 1 - 1e-15)))
            elif np.isfinite([low, high]).any():
                opened.append(np.log((np.minimum(x - low, high - x) / reach).clip(1e-30)))
            else:
                opened.append(np.arcsinh((x - middle) / reach))
        return np.array(opened)

    def closed(self, opened: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the logarithm of the volume that a unit volume there becomes."""
        points, log_volumes = [], np.zeros(opened.shape[1])
        for u, low, high, middle, reach in self._each(opened):
            if np.isfinite([low, high]).all():
                points.append(low + (high - low) * ndtr(u))
                log_volumes += np.log((high - low) / np.sqrt(2 * np.pi)) - u * u / 2
            elif np.isfinite([low, high]).any():
                distance = reach * np.exp(u)
                points.append(low + distance if np.isfinite(low) else high - distance)
                log_volumes += np.log(reach) + u
            else:
                points.append(middle + reach * np.sinh(u))
                log_volumes += np.log(reach * np.cosh(u))
        return np.array(points), log_volumes


class Cloud(Struct, frozen=True, tag="cloud"):
    axes: Axes
    shares: np.ndarray
    means: np.ndarray  # (components, variables)
    roots: np.ndarray  # Cholesky factors of the covariances

    def check(self, variables: int) -> None:
        count = len(self.shares)
        shapes = [own.shape for own in (self.shares, self.means, self.roots, *astuple(self.axes))]
        expected = [
            (count,),
            (count, variables),
            (count, variables, variables),
            *[(variables,)] * 4,
        ]
        if (
            shapes != expected
            or self.shares.min() < 0
            or not np.isclose(self.shares.sum(), 1, 1e-13, 0)
        ):
            raise ValueError("a density's sampler has the wrong shape")
        np.linalg.inv(self.roots)

    @classmethod
    def around(cls, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> "Cloud":
        from enumsr.density.normals import fit_normals  # slow, and a saved model needs none

        middle, spread = robust_scale(points)
        axes = Axes(low, high, middle, 4 * spread)
        opened = axes.opened(points[:, :_PILOT_ROWS])
        components = int(np.clip(opened.shape[1] // (25 * len(points)), 1, 12))
        pilot = fit_normals(opened, components, 2e-3)
        whole = np.linalg.cholesky(np.cov(opened))
        shares, widths = np.array(_GUARDS).T
        return cls(
            axes,
            np.r_[pilot.weights * (1 - shares.sum()), shares],
            np.vstack([pilot.means, [opened.mean(axis=1)] * len(shares)]),
            np.vstack(
                [
                    _WIDENING * np.linalg.cholesky(pilot.covariances),
                    np.multiply.outer(widths, whole),
                ]
            ),
        )

    def _log_mixture(self, opened: np.ndarray, shares: np.ndarray) -> np.ndarray:
        inverses = np.linalg.inv(self.roots)
        heights = shares * np.linalg.det(inverses) / (2 * np.pi) ** (len(opened) / 2)
        stacked, shifts = (
            inverses.reshape(-1, len(opened)),
            (inverses @ self.means[:, :, None]).reshape(-1, 1),
        )
        total = np.empty(opened.shape[1])
        for start in range(0, len(total), _CHUNK):
            squares = (stacked @ opened[:, start : start + _CHUNK] - shifts) ** 2
            distances = squares.reshape(len(shares), len(opened), -1).sum(axis=1)
            total[start : start + _CHUNK] = heights @ np.exp(-0.5 * distances)
        return np.log(total)

    def _placed(
        self, normals: list[np.ndarray], shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standard normal draws, each list moved to its component; and the log density there."""
        parts = zip(self.means, self.roots, normals, strict=True)
        opened = np.hstack([mean[:, None] + root @ own for mean, root, own in parts])
        points, log_volumes = self.axes.closed(opened)
        inside = ((self.axes.low < points.T) & (self.axes.high > points.T)).all(axis=1)
        return points[:, inside], (self._log_mixture(opened, shares) - log_volumes)[inside]

    def rule(self, fineness: int) -> Rule:
        from scipy.stats import qmc

        # Sobol points are balanced in powers of two.
        powers = np.log2(self.shares * _NODES[fineness]).round().clip(7).astype(int)
        dimensions, counts = self.means.shape[1], 2.0**powers
        normals = [
            ndtri(qmc.Sobol(dimensions, rng=at).random_base2(power).T + 2.0**-32)
            for at, power in enumerate(powers.tolist())
        ]
        nodes, log_densities = self._placed(normals, counts / counts.sum())
        most_share = np.full(nodes.shape[1], 4 / np.sqrt(counts.sum()))
        return Rule(nodes, -log_densities - np.log(counts.sum()), most_share)

    def log_pilot(self, points: np.ndarray) -> np.ndarray:
        """A smooth density that roughly follows the samples."""
        opened = self.axes.opened(points)
        return self._log_mixture(opened, self.shares) - self.axes.closed(opened)[1]

    def draw(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Some points, by rejection under the highest ratio among many proposals."""
        counts = generator.multinomial(int(np.clip(4 * count, 2**16, 2**20)), self.shares)
        normals = [generator.normal(size=(self.means.shape[1], own)) for own in counts]
        points, log_proposal = self._placed(normals, self.shares)
        ratios = np.nan_to_num(np.exp(log_density(points) - log_proposal), posinf=0.0)
        accepted = (
            generator.random(len(ratios)) * min(ratios.max(initial=0), _MOST_REJECTIONS) < ratios
        )
        return np.asarray(generator.permutation(points[:, accepted], axis=1))
