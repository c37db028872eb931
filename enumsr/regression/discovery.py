"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import LOSSES, Likelihood, Observations, likelihoods_for
from enumsr.fitting.observations import split
from enumsr.forms.centring import fit_form_anywhere
from enumsr.forms.fitting import assess_form
from enumsr.forms.form import Fitted
from enumsr.forms.given import Given, given_forms, seeds_from
from enumsr.regression.choice import (
    choose,
)
from enumsr.regression.describing import Describer
from enumsr.regression.outliers import find_outliers
from enumsr.regression.result import Result
from enumsr.regression.searching import OnStep, Searched, Searcher
from enumsr.runtime.runner import Limits
from enumsr.search.loop import PRIORITIES, Plan
from enumsr.search.options import SearchOptions
from enumsr.search.running import running
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.findings import Layout
from enumsr.selection.rivals import MOST_RIVALS, Disagreement, disagreements

_KEPT_FOR_PROOFS = 3  # times as many of each size, as the search's score is only an estimate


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
    with running(options, observations[:-1]) as runner:
        own = given.each(
            lambda form: fit_form_anywhere(form, observations, likelihoods[0]), given.complete
        )
        searcher = Searcher(observations, likelihoods, own, runner, on_step)
        found, assess, task, stop_reason = _search(searcher, likelihoods, given, own, options)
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
    searcher: Searcher,
    likelihoods: Sequence[Likelihood],
    given: Given,
    own: list[Fitted],
    options: Options,
) -> Searched:
    if given.replaces_search:
        return searcher.nothing()
    grammar, top = options.loaded_grammar(), max(options.top, MOST_RIVALS)
    plan = Plan(
        grammar,
        likelihoods,
        options.memory_plan,
        seeds=seeds_from(own, grammar, options.max_size),
        priority=options.priority,
        exhaustive=options.exhaustive,
        max_size=options.max_size,
        kept_per_size=options.kept_per_size * (_KEPT_FOR_PROOFS if options.exhaustive else 1),
    )
    if given.with_holes:
        return searcher.fillings(given.with_holes, plan, top)
    return searcher.sentences(plan, top)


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
        return rivals[0].noise.scale * assess.likelihood.spread(rows.take(nearest), level)

    named = {column: symbols[column] for column in used}
    return disagreements(values_at, noise_at, shares, rows.columns, named) if used else []
