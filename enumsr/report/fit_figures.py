"""The data with the fit, its band, its rivals and its residuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.expression.evaluation import evaluate
from enumsr.fitting.likelihoods import Observations
from enumsr.regression.result import Result
from enumsr.report import figures
from enumsr.report.figures import FORMULA, GUIDE, OTHERS, OUTLIER, WIDTH, dots, label, scale_for

_MOST_DOTS, _MOST_BARS = 4000, 300
_DRAWN_RIVALS = 4


class _Panels:
    def __init__(self, result: Result, rows: Observations) -> None:
        labels = np.arange(len(rows.target)) if rows.labels is None else rows.labels
        wild = np.isin(labels, [outlier.row for outlier in result.outliers])
        shown = wild | (np.arange(len(wild)) % math.ceil(len(wild) / _MOST_DOTS) == 0)
        self._result, self._rows, self._wild = result, rows.take(shown), wild[shown]
        self.prediction = result.predict(self._rows.columns)
        self._names, self.target = list(result.variables.values()), result.target or "y"

    def _points(self, axes: Axes, x: np.ndarray, y: np.ndarray, bars: bool = False) -> None:
        if bars and self._rows.sigma is not None and len(x) <= _MOST_BARS:
            axes.errorbar(x, y, self._rows.sigma, fmt="none", ecolor=GUIDE, elinewidth=1, zorder=1)
        dots(axes, x, y, zorder=1.5)
        if self._wild.any():
            style = {"markerfacecolor": "none", "color": OUTLIER, "markersize": 9}
            axes.plot(x[self._wild], y[self._wild], "o", label="outlier", **style)  # type: ignore[arg-type]

    def along(self, axes: Axes, column: int) -> None:
        """Draw the formula with the other columns at their medians, and each residual on it."""
        result, (columns, target, *_) = self._result, self._rows
        x, medians = columns[column], np.median(columns, axis=1, keepdims=True)

        def points_at(values: np.ndarray) -> np.ndarray:
            return np.where(np.arange(len(columns))[:, None] == column, values, medians)

        level = result.predict(points_at(x))
        spreads = [result.likelihood.spread(self._rows, mean) for mean in (level, self.prediction)]
        y = level + (target - self.prediction) * spreads[0] / spreads[1]
        y = np.where(level == self.prediction, target, y)
        self._points(axes, x, y, bars=True)
        axes.set(xscale=scale_for(x), yscale=scale_for(y, zeros=0.15))
        axes.margins(x=0.25 if result.rivals else 0.04, y=0.15)
        low, high = axes.get_xlim()
        low = max(low, x.min() - 0.02 * np.ptp(x)) if low < 0 <= x.min() else low
        axes.set(xlim=(low, high), ylim=axes.get_ylim())
        grid = (np.geomspace if scale_for(x) == "log" else np.linspace)(low, high, 1000)
        points, reach = points_at(grid), 2 * np.ptp(axes.get_ylim())

        def curve(values: np.ndarray) -> np.ndarray:  # broken at poles
            return np.where(np.abs(np.gradient(values)) < reach, values, np.nan)

        lower, upper = map(curve, result.interval(points, 0.95))
        axes.fill_between(
            grid, lower, upper, color=FORMULA, alpha=0.18, linewidth=0, label="95% band"
        )
        axes.plot(grid, curve(result.predict(points)), color=FORMULA, label=f"row {result.row}")
        others = [rival.row for rival in result.rivals if rival.row != result.row][:_DRAWN_RIVALS]
        for row, colour in zip(others, OTHERS, strict=False):
            values = curve(evaluate(result.formulas[row - 1].tree, points))
            axes.plot(grid, values, "--", color=colour, linewidth=1, label=f"row {row}")
        label(axes, self._names[column], self.target)

    def against_prediction(self, axes: Axes) -> None:
        """Draw the target against its prediction."""
        target = self._rows.target
        self._points(axes, self.prediction, target, bars=True)
        axes.plot(*[[target.min(), target.max()]] * 2, color=FORMULA, linewidth=1)
        scale = scale_for(np.r_[target, self.prediction])
        axes.set(xscale=scale, yscale=scale)
        label(axes, "formula", self.target)

    def residuals(self, axes: Axes, column: int | None) -> None:
        """Draw the residuals along a column, or against the prediction."""
        result, rows = self._result, self._rows
        x = self.prediction if column is None else rows.columns[column]
        residual = rows.target - self.prediction
        uneven = (
            rows.sigma is not None or result.knee is not None or result.likelihood.is_for_counts
        )
        if uneven := uneven and not result.chosen.exact:
            given = 1 if result.chosen.chi2 else result.chosen.noise
            residual = residual / (given * result.likelihood.spread(rows, self.prediction))
        axes.axhline(0, color=FORMULA, linewidth=1)
        self._points(axes, x, residual)
        axes.set_xscale(scale_for(x))
        name = "formula" if column is None else self._names[column]
        label(axes, name, "residual / σ" if uneven else "residual")


def draw_fit(figure: Figure, result: Result, rows: Observations) -> None:
    """Draw the data with the formula, and the residuals."""
    panels, used = _Panels(result, rows), result.columns_used or [0]
    if len(used) == 1:
        figure.set_size_inches(WIDTH, 5.4)
        first, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        panels.residuals(below, used[0])
        panels.along(first, used[0])
        first.set_xlabel("")
    else:
        used = used[: figures.MOST_VARIABLES]
        across = 2 if len(used) in (2, 4) else 3
        down = math.ceil(len(used) / across)
        figure.set_size_inches(WIDTH, 3.0 * (1 + down))
        grid = figure.add_gridspec(1 + down, 2 * across)
        panels.against_prediction(figure.add_subplot(grid[0, :across]))
        panels.residuals(figure.add_subplot(grid[0, across:]), None)
        for at, column in enumerate(used):
            line, place = divmod(at, across)
            panels.along(
                first := figure.add_subplot(grid[1 + line, 2 * place : 2 * place + 2]), column
            )
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
    )
