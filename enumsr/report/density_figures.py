"""The samples against a density: marginals, clusters, support, residual maps and dependences."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from enumsr.density.model import Density, Factor, Mixture, factors_of
from enumsr.density.result import DensityResult
from enumsr.density.sample import Draws
from enumsr.density.writing import common_conditions
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.report import figures
from enumsr.report.figures import DATA, FORMULA, GUIDE, OTHERS, WIDTH, dots, label

_DRAWS, _MOST_DOTS = 400_000, 3000
_OUTSIDE = "#f3ead7"
_SIGMAS = 4


def _clusters(density: Density, points: np.ndarray, column: int) -> np.ndarray:
    """The likeliest cluster of each point, in the group of this column."""
    if isinstance(density, Factor):
        return np.zeros(points.shape[1], int)
    if isinstance(density, Mixture):
        logs = [part.log_density(points) for part in density.parts] + np.log(density.weights)[
            :, None
        ]
        return np.asarray(logs.argmax(axis=0))
    return _clusters(
        next(part for part in density.parts if column in _columns(part)), points, column
    )


def _columns(density: Density) -> list[int]:
    return [column for factor in factors_of(density) for column in factor.columns]


def _bin_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Without far tails, and on whole steps of rounded values."""
    inner, outer = np.quantile(values, [[0.02, 0.98], [0.0005, 0.9995]])
    low, high = np.clip(outer, inner[0] - np.ptp(inner) / 2, inner[1] + np.ptp(inner) / 2)
    levels = np.unique(values)
    if len(levels) > len(values) / 2:
        return np.linspace(low, high, count + 1)
    step = float(np.median(np.diff(levels)))
    width = step * np.ceil((high - low) / count / step)
    return np.arange(levels[levels >= low][0] - step / 2, high + width, width)


class _Panels:
    def __init__(self, result: DensityResult, draws: Draws) -> None:
        self._result, self._names = result, list(result.variables.values())
        order = np.random.default_rng(0).permutation(draws.points.shape[1])
        self._points, weights = draws.take(order)
        weights = np.ones(len(order)) if weights is None else weights
        # In units in which a bin's variance is its expected count.
        counts = not (weights % 1).any()
        self._weights = weights if counts else weights * result.effective_rows / weights.sum()
        self._total = float(self._weights.sum())
        self._model = result.sample(_DRAWS, np.random.default_rng(0))

    def _counts(
        self, columns: list[int], bins: int
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The edges, the samples' counts, and their distance from the formula's in errors."""
        edges = [_bin_edges(self._points[column], bins) for column in columns]
        seen = np.histogramdd(self._points[columns].T, edges, weights=self._weights)[0]
        share = self._total / _DRAWS
        expected = share * np.histogramdd(self._model[columns].T, edges)[0]
        sigmas = 2 * (np.sqrt(seen + 3 / 8) - np.sqrt(expected + 3 / 8)) / np.sqrt(1 + share)
        return edges, seen, sigmas

    def _limits(self, column: int) -> tuple[float, float]:
        low, high = _bin_edges(self._points[column], 50)[[0, -1]]
        return low - 0.06 * (high - low), high + 0.06 * (high - low)

    def marginal(self, axes: Axes, column: int, below: Axes | None = None) -> None:
        """Draw a column's histogram under the formula's marginal."""
        bins = int(np.clip(3.5 * self._total ** (1 / 3), 10, 100))
        (edges,), seen, sigmas = self._counts([column], bins)
        heights, (low, high) = seen / self._total / np.diff(edges), self._limits(column)
        axes.stairs(heights, edges, fill=True, color=GUIDE, alpha=0.6, label="samples")
        if below is None:
            fine, grid = np.histogram(self._model[column], 120, (low, high))
            curve = fine / _DRAWS / np.diff(grid)
            axes.plot((grid[1:] + grid[:-1]) / 2, curve, color=FORMULA, linewidth=1.2)
        else:
            self._curves(axes, np.linspace(low, high, 1500)[None])
            below.stairs(sigmas, edges, fill=True, color=DATA)
            below.axhline(0, color=FORMULA, linewidth=1)
            label(below, self._names[column], "residual / σ")
        axes.set(xlim=(low, high), ylim=(0, 1.25 * heights.max()))

    def _curves(self, axes: Axes, grid: np.ndarray) -> None:
        result, density, (x,) = self._result, self._result.chosen.density, grid
        values, band = np.exp(result.predict(grid)), np.exp(result.interval(grid, 0.95))
        axes.fill_between(x, *band, color=FORMULA, alpha=0.2, linewidth=0, label="95% band")
        axes.plot(x, values, color=FORMULA, label=f"row {result.row}")
        if (outside := result.predict(grid) == -np.inf).any():
            style = {"transform": axes.get_xaxis_transform(), "color": _OUTSIDE, "zorder": 0}
            axes.fill_between(x, 0, 1, outside, label="outside the support", **style)  # type: ignore[arg-type]
        if isinstance(density, Mixture):
            for part, weight, colour in zip(density.parts, density.weights, OTHERS, strict=False):
                heights = weight * np.exp(part.log_density(grid))
                axes.plot(x, heights, ":", color=colour, label=f"cluster, {weight:.0%}")
        others = [rival.row for rival in result.rivals if rival.row != result.row][:3]
        for row, colour in zip(others, OTHERS[::-1], strict=False):
            heights = np.exp(result.with_row(row).predict(grid))
            axes.plot(x, heights, "--", color=colour, linewidth=1, label=f"row {row}")

    def pair(self, axes: Axes, across: int, up: int) -> None:
        """Draw the samples by cluster, on the support, under contours of 50, 90 and 99%."""
        density, limits = self._result.chosen.density, [self._limits(across), self._limits(up)]
        axes.contourf(*self._support(across, up), [-0.5, 0.5], colors=[_OUTSIDE])
        few = self._points[:, self._weights > 0][:, :_MOST_DOTS]
        clusters = _clusters(density, few, across)
        colours = np.array(OTHERS)[clusters % len(OTHERS)] if clusters.any() else DATA
        dots(axes, few[across], few[up], c=colours)
        masses, x, y = np.histogram2d(self._model[across], self._model[up], 90, limits)
        ordered = np.sort(masses := gaussian_filter(masses, 1.2), axis=None)[::-1]
        places = np.searchsorted(ordered.cumsum(), ordered.sum() * np.array([0.99, 0.9, 0.5]))
        centres = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
        axes.contour(*centres, masses.T, np.unique(ordered[places]), colors=FORMULA, linewidths=0.9)
        axes.set(xlim=limits[0], ylim=limits[1])

    def _support(self, across: int, up: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On a grid: 0 where these two columns alone put a point outside."""
        x, y = np.meshgrid(*[np.linspace(*self._limits(column), 200) for column in (across, up)])
        points = np.zeros((len(self._names), x.size))
        points[[across, up]] = x.ravel(), y.ravel()
        inside = (
            np.ones(x.size, bool) if len(points) > 2 else self._result.predict(points) > -np.inf
        )
        for condition in common_conditions(self._result.chosen.density):
            if set(columns_used(condition)) <= {across, up}:
                inside &= evaluate(condition, points) >= 0
        return x, y, inside.reshape(x.shape).astype(float)

    def residual_map(self, axes: Axes, across: int, up: int) -> object:
        """Draw the binned residuals of two columns, and return the image."""
        edges, _, sigmas = self._counts(
            [across, up], int(np.clip(np.sqrt(self._total / 15), 5, 30))
        )
        axes.set(xlim=self._limits(across), ylim=self._limits(up))
        style = {"cmap": "RdBu_r", "vmin": -_SIGMAS, "vmax": _SIGMAS, "rasterized": True}
        return axes.pcolormesh(*edges, sigmas.T, **style)  # type: ignore[arg-type]


def draw_density(figure: Figure, result: DensityResult, draws: Draws) -> None:
    """Draw the samples against the density."""
    panels, names = _Panels(result, draws), list(result.variables.values())
    if len(names) == 1:
        figure.set_size_inches(WIDTH, 5.4)
        axes, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        panels.marginal(axes, 0, below)
        label(axes, y="density")
        figure.legend(loc="outside upper center", ncols=5, frameon=False)
        return
    count = min(len(names), figures.MOST_VARIABLES)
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
    figure.colorbar(maps[0], ax=grid, shrink=0.4, label="samples − formula, in σ")  # type: ignore[arg-type]


def draw_dependences(figure: Figure, result: DensityResult) -> None:
    """Draw the symbols on a ring, coloured by independent group."""
    whole = result.decomposition
    groups = [part.variables for part in (whole.parts if whole.kind == "product" else [whole])]
    symbols = list(itertools.chain(*groups))
    angles = np.pi * (1 - (2 * np.arange(len(symbols)) + (len(symbols) > 2)) / len(symbols))
    places = dict(zip(symbols, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    figure.set_size_inches(5, np.clip(0.8 * len(symbols), 1, 5))
    axes = figure.subplots()
    for link in result.links:
        axes.plot(*np.array([places[symbol] for symbol in link]).T, color=DATA)
    for group, colour in zip(groups, itertools.cycle(OTHERS)):
        box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": colour, "lw": 2}
        for symbol in group:
            x, y = places[symbol]
            axes.text(x, y, symbol, ha="center", va="center", bbox=box, parse_math=False)
    axes.set(xlim=(-1.5, 1.5), ylim=(-1.2, 1.2))
    axes.axis("off")
