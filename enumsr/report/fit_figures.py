"""The data with the fit, its band, its rivals and its residuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.fitting.likelihoods import Observations
from enumsr.regression.result import Result
from enumsr.report import figures
from enumsr.report.figures import FORMULA, MUTED, OUTLIER, PALETTE, WIDTH, dots, label, scale_for

_MOST_DOTS, _MOST_ERROR_BARS = 4000, 300


class _FitPanels:
    """The panels of a fit's figure. Of a long table they show some rows, and all outliers."""

    def __init__(self, result: Result, rows: Observations) -> None:
        indices = np.arange(len(rows.target))
        labels = indices if rows.labels is None else rows.labels
        is_outlier = np.isin(labels, [outlier.row for outlier in result.outliers])
        shown = is_outlier | (indices % math.ceil(len(indices) / _MOST_DOTS) == 0)
        self._result, self._rows, self._is_outlier = result, rows.take(shown), is_outlier[shown]
        self._prediction = result.predict(self._rows.columns)
        self._names, self._target_name = list(result.variables.values()), result.target or "y"

    def _points(self, axes: Axes, x: np.ndarray, y: np.ndarray, bars: bool = False) -> None:
        """Draw a dot for each row, with its error bar if asked, and a ring around each outlier."""
        if bars and self._rows.sigma is not None and len(x) <= _MOST_ERROR_BARS:
            axes.errorbar(x, y, self._rows.sigma, fmt="none", ecolor=MUTED, elinewidth=1, zorder=1)
        dots(axes, x, y, zorder=1.5)
        if (ringed := self._is_outlier).any():
            axes.plot(x[ringed], y[ringed], "o", label="outlier", color=OUTLIER, mfc="none", ms=9)

    def along(self, axes: Axes, column: int) -> None:
        """Draw the formula with the other columns at their medians, and each residual on it."""
        result, (columns, target, *_) = self._result, self._rows
        x, medians = columns[column], np.median(columns, axis=1, keepdims=True)

        def points_at(values: np.ndarray) -> np.ndarray:
            return np.where(np.arange(len(columns))[:, None] == column, values, medians)

        curve = result.predict(points_at(x))
        spreads = [result.likelihood.spread(self._rows, mean) for mean in (curve, self._prediction)]
        y = curve + (target - self._prediction) * spreads[0] / spreads[1]
        y = np.where(curve == self._prediction, target, y)
        self._points(axes, x, y, bars=True)
        axes.set(xscale=scale_for(x), yscale=scale_for(y, zeros=0.15))
        axes.margins(x=0.25 if result.rivals[1:] else 0.04, y=0.15)  # rivals part beyond the data
        low, high = axes.get_xlim()
        low = max(low, x.min() - 0.02 * np.ptp(x)) if low < 0 <= x.min() else low
        axes.set(xlim=(low, high), ylim=axes.get_ylim())
        grid = points_at((np.geomspace if scale_for(x) == "log" else np.linspace)(low, high, 1000))
        largest_jump = 2 * np.ptp(axes.get_ylim())

        def broken_at_poles(values: np.ndarray) -> np.ndarray:
            return np.where(np.abs(np.gradient(values)) < largest_jump, values, np.nan)

        figures.draw_curves(axes, result, grid, column, broken_at_poles, PALETTE[:4])
        label(axes, self._names[column], self._target_name)

    def against_prediction(self, axes: Axes) -> None:
        """Draw the target against its prediction."""
        target = self._rows.target
        self._points(axes, self._prediction, target, bars=True)
        axes.plot(*[[target.min(), target.max()]] * 2, color=FORMULA, linewidth=1)
        scale = scale_for(np.r_[target, self._prediction])
        axes.set(xscale=scale, yscale=scale)
        label(axes, "formula", self._target_name)

    def residuals(self, axes: Axes, column: int | None) -> None:
        """Draw the residuals along a column, or against the prediction."""
        result, rows = self._result, self._rows
        x = self._prediction if column is None else rows.columns[column]
        residual = rows.target - self._prediction
        noise_varies = rows.sigma is not None or not result.likelihood.is_constant
        if in_sigmas := noise_varies and not (result.chosen.exact or result.has_input_errors):
            scale = 1 if result.chosen.chi2 else result.chosen.noise
            residual = result.likelihood.standardised(rows, self._prediction) / scale
        axes.axhline(0, color=FORMULA, linewidth=1)
        self._points(axes, x, residual)
        axes.set_xscale(scale_for(x))
        name = "formula" if column is None else self._names[column]
        label(axes, name, "residual / σ" if in_sigmas else "residual")


def draw_fit(figure: Figure, result: Result, rows: Observations) -> None:
    """Draw the data with the formula, and the residuals."""
    panels, used = _FitPanels(result, rows), result.columns_used or [0]
    if len(used) == 1:
        axes, below = figures.axes_over_residuals(figure)
        panels.residuals(below, used[0])
        panels.along(axes, used[0])
        axes.set_xlabel("")
    else:
        used = used[: figures.MOST_COLUMNS]
        across = 2 if len(used) in (2, 4) else 3
        down = 1 + math.ceil(len(used) / across)
        figure.set_size_inches(WIDTH, 3.0 * down)
        grid = figure.add_gridspec(down, 2 * across)  # in half panels
        panels.against_prediction(figure.add_subplot(grid[0, :across]))
        panels.residuals(figure.add_subplot(grid[0, across:]), None)
        for index, column in enumerate(used):
            line, left = divmod(2 * index, 2 * across)
            panels.along(axes := figure.add_subplot(grid[1 + line, left : left + 2]), column)
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=7, frameon=False)
