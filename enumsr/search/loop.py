"""The search loop: shares out the work, adapts the rows, and stops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.fits import CAREFUL, QUICK, SCATTERED, STEADY, THOROUGH, Fit
from enumsr.fitting.kernels.least_squares import Data, Effort
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.grammar.scaling import is_unit_free
from enumsr.runtime.jobs import Workers
from enumsr.runtime.memory import Memory
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount, WorkCounter
from enumsr.search.archive import Archive
from enumsr.search.context import Priority, SearchContext, Table
from enumsr.search.forecast import Forecast, forecast
from enumsr.search.guided import Guided
from enumsr.search.jobs import Campaign, Expeditions
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.rows import STAGES, NoiseGauge, likeliest, well_spread
from enumsr.search.scaling import Scaling, Wrapping
from enumsr.search.scoring import complexity
from enumsr.search.shortest_first import Sweep, items_of
from enumsr.search.state import Course, SearchState
from enumsr.search.stopping import is_convincing, is_exact_on, patience_after

_SHORTEST_FIRST_SHARE = 0.1
_FIRST_REVIEW = 400
_CALL_FOR_HELP, _OPENING = 800, 10_000  # work, after which guidance goes on in coarse jobs
_OUTGROWN = 0.15  # the scatter of the weights' logarithms that is worth a restart


PRIORITIES: dict[str, Callable[[SearchContext], Priority]] = {
    "guided": Guided,
    "length-against-error": LengthAgainstError,
}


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
    wrapping: Wrapping | None = None  # only without a priority


class Outcome(NamedTuple):
    ranked: list[Node]  # the best few of each size, best first
    front: list[Node]
    exact: bool
    likelihood: Likelihood


class Search:
    """A `Task`, whose course depends on nothing but the observations and the plan."""

    def __init__(self, observations: Observations, plan: Plan, workers: Workers) -> None:
        follows_fit = plan.likelihoods[0].follows_fit
        self._frame = Scaling(observations, plan.grammar, follows_fit, plan.wrapping)
        self._observations, self._plan, self._workers = self._frame.observations, plan, workers
        # Proofs that nothing shorter fits should not rest on a small sample.
        self._course = Course(max(plan.first_stage, int(plan.exhaustive)), _FIRST_REVIEW)
        self._sample = self._rows_of_stage()
        table = self._table(self._likelihood.rough_rows(self._sample))
        archive = Archive(len(table.data.target), plan.kept_per_size)
        self.bench = SearchContext(table, archive, workers.context.cache, WorkCounter())
        self._priority = None if plan.exhaustive else PRIORITIES[plan.priority](self.bench)
        self._sweep = Sweep(
            self._enumerator, self._frame.wrapped, self._effort, workers, plan.exhaustive
        )
        self._refuted: Fit | None = None  # exact on the sample alone
        self._seeds: list[Node] = []
        self.seed(plan.seeds)

    @property
    def spent(self) -> WorkCount:
        return self.bench.meter.spent

    @property
    def work(self) -> int:
        return self.bench.meter.work

    @property
    def ending(self) -> StopReason | None:
        finished, exact = self._sweep.cursor.is_finished, self._course.exact
        if exact and (finished or self.work >= exact[1]):
            return "exact"
        return "exhausted" if finished else None

    @property
    def exhaustive_size(self) -> int:
        cursor = self._sweep.cursor
        return (cursor.is_finished and self._plan.max_size) or cursor.size

    @property
    def best(self) -> Node | None:
        return self.bench.archive.best and self._frame.shown(self.bench.archive.best.tree())

    def outcome(self, most: int | None = None) -> Outcome:
        archive, sentence = self.bench.archive, self._frame.sentence
        best = archive.best
        return Outcome(
            [sentence(fit.tree()) for fit in archive.ranked()[:most]],
            [sentence(fit.tree()) for fit in archive.front()],
            best is not None and self._is_exact(best) and is_convincing(self._observations, best),
            self._likelihood,
        )

    def seed(self, trees: Sequence[Node]) -> None:
        """Have the next step fit these sentences."""
        self._seeds += map(self._frame.entered, trees)

    @property
    def has_seeds(self) -> bool:
        return bool(self._seeds)

    def forecast(self) -> Forecast:
        """Of fitting every sentence."""
        largest = self._plan.max_size or MOST_NODES
        items = items_of(self._enumerator(), self._frame.wrapped)
        return forecast(items, self._effort, self.bench.rows, largest)

    def states(self) -> list[SearchState | None]:
        priority, bench = self._priority, self.bench
        if self._seeds or not (priority is None or isinstance(priority, Expeditions)):
            return [None]
        archive, campaign = bench.archive.ranked(), priority.campaign if priority else None
        course, cursor = self._course, self._sweep.cursor
        return [SearchState(course, self.spent, bench.data.weights, archive, cursor, campaign)]

    def restore(self, states: list[SearchState | None]) -> None:
        if not states or (state := states[0]) is None:
            return
        self._course, self._seeds, self.bench.meter = state.course, [], WorkCounter(*state.spent)
        self._sample = self._rows_of_stage()
        self._use(self._likelihood.rough_rows(self._sample)._replace(weights=state.weights))
        for fit in state.archive:
            self.bench.archive.offer(fit)
        self._sweep.skip_to(state.cursor)
        campaign = state.campaign
        self._priority = Expeditions(self.bench, self._workers, campaign) if campaign else None

    def recall(self) -> None:
        """Take back the jobs that are under way."""
        self._sweep.recall()
        if isinstance(self._priority, Expeditions):
            self._priority.recall()

    def step(self) -> None:
        """One thing at a time, so that waiting for a job changes no bill."""
        course, meter, priority = self._course, self.bench.meter, self._priority
        sweep_is_due = course.sweep_work <= _SHORTEST_FIRST_SHARE * meter.work
        if self._seeds or (priority and not meter.work):
            self._fit_seeds()
        elif meter.work >= course.next_review:
            course.next_review = 1.6 * meter.work
            self._review()
        elif (sweep_is_due and not self._sweep.cursor.is_full) or not (
            priority and priority.step()
        ):
            self._fit_shortest()
            course.sweep_work += meter.close_step()
        meter.close_step()
        if priority:
            self._watch_for_exact_fit()
        if isinstance(priority, Guided) and meter.work >= _CALL_FOR_HELP:
            self._leave_opening(priority)

    def _fit_seeds(self) -> None:
        seeds, self._seeds = self._seeds, []
        if not self._priority:
            self.bench.fit_sentences(seeds, CAREFUL)
        elif self.work:
            self._priority.notice(self.bench.fit_sentences(seeds, STEADY))
        else:
            self._priority.restart(seeds)
            self._fit_shortest()

    def _fit_shortest(self) -> None:
        fits = self._sweep.step(self.bench)
        kept = [fit for fit in fits if self.bench.archive.offer(fit)]
        if self._priority:
            self._priority.notice(kept if isinstance(self._priority, Expeditions) else fits)

    def _leave_opening(self, opening: Guided) -> None:
        if self._course.exact and self._course.exact[1] < 2 * _OPENING:
            return  # it will soon end
        self._workers.prepare()
        if self.work >= _OPENING:
            campaign = Campaign.after(opening, self.bench.verdicts)
            self._priority = Expeditions(self.bench, self._workers, campaign)

    @property
    def _likelihood(self) -> Likelihood:
        return self._plan.likelihoods[self._course.likelihood]

    @property
    def _effort(self) -> Effort:
        """That of the sweep. Where it may end the search, no later step would mend a poor start."""
        if self._plan.exhaustive:  # the grid of starts suits coefficients that set a scale
            return THOROUGH if is_unit_free(self._plan.grammar) else SCATTERED
        return QUICK if self._plan.max_size is None else CAREFUL

    def _enumerator(self) -> Enumerator:
        plan, columns = self._plan, self._observations.columns
        positive = np.flatnonzero(columns.min(axis=1) > 0).tolist()
        largest, room = plan.max_size or MOST_NODES, plan.memory.enumeration
        return Enumerator(plan.grammar, len(columns), largest, room, positive)

    def _rows_of_stage(self) -> Observations:
        return well_spread(self._observations, STAGES[self._course.stage].rows)

    def _table(self, data: Data) -> Table:
        plan, course, wider = self._plan, self._course, data
        if not course.stage:
            wider = self._likelihood.rough_rows(well_spread(self._observations, STAGES[1].rows))
        return Table(
            plan.grammar, plan.max_size, plan.memory, data, wider, course.noisy, self._frame.inside
        )

    def _use(self, data: Data) -> None:
        self.bench.table = self._table(data)
        self.bench.archive = Archive(self.bench.rows, self._plan.kept_per_size)
        self.recall()

    def _watch_for_exact_fit(self) -> None:
        best, exact = self.bench.archive.best, self._course.exact
        if best is None or (exact and exact[0] <= complexity(best.shape)):
            return
        if self._is_exact(best):
            patience = patience_after(self._observations, best, self.bench.archive.front())
            self._course.exact = complexity(best.shape), self.work + patience

    def _is_exact(self, best: Fit) -> bool:
        """On all rows, and with at least one to spare."""
        observations = self._observations
        if best.loss > EXACT_LOSS or best.shape.unknowns >= self.bench.rows:
            return False
        if self._sample is observations and not self._likelihood.follows_fit:
            return True
        if best is not self._refuted and is_exact_on(observations, self._likelihood, best):
            return True
        self._refuted = best
        return False

    @cached_property
    def _gauge(self) -> NoiseGauge:
        return NoiseGauge(self._observations)

    def _review(self) -> None:
        """Change the noise model or take more rows, if the best residual so far calls for it."""
        course, best, options = self._course, self.bench.archive.best, self._plan.likelihoods
        if best is None or course.exact:
            return
        # Until the misfit is down to the noise, the weights matter little, and a restart costs.
        smoothness = self._gauge.smoothness(best.tree())
        noisy = smoothness < STAGES[1].smoothness
        margin = 0.08 if noisy else 0.7
        likelihood = likeliest(options, self._likelihood, self._sample, best.tree(), margin)
        more_rows = self._wants_more_rows(smoothness)
        if likelihood is self._likelihood and not (more_rows or self._has_outgrown_weights(best)):
            return
        course.stage += more_rows
        course.likelihood, course.noisy = options.index(likelihood), noisy
        self._sample = self._rows_of_stage() if more_rows else self._sample
        per_size = 3 if isinstance(self._priority, Expeditions) else None
        kept = [fit.tree() for fit in self.bench.archive.ranked(per_size)]
        self._use(self._rows_near(best))
        if self._priority:
            self._priority.restart(kept)
        else:
            self.bench.fit_sentences(kept, CAREFUL)

    def _wants_more_rows(self, smoothness: float) -> bool:
        if self._sample is self._observations or self._course.stage + 1 == len(STAGES):
            return False
        stage = STAGES[self._course.stage + 1]
        is_due = smoothness < stage.smoothness and self.work >= stage.work
        return is_due and stage.fits_in(self._plan.memory, self.bench.variables)

    def _rows_near(self, best: Fit) -> Data:
        level = evaluate(best.tree(), self._sample.columns)
        follows = self._likelihood.follows_fit and np.isfinite(level).all()
        return self._likelihood.rough_rows(self._sample, level if follows else None)

    def _has_outgrown_weights(self, best: Fit) -> bool:
        if not self._likelihood.follows_fit:
            return False
        changes = np.log(self._rows_near(best).weights / self.bench.data.weights)
        return bool(changes.std() > _OUTGROWN)
