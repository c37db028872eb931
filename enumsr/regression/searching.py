"""Running the search that the options call for, and tidying what it found."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.regression.assessment import Assessment, Assessor
from enumsr.regression.choice import (
    CONTENDERS,
    TIDIED_ROWS,
    OnAllRows,
    best_assessor,
    tidy_fillings,
    tidy_sentences,
)
from enumsr.regression.forms.fitting import assess_form
from enumsr.regression.forms.form import Fitted, Form
from enumsr.regression.forms.holes import Filling, HoleSearch, exhaustive_search, ranked_fillings
from enumsr.search.loop import Plan, Search
from enumsr.search.running import Runner, StopReason

OnStep = Callable[[Search | HoleSearch], None] | None
_LEADERS = 4  # formulas by which the noise model is chosen
_log = logging.getLogger("enumsr")


class Searched(NamedTuple):
    found: list[Assessment]
    assess: Assessor  # on all rows
    task: Search | HoleSearch | None = None
    stop_reason: StopReason = "exhausted"


class Searcher:
    def __init__(
        self,
        observations: Observations,
        likelihoods: Sequence[Likelihood],
        given: list[Fitted],
        runner: Runner,
        on_step: OnStep,
    ) -> None:
        self._observations, self._likelihoods, self._given = observations, likelihoods, given
        self._runner, self._on_step = runner, on_step
        self._is_long = len(observations.target) > 2 * TIDIED_ROWS
        self._few = observations.thinned(TIDIED_ROWS) if self._is_long else observations

    def nothing(self) -> Searched:
        return Searched([], self._on_all(self._assessor()).assess)

    def sentences(self, plan: Plan, top: int) -> Searched:
        search = Search(self._observations, plan, self._runner.workers)
        stop_reason = self._run(search, plan)
        outcome = search.outcome(top + CONTENDERS)
        if outcome.exact:
            assess = Assessor(self._few, outcome.likelihood)
        else:
            assess = self._assessor(trees=outcome.ranked)
        whole, largest = self._on_all(assess), None if plan.grammar.has_shorthand else plan.max_size
        found = tidy_sentences(outcome, assess, top, largest, whole)
        return Searched(found, whole.assess, search, stop_reason)

    def fillings(self, form: Form, plan: Plan, top: int) -> Searched:
        task: Search | HoleSearch
        if plan.priority:
            task = HoleSearch(form, self._observations, plan, self._runner.workers)
            stop_reason = self._runner.run(task, self._on_step)
            assess = self._assessor(fillings := task.fillings())
        else:
            task = exhaustive_search(form, self._observations, plan, self._runner.workers)
            stop_reason = self._run(task, plan)
            fillings = [Filling(form, [tree], np.empty(0)) for tree in task.outcome().ranked]
            fillings = ranked_fillings(fillings, assess := self._assessor(fillings))
        whole = self._on_all(assess)
        return Searched(
            tidy_fillings(fillings, assess, top, whole), whole.assess, task, stop_reason
        )

    def _run(self, search: Search, plan: Plan) -> StopReason:
        if not plan.priority:
            _log.info(search.forecast().sentence(self._runner.workers.count))
        return self._runner.run(search, self._on_step)

    def _assessor(self, fillings: Sequence[Filling] = (), trees: Sequence[Node] = ()) -> Assessor:
        forms = self._given + [filling.fitted for filling in fillings[:_LEADERS]]

        def leaders(assess: Assessor) -> Iterator[Assessment | None]:
            yield from map(assess, trees[:_LEADERS])
            yield from (assess_form(fitted, assess) for fitted in forms)

        return best_assessor(leaders, self._few, self._likelihoods)

    def _on_all(self, assess: Assessor) -> OnAllRows:
        whole = Assessor(self._observations, assess.likelihood) if self._is_long else assess
        return OnAllRows(whole, self._is_long, self._runner.map)
