"""The samples against a density: marginals, clusters, support, residual maps and dependences."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from enumsr.density.model import Density, Factor, Mixture, factors_of
from enumsr.density.recording import Draws, record_of
from enumsr.density.result import DensityResult
from enumsr.density.sample import Sample
from enumsr.density.writing import common_conditions
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.report import figures
from enumsr.report.figures import DATA, FORMULA, MUTED, PALETTE, WIDTH, dots, label

_DRAWS = 400_000  # from the formula, whose histograms stand for its marginals
_MOST_DOTS = 3000
_OUTSIDE = "#f3ead7"  # the colour beyond the support
_SIGMAS = 4  # where a residual map's colours end


def _clusters(density: Density, points: np.ndarray, column: int) -> np.ndarray:
    """Return each point's likeliest cluster, within the independent group of this column."""
    if isinstance(density, Factor):
        return np.zeros(points.shape[1], int)
    if isinstance(density, Mixture):
        logs = np.transpose([part.log_density(points) for part in density.parts])
        return np.asarray((logs + np.log(density.weights)).argmax(axis=1))
    groups = [part for part in density.parts if any(column in f.columns for f in factors_of(part))]
    return _clusters(groups[0], points, column)


def _bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Return the edges of about `count` bins: without far tails, and whole steps of rounding."""
    inner, outer = np.quantile(values, [[0.02, 0.98], [0.0005, 0.9995]])
    low, high = np.clip(outer, inner[0] - np.ptp(inner) / 2, inner[1] + np.ptp(inner) / 2)
    levels = np.unique(values)
    if len(levels) > len(values) / 2:
        return np.linspace(low, high, count + 1)
    step = float(np.median(np.diff(levels)))
    width = step * np.ceil((high - low) / count / step)
    return np.arange(levels[levels >= low][0] - step / 2, high + width, width)


class _DensityPanels:
    """The panels of a density's figure."""

    def __init__(self, result: DensityResult, draws: Draws) -> None:
        self._result, self._names = result, list(result.variables.values())
        recording, self._edges = result.recording, np.empty(0)
        if draws.limits is not None or recording.classes or recording.is_discrete:
            sample = Sample.filled_in(record := record_of(draws, recording))
            self._points, self._weights = sample.points, sample.weights
            if recording.is_discrete:
                self._points = np.rint(self._points)
            elif not len(record.exact.low):
                self._edges = record.ends
        else:
            order = np.random.default_rng(0).permutation(draws.points.shape[1])
            self._points, weights, _ = draws.take(order)
            weights = np.ones(len(order)) if weights is None else weights
            # In units in which a bin's variance is its expected count.
            are_counts = recording.weights_are != "relative" and not (weights % 1).any()
            self._weights = (
                weights if are_counts else weights * result.effective_rows / weights.sum()
            )
        self._total = float(self._weights.sum())
        self._drawn = result.sample(_DRAWS, np.random.default_rng(0))

    def _histogram(self, columns: list[int], bins: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the bins' edges, the samples' counts, and their Anscombe residuals."""
        edges = [_bin_edges(self._points[column], bins) for column in columns]
        edges = [self._edges] if len(self._edges) else edges
        seen = np.histogramdd(self._points[columns].T, edges, weights=self._weights)[0]
        share = self._total / _DRAWS
        expected = share * np.histogramdd(self._drawn[columns].T, edges)[0]
        sigmas = 2 * (np.sqrt(seen + 3 / 8) - np.sqrt(expected + 3 / 8)) / np.sqrt(1 + share)
        return edges, seen, sigmas

    def _limits(self, column: int) -> tuple[float, float]:
        """Return the ends of a column's axis."""
        low, high = _bin_edges(self._points[column], 50)[[0, -1]]
        return low - 0.06 * (high - low), high + 0.06 * (high - low)

    def marginal(self, axes: Axes, column: int, below: Axes | None = None) -> None:
        """Draw a column's histogram under the formula's marginal; with `below`, in full detail."""
        bins = int(np.clip(3.5 * self._total ** (1 / 3), 10, 100))
        (edges,), seen, sigmas = self._histogram([column], bins)
        heights, (low, high) = seen / self._total / np.diff(edges), self._limits(column)
        text = "samples" + ", censored ones spread beyond" * bool(self._result.recording.censored)
        axes.stairs(heights, edges, fill=True, color=MUTED, alpha=0.6, label=text)
        if below is None:
            fine, grid = np.histogram(self._drawn[column], 120, (low, high))
            curve = fine / _DRAWS / np.diff(grid)
            axes.plot((grid[1:] + grid[:-1]) / 2, curve, color=FORMULA, linewidth=1.2)
        else:
            grid = np.linspace(low, high, 1500)
            self._curves(
                axes,
                (np.unique(grid.round()) if self._result.recording.is_discrete else grid)[None],
            )
            below.stairs(sigmas, edges, fill=True, color=DATA)
            below.axhline(0, color=FORMULA, linewidth=1)
            label(below, self._names[column], "residual / σ")
        axes.set(xlim=(low, high), ylim=(0, 1.25 * heights.max()))

    def _curves(self, axes: Axes, grid: np.ndarray) -> None:
        """Draw a density of one column, with its rivals, its support and its clusters."""
        result, density, (x,) = self._result, self._result.chosen.density, grid
        figures.draw_curves(axes, result, grid, 0, np.exp, PALETTE[::-1][:3])
        if (outside := result.predict(grid) == -np.inf).any() and not result.recording.is_discrete:
            style = {"transform": axes.get_xaxis_transform(), "color": _OUTSIDE, "zorder": 0}
            axes.fill_between(x, 0, 1, outside, label="outside the support", **style)  # type: ignore[arg-type]
        if isinstance(density, Mixture):
            for part, weight, colour in zip(density.parts, density.weights, PALETTE, strict=False):
                heights = weight * np.exp(part.log_density(grid))
                axes.plot(x, heights, ":", color=colour, label=f"cluster, {weight:.0%}")

    def pair(self, axes: Axes, across: int, up: int) -> None:
        """Draw the samples by cluster, on the support, under contours of 50, 90 and 99%."""
        density, limits = self._result.chosen.density, [self._limits(across), self._limits(up)]
        axes.contourf(*self._support(across, up), [-0.5, 0.5], colors=[_OUTSIDE])
        dotted = self._points[:, self._weights > 0][:, :_MOST_DOTS]
        clusters = _clusters(density, dotted, across)
        colours = np.array(PALETTE)[clusters % len(PALETTE)] if clusters.any() else DATA
        dots(axes, dotted[across], dotted[up], c=colours)
        masses, x, y = np.histogram2d(self._drawn[across], self._drawn[up], 90, limits)
        ordered = np.sort(masses := gaussian_filter(masses, 1.2), axis=None)[::-1]
        levels = np.searchsorted(ordered.cumsum(), ordered.sum() * np.array([0.99, 0.9, 0.5]))
        centres = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
        axes.contour(*centres, masses.T, np.unique(ordered[levels]), colors=FORMULA, linewidths=0.9)
        axes.set(xlim=limits[0], ylim=limits[1])

    def _support(self, across: int, up: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a grid's x and y, and 0 where these two columns alone put a point outside."""
        x, y = np.meshgrid(*[np.linspace(*self._limits(column), 200) for column in (across, up)])
        points = np.zeros((len(self._names), x.size))
        points[[across, up]] = x.ravel(), y.ravel()
        inside = np.ones(x.size, bool)
        if len(points) == 2:
            inside = self._result.predict(points) > -np.inf
        for condition in common_conditions(self._result.chosen.density):
            if set(columns_used(condition)) <= {across, up}:
                inside &= evaluate(condition, points) >= 0
        return x, y, inside.reshape(x.shape).astype(float)

    def residual_map(self, axes: Axes, across: int, up: int) -> Any:
        """Draw the binned residuals of two columns, and return the image."""
        bins = int(np.clip(np.sqrt(self._total / 15), 5, 30))
        edges, _, sigmas = self._histogram([across, up], bins)
        axes.set(xlim=self._limits(across), ylim=self._limits(up))
        style = {"cmap": "RdBu_r", "vmin": -_SIGMAS, "vmax": _SIGMAS, "rasterized": True}
        return axes.pcolormesh(*edges, sigmas.T, **style)  # type: ignore[arg-type]


def draw_density(figure: Figure, result: DensityResult, draws: Draws) -> None:
    """Draw the samples against the density."""
    panels, names = _DensityPanels(result, draws), list(result.variables.values())
    if len(names) == 1:
        axes, below = figures.axes_over_residuals(figure)
        panels.marginal(axes, 0, below)
        label(axes, y="probability" if result.recording.is_discrete else "density")
        figure.legend(loc="outside upper center", ncols=5, frameon=False)
        return
    count = min(len(names), figures.MOST_COLUMNS)
    figure.set_size_inches(WIDTH, WIDTH * 0.87)
    grid, maps = figure.subplots(count, count, sharex="col"), []
    for up, across in itertools.product(range(count), repeat=2):
        axes = grid[up, across]
        if up == across:
            panels.marginal(axes, up)
            axes.set_yticks([])
        elif up > across:
            panels.pair(axes, across, up)
        else:
            maps.append(panels.residual_map(axes, across, up))
        axes.tick_params(labelsize=8, labelleft=across == 0 or count == 2)
        side = "density" if up == across == 0 else names[up] * (across == 0)
        label(axes, names[across] * (up == count - 1), side)
    figure.colorbar(maps[0], ax=grid, shrink=0.4, label="samples − formula, in σ")


def draw_dependences(figure: Figure, result: DensityResult) -> None:
    """Draw the symbols on a ring, coloured by independent group."""
    whole = result.decomposition
    groups = [part.variables for part in (whole.parts if whole.kind == "product" else [whole])]
    symbols = list(itertools.chain(*groups))
    angles = np.pi * (1 - (2 * np.arange(len(symbols)) + (len(symbols) > 2)) / len(symbols))
    positions = dict(zip(symbols, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    figure.set_size_inches(5, np.clip(0.8 * len(symbols), 1, 5))
    axes = figure.subplots()
    for link in result.links:
        axes.plot(*np.array([positions[symbol] for symbol in link]).T, color=DATA)
    for group, colour in zip(groups, itertools.cycle(PALETTE)):
        box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": colour, "lw": 2}
        for symbol in group:
            x, y = positions[symbol]
            axes.text(x, y, symbol, ha="center", va="center", bbox=box, parse_math=False)
    axes.set(xlim=(-1.5, 1.5), ylim=(-1.2, 1.2))
    axes.axis("off")
