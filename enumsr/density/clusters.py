"""Well-separated clusters, which become a density's additive parts."""

import itertools

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from enumsr.density.sample import FEWEST_ROWS, Sample, robust_scale

_CLUSTERED_ROWS = 3000  # DBSCAN's memory grows with the square of these
_SMALLEST_SHARE = 0.03
_MOST_CLUSTERS = 6
_VALLEY = 3.0  # how much thinner than either cluster their border must be


def find_clusters(sample: Sample, radius: float | None = None) -> np.ndarray | None:
    """Return each row's cluster, or None for a single one. `radius` is in standard deviations."""
    middle, spread = robust_scale(sample.points)
    points = (sample.unweighted(_CLUSTERED_ROWS).T - middle) / spread
    neighbours = max(2 * len(middle) + 3, len(points) // 75)
    automatic = radius is None
    if radius is None:  # such that nine rows in ten lie in a cluster's core
        radius = float(np.quantile(KDTree(points).query(points, [neighbours])[0], 0.9))
    labels = DBSCAN(eps=max(radius, 1e-12), min_samples=neighbours).fit_predict(points)
    sizes = np.bincount(labels[labels >= 0])
    fewest = max(_SMALLEST_SHARE * len(points), FEWEST_ROWS, 10 * len(middle))
    large = np.flatnonzero(sizes >= fewest).tolist()
    if not 2 <= len(large) <= _MOST_CLUSTERS:
        return None
    members = np.isin(labels, large)
    finder, labels = KDTree(points[members]), np.searchsorted(large, labels[members])
    if automatic:
        labels = _merged_labels(points, labels[finder.query(points)[1]], neighbours)[labels]
    if not labels.any():
        return None
    order = np.argsort(np.bincount(labels, points[members, 0]) / np.bincount(labels))
    nearest = finder.query((sample.points.T - middle) / spread)[1]
    return np.asarray(np.argsort(order)[labels][nearest])


def _merged_labels(points: np.ndarray, labels: np.ndarray, neighbours: int) -> np.ndarray:
    """Return each cluster's new label, the same for those with no valley between them.

    DBSCAN's one radius for all also breaks up thin, even stretches.
    """
    distances, nearest = KDTree(points).query(points, neighbours)
    volumes, count = distances[:, -1] ** points.shape[1], labels.max() + 1
    joined = np.zeros((count, count), bool)
    for first, second in itertools.permutations(range(count), 2):
        border = (labels == first) & (labels[nearest] == second).any(axis=1)
        thinner = max(np.median(volumes[labels == label]) for label in (first, second))
        joined[first, second] = border.any() and np.median(volumes[border]) < _VALLEY * thinner
    return np.asarray(connected_components(joined, directed=False)[1])
