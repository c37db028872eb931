"""Fitting every sentence, shortest first, in batches."""

import itertools
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh32_intdigest

from enumsr.expression.editing import grafted, part_at
from enumsr.expression.tree import Node
from enumsr.fitting.fits import CAREFUL, QUICK, THOROUGH, Fit, expected_passes, fit_trees
from enumsr.fitting.kernels.least_squares import Effort
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.weighted import Data
from enumsr.grammar.enumeration import Enumerator
from enumsr.runtime import work
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers
from enumsr.search.context import FormHole, Problem, SearchContext
from enumsr.search.state import Cursor

# In nanoseconds. A batch is an eighth of all before it, so small budgets are still met closely.
_LEAST_BATCH, _MOST_BESIDE_GUIDANCE, _MOST_BATCH = 1.2e6, 2e7, 4e8
_CHUNK = 4e7  # between two looks at whether a job is still wanted
_STEPS_PER_ITEM = 64
_FIRST_FEW = 50  # items, which are fitted carefully in any case
_log = logging.getLogger("enumsr")

Fitted = tuple[list[float], float, int]  # a `Fit` without its shape


class Item(NamedTuple):
    """A sentence, or a stretch of the enumeration without one."""

    tree: Node | None
    steps: int
    digest: int
    size: int
    is_finished: bool
    is_full: bool

    def price(self, effort: Effort, rows: int) -> float:
        """Return the nanoseconds that deriving and fitting it are expected to take."""
        tree = self.tree
        fitting = work.price_of_fit(tree, expected_passes(tree, effort), rows) if tree else 0
        return work.PHRASE * self.steps + fitting


@dataclass(frozen=True)
class _Fits:
    """A `Job`: fitting a batch of sentences."""

    trees: list[Node]
    effort: Effort
    per_chunk: int
    is_compiled = True

    def __call__(self, problem: Problem, worker: WorkerContext, /) -> list[Fitted]:
        fitted: list[Fitted] = []
        for start in range(0, len(self.trees), self.per_chunk):
            chunk = self.trees[start : start + self.per_chunk]
            fits = fit_trees(chunk, problem.data, self.effort)
            fits = (
                _with_second_start(fits, problem.form_hole, problem.data)
                if problem.form_hole
                else fits
            )
            fitted += [fit[1:] for fit in fits]
            worker.check()
        return fitted


def _with_second_start(fits: list[Fit], hole: FormHole, data: Data) -> list[Fit]:
    """Return the better of each fit and one that starts from its sentence fitted by itself.

    In a hole no coefficient is linear, while by itself a sentence finds its scale at once.
    """
    shapes = [fit.shape for fit in fits]
    bare = fit_trees([part_at(shape, hole.path) for shape in shapes], hole.data, THOROUGH)
    starts = [
        grafted(shape, hole.path, alone.tree()) for shape, alone in zip(shapes, bare, strict=True)
    ]
    return [
        (other if other.loss <= 1.000001 * fit.loss + EXACT_LOSS else fit)._replace(
            passes=fit.passes + alone.passes + other.passes
        )
        for fit, alone, other in zip(fits, bare, fit_trees(starts, data, CAREFUL), strict=True)
    ]


class _Batch(NamedTuple):
    items: list[Item]
    trees: list[Node]
    workers: Workers
    job: PendingJob[list[Fitted]]
    end: Cursor


def _items_of(enumerator: Enumerator, wrap: Callable[[Node], Node]) -> Iterator[Item]:
    """Yield the enumeration in stretches that each end at a sentence, or after a few steps."""
    largest = digest = 0
    while (size := enumerator.next_size) is not None:
        steps, sentence = 0, None
        while not sentence and steps < _STEPS_PER_ITEM and enumerator.next_size == size:
            steps, sentence = steps + 1, enumerator.step()
        largest, following = sentence.size if sentence else largest, enumerator.next_size
        done = following - 1 if following else largest
        digest = xxh32_intdigest(sentence.tree.key if sentence else b"", digest)
        tree = wrap(sentence.tree) if sentence else None
        yield Item(tree, steps, digest, done, not following, enumerator.is_full)


class ShortestFirst:
    """Fits the enumeration in batches, whose make-up and order do not depend on the workers."""

    def __init__(
        self,
        enumerator: Callable[[], Enumerator],
        wrap: Callable[[Node], Node],
        effort: Effort,
        workers: Workers,
        is_alone: bool,
    ) -> None:
        self.cursor = Cursor()
        self.all_items = lambda: _items_of(enumerator(), wrap)
        self._items = self.all_items()
        self._effort, self._is_alone = effort, is_alone
        self._here = Workers(WorkerContext(workers.context.cache))
        # Beside guidance, deriving a batch takes as long as fitting it, so it stays here.
        self._workers = workers if is_alone else self._here
        self._pending: deque[_Batch] = deque()
        self._returned: deque[Item] = deque()

    def skip_to(self, cursor: Cursor) -> None:
        """Derive again what was fitted before, to know its duplicates."""
        self._items, self.cursor = self.all_items(), cursor
        self._returned.clear()
        if not cursor.is_finished:
            last = deque(itertools.islice(self._items, cursor.items), maxlen=1)
            if last and last[0].digest != cursor.digest:  # another release's order
                _log.info("The formulas come in another order now, so all are fitted again.")
                self.skip_to(Cursor())

    def cancel_jobs(self) -> None:
        """Take back the batches that are under way."""
        while self._pending:
            batch = self._pending.pop()
            batch.workers.cancel(batch.job)
            self._returned.extendleft(reversed(batch.items))

    def step(self, context: SearchContext) -> list[Fit]:
        """Send out a batch, or wait for one. Return the finite fits of one that came back."""
        end = self._pending[-1].end if self._pending else self.cursor
        ahead = 3 * self._workers.count if self._workers.count > 1 else 1
        if len(self._pending) < ahead and not end.is_finished:
            self._pending.append(self._batch(end, context))
            if len(self._pending) < ahead:
                return []
        batch = self._pending[0]
        if (fitted := batch.workers.poll(batch.job)) is None:
            return []
        self.cursor, steps = self._pending.popleft().end, sum(item.steps for item in batch.items)
        fits = [Fit(tree, *result) for tree, result in zip(batch.trees, fitted, strict=True)]
        context.counter.phrases += steps
        context.counter.charge(work.PHRASE * steps)
        context.counter.charge_fits(fits, context.rows)
        return [fit for fit in fits if fit.loss < math.inf]

    def _batch(self, start: Cursor, context: SearchContext) -> _Batch:
        """Return the next sentences as one job. Batches grow with the work done so far."""
        most = _MOST_BATCH if self._is_alone else _MOST_BESIDE_GUIDANCE
        target = min(max(start.price / 8, _LEAST_BATCH), most)
        effort = CAREFUL if self._effort is QUICK and start.items < _FIRST_FEW else self._effort
        items: list[Item] = []
        price = 0.0
        while price < target and not (items and items[-1].is_finished):
            items.append(self._returned.popleft() if self._returned else next(self._items))
            price += items[-1].price(effort, context.rows)
        trees = [item.tree for item in items if item.tree]
        job = _Fits(trees, effort, max(int(len(trees) * _CHUNK / price), 1))
        last, count = items[-1], start.items + len(items)
        end = Cursor(
            count, start.price + price, last.digest, last.size, last.is_finished, last.is_full
        )
        workers = self._workers if start.items else self._here  # there is then always a result
        return _Batch(items, trees, workers, workers.submit(job, context.problem), end)
