"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fitter
from enumsr.fitting.likelihoods import LOSSES, Likelihood, Observations, likelihoods_for
from enumsr.regression.assessment import Assessment, Assessor
from enumsr.regression.choice import best_assessor, choose, tidy_fillings, tidy_sentences
from enumsr.regression.describing import Describer
from enumsr.regression.findings import numbered
from enumsr.regression.forms.fitting import assess_form, fit_form
from enumsr.regression.forms.form import Fitted
from enumsr.regression.forms.given import Given, given_forms, seeds_from
from enumsr.regression.forms.holes import HoleSearch
from enumsr.regression.naming import Names, symbols_for
from enumsr.regression.observing import split
from enumsr.regression.outliers import find_outliers
from enumsr.regression.result import Result
from enumsr.regression.rivals import MOST_RIVALS, Disagreement, Rival, disagreements, probabilities
from enumsr.search.guided import Guided
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.loop import Plan, Search
from enumsr.search.options import SearchOptions
from enumsr.search.running import Limits, repeatably, run
from enumsr.search.workbench import Priority, Workbench

PRIORITIES: dict[str, Callable[[Workbench], Priority]] = {
    "guided": Guided,
    "length-against-error": LengthAgainstError,
}
OnStep = Callable[[Search | HoleSearch], None] | None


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
    if options.loss == "poisson":  # equal counts are no copies, and their digits say nothing
        evidence = observations.weights * observations.rows / len(observations.target)
        observations = observations._replace(weights=evidence, steps=None)
    with repeatably(options.threads) as fitter:
        own = given.each(lambda form: fit_form(form, observations, likelihoods[0]), given.complete)
        found, assess, task, stop_reason = _search(
            observations, likelihoods, given, own, options, fitter, on_step
        )
        choice = choose(found, given.each(lambda fitted: _assessed(fitted, assess), own), assess)
        ranking = [
            entry
            for at, entry in enumerate(choice.ranking)
            if at < options.top or (entry.tie and entry.tie.role)
        ]
        shares = probabilities([entry.description_length for entry in choice.ranking])
        rivals = choice.ranking[: len(shares)]
        entries, rows = numbered(choice.front, ranking, rivals)
        describe = Describer(observations, test, assess.likelihood, symbols)
        return Result(
            variables=dict(zip(symbols, names.columns, strict=True)),
            formulas=[describe(entry, row) for row, entry in enumerate(entries, 1)],
            front_length=len(choice.front),
            ranked_rows=[rows[id(entry)] for entry in ranking],
            row=rows[id(ranking[0])],
            rivals=[Rival(rows[id(entry)], p) for entry, p in zip(rivals, shares, strict=True)],
            disagreements=_disagreements(rivals, shares, assess, symbols) if rivals else [],
            failed_guesses=given.failures,
            rows=observations.rows,
            test_rows=test.rows if test else 0,
            work=task.work if task else 0,
            stop_reason=stop_reason,
            exhaustive_size=task.exhaustive_size if task else 0,
            counts=task.counts if task else {},
            target=names.target,
            loss=assess.likelihood.name,
            knee=assess.likelihood.knee,
            has_error_bars=observations.sigma is not None,
            outliers=find_outliers(ranking[0], observations, assess.likelihood),
        )


def _search(
    observations: Observations,
    likelihoods: Sequence[Likelihood],
    given: Given,
    own: list[Fitted],
    options: Options,
    fitter: Fitter,
    on_step: OnStep,
) -> _Searched:
    def assessor(forms: list[Fitted], trees: Sequence[Node] = ()) -> Assessor:
        def leaders(assess: Assessor) -> Iterator[Assessment | None]:
            yield from map(assess, trees[:4])
            yield from (assess_form(fitted, assess) for fitted in own + forms[:4])

        return best_assessor(leaders, observations, likelihoods)

    if given.replaces_search:
        return _Searched([], assessor([]))
    grammar, top = options.loaded_grammar(), max(options.top, MOST_RIVALS)
    plan = Plan(
        grammar,
        likelihoods,
        seeds=seeds_from(own, grammar, options.max_size),
        priority=None if options.exhaustive else PRIORITIES[options.priority],
        max_size=options.max_size,
        kept_per_size=top,
    )
    if given.with_holes:
        filler = HoleSearch(given.with_holes, observations, plan, fitter)
        stop_reason = run(filler, options.limits, on_step)
        fillings = filler.fillings()
        assess = assessor([filling.fitted for filling in fillings[:4]])
        return _Searched(tidy_fillings(fillings, assess, top), assess, filler, stop_reason)
    search = Search(observations, plan, fitter)
    stop_reason = run(search, options.limits, on_step)
    if (outcome := search.outcome()).exact:
        assess = Assessor(observations, outcome.likelihood)
    else:
        assess = assessor([], outcome.ranked)
    found = tidy_sentences(outcome, assess, top, options.max_size)
    return _Searched(found, assess, search, stop_reason)


def _assessed(fitted: Fitted, assess: Assessor) -> Assessment:
    if found := assess_form(fitted, assess):
        return found
    negative = " or negative" * (assess.likelihood.name == "poisson")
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
