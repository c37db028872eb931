"""What the figures of fits and densities share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.density.result import DensityResult
from enumsr.regression.result import Result
from enumsr.selection.findings import Findings

DATA, FORMULA, OUTLIER, MUTED = "#4c566a", "#d1495b", "#e69f00", "#9aa3b2"
PALETTE = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#7b4fb5", "#444444")
WIDTH = 9.0  # inches
MOST_COLUMNS = 6  # that get panels
_LONGEST_LABEL = 40


def label(axes: Axes, x: str = "", y: str = "") -> None:
    """Label the axes. Users' text is never typeset."""
    for axis, text in ((axes.xaxis, x), (axes.yaxis, y)):
        plain = "".join(sign if sign.isprintable() else " " for sign in text)
        short = plain if len(plain) <= _LONGEST_LABEL else plain[: _LONGEST_LABEL - 1] + "…"
        axis.set_label_text(short, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def scale_for(values: np.ndarray, zeros: float = 0.0) -> str:
    """Return "linear", or "log" if that would crowd the values. It may hide a share of `zeros`."""
    if values.min() < 0 or np.mean(values == 0) > zeros:
        return "linear"
    crowded = values.max() > max(100 * values[values > 0].min(), 10 * np.median(values))
    return "log" if crowded else "linear"


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Scatter points, smaller and fainter the more there are."""
    size, alpha = np.clip(3000 / len(x), 2, 18), np.clip(800 / len(x), 0.3, 0.9)
    style = {"c": DATA, "s": size, "alpha": alpha, "linewidths": 0, **style}
    axes.scatter(x, y, rasterized=len(x) > 300, **style)


def draw_curves(
    axes: Axes,
    result: Result | DensityResult,
    grid: np.ndarray,
    column: int,
    heights: Callable[[np.ndarray], np.ndarray],
    rival_colours: Sequence[str],
) -> None:
    """Draw the chosen formula, its band and its rivals along one column of a grid of points.

    `heights` turns predictions into what is drawn. There is at most one rival for each colour.
    """
    x, band = grid[column], map(heights, result.interval(grid, 0.95))
    axes.fill_between(x, *band, color=FORMULA, alpha=0.18, linewidth=0, label="95% band")  # type: ignore[arg-type]
    axes.plot(x, heights(result.predict(grid)), color=FORMULA, label=f"row {result.row}")
    rivals = [rival.row for rival in result.rivals if rival.row != result.row]
    for row, colour in zip(rivals, rival_colours, strict=False):
        y = heights(result.with_row(row).predict(grid))
        axes.plot(x, y, "--", color=colour, linewidth=1, label=f"row {row}")


def axes_over_residuals(figure: Figure) -> Sequence[Axes]:
    """Return the main axes of a figure of one column, and lower ones for its residuals."""
    figure.set_size_inches(WIDTH, 5.4)
    return list(figure.subplots(2, sharex=True, height_ratios=(3, 1)))


def draw_front(figure: Figure, result: Findings[Any]) -> None:
    """Draw each formula's description length against its size."""
    figure.set_size_inches(WIDTH, 2.8)
    axes, shortest = figure.subplots(), result.ranking[0].description_length
    points = np.array(
        [(formula.size, formula.description_length - shortest) for formula in result.formulas]
    )
    axes.plot(*points[: result.front_length].T, "o-", color=DATA, label="best of each size")
    if len(others := points[result.front_length :]):
        axes.plot(*others.T, "o", color=MUTED, label="others of the ranking")
    axes.plot(*points[result.row - 1], "o", color=FORMULA, markersize=10, label=f"row {result.row}")
    axes.set_yscale("symlog", linthresh=10)
    axes.set_ylim(-2, 2 * max(points[:, 1].max(), 5))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    label(axes, "size", "nats beyond the shortest")
