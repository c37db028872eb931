"""A whole density search, from arrays to a result, for the command line and the estimator."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from enumsr.density.block import Setting
from enumsr.density.choice import Candidate, pareto
from enumsr.density.decomposition import Decomposition
from enumsr.density.families import family_of
from enumsr.density.kde import MOST_GRID_DIMENSIONS, tuned_kde
from enumsr.density.model import Density, Factor, Mixture, factors_of
from enumsr.density.options import DensityOptions
from enumsr.density.result import DensityFormula, DensityResult, HeldOut, Part
from enumsr.density.sample import Sample, prepare
from enumsr.density.support.estimation import find_box
from enumsr.density.writing import TextWriter, describe_support, in_columns, write
from enumsr.errors import InputError
from enumsr.expression.editing import with_digits
from enumsr.expression.evaluation import log_evaluate
from enumsr.regression.result import coefficient_names, symbols_for
from enumsr.search.running import repeatably, run

_KDE_ROWS = 100_000


def discover_density(
    points: np.ndarray,
    weights: np.ndarray | None,
    names: Sequence[str],
    options: DensityOptions,
    on_stage: Callable[[str], None] = lambda _: None,
    on_step: Callable[[Decomposition], None] | None = None,
) -> DensityResult:
    """`points` has the shape (variables, rows)."""
    grammar, symbols = options.loaded_grammar(), symbols_for(names)
    used = points if weights is None else points[:, weights > 0]
    bounds = options.known_bounds(used, names)
    with repeatably(options.threads) as fitter:
        sample = _within(prepare(points, weights, names), bounds)
        task = Decomposition(Setting(options, grammar, fitter), names, bounds, on_stage)
        root = task.split(sample)
        stop_reason = run(task, options.limits, on_step)
        ranking = task.candidates(root)
        if not ranking:
            raise InputError(
                "no formula that was tried is a density on these samples' support. "
                "Allow more work, a larger size or another grammar, or give bounds"
            )
        on_stage("Comparing with a KDE")
        chosen, counts = ranking[0], Counter[str]()
        for search in (search for block in task.blocks for search in block.searches):
            counts.update(search.bench.meter.counts)
        return DensityResult(
            variables=dict(zip(symbols, names, strict=True)),
            coefficients=_coefficients(chosen, symbols),
            front=_growing([_row(own, symbols, sample) for own in pareto(ranking)], chosen),
            ranking=[_row(own, symbols, sample) for own in ranking[: options.top]],
            rows=used.shape[1],
            effective_rows=sample.total,
            decomposition=_part(chosen.density, symbols, sample.total),
            links=[(symbols[first], symbols[second]) for first, second in task.links],
            held_out=_held_out(chosen.trained, sample, bounds, options.bandwidth),
            work=task.work,
            stop_reason=stop_reason,
            exhaustive_size=min(block.joint.exhaustive_size for block in task.blocks),
            counts=dict(counts),
        )


def _within(sample: Sample, bounds: np.ndarray) -> Sample:
    """Ties that were spread past a known bound are reflected back."""
    points, (low, high) = sample.points, bounds[:, :, None]
    points = np.where(points < low, 2 * low - points, points)
    return sample._replace(points=np.where(points > high, 2 * high - points, points))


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


def _row(candidate: Candidate, symbols: Sequence[str], sample: Sample) -> DensityFormula:
    density = candidate.density
    text, _, size = write(density, TextWriter(symbols))
    digits = _digits_needed(density, sample.points[:, :1000])
    return DensityFormula(
        text,
        write(density, TextWriter(symbols, digits)).text,
        size,
        candidate.parameters,
        -candidate.cost,
        candidate.description_length,
        describe_support(density, symbols),
        describe_support(density, symbols, digits),
        density,
    )


def _growing(front: list[DensityFormula], chosen: Candidate) -> list[DensityFormula]:
    """Joining parts can shorten them unevenly, so that a row no longer belongs on the front."""
    at = next(at for at, row in enumerate(front) if row.density is chosen.density)
    kept = [front[at]]
    for row in reversed(front[:at]):
        kept = [row, *kept] if row.size < kept[0].size else kept
    for row in front[at + 1 :]:
        kept += [row] * (row.size > kept[-1].size)
    return kept


def _coefficients(chosen: Candidate, symbols: Sequence[str]) -> dict[str, dict[str, float | None]]:
    writer = TextWriter(symbols)
    write(chosen.density, writer)
    values = [node.value for node in writer.coefficients]
    names = coefficient_names(len(values), symbols)
    return {
        name: {"value": value, "stderr": chosen.errors.get(value)}
        for name, value in zip(names, values, strict=True)
    }


def _part(density: Density, symbols: Sequence[str], rows: float, weight: float = 1.0) -> Part:
    columns = sorted({column for factor in factors_of(density) for column in factor.columns})
    variables = [symbols[column] for column in columns]
    if isinstance(density, Factor):
        return Part("formula", variables, weight, family_of(density, rows * weight))
    mixed = isinstance(density, Mixture)
    weights = density.weights if isinstance(density, Mixture) else [1.0] * len(density.parts)
    shares = zip(density.parts, weights, strict=True)
    parts = [_part(part, symbols, rows * weight, share) for part, share in shares]
    return Part("mixture" if mixed else "product", variables, weight, parts=parts)


def _held_out(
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
