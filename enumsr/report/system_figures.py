"""A system's figure: the trajectories with their band, and a phase portrait."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from enumsr.dynamics.result import ODEResult
from enumsr.dynamics.series import Series
from enumsr.dynamics.starting import Band, band_on
from enumsr.expression.editing import columns_used
from enumsr.report.figures import DATA, FORMULA, MUTED, PALETTE, WIDTH, dots, label

_MOST_TRAJECTORIES, _MOST_ROWS, _GRID = len(PALETTE), 5000, 40


def draw_system(figure: Figure, result: ODEResult, series: Series) -> None:
    """Draw each variable against time, and below them the first two states against each other."""
    names = result.headers.variables
    series = series.take(np.isin(series.runs, np.unique(series.runs)[:_MOST_TRAJECTORIES]))
    series = series.take(slice(_MOST_ROWS))
    band, runs = band_on(result.chosen, series), np.unique(series.runs)
    figure.set_size_inches(WIDTH, 1.9 * len(names) + 4.2)
    *panels, portrait = figure.subplots(len(names) + 1, height_ratios=[*[1] * len(names), 2.2])
    colours = [(DATA, FORMULA)] if len(runs) == 1 else [*zip(PALETTE, PALETTE, strict=True)]
    for run, (of_rows, of_curve) in zip(runs, colours, strict=False):
        own, curve = series.take(series.runs == run), band.take(band.runs == run)
        for column, axes in enumerate(panels):
            values, reach = curve.states[:, column], curve.reaches[:, column]
            ends = values - reach, values + reach
            axes.fill_between(curve.times, *ends, color=of_curve, alpha=0.2, linewidth=0)
            axes.plot(curve.times, values, color=of_curve, linewidth=1.2)
            dots(axes, own.times, own.values[:, column], c=of_rows)
            label(axes, result.headers.time * (axes is panels[-1]), names[column])
        _draw_orbit(portrait, curve, own, of_rows, of_curve)
    states = [*names, *result.chosen.states[len(names) :], f"rate of {names[0]}"]
    label(portrait, *states[:2])
    _draw_flow(portrait, result)


def _draw_orbit(axes: Axes, curve: Band, own: Series, of_rows: str, of_curve: str) -> None:
    """Draw one trajectory in the phase plane. A lone state is drawn against its rate."""
    x = curve.states[:, 0]
    axes.plot(
        x, curve.states[:, 1] if curve.states[0, 1:].size else curve.rates[:, 0], color=of_curve
    )
    if own.values.shape[1] > 1:
        dots(axes, own.values[:, 0], own.values[:, 1], c=of_rows)


def _draw_flow(axes: Axes, result: ODEResult) -> None:
    """Draw the flow of two states that depend on nothing else."""
    rates = result.chosen.rates
    if len(rates) == 2 and all(column < 2 for rate in rates for column in columns_used(rate)):
        limits = axes.get_xlim(), axes.get_ylim()
        x, y = np.meshgrid(*[np.linspace(low, high, _GRID) for low, high in limits])
        flow = np.ma.masked_invalid(result.predict(np.array([x.ravel(), y.ravel()])))
        across, up = flow.reshape(2, _GRID, _GRID)
        axes.streamplot(x, y, across, up, color=MUTED, linewidth=0.5, zorder=0)
        axes.set(xlim=limits[0], ylim=limits[1])
