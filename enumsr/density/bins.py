"""The table that a search fits: the density in adaptive bins, with its Poisson error."""

import math

import numpy as np

from enumsr.density.integration.panels import between_whole_numbers
from enumsr.density.integration.rule import LogDensity, Rule
from enumsr.density.partition import Partition
from enumsr.density.sample import Sample
from enumsr.density.support.shapes import Support
from enumsr.fitting.likelihoods import Observations

# More bins resolve finer detail, but each is noisier and every fit is slower.
_BINS, _FEWEST_IN_BIN = 220, 6
_MOST_LEVELS, _FEWEST_IN_BOX = 10, 10  # in several variables, where there are 2**levels boxes
_BEYOND = np.array([0.15, 0.4, 1.0, 3.0])  # times the samples' range


def _table(points: np.ndarray, densities: np.ndarray, errors: np.ndarray) -> Observations:
    peak = densities.max()
    return Observations(points, densities / peak, np.ones(len(densities)), errors / peak)


def _bin_edges(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the edges of bins of equal counts, but for smaller ones towards both ends."""
    total, steps = ranks[-1], [1.5]
    while steps[-1] < total / 2:
        steps.append(steps[-1] + max(_FEWEST_IN_BIN, min(0.35 * steps[-1], total / _BINS)))
    half = np.array(steps) * total / 2 / steps[-1]
    edges = np.unique(np.interp(np.r_[half, total - half[:-1]], ranks, ordered))
    # A bin that spans the gap between two modes says nothing about its middle.
    widths = np.diff(edges)
    gaps = np.flatnonzero(widths[1:-1] > 4 * np.maximum(widths[:-2], widths[2:])) + 1
    return np.union1d(edges, np.linspace(edges[gaps], edges[gaps + 1], 9))


def bins_on_line(
    values: np.ndarray, weights: np.ndarray, low: float, high: float, is_discrete: bool = False
) -> Observations:
    """Return the histogram of one variable, which lies between `low` and `high`."""
    order = np.argsort(values, kind="stable")
    ordered, ranks = values[order], np.cumsum(weights[order])
    edges = _bin_edges(ordered, ranks)
    edges = (
        between_whole_numbers(np.r_[edges[0] - 0.5, edges, edges[-1] + 0.5])
        if is_discrete
        else edges
    )
    counts, widths = np.diff(np.interp(edges, ordered, ranks)), np.diff(edges)
    # Empty rows beyond the samples make tails decay.
    span = ordered[-1] - ordered[0]
    beyond = np.r_[ordered[0] - span * _BEYOND, ordered[-1] + span * _BEYOND]
    is_open = np.repeat(np.isinf([low, high]), len(_BEYOND))
    return _table(
        np.r_[edges[:-1] + widths / 2, beyond[is_open]][None],
        np.r_[counts / widths, np.zeros(is_open.sum())],
        np.r_[np.sqrt(counts + 1) / widths, np.tile(1 / (span * _BEYOND), 2)[is_open]],
    )


def binned_means(x: np.ndarray, y: np.ndarray) -> Observations:
    """Return the mean of y in bins of x, for points of equal weight."""
    from scipy.ndimage import uniform_filter1d  # slow to import

    order = np.argsort(x, kind="stable")
    edges = _bin_edges(x[order], np.arange(1.0, len(x) + 1))
    bins = np.split(order, np.searchsorted(x[order], edges))[1:-1]
    bins = [rows for rows in bins if len(rows) >= _FEWEST_IN_BIN - 1]
    moments = [(x[rows].mean(), y[rows].mean(), y[rows].var(ddof=1), len(rows)) for rows in bins]
    centres, levels, variances, counts = np.array(moments).T
    errors = np.sqrt(uniform_filter1d(variances, 7) / counts)
    return Observations(centres[None], levels, np.ones(len(levels)), errors)


def bins_in_space(sample: Sample, support: Support, pilot: LogDensity, rule: Rule) -> Observations:
    """Return the density at the centres of boxes that hold equally many rows.

    A box may be unbounded, or cut by the support, so its count is not divided by its volume. It
    is divided by its mass under `pilot`, a rough density, and that ratio corrects the pilot.
    """
    levels = max(2, min(_MOST_LEVELS, int(math.log2(sample.total / _FEWEST_IN_BOX))))
    partition, size = Partition.of(sample.unweighted(100_000), levels), 2**levels
    counts = np.bincount(partition.locate(sample.points), sample.weights, size)
    boxes, log_pilot = partition.locate(rule.nodes), pilot(rule.nodes)
    # The pilot's widest components would drag an outer box's centre far from its samples.
    floor = np.quantile(pilot(sample.points[:, :20_000]), 1e-3)
    masses = np.exp(rule.log_weights + log_pilot) * (log_pilot > floor)
    totals = np.bincount(boxes, masses, size)
    centres = np.array([np.bincount(boxes, masses * axis, size) for axis in rule.nodes])
    usable = (totals > 0) & (counts > 0)
    usable[usable] = support.contains(centres[:, usable] / totals[usable])
    centres, counts = centres[:, usable] / totals[usable], counts[usable]
    log_densities = pilot(centres) + np.log(counts / totals[usable])
    densities = np.exp(log_densities - log_densities.max())
    beyond = _beyond_samples(rule.nodes, sample.points, support, max(4, len(counts) // 25))
    return _table(
        np.hstack([centres, beyond]),
        np.r_[densities, np.zeros(beyond.shape[1])],
        np.r_[densities / np.sqrt(counts), np.full(beyond.shape[1], densities.min() / 20)],
    )


def _beyond_samples(nodes: np.ndarray, points: np.ndarray, box: Support, count: int) -> np.ndarray:
    """Return some nodes a little outside the samples' range, on a side that has no bound."""
    first, last = points.min(axis=1), points.max(axis=1)
    below = np.where(np.isinf(box.low), first - nodes.T, -np.inf)
    above = np.where(np.isinf(box.high), nodes.T - last, -np.inf)
    excess = (np.maximum(below, above) / (last - first)).max(axis=1)
    beyond = nodes[:, (excess > 0.05) & (excess < 0.4)]
    return beyond[:, :: 1 + beyond.shape[1] // count]
