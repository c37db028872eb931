"""Well-separated clusters, which become a density's additive parts."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from enumsr.density.sample import FEWEST_ROWS, Sample, robust_scale

_CLUSTERED_ROWS = 3000  # DBSCAN's memory grows with the square of these
_SMALLEST_SHARE = 0.03
_MOST_CLUSTERS = 6


def find_clusters(sample: Sample, radius: float | None = None) -> np.ndarray | None:
    """Each row's cluster, or None for a single one. The radius is in standard deviations."""
    middle, spread = robust_scale(sample.points)
    points = (sample.even(_CLUSTERED_ROWS).T - middle) / spread
    neighbours = max(2 * len(middle) + 3, len(points) // 75)
    if radius is None:  # such that nine rows in ten lie in a cluster's core
        radius = float(np.quantile(KDTree(points).query(points, [neighbours])[0], 0.9))
    labels = DBSCAN(eps=max(radius, 1e-12), min_samples=neighbours).fit_predict(points)
    sizes = np.bincount(labels[labels >= 0])
    fewest = max(_SMALLEST_SHARE * len(points), FEWEST_ROWS, 10 * len(middle))
    large = np.flatnonzero(sizes >= fewest).tolist()
    if not 2 <= len(large) <= _MOST_CLUSTERS:
        return None
    large.sort(key=lambda label: float(points[labels == label, 0].mean()))
    members = [points[labels == label] for label in large]
    nearest = KDTree(np.vstack(members)).query((sample.points.T - middle) / spread)[1]
    return np.asarray(np.repeat(np.arange(len(large)), sizes[large])[nearest])
