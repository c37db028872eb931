"""Choosing a support for a sample. What only several variables need is imported on first use."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from enumsr.density.kde import MOST_GRID_DIMENSIONS, GridKde
from enumsr.density.sample import robust_scale, standardised
from enumsr.density.support.edges import lower_edge
from enumsr.density.support.shapes import Hull, LevelSet, Region, Support
from enumsr.errors import InputError

_MOST_CURVED_DIMENSIONS = 4
_FEWEST_FOR_BOUNDARIES, _FEWEST_FOR_REGIONS = 1200, 10_000
_MOST_DOUBLINGS = 60  # of a bandwidth that leaves rows standing alone
_MISSED = 2e-4  # the share of fresh draws that a region may leave out
_SPILL = 0.004  # of the KDE's mass: a region must cut off so much to be worth having


def find_box(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> Support:
    """Return each variable's bounds. `low` and `high` are the known ones, and NaN elsewhere."""

    def bound(values: np.ndarray, known: float) -> float:
        if not np.isnan(known):
            return known
        edge, least = lower_edge(values), values.min()
        # Values that approach zero and never pass it are taken to be positive by nature.
        near_zero = 0 <= least < np.median(values[:10_000]) / 3
        return max(edge, 0.0) if near_zero else edge

    return Support(
        np.array([bound(*pair) for pair in zip(points, low, strict=True)]),
        0.0 - np.array([bound(*pair) for pair in zip(-points, -high, strict=True)]),
    )


def find_support(points: np.ndarray, box: Support, kind: str, with_region: bool) -> Support:
    """Return the box, cut as `kind` says. "auto" adds a region only `with_region`."""
    dimensions, rows = points.shape
    if kind == "box" or dimensions == 1:
        return box
    if kind != "auto":
        find_region, most = _REGIONS[kind]
        if dimensions > most:
            raise InputError(f"a {kind} support takes at most {most} dependent columns")
        return replace(box, region=find_region(points))
    if dimensions > _MOST_CURVED_DIMENSIONS or rows < _FEWEST_FOR_BOUNDARIES:
        return box
    from enumsr.density.support.boundaries import find_boundaries

    support = replace(box, conditions=find_boundaries(points, box))
    if not with_region or dimensions > MOST_GRID_DIMENSIONS or rows < _FEWEST_FOR_REGIONS:
        return support
    level_set, kde = _level_set(points, insist=False)
    masses = kde.values.ravel() / kde.values.sum()
    open_cells = (masses > 1e-12) & support.contains(kde.nodes)

    def spill(region: Region) -> float:
        return float(masses[open_cells] @ ~region.contains(kde.nodes[:, open_cells]))

    if level_set is None or spill(level_set) < _SPILL:
        return support
    hull = _hull(points)
    return replace(support, region=hull if spill(hull) > 0.9 * spill(level_set) else level_set)


def _hull(points: np.ndarray) -> Hull:
    """Return the convex hull, pushed out by as much as fresh rows would lie beyond it."""
    from scipy.spatial import ConvexHull

    middle, spread = robust_scale(points)

    def around(subset: np.ndarray) -> Hull:
        facets = ConvexHull((subset.T - middle) / spread).equations
        normals = facets[:, :-1] / spread
        return Hull(normals, normals @ middle - facets[:, -1])

    aside = min(points.shape[1] // 4, 20_000)
    excess = around(points[:, aside:]).excess(points[:, :aside])
    # Few rows cannot show so rare an excess, so it is extrapolated from the largest.
    extrapolation = max(1.0, np.log(1 / _MISSED) / np.log(aside)) ** 2
    margin = extrapolation * max(float(np.quantile(excess, 1 - _MISSED)), 1 / aside)
    hull = around(points)
    return replace(hull, limits=hull.limits + margin)


def _level_set(points: np.ndarray, insist: bool) -> tuple[LevelSet | None, GridKde]:
    """Return where a fine KDE exceeds its value at nearly all rows, and that KDE.

    If some rows stand alone there is no such set, unless `insist` lets the bandwidth grow.
    """
    from scipy.ndimage import binary_closing
    from scipy.spatial import KDTree

    scaled, unbounded = standardised(points[:, :200_000]).T, np.full(len(points), np.inf)
    bandwidth = 0.7 * float(np.median(KDTree(scaled).query(scaled[:500], [25])[0]))
    for _ in range(_MOST_DOUBLINGS):
        kde = GridKde(points, bandwidth, -unbounded, unbounded)
        single = 1 / (points.shape[1] * np.prod(np.sqrt(2 * np.pi) * kde.widths))
        level = float(np.quantile(kde.density(points), _MISSED)) - single
        if level > single / 4 or (insist and bandwidth > 1):
            break
        if not insist:
            return None, kde
        bandwidth *= 2
    cells = kde.values >= max(level, single / 100)
    # No sample may have zero density.
    places = np.rint((points.T - kde.first) / kde.steps).astype(int)
    cells[tuple(places.clip(0, np.array(cells.shape) - 1).T)] = True
    cells |= binary_closing(cells)
    return LevelSet(kde.first, kde.steps, list(cells.shape), np.packbits(cells).tobytes()), kde


# The regions that can be asked for by name: how each is found, and in how many dimensions at most.
_REGIONS: dict[str, tuple[Callable[[np.ndarray], Region | None], int]] = {
    "hull": (_hull, _MOST_CURVED_DIMENSIONS),
    "level-set": (lambda points: _level_set(points, insist=True)[0], MOST_GRID_DIMENSIONS),
}
KINDS = ("auto", "box", *_REGIONS)
