"""What the figures of fits and densities share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.density.result import DensityResult
from enumsr.regression.result import Result

DATA, FORMULA, OUTLIER, GUIDE = "#4c566a", "#d1495b", "#e69f00", "#9aa3b2"
OTHERS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#7b4fb5", "#444444")
WIDTH = 9.0  # inches
MOST_VARIABLES = 6
_LONGEST_LABEL = 40


def label(axes: Axes, x: str = "", y: str = "") -> None:
    """Label the axes. Users' text is never typeset."""
    for axis, text in ((axes.xaxis, x), (axes.yaxis, y)):
        plain = "".join(sign if sign.isprintable() else " " for sign in text)
        short = plain if len(plain) <= _LONGEST_LABEL else plain[: _LONGEST_LABEL - 1] + "…"
        axis.set_label_text(short, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def scale_for(values: np.ndarray, zeros: float = 0.0) -> str:
    """Return "log" if a linear axis would crowd the values; it may hide a share of `zeros`."""
    if values.min() < 0 or np.mean(values == 0) > zeros:
        return "linear"
    crowded = values.max() > max(100 * values[values > 0].min(), 10 * np.median(values))
    return "log" if crowded else "linear"


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, **style: object) -> None:
    """Scatter points, smaller and fainter the more there are."""
    size, alpha = np.clip(3000 / len(x), 2, 18), np.clip(800 / len(x), 0.3, 0.9)
    style = {"c": DATA, "s": size, "alpha": alpha, "linewidths": 0, **style}
    axes.scatter(x, y, rasterized=len(x) > 300, **style)  # type: ignore[arg-type]


def draw_front(figure: Figure, result: Result | DensityResult) -> None:
    """Draw each formula's description length against its size."""
    figure.set_size_inches(WIDTH, 2.8)
    axes, shortest = figure.subplots(), result.ranking[0].description_length
    places = np.array(
        [(formula.size, formula.description_length - shortest) for formula in result.formulas]
    )
    axes.plot(*places[: result.front_length].T, "o-", color=DATA, label="best of each size")
    if len(others := places[result.front_length :]):
        axes.plot(*others.T, "o", color=GUIDE, label="others of the ranking")
    axes.plot(*places[result.row - 1], "o", color=FORMULA, markersize=10, label=f"row {result.row}")
    axes.set_yscale("symlog", linthresh=10)
    axes.set_ylim(-2, 2 * max(places[:, 1].max(), 5))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    label(axes, "size", "nats beyond the shortest")
