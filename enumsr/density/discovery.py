"""A whole density search, from arrays to a result, for the command line and the estimator."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.density.choice import Candidate, pareto
from enumsr.density.decomposition import Decomposition
from enumsr.density.describing import describe, held_out, outline, printed_size
from enumsr.density.forms import FormFitter
from enumsr.density.formula_search import RunContext
from enumsr.density.options import DensityOptions
from enumsr.density.result import DensityResult
from enumsr.density.sample import FEWEST_ROWS, Draws, Sample, prepare
from enumsr.density.units import Units
from enumsr.errors import InputError
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.observations import check_rows, rows_to_hold_out
from enumsr.forms.given import Given, given_forms
from enumsr.forms.holes import HoleSearch
from enumsr.search.running import running
from enumsr.selection.findings import Layout
from enumsr.selection.ranking import merge_given
from enumsr.selection.rivals import Disagreement, disagreements, probabilities

OnStep = Callable[[Decomposition | HoleSearch], None] | None
_SAME_COST = 0.05  # nats, within which a formula that was found is one that was given
_log = logging.getLogger("enumsr")


class _Searched(NamedTuple):
    derived: Sequence[Candidate]  # from the grammar
    given: list[Candidate]  # by the user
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
    bounds = options.known_bounds(draws.counted, names.columns)
    if options.holdout:
        draws, test = _split(draws, options.holdout)
    with running(options, draws) as runner:
        sample = _within(prepare(*draws, names.columns), bounds)
        units = Units.of(sample.points, bounds, names.columns)
        scaled = sample._replace(points=sample.points / units.sizes[:, None])
        context, bounds = RunContext(options, grammar, runner), bounds / units.sizes
        decomposition = Decomposition(context, names.columns, bounds, on_stage)
        searched = _search(decomposition, scaled, units, given, on_step)
        derived, forms = [
            [_restored(c, units, sample.total) for c in part] for part in searched[:2]
        ]
        if not (ranked := merge_given(derived, forms, _is_same)):
            raise InputError(
                "no formula that was tried is a density on these samples' support. "
                "Allow more work, a larger size or another grammar, or give bounds"
            )
        on_stage("Comparing with a KDE")
        as_given = [entry for entry in ranked if any(entry.trained is f.trained for f in forms)]
        shares = probabilities([candidate.description_length for candidate in ranked])
        rivals = list(zip(ranked, shares, strict=False))
        layout = Layout(ranked, pareto(ranked), as_given, rivals, options.top)
        return DensityResult(
            variables=dict(zip(symbols, names.columns, strict=True)),
            formulas=[describe(*entry, symbols, sample, test) for entry in layout.numbered],
            **layout.fields(searched.task, searched.stop_reason),
            disagreements=_disagreements(layout.rivals, layout.shares, sample, symbols),
            failed_guesses=given.failures,
            rows=draws.counted.shape[1],
            test_rows=test.counted.shape[1] if test else 0,
            effective_rows=sample.total,
            decomposition=outline(ranked[0].density, symbols, sample.total),
            links=[(symbols[first], symbols[second]) for first, second in decomposition.links],
            held_out=held_out(ranked[0].trained, scaled, bounds, options.bandwidth, units),
        )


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
    runner = context.runner
    if given.complete or given.with_holes:
        decomposition.on_stage("Fitting the given formulas")
        fitter = FormFitter(decomposition.joint_domain(sample), context, units.decades)
        starts = given.each(fitter.start, given.complete)
        forms = given.each(fitter.required, starts)
        if given.with_holes:
            stop_reason = runner.run(search := fitter.hole_search(given.with_holes), on_step)
            return _Searched(
                fitter.best_fillings(given.with_holes, search), forms, search, stop_reason
            )
    if given.replaces_search:
        return _Searched([], forms)
    runner.workers.prepare()
    root = decomposition.split(sample)
    decomposition.seed(root, [start.tree for start in starts])
    stop_reason = runner.run(decomposition, on_step)
    if stop_reason == "interrupted":
        _log.info("Normalising the best densities so far. Ctrl-C again quits without them.")
    return _Searched(decomposition.candidates(root), forms, decomposition, stop_reason)


def _is_same(first: Candidate, second: Candidate) -> bool:
    return abs(first.cost - second.cost) < _SAME_COST


def _split(draws: Draws, share: float) -> tuple[Draws, Draws]:
    """Return the rows to fit and those to test on, whatever their order."""
    points, weights = draws
    order = np.lexsort(points if weights is None else np.vstack([weights, points]))
    aside = rows_to_hold_out(len(order), share, FEWEST_ROWS if weights is None else 1)
    return draws.take(order[~aside]), draws.take(order[aside])


def _disagreements(
    rivals: list[Candidate], shares: list[float], sample: Sample, symbols: Sequence[str]
) -> list[Disagreement]:
    """Return where the rivals differ most, given noise that grows as the density's root."""
    if not rivals:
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
