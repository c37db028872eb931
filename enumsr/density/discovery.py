"""A whole density search, from arrays to a result, for the command line and the estimator."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.density.candidate import Candidate, is_same, pareto
from enumsr.density.decomposition import Decomposition
from enumsr.density.describing import describe, held_out, outline, printed_size
from enumsr.density.distribution.goodness import goodness_of_fit
from enumsr.density.families.competing import Families
from enumsr.density.forms import FormFitter
from enumsr.density.formula_search import RunContext
from enumsr.density.options import DensityOptions
from enumsr.density.record import Record
from enumsr.density.recording import (
    FEWEST_ROWS,
    Draws,
    Recording,
    check_record,
    record_of,
    recording_of,
)
from enumsr.density.result import DensityResult
from enumsr.density.sample import Sample, prepare
from enumsr.density.units import Units
from enumsr.errors import InputError
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.observations import check_rows, rows_to_hold_out
from enumsr.forms.families import Family
from enumsr.forms.given import Given, given_forms
from enumsr.forms.holes import HoleSearch
from enumsr.search.running import running
from enumsr.selection.findings import Layout
from enumsr.selection.ranking import merge_given
from enumsr.selection.rivals import Disagreement, disagreements, probabilities

OnStep = Callable[[Decomposition | HoleSearch], None] | None
_FRONT_REACH = 10.0  # nats behind the best formula, within which a larger one is shown
_log = logging.getLogger("enumsr")


class _Searched(NamedTuple):
    derived: Sequence[Candidate]  # from the grammar
    given: list[Candidate]  # by the user
    families: Families | None  # of a single column
    task: Decomposition | HoleSearch | None = None
    stop_reason: str = "exhausted"


def discover_density(
    draws: Draws,
    names: Names,
    options: DensityOptions,
    test: Draws | None = None,
    on_stage: Callable[[str], None] = lambda _: None,
    on_step: OnStep = None,
) -> DensityResult:
    """Return the densities that describe the draws best, in the table's units."""
    grammar, symbols = options.loaded_grammar(), symbols_for(names.columns)
    given = given_forms(options, symbols, names.others)
    check_rows(draws.points.shape[1])
    options.check_test(test is not None)
    bounds = options.known_bounds(draws, names.columns)
    if options.families and len(symbols) > 1:
        raise InputError(f"a named family takes one column, not {len(symbols)}. Choose one")
    recording = recording_of(draws, names.columns[0], options.is_discrete, options.weights_are)
    if options.holdout:
        draws, test = _split(draws, options.holdout, recording)
    with np.errstate(all="ignore"):
        sample = _within(_sample_of(draws, recording, names.columns, options), bounds)
    options = options.with_budget_for(draws)
    with running(options, draws[: 2 if draws.limits is None else 3]) as runner:
        units = Units.of(sample.points, bounds, names.columns, recording.is_discrete)
        scaled, bounds = sample.in_units(units.sizes), bounds / units.sizes
        context = RunContext(options, grammar, runner, symbols, units.sizes)
        decomposition = Decomposition(context, names.columns, bounds, on_stage)
        searched = _search(decomposition, scaled, units, given, on_step)
        derived, forms = [
            [_restored(c, units, sample.exact_rows) for c in part] for part in searched[:2]
        ]
        if not (ranked := merge_given(derived, forms, is_same)):
            raise InputError(
                "no formula that was tried is a density on these samples' support. "
                "Allow more work, a larger size or another grammar, or give bounds"
            )
        on_stage("Testing the fit")
        as_given = [entry for entry in ranked if any(entry.trained is f.trained for f in forms)]
        shares = probabilities([candidate.description_length for candidate in ranked])
        rivals = list(zip(ranked, shares, strict=False))
        layout = Layout(ranked, _front(ranked), as_given, rivals, options.top)
        return DensityResult(
            variables=dict(zip(symbols, names.columns, strict=True)),
            formulas=[describe(*entry, symbols, sample, test) for entry in layout.numbered],
            **layout.fields(searched.task, searched.stop_reason),
            disagreements=_disagreements(layout.rivals, layout.shares, sample, symbols),
            failed_guesses=given.failures,
            rows=draws.counted.shape[1],
            test_rows=test.counted.shape[1] if test else 0,
            effective_rows=sample.total,
            decomposition=outline(ranked[0].density, symbols),
            links=[(symbols[first], symbols[second]) for first, second in decomposition.links],
            held_out=None
            if sample.record
            else held_out(ranked[0].trained, scaled, bounds, options.bandwidth, units),
            recording=recording,
            families=searched.families.table if searched.families else [],
            goodness=goodness_of_fit(ranked[0].density, _record_of(sample))
            if len(symbols) == 1
            else None,
            is_averaged=True,
        )


def _front(ranked: list[Candidate]) -> list[Candidate]:
    """Return the front, without the larger formulas that only fit the noise."""
    best = ranked[0]
    reach = best.description_length + _FRONT_REACH
    return [c for c in pareto(ranked) if c.size <= best.size or c.description_length < reach]


def _sample_of(
    draws: Draws, recording: Recording, names: Sequence[str], options: DensityOptions
) -> Sample:
    """Return the rows as a search takes them."""
    if draws.limits is None and not (recording.is_discrete or recording.classes):
        return prepare(draws.points, draws.weights, recording.weights_are, names)
    if options.objective == "kde":
        raise InputError("a KDE takes exact values, and not counts, classes or censored ones")
    check_record(record := record_of(draws, recording), names[0])
    return Sample.filled_in(record)


def _record_of(sample: Sample) -> Record:
    return sample.record or Record.of_values(sample.points[0], sample.weights)


@np.errstate(over="ignore")
def _restored(candidate: Candidate, units: Units, rows: float) -> Candidate:
    """Return the candidate in the table's units, but for its `trained` density."""
    density = units.restored(candidate.density)
    return candidate._replace(
        density=density,
        size=printed_size(density),
        cost=candidate.cost + rows * units.log_volume,
        description_length=candidate.description_length + rows * units.log_volume,
    )


def _search(
    decomposition: Decomposition, sample: Sample, units: Units, given: Given, on_step: OnStep
) -> _Searched:
    """Return the candidates of the search and of the user's forms, in scaled units."""
    context, starts, forms = decomposition.context, [], []
    runner, asked = context.runner, context.options.families
    is_searched = not (given.with_holes or given.replaces_search or asked)
    if given.complete or not is_searched:
        decomposition.on_stage("Fitting the given formulas")
        domain = decomposition.joint_domain(sample)
        families = None if is_searched else context.families(domain)
        if given.complete or given.with_holes:
            fitter = FormFitter(domain, context, units.decades)
            starts = given.each(fitter.start, given.complete)
            forms = given.each(fitter.required, starts)
        named = _all_of(asked, families, sample) if families and asked else []
        if given.with_holes:
            stop_reason = runner.run(search := fitter.hole_search(given.with_holes), on_step)
            fillings = fitter.best_fillings(given.with_holes, search)
            return _Searched([*named, *fillings], forms, families, search, stop_reason)
        if not is_searched:
            return _Searched(named, forms, families)
    runner.workers.prepare()
    root = decomposition.split(sample)
    decomposition.seed(root, [start.tree for start in starts])
    stop_reason = runner.run(decomposition, on_step)
    if stop_reason == "interrupted":
        _log.info("Normalising the best densities so far. Ctrl-C again quits without them.")
    families = decomposition.searches[0].families if len(sample.points) == 1 else None
    return _Searched(decomposition.candidates(root), forms, families, decomposition, stop_reason)


def _all_of(asked: Sequence[Family], families: Families, sample: Sample) -> list[Candidate]:
    """Return the fits of the families that were asked for. Name those that have none."""
    fitted = {
        row.family.removeprefix("truncated ") for row in families.table if families.candidates
    }
    failures = [
        f"the family '{family.name}' cannot be fitted: {_obstacle(family, _record_of(sample))}"
        for family in asked
        if family.name.removeprefix("truncated ") not in fitted
    ]
    if not families.candidates:
        raise InputError(failures[0])
    for failure in failures:
        _log.info(f"Left out one, since {failure}.")
    return families.candidates


def _obstacle(family: Family, record: Record) -> str:
    """Return the likeliest reason why a family has no fit."""
    if family.is_discrete != record.is_discrete:
        return (
            f"it is {'' if family.is_discrete else 'not '}for counts, against what --discrete says"
        )
    for end, values, side in ((family.low, record.high, 1), (family.high, record.low, -1)):
        if (
            end.isdigit()
            and (side * (values - float(end)) < 1e-300 * (not record.is_discrete)).any()
        ):
            return f"it takes values {'above' if side > 0 else 'below'} {end}, and not all are"
    return "its likelihood has no maximum that floating-point numbers can hold"


def _split(draws: Draws, share: float, recording: Recording) -> tuple[Draws, Draws]:
    """Return the rows to fit and those to test on, whatever their order."""
    if recording.weights_are == "counts" and (recording.classes or recording.is_discrete):
        raise InputError("no row of a frequency table can be held out: its value would be missing")
    order = np.lexsort(np.vstack([part for part in draws[::-1] if part is not None]))
    aside = rows_to_hold_out(len(order), share, FEWEST_ROWS if draws.weights is None else 1)
    return draws.take(order[~aside]), draws.take(order[aside])


def _disagreements(
    rivals: list[Candidate], shares: list[float], sample: Sample, symbols: Sequence[str]
) -> list[Disagreement]:
    """Return where the rivals differ most, given noise that grows as the density's root."""
    if not rivals or (sample.record and sample.record.is_discrete):
        return []
    return disagreements(
        lambda points: np.exp([rival.density.log_density(points) for rival in rivals]),
        lambda _, level: np.sqrt(level),
        shares,
        sample.points,
        dict(enumerate(symbols)),
    )


def _within(sample: Sample, bounds: np.ndarray) -> Sample:
    """Return the sample with any tie that was spread past a known bound reflected back."""
    points, (low, high) = sample.points, bounds[:, :, None]
    points = np.where(points < low, 2 * low - points, points)
    return sample._replace(points=np.where(points > high, 2 * high - points, points))
