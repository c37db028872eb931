"""Mixtures of normals, fitted by expectation-maximisation."""

import warnings
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from enumsr.density.sample import robust_scale

_QUANTILES, _ROUNDS = 600, 25  # that stand in for a sample of one variable, and of each fit


class Normals(NamedTuple):
    """A fitted mixture."""

    weights: np.ndarray
    means: np.ndarray  # (components, variables)
    covariances: np.ndarray
    bic: float


def fit_normals(points: np.ndarray, components: int, tolerance: float) -> Normals:
    """Return a mixture that is fitted until the mean log-likelihood gains under `tolerance`."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.mixture import GaussianMixture

    middle, spread = robust_scale(points)
    scaled = (points.T - middle) / spread
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture = GaussianMixture(
            components,
            tol=tolerance,
            max_iter=40,
            n_init=1 if len(scaled) > 2000 else 4,
            reg_covar=1e-6 + 1 / len(scaled) ** 1.5,
            random_state=0,
        ).fit(scaled)
    covariances = mixture.covariances_ * np.outer(spread, spread)
    return Normals(
        mixture.weights_, mixture.means_ * spread + middle, covariances, mixture.bic(scaled)
    )


def growing_normals(points: np.ndarray, tolerance: float) -> Iterator[Normals]:
    """Yield mixtures of 1, 2, 3, ... normals."""
    if len(points) == 1:
        return normals_on_line(points[0])
    return (fit_normals(points, components, tolerance) for components in count(1))


def _densities(x: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Return each component's weighted density. The first axis holds weights, means and widths."""
    weights, means, widths = mixtures[..., None]
    return np.asarray(weights / widths * np.exp(-0.5 * ((x - means) / widths) ** 2) + 1e-300)


def memberships(normals: Normals, values: np.ndarray) -> np.ndarray:
    """Return each component's share of each value, for a mixture in one variable."""
    widths = np.sqrt(normals.covariances[:, 0, 0])
    densities = _densities(values, np.array([normals.weights, normals.means[:, 0], widths]))
    return np.asarray(densities / densities.sum(axis=0))


def normals_on_line(values: np.ndarray) -> Iterator[Normals]:
    """Yield mixtures of 1, 2, 3, ... normals in one variable, in the order of their means.

    Each is the best of several starts from the one before: with a component split in two, with a
    wide one added, or with a narrow one where the values are most crowded for it.
    """
    (middle,), (spread,) = robust_scale(values[None])
    rows = min(len(values), _QUANTILES)
    x = (
        np.sort(values)[((np.arange(rows) + 0.5) * len(values) / rows).astype(int)] - middle
    ) / spread
    best = np.array([[1.0], [x.mean()], [x.std()]])
    for components in count(1):
        densities = _densities(x, best).sum(axis=0)
        cost = -len(values) * np.log(densities / np.sqrt(2 * np.pi)).mean()
        weights, means, widths = best[:, np.argsort(best[1])]
        bic = 2 * cost + (3 * components - 1) * np.log(len(values))
        variances = (spread * widths)[:, None, None] ** 2
        yield Normals(weights, middle + spread * means[:, None], variances, bic)
        run = max(rows // 30, 4)
        extents = x[run:] - x[:-run] + 1e-6
        peak = np.argmin(extents * densities[run // 2 :][: len(extents)])
        added = [[0.1, 0, 2 * x.std()], [run / rows, x[peak + run // 2], extents[peak]]]
        starts = [np.column_stack([best, component]) for component in added]
        for index, (weight, mean, width) in enumerate(best.T):
            halves = [[weight / 2, mean + side * width, 0.6 * width] for side in (-0.8, 0.8)]
            starts.append(np.column_stack([np.delete(best, index, 1), *halves]))
        best = _best_fitted(x, np.stack(starts, axis=1))


def _best_fitted(x: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Return the best of these starts, (3, starts, components), after some rounds on each."""
    for _ in range(_ROUNDS):
        shares = _densities(x, mixtures)
        shares /= shares.sum(axis=1, keepdims=True)
        counts = shares.sum(axis=2) + 1e-9
        means = shares @ x / counts
        # A component that rests on a few values is kept from collapsing on them.
        variances = (shares @ x**2 / counts - means**2).clip(0) + 0.1 / counts.clip(1) ** 2
        mixtures = np.array([counts / len(x), means, np.sqrt(variances)])
    return mixtures[:, np.log(_densities(x, mixtures).sum(axis=1)).sum(axis=1).argmax()]
