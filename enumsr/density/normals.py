"""Mixtures of normals, fitted by expectation-maximisation."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from enumsr.density.sample import robust_scale


class Normals(NamedTuple):
    """A fitted mixture."""

    weights: np.ndarray
    means: np.ndarray  # (components, variables)
    covariances: np.ndarray
    bic: float


def fit_normals(points: np.ndarray, components: int, tolerance: float) -> Normals:
    """Return a mixture that is fitted until the mean log-likelihood gains under `tolerance`."""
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
