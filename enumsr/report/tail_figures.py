"""A sample of one column against its density's quantiles, and against its upper tail."""

import numpy as np
from matplotlib.figure import Figure

from enumsr.density.recording import Draws, record_of
from enumsr.density.result import DensityResult
from enumsr.report.figures import FORMULA, MUTED, PALETTE, WIDTH, dots, label, scale_for

_MOST_DOTS = 300  # from each tail; the middle is thinned out
_BEYOND = 10  # times as rare as the rarest sample, to which the tail is drawn


def draw_tails(figure: Figure, result: DensityResult, draws: Draws) -> None:
    """Draw the Q-Q plot and the tail plot. Censored values count as Kaplan and Meier count them."""
    record, marginal = record_of(draws, result.recording), result.marginal(0)
    places, reaching, beyond = record.survival()
    # An exact value stands in the middle of its step, and a class at its upper edge.
    is_exact = np.isin(places, record.exact.low)
    shares = np.where(is_exact, (reaching + beyond) / 2, beyond)
    ranks = np.geomspace(1, len(places), _MOST_DOTS).astype(int)
    shown = np.unique(np.r_[ranks - 1, len(places) - ranks])
    shown = shown[shares[shown] > 0]
    places, shares, (name,) = places[shown], shares[shown], result.variables.values()
    figure.set_size_inches(WIDTH, 3.9)
    left, right = figure.subplots(1, 2)

    expected = marginal.smooth_quantiles(1 - shares, shares)
    ends = [min(expected.min(), places.min()), max(expected.max(), places.max())]
    left.plot(ends, ends, color=FORMULA, linewidth=1)
    dots(left, expected, places)
    scale = scale_for(np.r_[expected, places])
    left.set(xscale=scale, yscale=scale)
    label(left, "the formula's quantiles", name)

    logits = np.linspace(np.log(1 / shares.max() - 1), np.log(_BEYOND / shares.min()), 120)
    rare = 1 / (1 + np.exp(logits))
    low, high = result.quantile_interval(0, 1 - rare, 0.95)
    right.fill_betweenx(rare, low, high, color=FORMULA, alpha=0.18, linewidth=0, label="95% band")
    rivals = [rival.row for rival in result.rivals if rival.row != result.row]
    for row, colour in zip([result.row, *rivals], [FORMULA, *PALETTE[::-1][:3]], strict=False):
        curve = result.marginal(0, row).smooth_quantiles(1 - rare, rare)
        style, text = "-" if row == result.row else "--", result.formulas[row - 1].family
        right.plot(curve, rare, style, color=colour, linewidth=1.2, label=text or f"row {row}")
    dots(right, places, shares, zorder=3)
    farthest = max(marginal.isf(rare[-1:])[0], places.max())
    right.set(xscale=scale, yscale="log", ylim=(rare[-1], 1.2))
    right.set_xlim(right=farthest + 0.2 * (farthest - places.min()))
    right.grid(color=MUTED, alpha=0.25)
    right.legend(frameon=False, fontsize=8, loc="lower left")
    label(right, name, "probability of a larger value")
