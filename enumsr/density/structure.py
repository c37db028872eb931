"""Independent groups of variables."""

import itertools
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import chdtrc, xlogy

from enumsr.density.partition import Partition

_GRAPH_ROWS, CHECKED_ROWS = 5000, 200_000  # for the PC algorithm, and to check its components
_SIGNIFICANCE = 1e-3  # of all tests together
_PER_CELL = 8  # expected rows


def _boxes(points: np.ndarray, levels: int) -> np.ndarray:
    return Partition.of(points, levels).locate(points)


def _g_test(first: np.ndarray, second: np.ndarray, strata: np.ndarray) -> float:
    """Return the p-value of two labels' independence within each stratum, by likelihood ratio."""
    shape = strata.max() + 1, first.max() + 1, second.max() + 1
    cells = np.ravel_multi_index((strata, first, second), shape)
    table = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    rows, columns = table.sum(axis=2, keepdims=True), table.sum(axis=1, keepdims=True)
    expected = rows * columns / rows.sum(axis=1, keepdims=True).clip(1)
    ratio = 2 * float(xlogy(table, table / expected.clip(1e-300)).sum())
    freedom = float(np.sum(((rows > 0).sum(1) - 1).clip(0) * ((columns > 0).sum(2) - 1).clip(0)))
    # Williams's correction, for few rows in a cell.
    return float(chdtrc(max(freedom, 1), ratio / (1 + table.size / (5 * len(first)))))


def _most_levels(rows: int, strata: int = 1) -> int:
    """Return how often both sides of a table can be halved, leaving enough rows in a cell."""
    return max(1, int(math.log2(max(rows / strata / _PER_CELL, 1)) / 2))


def _p_of_independence(first: np.ndarray, second: np.ndarray) -> float:
    """Return a p-value for two groups' independence, from tables of several resolutions."""
    most = min(_most_levels(first.shape[1]), 2 + 2 * max(len(first), len(second)), 6)
    fine = [_boxes(points, most) for points in (first, second)]
    tables = [[boxes >> coarser for boxes in fine] for coarser in range(most)]
    return most * min(_g_test(labels, other, 0 * labels) for labels, other in tables)


def _skeleton(points: np.ndarray) -> list[tuple[int, int]]:
    """Return the PC algorithm's links, by a test on ranks that sees any shape of dependence."""
    import pandas as pd
    from pgmpy.causal_discovery import PC

    @cache
    def labels(variable: int, levels: int) -> np.ndarray:
        return _boxes(points[[variable]], levels)

    def independent(X: str, Y: str, Z: Sequence[str], significance_level: float) -> bool:
        if not Z:
            return _p_of_independence(points[[int(X)]], points[[int(Y)]]) > significance_level
        strata = labels(int(Z[0]), _most_levels(points.shape[1]) + 1)
        levels = min(_most_levels(points.shape[1], strata.max() + 1), 2)
        return _g_test(labels(int(X), levels), labels(int(Y), levels), strata) > significance_level

    learner = PC(
        variant="stable",
        ci_test=independent,
        significance_level=_SIGNIFICANCE / math.comb(len(points), 2),
        max_cond_vars=1,
        n_jobs=1,
        show_progress=False,
    ).fit(pd.DataFrame(points.T).rename(columns=str))
    return sorted((min(map(int, ends)), max(map(int, ends))) for ends in learner.skeleton_.edges())


def learn_structure(points: np.ndarray) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """Return the independent groups, and the links of the dependence graph.

    The groups are the graph's components, joined again wherever a test on more rows rejects them.
    """
    from scipy.sparse.csgraph import connected_components  # which one variable never needs

    # For two variables PC is a single test, which follows anyway.
    links = _skeleton(points[:, :_GRAPH_ROWS]) if len(points) > 2 else []
    linked = np.zeros((len(points), len(points)), bool)
    for link in links:
        linked[link] = True
    count, labels = connected_components(linked, directed=False)
    groups = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    while joined := _dependent_groups(points, groups):  # each round leaves fewer groups
        if sum(map(len, joined)) == 2:
            links.append((joined[0][0], joined[1][0]))
        groups = [group for group in groups if group not in joined]
        groups = sorted([*groups, sorted(itertools.chain(*joined))])
    return groups, sorted(links)


def _dependent_groups(points: np.ndarray, groups: list[list[int]]) -> list[list[int]]:
    """Return two groups that depend on each other, or three that do though no two do."""
    for size in (2, 3) if len(groups) <= 6 else (2,):
        choices = list(itertools.combinations(groups, size))
        subsample = points[:, : max(_GRAPH_ROWS, 6 * CHECKED_ROWS // max(len(choices), 1))]
        for first, *others in choices:
            rest = list(itertools.chain(*others))
            if _p_of_independence(subsample[first], subsample[rest]) < _SIGNIFICANCE / len(choices):
                return [first, *others]
    return []
