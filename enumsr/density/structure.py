"""Independent groups of variables."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, xlogy

from enumsr.density.partition import Partition
from enumsr.density.sample import Sample

_GRAPH_ROWS, _CHECK_ROWS = 5000, 200_000
_LEVEL = 1e-3  # of all tests together
_PER_CELL = 8  # expected rows


class Structure(NamedTuple):
    groups: list[list[int]]
    links: list[tuple[int, int]]  # the skeleton of the dependence graph


def _boxes(points: np.ndarray, levels: int) -> np.ndarray:
    return Partition.of(points, levels).locate(points)


def _p_value(first: np.ndarray, second: np.ndarray, strata: np.ndarray) -> float:
    """The likelihood-ratio test that two labels are independent within each stratum."""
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
    return max(1, int(math.log2(max(rows / strata / _PER_CELL, 1)) / 2))


def _dependence(first: np.ndarray, second: np.ndarray) -> float:
    """A p-value for two groups' independence, from tables of several resolutions."""
    most = min(_most_levels(first.shape[1]), 2 + 2 * max(len(first), len(second)), 6)
    fine = [_boxes(points, most) for points in (first, second)]
    tables = [[boxes >> coarser for boxes in fine] for coarser in range(most)]
    return most * min(_p_value(labels, other, 0 * labels) for labels, other in tables)


def _skeleton(points: np.ndarray) -> list[tuple[int, int]]:
    """By the PC algorithm, with a test on ranks that sees any shape of dependence."""
    import pandas as pd
    from pgmpy.causal_discovery import PC

    @cache
    def labels(variable: int, levels: int) -> np.ndarray:
        return _boxes(points[[variable]], levels)

    def independent(X: str, Y: str, Z: Sequence[str], significance_level: float) -> bool:
        if not Z:
            return _dependence(points[[int(X)]], points[[int(Y)]]) > significance_level
        strata = labels(int(Z[0]), _most_levels(points.shape[1]) + 1)
        levels = min(_most_levels(points.shape[1], strata.max() + 1), 2)
        return _p_value(labels(int(X), levels), labels(int(Y), levels), strata) > significance_level

    learner = PC(
        variant="stable",
        ci_test=independent,
        significance_level=_LEVEL / math.comb(len(points), 2),
        max_cond_vars=1,
        n_jobs=1,
        show_progress=False,
    ).fit(pd.DataFrame(points.T).rename(columns=str))
    return sorted((min(map(int, ends)), max(map(int, ends))) for ends in learner.skeleton_.edges())


def learn_structure(sample: Sample) -> Structure:
    """The graph's components, joined again wherever the likelihood of all rows is against them."""
    points = sample.even(_CHECK_ROWS)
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
    return Structure(groups, sorted(links))


def _dependent_groups(points: np.ndarray, groups: list[list[int]]) -> list[list[int]]:
    """Two groups that depend on each other, or three that do though no two of them do."""
    for size in (2, 3) if len(groups) <= 6 else (2,):
        choices = list(itertools.combinations(groups, size))
        subsample = points[:, : max(_GRAPH_ROWS, 6 * _CHECK_ROWS // max(len(choices), 1))]
        for first, *others in choices:
            rest = list(itertools.chain(*others))
            if _dependence(subsample[first], subsample[rest]) < _LEVEL / len(choices):
                return [first, *others]
    return []
