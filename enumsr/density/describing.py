"""From a candidate to a row of the result, with all that is reported of it."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from enumsr.density.candidate import Candidate
from enumsr.density.distribution.marginal import Marginal
from enumsr.density.integration.rule import ROUGH
from enumsr.density.kde import MOST_GRID_DIMENSIONS, tuned_kde
from enumsr.density.model import Density, Factor, Mixture, factors_of
from enumsr.density.recording import Draws
from enumsr.density.result import DensityFormula, HeldOut, Part
from enumsr.density.sample import Sample, standardised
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
from enumsr.expression.editing import columns_used, with_digits
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.printing import Digits, Printer, Text, rounded
from enumsr.expression.tree import Node
from enumsr.selection.uncertainty import Coefficients

_KDE_ROWS, _ROUNDING_ROWS = 100_000, 1000
_OUTSIDE = 20.0  # nats below the KDE for a row past the formula's edge, or it would decide alone
_FEWEST_DIGITS = 4
_ROUNDING = 1e-3  # by which it may move a log density, or an edge beside its distance from the rows
_NEGLIGIBLE = 14.0  # nats below the peak, where rounding does not matter


class _RoundingPrinter(Printer):
    """Prints a density with as few digits as leave it unchanged at these points."""

    def __init__(self, symbols: Sequence[str], density: Density, points: np.ndarray) -> None:
        self.edge_digits, self._by_magnitude = _FEWEST_DIGITS, dict[float, int]()
        for factor in factors_of(density):
            if (inside := points[:, np.isfinite(factor.log_density(points))]).size:
                self._by_magnitude |= _coefficient_digits(in_columns(factor.tree, factor), inside)
                for condition in conditions_of(factor):
                    self.edge_digits = max(self.edge_digits, _edge_digits(condition, inside))
        super().__init__(symbols, self.edge_digits)

    def coefficient(self, magnitude: float) -> Text:
        return self.literal(rounded(magnitude, self._by_magnitude.get(magnitude, _FEWEST_DIGITS)))


def _fewest_digits(suffice: Callable[[int], bool], most: int = 17) -> int:
    return next(filter(suffice, range(_FEWEST_DIGITS, most)), most)


def _coefficient_digits(tree: Node, points: np.ndarray) -> dict[float, int]:
    """Return the digits that each coefficient needs, by its magnitude."""
    exact = log_evaluate(tree, points)

    def is_close(digits: Digits) -> bool:
        moved = np.abs(log_evaluate(with_digits(tree, digits), points) - exact)
        return bool(moved[exact > exact.max() - _NEGLIGIBLE].mean() < _ROUNDING)

    def fewest_for(magnitude: float) -> int:
        return _fewest_digits(
            lambda count: is_close(digits | {magnitude: count}), digits[magnitude]
        )

    digits = dict.fromkeys(map(abs, tree.scalars), _fewest_digits(is_close))
    for magnitude in sorted(digits):
        digits[magnitude] = fewest_for(magnitude)
    return digits


def _edge_digits(condition: Node, points: np.ndarray) -> int:
    """Return the digits that keep an edge in its place."""
    left, _, limit = sides(condition)
    heights = evaluate(left, points)

    def is_close(digits: int) -> bool:
        moved = np.abs(evaluate(with_digits(left, digits), points) - heights).mean()
        moved += abs(rounded_limit(limit, digits) - limit)
        return bool(moved <= _ROUNDING * np.median(np.abs(heights - limit)))

    return _fewest_digits(is_close)


def printed_size(density: Density) -> int:
    """Return the number of nodes in the density as it is printed."""
    columns = max(max(factor.columns) for factor in factors_of(density))
    return write(density, TextWriter(Printer(["x"] * (columns + 1)))).size


def describe(
    candidate: Candidate, row: int, symbols: Sequence[str], sample: Sample, test: Draws | None
) -> DensityFormula:
    """Return the candidate as a row of the result."""
    density, form = candidate.density, candidate.form
    named = candidate.named and candidate.named.coefficients
    points = sample.points[:, :_ROUNDING_ROWS]
    points = np.rint(points) if sample.record and sample.record.is_discrete else points
    text, _, size = write(density, TextWriter(Printer(symbols)))
    rounding = _RoundingPrinter(symbols, density, points)
    if form and form.parameter_map:
        values = dict(
            zip(form.parameter_map.names, form.parameter_map.values.tolist(), strict=True)
        )
        determined = [estimate.determined for estimate in form.estimates]
        named = Coefficients.of(form.parameter_map.form, values, form.covariance_factor, determined)
    mean, outside = _tested(density, test) if test else (None, 0)
    return DensityFormula(
        row=row,
        formula=text,
        rounded=write(density, TextWriter(rounding)).text,
        size=size,
        n_coefficients=candidate.parameters,
        description_length=candidate.description_length,
        given={form.parameter_map.role: form.parameter_map.form}
        if form and form.parameter_map and form.parameter_map.role
        else {},
        log_likelihood=-candidate.cost,
        test_log_density=mean,
        test_outside=outside,
        support=describe_support(density, symbols),
        rounded_support=describe_support(density, symbols, rounding.edge_digits),
        named=named,
        density=density,
        family=candidate.named.row.family if candidate.named else None,
    )


def _tested(density: Density, test: Draws) -> tuple[float | None, int]:
    """Return the mean log density inside the support, and how many rows are outside."""
    logs = density.log_density(test.points)
    if test.limits is not None:
        half = 0.5 * next(factors_of(density)).is_discrete
        low, high = test.limits
        logs = np.where(
            low < high, np.log(Marginal(density, 0).between(low - half, high + half)), logs
        )
    weights = np.ones(len(logs)) if test.weights is None else test.weights
    inside = np.isfinite(logs) & (weights > 0)
    mean = float(np.average(logs[inside], weights=weights[inside])) if inside.any() else None
    return mean, int(np.sum(~inside & (weights > 0)))


def outline(density: Density, symbols: Sequence[str], weight: float = 1.0) -> Part:
    """Return the density's groups and clusters, with the names of well-known families."""
    columns = sorted({column for factor in factors_of(density) for column in factor.columns})
    variables = [symbols[column] for column in columns]
    if isinstance(density, Factor):
        return Part("formula", variables, weight, density.family or _name_in_space(density))
    weights = density.weights if isinstance(density, Mixture) else [1.0] * len(density.parts)
    shares = zip(density.parts, weights, strict=True)
    parts = [outline(part, symbols, share) for part, share in shares]
    return Part(
        "mixture" if isinstance(density, Mixture) else "product", variables, weight, parts=parts
    )


def _name_in_space(factor: Factor) -> str:
    """Return "multivariate normal" if the formula's logarithm is a concave quadratic, or ""."""
    if len(factor.columns) == 1:
        return ""
    if not columns_used(factor.tree):
        return "uniform"
    nodes = factor.sampler.rule(ROUGH).nodes
    nodes = nodes[:, factor.support.contains(nodes)][:, :500]
    scaled = [np.ones(nodes.shape[1]), *standardised(nodes)]
    design = np.array([a * b for a, b in itertools.combinations_with_replacement(scaled, 2)]).T
    logs = log_evaluate(factor.tree, nodes)
    if not np.isfinite(logs).all():
        return ""
    solution = np.linalg.lstsq(design, logs)[0]
    form = np.zeros((len(scaled), len(scaled)))
    form[np.triu_indices(len(scaled))] = solution
    peaked = np.linalg.eigvalsh((form + form.T)[1:, 1:]).max() < -1e-9
    return "multivariate normal" if peaked and np.var(logs - design @ solution) < 1e-10 else ""


def held_out(
    trained: Density, sample: Sample, bounds: np.ndarray, bandwidth: float | None, units: Units
) -> HeldOut:
    """Return the comparison with a KDE, in the table's units. The arguments are in `units`."""
    box = find_box(sample.points, *bounds)
    kde, bandwidth = tuned_kde(sample.training.unweighted(_KDE_ROWS), box.low, box.high, bandwidth)
    # Without a grid, each row costs a pass over the sample.
    most = 10_000 if len(sample.points) <= MOST_GRID_DIMENSIONS else 1000
    aside = sample.take(np.flatnonzero(sample.held_out)[:most])
    logs = np.array([trained.log_density(aside.points), kde(aside.points)])
    logs[0] = np.where(np.isfinite(logs[0]), logs[0], logs[1] - _OUTSIDE)
    shares = aside.weights / aside.total
    formula, baseline = (logs @ shares).tolist()
    stderr = math.sqrt(shares**2 @ (logs[0] - logs[1] - formula + baseline) ** 2)
    shift = units.log_volume
    return HeldOut(len(shares), formula - shift, baseline - shift, stderr, bandwidth)
