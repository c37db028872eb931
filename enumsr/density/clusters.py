"""Well-separated clusters, which become a density's additive parts.

Most samples of one variable need none of this, so slow imports wait until they are needed.
"""

import itertools

import numpy as np

from enumsr.density.recording import FEWEST_ROWS
from enumsr.density.sample import Sample, robust_scale

_CLUSTERED_ROWS = 3000  # DBSCAN's memory grows with the square of these
_SMALLEST_SHARE = 0.03
_MOST_CLUSTERS = 6
_NEIGHBOURS = 15  # outermost values, whose reach is the scale of a gap
_VALLEY = 3.0  # how much thinner than either cluster their border must be


def find_clusters(sample: Sample, radius: float | None = None) -> np.ndarray | None:
    """Return each row's cluster, or None for a single one. `radius` is in standard deviations."""
    middle, spread = robust_scale(sample.points)
    points = (sample.unweighted(_CLUSTERED_ROWS).T - middle) / spread
    if len(middle) == 1 and radius is None and not _has_gap(np.sort(points[:, 0])):
        return None
    from scipy.spatial import KDTree
    from sklearn.cluster import DBSCAN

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


def _has_gap(ordered: np.ndarray) -> bool:
    """Return whether some gap among sorted values is wider than its neighbours reach on both sides.

    Modes on a line that have no such gap between them are found as terms of one formula.
    """
    inner = np.arange(
        fewest := max(FEWEST_ROWS, int(_SMALLEST_SHARE * len(ordered))), len(ordered) - fewest
    )
    gaps = ordered[inner] - ordered[inner - 1]
    return bool(
        (ordered[inner + _NEIGHBOURS] - ordered[inner - 1 - _NEIGHBOURS] < 1.7 * gaps).any()
    )


def cut_sides(cluster: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the sides, (2, variables), on which a cluster ends only because another begins."""
    ordered, is_cut = np.sort(cluster), np.zeros((2, len(cluster)), bool)
    low, high = ordered[:, [0]], ordered[:, [-1]]
    reaches = 2 * low - ordered[:, [_NEIGHBOURS]], 2 * high - ordered[:, [-1 - _NEIGHBOURS]]
    near = others[:, ((reaches[0] <= others) & (others <= reaches[1])).all(axis=0)]
    is_cut[0], is_cut[1] = (near < low).any(axis=1), (near > high).any(axis=1)
    return is_cut


def _merged_labels(points: np.ndarray, labels: np.ndarray, neighbours: int) -> np.ndarray:
    """Return each cluster's new label, the same for those with no valley between them.

    DBSCAN's one radius for all also breaks up thin, even stretches.
    """
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    distances, nearest = KDTree(points).query(points, neighbours)
    volumes, count = distances[:, -1] ** points.shape[1], labels.max() + 1
    joined = np.zeros((count, count), bool)
    for first, second in itertools.permutations(range(count), 2):
        border = (labels == first) & (labels[nearest] == second).any(axis=1)
        thinner = max(np.median(volumes[labels == label]) for label in (first, second))
        joined[first, second] = border.any() and np.median(volumes[border]) < _VALLEY * thinner
    return np.asarray(connected_components(joined, directed=False)[1])
