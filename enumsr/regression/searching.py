"""Running the search that the options call for, and tidying what it found."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from enumsr.expression.rewriting.aliases import has_distant_wave, with_slowest_waves
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.forms.fitting import assess_form
from enumsr.forms.form import Fitted, Form
from enumsr.forms.holes import Filling, HoleSearch, exhaustive_search, ranked_fillings
from enumsr.regression.choice import (
    CONTENDERS,
    TIDIED_ROWS,
    OnAllRows,
    best_assessor,
    distinct,
    tidy_fillings,
    tidy_sentences,
)
from enumsr.runtime.runner import Runner, StopReason, Task
from enumsr.search.alternatives import Alternatives
from enumsr.search.forecast import Forecast
from enumsr.search.loop import Outcome, Plan, Search
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.coordinates import coordinates_for

OnStep = Callable[[Any], None] | None
_LEADERS = 4  # formulas by which the noise model is chosen
_GRID_ROWS = 256
_log = logging.getLogger("enumsr")


class Searched(NamedTuple):
    found: list[Assessment]
    assess: Assessor  # on all rows
    task: Task | None = None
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
        return Searched([], Assessor(self._observations, self._assessor().likelihood))

    def sentences(self, plan: Plan, top: int) -> Searched:
        systems = coordinates_for(self._observations.columns)
        tables = [system.of(self._observations) for system in systems]
        searches = [
            Search(
                table,
                plan if system.are_the_users else replace(plan, seeds=()),
                self._runner.workers,
            )
            for system, table in zip(systems, tables, strict=True)
        ]
        if plan.exhaustive:
            self._announce(searches)
        stop_reason = self._runner.run(task := Alternatives(searches), self._on_step)
        outcomes = [
            _without_aliases(search.outcome(top + CONTENDERS), table)
            for search, table in zip(searches, tables, strict=True)
        ]
        exact = [outcome.likelihood for outcome in outcomes if outcome.exact]
        leaders = [
            system.tree_in_users_columns(tree)
            for system, outcome in zip(systems, outcomes, strict=True)
            for tree in outcome.ranked[:_LEADERS]
        ]
        likelihood = exact[0] if exact else self._assessor(trees=leaders).likelihood
        largest = None if plan.grammar.has_shorthand else plan.max_size
        found: list[Assessment] = []
        for system, table, outcome in zip(systems, tables, outcomes, strict=True):
            assess = Assessor(system.of(self._few), likelihood)
            tidied = tidy_sentences(outcome, assess, top, largest, self._on_all(assess, table))
            found += map(system.in_users_columns, tidied)
        return Searched(
            distinct(found), Assessor(self._observations, likelihood), task, stop_reason
        )

    def fillings(self, form: Form, plan: Plan, top: int) -> Searched:
        task: Search | HoleSearch
        if not plan.exhaustive:
            task = HoleSearch(form, self._observations, plan, self._runner.workers)
            stop_reason = self._runner.run(task, self._on_step)
            assess = self._assessor(fillings := task.fillings())
        else:
            task = exhaustive_search(form, self._observations, plan, self._runner.workers)
            self._announce([task])
            stop_reason = self._runner.run(task, self._on_step)
            fillings = [Filling(form, [tree], np.empty(0)) for tree in task.outcome().ranked]
            fillings = ranked_fillings(fillings, assess := self._assessor(fillings))
        whole = self._on_all(assess, self._observations)
        return Searched(
            tidy_fillings(fillings, assess, top, whole), whole.assess, task, stop_reason
        )

    def _announce(self, searches: Sequence[Search]) -> None:
        total = Forecast(*map(sum, zip(*[search.forecast() for search in searches], strict=True)))
        _log.info(total.sentence(self._runner.workers.count))

    def _assessor(self, fillings: Sequence[Filling] = (), trees: Sequence[Node] = ()) -> Assessor:
        forms = self._given + [filling.fitted for filling in fillings[:_LEADERS]]

        def leaders(assess: Assessor) -> Iterator[Assessment | None]:
            yield from map(assess, trees)
            yield from (assess_form(fitted, assess) for fitted in forms)

        return best_assessor(leaders, self._few, self._likelihoods)

    def _on_all(self, assess: Assessor, table: Observations) -> OnAllRows:
        whole = Assessor(table, assess.likelihood) if self._is_long else assess
        return OnAllRows(whole, self._is_long, self._runner.map)


def _without_aliases(outcome: Outcome, table: Observations) -> Outcome:
    """Return the outcome with the slowest wave wherever the rows cannot tell waves apart."""
    columns = table.columns
    if len(table.target) > TIDIED_ROWS:  # neighbours along each column show its grid's step
        lowest = np.argpartition(columns, _GRID_ROWS, axis=1)[:, :_GRID_ROWS]
        columns = np.hstack([table.thinned(_GRID_ROWS).columns, columns[:, np.unique(lowest)]])

    def slowest(trees: list[Node]) -> list[Node]:
        slowed = [with_slowest_waves(tree, columns) for tree in trees]
        return [tree for tree in slowed if outcome.exact or not has_distant_wave(tree, columns)]

    return outcome._replace(ranked=slowest(outcome.ranked), front=slowest(outcome.front))
