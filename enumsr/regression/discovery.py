"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import LOSSES, Likelihood, Observations, likelihoods_for
from enumsr.regression.assessment import Assessment, Assessor
from enumsr.regression.choice import (
    CONTENDERS,
    TIDIED_ROWS,
    OnAllRows,
    best_assessor,
    choose,
    tidy_fillings,
    tidy_sentences,
)
from enumsr.regression.describing import Describer
from enumsr.regression.findings import Layout
from enumsr.regression.forms.fitting import assess_form, fit_form
from enumsr.regression.forms.form import Fitted
from enumsr.regression.forms.given import Given, given_forms, seeds_from
from enumsr.regression.forms.holes import Filling, HoleSearch, exhaustive_search, ranked_fillings
from enumsr.regression.naming import Names, symbols_for
from enumsr.regression.observing import split
from enumsr.regression.outliers import find_outliers
from enumsr.regression.result import Result
from enumsr.regression.rivals import MOST_RIVALS, Disagreement, disagreements
from enumsr.search.guided import Guided
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.loop import Plan, Search
from enumsr.search.options import Limits, SearchOptions
from enumsr.search.running import Runner, repeatably
from enumsr.search.workbench import Priority, Workbench

PRIORITIES: dict[str, Callable[[Workbench], Priority]] = {
    "guided": Guided,
    "length-against-error": LengthAgainstError,
}
_KEPT_FOR_PROOFS = 3  # times as many of each size, as the search's score is only an estimate
OnStep = Callable[[Search | HoleSearch], None] | None
_log = logging.getLogger("enumsr")


@dataclass(frozen=True)
class Options(SearchOptions):
    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("loss", LOSSES)
        self._check_choice("priority", PRIORITIES)
        self._check_choice("exhaustive", (False, True))
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")

    @property
    def limits(self) -> Limits:
        return Limits(self.budget, self.time_limit) if self.exhaustive else super().limits


class _Searched(NamedTuple):
    found: list[Assessment]
    assess: Assessor
    task: Search | HoleSearch | None = None
    stop_reason: str = "exhausted"


def discover(
    observations: Observations,
    names: Names,
    options: Options,
    test: Observations | None = None,
    on_step: OnStep = None,
) -> Result:
    symbols = symbols_for(names.columns, names.target)
    given = given_forms(options, symbols, [names.target, *names.others])
    options.check_test(test is not None)
    if options.holdout:
        observations, test = split(observations, options.holdout)
    likelihoods = likelihoods_for(options.loss, observations)
    if likelihoods[0].is_for_counts:  # equal counts are no copies, and their digits say nothing
        evidence = observations.weights * observations.rows / len(observations.target)
        observations = observations._replace(weights=evidence, steps=None)
    with repeatably(options, observations[:-1]) as runner:
        own = given.each(lambda form: fit_form(form, observations, likelihoods[0]), given.complete)
        found, assess, task, stop_reason = _search(
            observations, likelihoods, given, own, options, runner, on_step
        )
        choice = choose(found, given.each(lambda fitted: _assessed(fitted, assess), own), assess)
        users = [entry for entry in choice.ranking if entry.tie and entry.tie.role]
        layout = Layout(choice.ranking, choice.front, users, options.top)
        describe = Describer(observations, test, assess.likelihood, symbols)
        return Result(
            variables=dict(zip(symbols, names.columns, strict=True)),
            formulas=runner.map(lambda own: describe(*own), layout.numbered),
            **layout.fields(task, stop_reason),
            disagreements=_disagreements(layout.rivals, layout.shares, assess, symbols),
            failed_guesses=given.failures,
            rows=observations.rows,
            test_rows=test.rows if test else 0,
            target=names.target,
            loss=assess.likelihood.name,
            knee=assess.likelihood.knee,
            has_error_bars=observations.sigma is not None,
            outliers=find_outliers(choice.ranking, observations, assess.likelihood),
        )


def _search(
    observations: Observations,
    likelihoods: Sequence[Likelihood],
    given: Given,
    own: list[Fitted],
    options: Options,
    runner: Runner,
    on_step: OnStep,
) -> _Searched:
    is_long = len(observations.target) > 2 * TIDIED_ROWS
    few = observations.thinned(TIDIED_ROWS) if is_long else observations

    def assessor(forms: list[Fitted], trees: Sequence[Node] = ()) -> Assessor:
        def leaders(assess: Assessor) -> Iterator[Assessment | None]:
            yield from map(assess, trees[:4])
            yield from (assess_form(fitted, assess) for fitted in own + forms[:4])

        return best_assessor(leaders, few, likelihoods)

    def on_all(assess: Assessor) -> OnAllRows:
        whole = Assessor(observations, assess.likelihood) if is_long else assess
        return OnAllRows(whole, is_long, runner.map)

    def filled(fillings: Callable[[Assessor], list[Filling]], leaders: list[Filling]) -> _Searched:
        assess = assessor([filling.fitted for filling in leaders[:4]])
        whole = on_all(assess)
        return _Searched(tidy_fillings(fillings(assess), assess, top, whole), whole.assess)

    if given.replaces_search:
        return _Searched([], on_all(assessor([])).assess)
    grammar, top = options.loaded_grammar(), max(options.top, MOST_RIVALS)
    plan = Plan(
        grammar,
        likelihoods,
        options.memory_plan,
        seeds=seeds_from(own, grammar, options.max_size),
        priority=None if options.exhaustive else PRIORITIES[options.priority],
        max_size=options.max_size,
        kept_per_size=options.kept_per_size * (_KEPT_FOR_PROOFS if options.exhaustive else 1),
    )
    form, workers = given.with_holes, runner.workers
    if form and not options.exhaustive:
        stop_reason = runner.run(filler := HoleSearch(form, observations, plan, workers), on_step)
        fillings = filler.fillings()
        return filled(lambda _: fillings, fillings)._replace(task=filler, stop_reason=stop_reason)
    search = (partial(exhaustive_search, form) if form else Search)(observations, plan, workers)
    if options.exhaustive:
        _log.info(search.forecast().sentence(workers.count))
    stop_reason = runner.run(search, on_step)
    if form:
        trees = search.outcome().ranked
        leaders = [Filling(form, [tree], np.empty(0)) for tree in trees[:4]]
        found = filled(partial(ranked_fillings, form, trees), leaders)
        return found._replace(task=search, stop_reason=stop_reason)
    outcome = search.outcome(top + CONTENDERS)
    assess = Assessor(few, outcome.likelihood) if outcome.exact else assessor([], outcome.ranked)
    whole, largest = on_all(assess), None if grammar.has_shorthand else plan.max_size
    tidy = tidy_sentences(outcome, assess, top, largest, whole)
    return _Searched(tidy, whole.assess, search, stop_reason)


def _assessed(fitted: Fitted, assess: Assessor) -> Assessment:
    if found := assess_form(fitted, assess):
        return found
    negative = " or negative" * assess.likelihood.is_for_counts
    raise InputError(f"{fitted.form} is undefined{negative} on some row, at its best fit")


def _disagreements(
    rivals: list[Assessment], shares: list[float], assess: Assessor, symbols: Sequence[str]
) -> list[Disagreement]:
    rows = assess.observations.thinned(4096)
    used = sorted({column for rival in rivals for column in columns_used(rival.tree)})

    def values_at(points: np.ndarray) -> np.ndarray:
        return np.array([evaluate(rival.tree, points) for rival in rivals])

    def noise_at(points: np.ndarray, level: np.ndarray) -> np.ndarray:
        nearest = np.zeros(len(level), int)
        if rows.sigma is not None:
            units = np.ptp(rows.columns[used], axis=1).clip(1e-300)
            nearest = KDTree(rows.columns[used].T / units).query(points[used].T / units)[1]
        return rivals[0].noise * assess.likelihood.spread(rows.take(nearest), level)

    named = {column: symbols[column] for column in used}
    return disagreements(values_at, noise_at, shares, rows.columns, named) if used else []
