"""Running the search that a table calls for: of whole formulas, or of a form's holes."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.forms.catalogue import Law
from enumsr.forms.centring import fit_form_anywhere
from enumsr.forms.form import Fitted, Form
from enumsr.forms.given import Given, as_sentence
from enumsr.forms.holes import Filling, HoleSearch, exhaustive_search, ranked_fillings
from enumsr.grammar.loading import load_grammar
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.knowledge.dimensionless import ReducedSearch, reduction_of
from enumsr.knowledge.known import Known
from enumsr.regression.options import Options
from enumsr.runtime.cache import CandidateCache
from enumsr.runtime.jobs import WorkerContext, Workers
from enumsr.runtime.runner import Runner, StopReason, Task
from enumsr.search.alternatives import Alternatives
from enumsr.search.forecast import Forecast
from enumsr.search.loop import Plan, Search
from enumsr.selection.assessment import Assessor
from enumsr.selection.coordinates import Coordinates, coordinates_for

OnStep = Callable[[Any], None] | None
_log = logging.getLogger("enumsr")
_SAMPLE_ROWS = 8192  # on which a table of twice as many or more is tidied
_KEPT_FOR_PROOFS = 3  # times as many of each size, as the search's score is only an estimate
_QUICK_WORK, _QUICK_LEADERS = 2500, 6


class PreparedTable(NamedTuple):
    """What is prepared once, for both the search and the choice."""

    observations: Observations
    likelihoods: Sequence[Likelihood]  # the noise models to choose from
    given: Given
    forms: list[Fitted]  # the given ones without holes
    laws: Sequence[Law]
    sets_outliers_aside: bool
    known: Known


def with_fitted_forms(problem: PreparedTable) -> PreparedTable:
    """Return the problem with the user's complete forms fitted to its rows."""
    given, rows, likelihood = problem.given, problem.observations, problem.likelihoods[0]
    return problem._replace(
        forms=given.each(lambda f: fit_form_anywhere(f, rows, likelihood), given.complete)
    )


def sample_of(observations: Observations) -> Observations:
    """Return the rows on which formulas are tidied: all of them, unless the table is long."""
    is_long = len(observations.target) > 2 * _SAMPLE_ROWS
    return observations.thinned(_SAMPLE_ROWS) if is_long else observations


class Space(NamedTuple):
    """The formulas that a search may return."""

    grammar: Grammar
    max_size: int | None

    def holds(self, formula: Node, columns: np.ndarray) -> bool:
        """Return whether a formula from elsewhere is an instance of one of them."""
        if printed_size(formula) > (self.max_size or MOST_NODES):
            return False
        largest = self.max_size if self.grammar.has_shorthand else None
        return as_sentence(formula, columns, self.grammar, largest or math.inf) is not None


class Branch(NamedTuple):
    """The search in one system of coordinates."""

    coordinates: Coordinates
    observations: Observations  # in these coordinates
    search: Search

    @property
    def best(self) -> Node | None:
        """The search's best formula so far, in the user's columns."""
        return (tree := self.search.best) and self.coordinates.tree_in_users_columns(tree)


class Searched(NamedTuple):
    """A finished search. It has branches or fillings, or neither if given forms replace it."""

    branches: Sequence[Branch] = ()
    fillings: Sequence[Filling] = ()  # best first
    task: Task | None = None
    stop_reason: StopReason = "exhausted"
    max_size: int | None = None  # of a branch's formula as it is printed
    space: Space | None = None  # unless other formulas cannot join those of the search

    @property
    def best(self) -> Node | None:
        """The best formula of a search of whole formulas."""
        return self.task.best if isinstance(self.task, _Branches) else None


class _Branches(Alternatives):
    """Searches in several systems of coordinates, judged in the user's columns."""

    def __init__(
        self,
        branches: Sequence[Branch],
        problem: PreparedTable,
        max_size: int | None,
        may_settle: bool,
    ) -> None:
        super().__init__([branch.search for branch in branches], may_settle)
        self._branches, self._max_size = branches, max_size
        self._rows = problem.likelihoods[0].rough_rows(sample_of(problem.observations))

    @property
    def best(self) -> Node | None:
        """The closest fit among the searches' leaders."""
        leaders = filter(None, [branch.best for branch in self._branches])
        return min(leaders, key=lambda tree: loss_of(tree, self._rows), default=None)

    @property
    def ending(self) -> StopReason | None:
        """Why the task is over. An exact fit that its origins make too large does not end it."""
        first, *centred = self._branches
        if super().ending != "exact" or first.search.ending == "exact":
            return super().ending
        exact = filter(None, [branch.best for branch in centred if branch.search.ending == "exact"])
        if any(printed_size(tree) <= (self._max_size or math.inf) for tree in exact):
            return "exact"
        return first.search.ending if all(search.ending for search in self.searches) else None


def search_table(
    problem: PreparedTable, options: Options, runner: Runner, on_step: OnStep
) -> Searched:
    """Run the search that the options call for."""
    if problem.given.replaces_search:
        return Searched()
    grammar, largest = options.loaded_grammar(), options.max_size or MOST_NODES
    columns = problem.observations.columns
    seeds = [as_sentence(guess.tree, columns, grammar, largest) for guess in problem.forms]
    plan = Plan(
        grammar,
        problem.likelihoods,
        options.memory_plan,
        seeds=list(filter(None, seeds)),
        sets_outliers_aside=problem.sets_outliers_aside,
        seeks_relations=True,
        priority=options.priority,
        exhaustive=options.exhaustive,
        max_size=options.max_size,
        kept_per_size=options.kept_per_size * (_KEPT_FOR_PROOFS if options.exhaustive else 1),
    )
    if form := problem.given.with_holes:
        return _search_holes(form, problem, plan, runner, on_step)
    # Under a size limit, the search goes on in order to fit every formula within it.
    may_settle = not (options.budget or options.time_limit or plan.exhaustive or plan.max_size)
    return _search_formulas(problem, plan, may_settle, runner, on_step)


def quick_formulas(rows: Observations, likelihood: Likelihood, options: Options) -> list[Node]:
    """Return the leaders and the front of a short search, best first, for a first look."""
    plan = Plan(
        options.loaded_grammar(), [likelihood], options.memory_plan, max_size=options.max_size
    )
    coordinates = coordinates_for(rows.columns)[-1]
    cache = CandidateCache(plan.memory.cache(len(rows.target), 1))
    search = Search(coordinates.of(rows), plan, Workers(WorkerContext(cache)))
    while search.work < _QUICK_WORK and not search.ending:
        search.step()
    outcome = search.outcome(_QUICK_LEADERS)
    return [*map(coordinates.tree_in_users_columns, outcome.ranked + outcome.front)]


def _search_formulas(
    problem: PreparedTable, plan: Plan, may_settle: bool, runner: Runner, on_step: OnStep
) -> Searched:
    """Search the grammar, in each system of coordinates that the columns call for."""
    branches, constraints = [], problem.known.rough_constraints
    for coordinates in coordinates_for(problem.observations.columns):
        observations = coordinates.of(problem.observations)
        seeds = plan.seeds if coordinates.are_the_users else ()
        adapted = replace(
            plan,
            seeds=seeds,
            max_size=coordinates.size_left(plan.max_size),
            constraints=constraints and constraints.in_coordinates(*coordinates),
        )
        search = Search(observations, adapted, runner.workers)
        branches.append(Branch(coordinates, observations, search))
    dimensions, rows = problem.known.dimensions, problem.observations
    is_open = not (plan.exhaustive or plan.max_size) and plan.grammar == load_grammar("default")
    if is_open and dimensions and (reduction := reduction_of(dimensions, rows)):
        as_given = Coordinates(np.zeros(len(rows.columns)), np.ones(len(rows.columns)))
        branches.append(
            Branch(as_given, rows, ReducedSearch(reduction, rows, plan, runner.workers))
        )
    max_size = None if plan.grammar.has_shorthand else plan.max_size
    task = _Branches(branches, problem, max_size, may_settle)
    if plan.exhaustive:
        _log_forecast(task.searches, runner)
    space = Space(plan.grammar, plan.max_size)
    return Searched(branches, (), task, runner.run(task, on_step), max_size, space)


def _search_holes(
    form: Form, problem: PreparedTable, plan: Plan, runner: Runner, on_step: OnStep
) -> Searched:
    """Search the grammar for what fills a form's holes."""
    # A hole's rows are not the user's, and are only as precise as the rest of the form.
    plan = replace(plan, sets_outliers_aside=False, seeks_relations=False)
    if not plan.exhaustive:
        task = HoleSearch(form, problem.observations, plan, runner.workers)
        stop_reason = runner.run(task, on_step)
        return Searched((), task.fillings(), task, stop_reason)
    search = exhaustive_search(form, problem.observations, plan, runner.workers)
    _log_forecast([search], runner)
    stop_reason = runner.run(search, on_step)
    fillings = [Filling(form, [tree], np.empty(0)) for tree in search.outcome().ranked]
    assess = Assessor(sample_of(problem.observations), problem.likelihoods[0])
    return Searched((), ranked_fillings(fillings, assess), search, stop_reason)


def _log_forecast(searches: Sequence[Search], runner: Runner) -> None:
    total = Forecast(*map(sum, zip(*[search.forecast() for search in searches], strict=True)))
    _log.info(total.sentence(runner.workers.count))
