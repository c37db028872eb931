"""The search loop: it shares the work between the shortest sentences and a priority."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from enumsr.expression.tree import Node
from enumsr.fitting.constraints import Constraints
from enumsr.fitting.fits import CAREFUL, QUICK, SCATTERED, THOROUGH
from enumsr.fitting.kernels.least_squares import Effort
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.weighted import Data
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.grammar.scaling import is_unit_free
from enumsr.runtime.jobs import Workers
from enumsr.runtime.memory import Memory
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount, WorkCounter
from enumsr.search import tuning
from enumsr.search.archive import Archive
from enumsr.search.context import Problem, SearchContext
from enumsr.search.forecast import Forecast, forecast
from enumsr.search.jobs import GuidedPriority
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.priority import Priority
from enumsr.search.rows import RowSchedule
from enumsr.search.scaling import Scaling, Wrapping
from enumsr.search.shortest_first import ShortestFirst
from enumsr.search.state import LoopState, SearchState
from enumsr.search.stopping import ExactFitWatch, SettlingWatch

PRIORITIES: dict[str, type[Priority]] = {
    "guided": GuidedPriority,
    "length-against-error": LengthAgainstError,
}
_KEPT_BY_JOBS = 3  # sentences of each size that a restart refits, once the opening is over


@dataclass(frozen=True)
class Plan:
    """What to search, and in which order."""

    grammar: Grammar
    likelihoods: Sequence[Likelihood]
    memory: Memory
    seeds: Sequence[Node] = ()
    priority: str = "guided"  # one of `PRIORITIES`
    exhaustive: bool = False  # fit everything by size, in place of any priority
    max_size: int | None = None
    kept_per_size: int = 4
    first_stage: int = 0  # of `rows.STAGES`
    wrapping: Wrapping | None = None  # only if exhaustive
    sets_outliers_aside: bool = False
    seeks_relations: bool = False  # which takes rows that can be precise, unlike a histogram's
    constraints: Constraints | None = None  # which the formulas that are kept should meet

    @property
    def effort(self) -> Effort:
        """For the shortest sentences. If they may end the search, nothing mends a poor start."""
        if self.exhaustive:  # the grid of starts suits coefficients that set a scale
            return THOROUGH if is_unit_free(self.grammar) else SCATTERED
        return QUICK if self.max_size is None else CAREFUL

    def enumerator(self, columns: np.ndarray) -> Enumerator:
        """Return a new enumeration of the sentences in these columns."""
        positive = np.flatnonzero(columns.min(axis=1) > 0).tolist()
        largest, room = self.max_size or MOST_NODES, self.memory.enumeration
        return Enumerator(self.grammar, len(columns), largest, room, positive)


class Outcome(NamedTuple):
    """What a search has found, in the user's units."""

    ranked: list[Node]  # the best few of each size, best first
    front: list[Node]
    exact: bool
    likelihood: Likelihood


class Search:
    """A `Task`, whose course depends on nothing but the observations and the plan."""

    share = 1.0  # of the work, beside other searches for the same target

    def __init__(self, observations: Observations, plan: Plan, workers: Workers) -> None:
        self._plan, keeps_level = plan, plan.likelihoods[0].follows_fit
        self._scaling = scaling = Scaling(observations, plan.grammar, keeps_level, plan.wrapping)
        # Proofs that nothing shorter fits should not rest on a small sample.
        self._begin_at(LoopState(max(plan.first_stage, int(plan.exhaustive)), tuning.FIRST_REVIEW))
        problem, archive = self._problem_and_archive(self._rows.weighted())
        self.context = SearchContext(problem, archive, workers.context.cache, WorkCounter())
        priority = Priority if plan.exhaustive else PRIORITIES[plan.priority]
        self._priority = priority(self.context, workers)
        self._shortest = ShortestFirst(
            lambda: plan.enumerator(scaling.observations.columns),
            scaling.wrapped,
            plan.effort,
            workers,
            is_alone=plan.exhaustive,
        )
        self._seeds = list(map(scaling.entered, plan.seeds))

    def step(self) -> None:
        """Do one thing, so that a step which only waits for a job counts no work."""
        state, counter = self._state, self.context.counter
        is_behind = state.shortest_first_work <= self._shortest_first_due()
        ends_soon = state.exact is not None and state.exact[1] < 2 * tuning.OPENING_WORK
        if self._seeds or not (counter.work or self._plan.exhaustive):
            self._fit_seeds()
        elif counter.work >= state.next_review:
            self._review_rows()
        elif (is_behind and not self._shortest.cursor.is_full) or not self._priority.step(
            ends_soon
        ):
            self._fit_shortest()
            state.shortest_first_work += counter.close_step()
        counter.close_step()
        if not self._plan.exhaustive:
            self._exact_fits.watch(self.context.archive, counter.work)
            self._settling.watch(self.context.archive, counter.work)

    def _shortest_first_due(self) -> float:
        """Return the work owed to the shortest sentences. Under a size limit they may end it."""
        early = self.work if self._plan.max_size else min(self.work, tuning.OPENING_WORK)
        late = self.work - early
        return tuning.SHORTEST_FIRST_SHARE * early + tuning.LATE_SHORTEST_FIRST_SHARE * late

    def _fit_seeds(self) -> None:
        seeds, self._seeds = self._seeds, []
        if self.work or self._plan.exhaustive:
            self._priority.add_seeds(seeds)
        else:
            self._priority.restart(seeds)
            self._fit_shortest()  # so that any budget gives a formula

    def _fit_shortest(self) -> None:
        fits = self._shortest.step(self.context)
        self._priority.notice(fits, [fit for fit in fits if self.context.archive.offer(fit)])

    def _review_rows(self) -> None:
        """Start again from the archive, if the best fit calls for other rows or weights."""
        archive = self.context.archive
        if data := self._rows.review(archive, self.context.data, self.work):
            kept = archive.ranked(_KEPT_BY_JOBS if self._priority.shared_state else None)
            self._use(data)
            self._settling.restart(self.work)
            self._priority.restart([fit.tree() for fit in kept])

    def _use(self, data: Data) -> None:
        self.context.problem, self.context.archive = self._problem_and_archive(data)
        self.recall()

    def _problem_and_archive(self, data: Data) -> tuple[Problem, Archive]:
        plan, more_rows = self._plan, self._rows.more_rows_than(data)
        noisy, hole, units = self._state.noisy, self._scaling.form_hole, self._scaling.units
        limits = plan.constraints and self._scaling.constraints(plan.constraints)
        problem = Problem(
            plan.grammar,
            plan.max_size,
            plan.memory,
            data,
            more_rows,
            noisy,
            hole,
            limits,
            units,
            plan.seeks_relations,
        )
        return problem, Archive(len(data.target), plan.kept_per_size, None, limits)

    def _begin_at(self, state: LoopState) -> None:
        self._state, plan = state, self._plan
        self._rows = RowSchedule(
            self._scaling.observations,
            plan.likelihoods,
            plan.memory,
            state,
            plan.sets_outliers_aside,
        )
        self._exact_fits = ExactFitWatch(self._rows, state)
        self._settling = SettlingWatch(self._rows, state)

    # What its callers ask of it

    @property
    def spent(self) -> WorkCount:
        return self.context.counter.spent

    @property
    def work(self) -> int:
        return self.context.counter.work

    @property
    def ending(self) -> StopReason | None:
        is_finished, exact = self._shortest.cursor.is_finished, self._state.exact
        if exact and (is_finished or self.work >= exact[1]):
            return "exact"
        return "exhausted" if is_finished else None

    def has_stalled(self, is_alone: bool) -> bool:
        """Return whether the search has done its least work, and has long gained nothing."""
        return self._settling.has_stalled(self.work, is_alone)

    @property
    def explains_all(self) -> bool:
        """Whether the best fit may be a law, and leaves nothing but noise."""
        return self._settling.explains_all(self.context.archive.best)

    @property
    def exhaustive_size(self) -> int:
        cursor = self._shortest.cursor
        return (cursor.is_finished and self._plan.max_size) or cursor.size

    @property
    def best(self) -> Node | None:
        """The best formula so far."""
        return self.context.archive.best and self._scaling.shown(self.context.archive.best.tree())

    def outcome(self, most: int | None = None) -> Outcome:
        """Return the archive, with at most so many formulas in its ranking."""
        archive, sentence = self.context.archive, self._scaling.sentence
        leaders = archive.ranked()[:most]
        if self._plan.constraints:  # which may exclude all those
            leaders = [*{id(fit): fit for fit in [*leaders, *archive.allowed()[:most]]}.values()]
        return Outcome(
            [sentence(fit.tree()) for fit in leaders],
            [sentence(fit.tree()) for fit in archive.front()],
            archive.best is not None and self._exact_fits.is_law(archive.best),
            self._rows.likelihood,
        )

    def seed(self, trees: Sequence[Node]) -> None:
        """Have the next step fit these sentences."""
        self._seeds += map(self._scaling.entered, trees)

    @property
    def has_seeds(self) -> bool:
        return bool(self._seeds)

    def forecast(self) -> Forecast:
        """Return an estimate of what it takes to fit every sentence."""
        largest = self._plan.max_size or MOST_NODES
        return forecast(self._shortest.all_items(), self._plan.effort, self.context.rows, largest)

    def recall(self) -> None:
        """Take back the jobs that are under way."""
        self._shortest.cancel_jobs()
        self._priority.cancel_jobs()

    def states(self) -> list[SearchState | None]:
        if self._seeds or not self._priority.can_be_saved:
            return [None]
        weights, archive = self.context.data.weights, self.context.archive.ranked()
        cursor, shared = self._shortest.cursor, self._priority.shared_state
        return [SearchState(self._state, self.spent, weights, archive, cursor, shared)]

    def restore(self, states: list[SearchState | None]) -> None:
        if not states or (state := states[0]) is None:
            return
        self._begin_at(state.loop)
        self._seeds, self.context.counter = [], WorkCounter(*state.spent)
        self._use(self._rows.weighted()._replace(weights=state.weights))
        for fit in state.archive:
            self.context.archive.offer(fit)
        self._shortest.skip_to(state.cursor)
        self._priority.restore(state.shared)
