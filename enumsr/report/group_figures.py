"""Rows in groups: a panel for each, with its curve and its band."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.fitting.likelihoods import Observations
from enumsr.regression.result import Result
from enumsr.report.figures import FORMULA, MUTED, WIDTH, dots, label, scale_for

_MOST_PANELS, _ACROSS, _LONGEST_TITLE = 24, 4, 24


def draw_groups(figure: Figure, result: Result, rows: Observations) -> None:
    """Draw each group's rows along the formula's column or, for several, against the formula."""
    assert result.grouping and rows.groups is not None
    groups, used = np.unique(rows.groups)[:_MOST_PANELS].tolist(), result.columns_used or [0]
    across = min(len(groups), _ACROSS)
    down = math.ceil(len(groups) / across)
    figure.set_size_inches(WIDTH, max(2.0 * down, 3.2) + 0.4)
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for index, (axes, group) in enumerate(zip(panels, groups, strict=False)):
        own = rows.take(rows.groups == group)
        if len(used) == 1:
            _along(axes, result, own, used[0], rows.columns[used[0]])
        else:
            dots(axes, result.predict(own.columns, own.groups), own.target)
            axes.axline((rows.target[0],) * 2, slope=1, color=FORMULA, linewidth=1)
        title = [*result.grouping.labels, "new groups"][group][:_LONGEST_TITLE]
        axes.set_title("".join(filter(str.isprintable, title)), fontsize=9, parse_math=False)
        x_name = "formula" if used[1:] else list(result.variables.values())[used[0]]
        is_lowest = index >= len(groups) - across
        label(axes, x_name * is_lowest, (result.target or "y") * (index % across == 0))
        axes.tick_params(labelbottom=is_lowest)
    for axes in panels[len(groups) :]:
        axes.axis("off")


def _along(axes: Axes, result: Result, own: Observations, column: int, every_x: np.ndarray) -> None:
    """Draw one group's rows, its curve with the band, and the typical curve."""
    assert own.groups is not None
    scale = scale_for(every_x)
    x = (np.geomspace if scale == "log" else np.linspace)(every_x.min(), every_x.max(), 200)
    grid, groups = np.tile(x, (len(own.columns), 1)), np.full(len(x), own.groups[0])
    low, high = result.interval(grid, 0.95, groups=groups)
    axes.fill_between(x, low, high, color=FORMULA, alpha=0.18, linewidth=0)
    axes.plot(x, result.predict(grid), "--", color=MUTED, linewidth=1)
    axes.plot(x, result.predict(grid, groups), color=FORMULA, linewidth=1.3)
    dots(axes, own.columns[column], own.target, zorder=3)
    axes.set_xscale(scale)
