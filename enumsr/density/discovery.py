"""A whole density search, from arrays to a result, for the command line and the estimator."""

import logging
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from enumsr.density.block import Setting
from enumsr.density.choice import Candidate, pareto
from enumsr.density.decomposition import Decomposition
from enumsr.density.describing import describe, held_out, outline, printed_size
from enumsr.density.forms import FormFitter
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
from enumsr.selection.rivals import Disagreement, disagreements

OnStep = Callable[[Decomposition | HoleSearch], None] | None
_log = logging.getLogger("enumsr")


class _Searched(NamedTuple):
    found: Sequence[Candidate]
    given: list[Candidate]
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
        setting, bounds = Setting(options, grammar, runner), bounds / units.sizes
        whole = Decomposition(setting, names.columns, bounds, on_stage)
        searched = _search(whole, scaled, units, given, on_step)
        found, forms = [[_restored(c, units, sample.total) for c in part] for part in searched[:2]]
        if not (ranked := _ranked(found, forms)):
            raise InputError(
                "no formula that was tried is a density on these samples' support. "
                "Allow more work, a larger size or another grammar, or give bounds"
            )
        on_stage("Comparing with a KDE")
        front = pareto([entry._replace(size=printed_size(entry.density)) for entry in ranked])
        front = [next(e for e in ranked if e.density is entry.density) for entry in front]
        layout = Layout(ranked, front, forms, options.top)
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
            links=[(symbols[first], symbols[second]) for first, second in whole.links],
            held_out=held_out(ranked[0].trained, scaled, bounds, options.bandwidth, units),
        )


@np.errstate(over="ignore")
def _restored(candidate: Candidate, units: Units, rows: float) -> Candidate:
    """Return the candidate in the table's units, but for its `trained` density."""
    return candidate._replace(
        density=units.restored(candidate.density),
        cost=candidate.cost + rows * units.log_volume,
        description_length=candidate.description_length + rows * units.log_volume,
    )


def _search(
    whole: Decomposition, sample: Sample, units: Units, given: Given, on_step: OnStep
) -> _Searched:
    runner, starts, forms = whole.setting.runner, [], []
    if given.complete or given.with_holes:
        whole.on_stage("Fitting the given formulas")
        fitter = FormFitter(whole.joint_domain(sample), whole.setting, units.decades)
        starts = given.each(fitter.start, given.complete)
        forms = given.each(fitter.required, starts)
        if given.with_holes:
            stop_reason = runner.run(search := fitter.hole_search(given.with_holes), on_step)
            return _Searched(fitter.filled(given.with_holes, search), forms, search, stop_reason)
    if given.replaces_search:
        return _Searched([], forms)
    runner.workers.prepare()
    root = whole.split(sample)
    whole.seed(root, [start.tree for start in starts])
    stop_reason = runner.run(whole, on_step)
    if stop_reason == "interrupted":
        _log.info("Normalising the best densities so far. Ctrl-C again quits without them.")
    return _Searched(whole.candidates(root), forms, whole, stop_reason)


def _ranked(found: Sequence[Candidate], given: list[Candidate]) -> list[Candidate]:
    """A formula that was also given appears once, as given, with the shorter length."""
    by_length, others = attrgetter("description_length"), []
    for entry in found:
        same = [at for at, form in enumerate(given) if abs(form.cost - entry.cost) < 0.05]
        for at in same:
            given[at] = given[at]._replace(
                description_length=min(map(by_length, (entry, given[at])))
            )
        others += [entry] * (not same)
    return sorted(given + others, key=by_length)


def _split(draws: Draws, share: float) -> tuple[Draws, Draws]:
    """Those to fit, and those to test on, whatever the order of the rows."""
    points, weights = draws
    order = np.lexsort(points if weights is None else np.vstack([weights, points]))
    aside = rows_to_hold_out(len(order), share, FEWEST_ROWS if weights is None else 1)
    return draws.take(order[~aside]), draws.take(order[aside])


def _disagreements(
    rivals: list[Candidate], shares: list[float], sample: Sample, symbols: Sequence[str]
) -> list[Disagreement]:
    """Counts are noisy as the root of the density."""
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
    """Ties that were spread past a known bound are reflected back."""
    points, (low, high) = sample.points, bounds[:, :, None]
    points = np.where(points < low, 2 * low - points, points)
    return sample._replace(points=np.where(points > high, 2 * high - points, points))
