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
from enumsr.density.writing import TextWriter, describe_support, in_columns, write
from enumsr.expression.editing import with_digits
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.printing import Printer
from enumsr.regression.uncertainty import Coefficients

_KDE_ROWS = 100_000


def _digits_needed(density: Density, points: np.ndarray) -> int:
    """So many that rounding moves the log density by less than a thousandth."""
    needed = 4
    for factor in factors_of(density):
        tree, own = in_columns(factor.tree, factor), points[:, factor.log_density(points) > -np.inf]
        exact = log_evaluate(tree, own)
        shares = np.exp(exact - exact.max(initial=-np.inf)) > 1e-6
        while needed < 17:
            moved = np.abs(log_evaluate(with_digits(tree, needed), own) - exact)[shares]
            if not len(moved) or moved.mean() < 1e-3:
                break
            needed += 1
    return needed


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
    trained: Density, sample: Sample, bounds: np.ndarray, bandwidth: float | None
) -> HeldOut:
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
    return HeldOut(len(shares), formula, other, stderr, bandwidth)
