"""Several variables: importance sampling with Sobol points from a mixture of normals.

The mixture lives in unbounded coordinates, in which heavy tails are light. Its widest components
reach far beyond the samples, where a formula that diverges shows it.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from scipy.special import ndtr, ndtri

from enumsr.density.integration.rule import LogDensity, Rule
from enumsr.density.sample import robust_scale

_NODES = (2**14, 2**16, 2**20)  # by fineness
_MANY_ROWS, _LEAST_SHARE = 10_000, 1 / 8  # from which all of those are used, and the least that is
_FITTED_ROWS, _MOST_COMPONENTS = 6000, 12  # more follow the samples better, and are slower
_WIDENING = 1.15  # of each fitted component, so that weights stay bounded in its tails
_WIDE_COMPONENTS = ((0.12, 1.5), (0.03, 5.0))  # share, and width beside the whole sample's
_CHUNK = 16_384  # points that fit in the processor's cache
_FEWEST_PROPOSALS, _MOST_PROPOSALS = 2**16, 2**20  # at once
# Proposals for each draw: beyond the first the mixture is refitted; the second bounds the work.
_WASTEFUL, _MOST_REJECTIONS = 16, 200


class Unbounding(Struct, frozen=True):
    """Coordinates that turn a box into all of space.

    Each is a probit between two bounds, a logarithm beside one, and asinh without any.
    """

    low: np.ndarray
    high: np.ndarray
    middle: np.ndarray
    reach: np.ndarray  # the unit of the logarithm and of asinh

    def forward(self, points: np.ndarray) -> np.ndarray:
        """Return the points in the unbounded coordinates."""
        rows = []
        for x, low, high, middle, reach in zip(points, *astuple(self), strict=True):
            if np.isfinite([low, high]).all():
                rows.append(ndtri(((x - low) / (high - low)).clip(1e-15, 1 - 1e-15)))
            elif np.isfinite([low, high]).any():
                rows.append(np.log((np.minimum(x - low, high - x) / reach).clip(1e-30)))
            else:
                rows.append(np.arcsinh((x - middle) / reach))
        return np.array(rows)

    def inverse(self, unbounded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points in the box, and the logarithm of the Jacobian at each."""
        rows, log_jacobians = [], np.zeros(unbounded.shape[1])
        for u, low, high, middle, reach in zip(unbounded, *astuple(self), strict=True):
            if np.isfinite([low, high]).all():
                rows.append(low + (high - low) * ndtr(u))
                log_jacobians += np.log((high - low) / np.sqrt(2 * np.pi)) - u * u / 2
            elif np.isfinite([low, high]).any():
                distance = reach * np.exp(u)
                rows.append(low + distance if np.isfinite(low) else high - distance)
                log_jacobians += np.log(reach) + u
            else:
                rows.append(middle + reach * np.sinh(u))
                log_jacobians += np.log(reach * np.cosh(u))
        return np.array(rows), log_jacobians


class ImportanceSampler(Struct, frozen=True, tag="cloud"):
    """A proposal density that roughly follows the samples."""

    axes: Unbounding
    shares: np.ndarray
    means: np.ndarray  # (components, variables)
    roots: np.ndarray  # Cholesky factors of the covariances

    def check(self, variables: int) -> None:
        """Raise an error if this was read from a damaged file."""
        shapes = [array.shape for array in (*astuple(self.axes), self.means, self.roots)]
        (count,), vector = self.shares.shape, (variables,)
        is_mixture = self.shares.min() >= 0 and np.isclose(self.shares.sum(), 1, 1e-13, 0)
        if not is_mixture or shapes != [*[vector] * 4, (count, *vector), (count, *vector * 2)]:
            raise ValueError("a density's sampler has the wrong shape")
        np.linalg.inv(self.roots)

    @classmethod
    def around(cls, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> "ImportanceSampler":
        """Return a proposal that is fitted to points within these bounds."""
        from enumsr.density.normals import fit_normals  # slow, and a saved model rarely needs it

        middle, spread = robust_scale(points)
        axes = Unbounding(low, high, middle, 4 * spread)
        unbounded = axes.forward(points[:, :_FITTED_ROWS])
        components = int(np.clip(unbounded.shape[1] // (25 * len(points)), 1, _MOST_COMPONENTS))
        normals = fit_normals(unbounded, components, tolerance=2e-3)
        shares, widths = np.array(_WIDE_COMPONENTS).T
        wide_roots = np.multiply.outer(widths, np.linalg.cholesky(np.cov(unbounded)))
        return cls(
            axes,
            np.r_[normals.weights * (1 - shares.sum()), shares],
            np.vstack([normals.means, [unbounded.mean(axis=1)] * len(shares)]),
            np.vstack([_WIDENING * np.linalg.cholesky(normals.covariances), wide_roots]),
        )

    def _log_mixture(self, unbounded: np.ndarray, shares: np.ndarray) -> np.ndarray:
        whiteners = np.linalg.inv(self.roots)
        heights = shares * np.linalg.det(whiteners) / (2 * np.pi) ** (len(unbounded) / 2)
        centres, densities = whiteners @ self.means[:, :, None], []
        for chunk in np.array_split(unbounded, 1 + unbounded.shape[1] // _CHUNK, axis=1):
            densities.append(heights @ np.exp(-0.5 * np.sum((whiteners @ chunk - centres) ** 2, 1)))
        return np.log(np.concatenate(densities))

    def _transformed(
        self, normals: list[np.ndarray], shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return points from each component's standard normal draws, and their log densities."""
        components = zip(self.means, self.roots, normals, strict=True)
        unbounded = np.hstack([mean[:, None] + root @ draws for mean, root, draws in components])
        points, log_jacobians = self.axes.inverse(unbounded)
        inside = ((self.axes.low < points.T) & (self.axes.high > points.T)).all(axis=1)
        return points[:, inside], (self._log_mixture(unbounded, shares) - log_jacobians)[inside]

    def rule(self, fineness: int, rows: float = np.inf) -> Rule:
        """Return Sobol points from each component, with their importance weights.

        The likelihood of few `rows` in few dimensions takes fewer points to be as accurate.
        """
        from scipy.stats import qmc

        dimensions = self.means.shape[1]
        share = np.clip(rows * (dimensions - 1) ** 2 / _MANY_ROWS, _LEAST_SHARE, 1)
        # Sobol points are balanced in powers of two.
        powers = np.log2(self.shares * share * _NODES[fineness]).round().clip(7).astype(int)
        counts = 2.0**powers
        normals = [
            ndtri(qmc.Sobol(dimensions, rng=seed).random_base2(power).T + 2.0**-32)
            for seed, power in enumerate(powers.tolist())
        ]
        nodes, log_densities = self._transformed(normals, counts / counts.sum())
        most_shares = np.full(nodes.shape[1], 4 / np.sqrt(counts.sum()))
        return Rule(nodes, -log_densities - np.log(counts.sum()), most_shares)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the proposal's log density."""
        unbounded = self.axes.forward(points)
        return self._log_mixture(unbounded, self.shares) - self.axes.inverse(unbounded)[1]

    def _propose(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return random points, and at each the ratio of the given density to the proposal."""
        counts = generator.multinomial(count, self.shares)
        normals = [generator.normal(size=(self.means.shape[1], size)) for size in counts]
        points, log_proposal = self._transformed(normals, self.shares)
        return points, np.nan_to_num(np.exp(log_density(points) - log_proposal), posinf=0.0)

    def _refitted(
        self, log_density: LogDensity, generator: np.random.Generator
    ) -> tuple["ImportanceSampler", float]:
        """Return a proposal that suits the density, and how many of its points make one draw.

        A formula that fits badly has its mass where the samples, and so this proposal, have none.
        """
        best, best_peak, trial = self, np.inf, self
        while True:  # the peak halves in each round
            points, ratios = trial._propose(log_density, _FEWEST_PROPOSALS, generator)
            if (peak := float(ratios.max(initial=0))) > best_peak / 2:
                return best, best_peak
            if peak < _WASTEFUL:
                return trial, peak
            # Capped, or the few points with the highest ratios would be all that is fitted.
            weights = np.minimum(ratios, ratios.sum() / np.sqrt(len(ratios)))
            resampled = generator.choice(points, _FITTED_ROWS, p=weights / weights.sum(), axis=1)
            best, best_peak = trial, peak
            trial = self.around(resampled, self.axes.low, self.axes.high)

    def draws(
        self, log_density: LogDensity, count: int, generator: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield batches of draws from a normalised density, by rejection. `count` are wanted."""
        sampler, peak = self._refitted(log_density, generator)
        proposals = int(np.clip(2 * peak * count, _FEWEST_PROPOSALS, _MOST_PROPOSALS))
        while True:
            points, ratios = sampler._propose(log_density, proposals, generator)
            ceiling = min(ratios.max(initial=0), _MOST_REJECTIONS)
            accepted = generator.random(len(ratios)) * ceiling < ratios
            yield generator.permutation(points[:, accepted], axis=1)
