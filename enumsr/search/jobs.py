"""The default priority: a guided search that opens in one piece, and goes on in jobs.

A job takes the queue entries whose turn it is, visits them and their children for a fixed amount
of work, and returns what it found and what it would have visited next. Several are under way at
once, and are merged in the order in which they were sent, so the workers change nothing.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from enumsr.expression.editing import of_scaled_variables
from enumsr.expression.tree import Node
from enumsr.fitting.fits import STEADY, Fit
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers
from enumsr.runtime.work import WorkCount, WorkCounter
from enumsr.search import tuning
from enumsr.search.archive import Archive
from enumsr.search.context import Problem, SearchContext
from enumsr.search.expand.completions import CompletionTables
from enumsr.search.guided import GuidedSearch
from enumsr.search.history import FitLog
from enumsr.search.priority import Priority
from enumsr.search.queue import NO_VISITS, Queue, QueueEntry, Visits, semantic_hashes
from enumsr.search.seeds.precise import precise_seeds
from enumsr.search.seeds.symmetries import MOST_VARIABLES, Reduction, reductions_of
from enumsr.search.state import JobSpec, SharedState
from enumsr.search.stopping import ROUNDING_LOSS
from enumsr.search.transforms import loss_of_constant

_HELPERS_START = 800  # work, so that they are ready when the opening ends
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 4, 256  # jobs
_SEED_SHARES = 6  # after a restart, each of this many jobs runs some of the seed sources
_REMEMBERED_VISITS, _REMEMBERED_FITS = 3000, 20_000
_WAITING_PER_HEAP = 6
_MORE_ENTRIES_BACK = 40  # that a job returns, beyond as many as it took
_AFTER_EXACT = 800  # work on the parts that an exact fit may do without
_LEAST_VISITING_WORK = 800  # that a job spends on its entries, whatever its seeds took
_SYMMETRY_EVERY = 3  # jobs
_REDUCED_WORK = (1, 3)  # allowances for the search under one symmetry, the first and second time
_REDUCED_RESULTS, _REDUCED_PRECISE_ROUNDS = 8, 2


class GuidedPriority(Priority):
    """Runs the opening itself, and then sends out jobs."""

    def __init__(self, context: SearchContext, workers: Workers) -> None:
        super().__init__(context, workers)
        self._opening: GuidedSearch | None = None
        self._shared: SharedState | None = None  # once the opening is over
        self._pending: deque[PendingJob[_Report]] = deque()
        # These outlast a restart, and end with the opening.
        self._precise = precise_seeds(context) if context.problem.seeks_relations else iter(())
        self._precise_work = 0.0

    def restart(self, seeds: Sequence[Node]) -> None:
        if self._shared:
            self._shared = SharedState([], [], NO_VISITS)
            self.add_seeds(seeds)
        else:
            tables = CompletionTables(self.context, follows_other_jobs=bool(self._opening))
            self._opening = GuidedSearch(self.context, tables)
            self._opening.add_sentences(seeds)

    def add_seeds(self, seeds: Sequence[Node]) -> None:
        self.notice(fits := self.context.fit_sentences(seeds, STEADY), fits)

    def notice(self, fits: Sequence[Fit], archived: Sequence[Fit]) -> None:
        if self._shared:
            hashes = zip(archived, semantic_hashes(archived, self.context.data), strict=True)
            self._shared.waiting += [QueueEntry(fit, 0, 0, hashed) for fit, hashed in hashes]
        elif self._opening:
            self._opening.notice(fits)

    def step(self, ends_soon: bool) -> bool:
        work = self.context.counter.work
        if self._opening and work >= _HELPERS_START and not ends_soon:
            self.workers.prepare()
            if work >= tuning.OPENING_WORK:
                self.restore(_state_after(self._opening))
        if self._shared:
            return self._step_jobs(self._shared)
        if self._opening is None:
            return False
        owed = min(work / 2, tuning.EARLY_PRECISE_WORK + tuning.LATE_PRECISE_SHARE * work)
        is_due = self._precise_work <= tuning.PRECISE_HEAD_START + owed
        # What an exact fit still needs is to lose its spare parts, which the visits try.
        is_due &= self._opening.queue.least_loss > ROUNDING_LOSS
        if is_due and (seeds := next(self._precise, None)) is not None:
            self._opening.add_seeds(seeds)
            self._precise_work += self.context.counter.step_work
            return True
        return self._opening.step()

    def cancel_jobs(self) -> None:
        while self._pending:
            self.workers.cancel(self._pending.pop())

    @property
    def can_be_saved(self) -> bool:
        return self._shared is not None

    @property
    def shared_state(self) -> SharedState | None:
        return self._shared

    def restore(self, state: SharedState | None) -> None:
        self._opening, self._shared = None, state

    def _step_jobs(self, shared: SharedState) -> bool:
        """Send the jobs that are due, and merge the oldest if it is back."""
        context = self.context
        _plan_jobs(shared, context)
        for spec in shared.under_way[len(self._pending) :]:
            work_when_sent = context.counter.work + len(self._pending) * spec.allowance
            if self._pending and work_when_sent > self.workers.horizon:
                break
            visits, fitted = _latest_visits(shared, spec.visits), _latest_fits(shared, spec.fits)
            job = SearchJob(spec, visits, fitted, context.archive.per_size)
            self._pending.append(self.workers.submit(job, context.problem))
        if not self._pending:
            return False
        if report := self.workers.poll(self._pending[0]):
            del self._pending[0], shared.under_way[0]
            _merge(report, shared, context)
        return True


def _state_after(opening: GuidedSearch) -> SharedState:
    queue, shares_done = opening.queue, 0 if opening.has_seeds else _SEED_SHARES
    waiting = queue.waiting(_WAITING_PER_HEAP)
    return SharedState(
        waiting, [], queue.visits, 0, queue.least_loss, shares_done, fitted=opening.fitted
    )


def _latest_visits(shared: SharedState, count: int) -> Visits:
    """Return the last visits of the first `count`."""
    return shared.visits.take(_window(count - shared.forgotten, _REMEMBERED_VISITS))


def _latest_fits(shared: SharedState, count: int) -> FitLog:
    """Return the last fits of the first `count`."""
    return shared.fitted.take(_window(count - shared.forgotten_fits, _REMEMBERED_FITS))


def _window(end: int, length: int) -> slice:
    return slice(max(end - length, 0), end)


def _plan_jobs(shared: SharedState, context: SearchContext) -> None:
    """Add jobs until those under way make a quarter of the work so far, which bounds their lag."""
    work, rows = context.counter.work, context.rows
    least = tuning.LEAST_JOB_WORK * max(rows / 64, 1) ** 0.2
    allowance = int(min(max(least, work / 1000), tuning.MOST_JOB_WORK))
    at_once = min(max(work // (4 * allowance), _FEWEST_AT_ONCE), _MOST_AT_ONCE)
    if len(shared.under_way) > at_once - at_once // 4:
        return
    visits = shared.forgotten + shared.visits.size
    queue = _queue_of_waiting(shared, _latest_visits(shared, visits), context)
    while len(shared.under_way) < at_once:
        entries, expected_work = [], 0.0
        while expected_work < allowance and (entry := queue.pop()):
            entries.append(entry)
            expected_work += tuning.BREADTHS[entry.breadth].price * (100 + 0.6 * rows)
        share = shared.seed_shares_sent if shared.seed_shares_sent < _SEED_SHARES else None
        if not entries and share is None:
            break
        shared.under_way.append(
            JobSpec(
                entries=entries,
                allowance=allowance,
                visits=visits,
                least_loss=shared.least_loss,
                bars=dict(context.archive.bars),
                seed_share=share,
                guide=_symmetry_source(shared.jobs_sent, context),
                reductions=dict(shared.reductions),
                fits=shared.forgotten_fits + shared.fitted.size,
            )
        )
        shared.seed_shares_sent += share is not None
        shared.jobs_sent += 1
    shared.waiting = queue.waiting(_WAITING_PER_HEAP)


def _queue_of_waiting(shared: SharedState, visits: Visits, context: SearchContext) -> Queue:
    """Return a queue of the waiting entries, less those that were served or that two jobs found."""
    taken = [entry for spec in shared.under_way for entry in spec.entries]
    known = {*visits.identities(), *Visits.of(taken, context.rows).identities()}
    queue = Queue(context.rows, loss_of_constant(context.data), visits, shared.least_loss)
    identities = Visits.of(shared.waiting, context.rows).identities()
    for identity, entry in zip(identities, shared.waiting, strict=True):
        if identity not in known:
            known.add(identity)
            queue.push(entry)
    return queue


def _symmetry_source(jobs_sent: int, context: SearchContext) -> Node | None:
    """Return the fit in which the next job looks for symmetries, if it is to.

    The best fit and the best short one take turns: a long one may have lost a symmetry.
    """
    turn, rest = divmod(jobs_sent, _SYMMETRY_EVERY)
    if rest or not 1 < context.variables <= MOST_VARIABLES:
        return None
    fits = context.archive.ranked(1)
    longest = fits[0].shape.size * (1, 0.6)[turn % 2] if fits else 0
    return next((fit.tree() for fit in fits if fit.shape.size <= longest), None)


class _Report(NamedTuple):
    fits: list[Fit]
    entries: list[QueueEntry]
    visits: Visits
    fitted: FitLog
    spent: WorkCount
    reduction: str | None


def _merge(report: _Report, shared: SharedState, context: SearchContext) -> None:
    """Take in what a job found, and forget the visits and fits that no job needs any more."""
    for fit in report.fits:
        context.archive.offer(fit)
        shared.least_loss = min(shared.least_loss, fit.loss)
    shared.waiting += report.entries
    if name := report.reduction:
        shared.reductions[name] = shared.reductions.get(name, 0) + 1
    visits, fitted = shared.visits.plus(report.visits), shared.fitted.plus(report.fitted)
    oldest = shared.under_way[0] if shared.under_way else None
    end = oldest.visits - shared.forgotten if oldest else visits.size
    obsolete = _window(end, _REMEMBERED_VISITS).start
    shared.visits, shared.forgotten = (
        visits.take(slice(obsolete, None)),
        shared.forgotten + obsolete,
    )
    end = oldest.fits - shared.forgotten_fits if oldest else fitted.size
    obsolete = _window(end, _REMEMBERED_FITS).start
    shared.fitted = fitted.take(slice(obsolete, None))
    shared.forgotten_fits += obsolete
    # Even an idle job counts, so that a count of work names one point of the search.
    context.counter.charge_job(report.spent._replace(work=report.spent.work + 1))


@dataclass(frozen=True)
class SearchJob:
    """A `Job`: a stretch of the guided search."""

    spec: JobSpec
    visits: Visits
    fitted: FitLog
    kept_per_size: int
    is_compiled = False

    def __call__(self, problem: Problem, worker: WorkerContext, /) -> _Report:
        spec, counter = self.spec, WorkCounter(on_charge=worker.check)
        archive = Archive(
            len(problem.data.target), self.kept_per_size, spec.bars, problem.constraints
        )
        context = SearchContext(problem, archive, worker.cache, counter)
        share = None if spec.seed_share is None else slice(spec.seed_share, None, _SEED_SHARES)
        tables = CompletionTables(context, follows_other_jobs=True)
        search = GuidedSearch(context, tables, share, self.visits, spec.least_loss, self.fitted)
        search.take_over(spec.entries)
        reduction, allowance = self._least_searched_reduction(problem)
        if reduction:
            search.add_seeds(_search_reduced(reduction, allowance, context))
        while counter.work < 2 * spec.allowance and search.fit_next_seeds():
            counter.close_step()
        _run(search, context, max(spec.allowance, counter.work + _LEAST_VISITING_WORK))
        visits = search.queue.visits.take(slice(self.visits.size, None))
        following = [search.queue.pop() for _ in range(len(spec.entries) + _MORE_ENTRIES_BACK)]
        name = reduction.name if reduction else None
        entries = [*filter(None, following)]
        return _Report(archive.ranked(), entries, visits, search.fitted, counter.spent, name)

    def _least_searched_reduction(self, problem: Problem) -> tuple[Reduction | None, int]:
        """Return a way to fewer variables that is still to be searched, and the work for that."""
        guide, tries = self.spec.guide, self.spec.reductions
        reductions = reductions_of(guide, problem.more_rows) if guide else []
        best = min(reductions, key=lambda reduction: tries.get(reduction.name, 0), default=None)
        allowances = _REDUCED_WORK[tries.get(best.name, 0) :] if best else ()
        return (best, allowances[0] * self.spec.allowance) if allowances else (None, 0)


def _search_reduced(reduction: Reduction, allowance: int, outer: SearchContext) -> list[Node]:
    """Search afresh in a reduction's groups, and return the best formulas in the variables."""
    data, more = reduction.rows(outer.data), reduction.rows(outer.problem.more_rows)
    if data is None or more is None:
        return []
    units = np.abs(data.columns).mean(axis=1).clip(1e-300)
    data, more = (rows._replace(columns=rows.columns / units[:, None]) for rows in (data, more))
    problem = replace(outer.problem, data=data, more_rows=more, units=None)
    context = SearchContext(problem, Archive(outer.rows, 2), outer.cache, outer.counter)
    search = GuidedSearch(context, CompletionTables(context, follows_other_jobs=False))
    until = context.counter.work + allowance
    first_rounds = itertools.islice(precise_seeds(context), _REDUCED_PRECISE_ROUNDS)
    for seeds in first_rounds if problem.seeks_relations else ():
        search.add_seeds(seeds)
    _run(search, context, until)
    best = context.archive.ranked()[:_REDUCED_RESULTS]
    trees = [of_scaled_variables(fit.tree(), 1 / units) for fit in best]
    return [spelling for tree in trees for spelling in reduction.restored(tree)]


def _run(search: GuidedSearch, context: SearchContext, until: int) -> None:
    """Step until this work, or for a little longer after each new exact fit."""
    best, counter = None, context.counter
    while counter.work < until and search.step():
        counter.close_step()
        if (
            context.archive.best is not best
            and (best := context.archive.best)
            and best.loss <= EXACT_LOSS
        ):
            until = min(counter.work, until) + _AFTER_EXACT
