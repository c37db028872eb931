"""From a candidate to a row of the result, with all that is reported of it."""

import math
from collections.abc import Sequence

import numpy as np

from enumsr.density.choice import Candidate
from enumsr.density.families import family_of
from enumsr.density.kde import MOST_GRID_DIMENSIONS, tuned_kde
from enumsr.density.model import Density, Factor, Mixture, factors_of
from enumsr.density.result import DensityFormula, HeldOut, Part
from enumsr.density.sample import Draws, Sample
from enumsr.density.support.estimation import find_box
from enumsr.density.units import Units
from enumsr.density.writing import (
    TextWriter,
    conditions_of,
    describe_support,
    in_columns,
    rounded_limit,
    sides,
    write,
)
from enumsr.expression.editing import with_digits
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.printing import Printer
from enumsr.selection.uncertainty import Coefficients

_KDE_ROWS = 100_000
_ROUNDING = 1e-3  # by which it may move a log density, or an edge beside its distance from the rows
_NEGLIGIBLE = 14.0  # nats below the peak, where rounding does not matter


def _digits_needed(density: Density, points: np.ndarray) -> int:
    """Return so many digits that rounding spoils neither a formula nor an edge."""
    parts = [(f, points[:, f.log_density(points) > -np.inf]) for f in factors_of(density)]
    for digits in range(4, 17):
        if all(_survives_rounding(*part, digits) for part in parts if part[1].size):
            return digits
    return 17


def _survives_rounding(factor: Factor, points: np.ndarray, digits: int) -> bool:
    tree = in_columns(factor.tree, factor)
    exact = log_evaluate(tree, points)
    moved = np.abs(log_evaluate(with_digits(tree, digits), points) - exact)
    if not moved[exact > exact.max() - _NEGLIGIBLE].mean() < _ROUNDING:
        return False
    for rest, _, limit in map(sides, conditions_of(factor)):
        heights = evaluate(rest, points)
        moved = np.abs(evaluate(with_digits(rest, digits), points) - heights)
        error = moved.mean() + abs(rounded_limit(limit, digits) - limit)
        if error > _ROUNDING * np.median(np.abs(heights - limit)):
            return False
    return True


def printed_size(density: Density) -> int:
    columns = max(max(factor.columns) for factor in factors_of(density))
    return write(density, TextWriter(Printer(["x"] * (columns + 1)))).size


def describe(
    candidate: Candidate, row: int, symbols: Sequence[str], sample: Sample, test: Draws | None
) -> DensityFormula:
    density, form, named = candidate.density, candidate.form, None
    text, _, size = write(density, TextWriter(Printer(symbols)))
    digits = _digits_needed(density, sample.points[:, :1000])
    if form and form.tie:
        values = dict(zip(form.tie.names, form.tie.values.tolist(), strict=True))
        determined = [estimate.determined for estimate in form.estimates]
        named = Coefficients.of(form.tie.form, values, form.root, determined)
    mean, outside = _tested(density, test) if test else (None, 0)
    return DensityFormula(
        row=row,
        formula=text,
        rounded=write(density, TextWriter(Printer(symbols, digits))).text,
        size=size,
        n_coefficients=candidate.parameters,
        description_length=candidate.description_length,
        given={form.tie.role: form.tie.form} if form and form.tie and form.tie.role else {},
        log_likelihood=-candidate.cost,
        test_log_density=mean,
        test_outside=outside,
        support=describe_support(density, symbols),
        rounded_support=describe_support(density, symbols, digits),
        named=named,
        density=density,
    )


def _tested(density: Density, test: Draws) -> tuple[float | None, int]:
    """The mean log density inside the support, and how many rows are outside."""
    logs = density.log_density(test.points)
    weights = np.ones(len(logs)) if test.weights is None else test.weights
    inside = np.isfinite(logs) & (weights > 0)
    mean = float(np.average(logs[inside], weights=weights[inside])) if inside.any() else None
    return mean, int(np.sum(~inside & (weights > 0)))


def outline(density: Density, symbols: Sequence[str], rows: float, weight: float = 1.0) -> Part:
    columns = sorted({column for factor in factors_of(density) for column in factor.columns})
    variables = [symbols[column] for column in columns]
    if isinstance(density, Factor):
        return Part("formula", variables, weight, family_of(density, rows * weight))
    mixed = isinstance(density, Mixture)
    weights = density.weights if isinstance(density, Mixture) else [1.0] * len(density.parts)
    shares = zip(density.parts, weights, strict=True)
    parts = [outline(part, symbols, rows * weight, share) for part, share in shares]
    return Part("mixture" if mixed else "product", variables, weight, parts=parts)


def held_out(
    trained: Density, sample: Sample, bounds: np.ndarray, bandwidth: float | None, units: Units
) -> HeldOut:
    """Return the comparison with a KDE, in the table's units. The arguments are in `units`."""
    box = find_box(sample.points, *bounds)
    kde, bandwidth = tuned_kde(sample.training.even(_KDE_ROWS), box.low, box.high, bandwidth)
    # Without a grid, each row costs a pass over the sample.
    most = 10_000 if len(sample.points) <= MOST_GRID_DIMENSIONS else 1000
    aside = sample.take(np.flatnonzero(sample.held_out)[:most])
    logs = np.array([trained.log_density(aside.points), kde(aside.points)])
    # A row past the formula's own edge would otherwise decide alone.
    logs[0] = np.where(np.isfinite(logs[0]), logs[0], logs[1] - 20)
    shares = aside.weights / aside.total
    formula, other = (logs @ shares).tolist()
    stderr = math.sqrt(shares**2 @ (logs[0] - logs[1] - formula + other) ** 2)
    return HeldOut(
        len(shares), formula - units.log_volume, other - units.log_volume, stderr, bandwidth
    )
