"""The search for a system: rounds in which the grammar is searched for each hole in turn."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from enumsr.dynamics.improving import Improver
from enumsr.dynamics.prior import body_of, degree_of
from enumsr.dynamics.proposals import polynomials_with_a_shape
from enumsr.dynamics.weak_form import WeakForm
from enumsr.expression.canonical import terms
from enumsr.expression.editing import columns_used
from enumsr.forms.given import as_sentence
from enumsr.runtime.jobs import Workers
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import UNIT, WorkCount, price_of_fit
from enumsr.search.loop import Plan, Search
from enumsr.search.state import SearchState

_FIRST_ALLOWANCE, _GROWTH = 3000, 1.7  # of the work on one hole in a round
_OFFERED, _SEEDS = 90, 6  # formulas that a round hands on, and that it starts from
_FEW_TERMS, _WITH_A_SHAPE = 4, 8
_WORK_OF_TABLE = 300


class SystemSearch:
    """The `Task` that improves some systems in turn, such as those of first and second order.

    If it `may_settle`, it ends when a later round changes nothing and the residual is only noise.
    """

    def __init__(
        self, improvers: Sequence[Improver], plan: Plan, workers: Workers, may_settle: bool
    ) -> None:
        self.improvers, self._plan, self._workers = improvers, plan, workers
        self._may_settle = may_settle
        self._search: Search | None = None
        self._earlier = WorkCount()
        self._round_ends: list[SearchState | None] = []
        self._restored: list[SearchState | None] = []
        self.ending: StopReason | None = None
        self.exhaustive_size = 0
        self._steps = self._schedule()

    @property
    def spent(self) -> WorkCount:
        """The work of all searches and fits so far."""
        fits = [WorkCount(int(i.fitter.work), fits=i.fitter.fits) for i in self.improvers]
        return self._earlier.plus(*fits, self._search.spent if self._search else WorkCount())

    @property
    def leader(self) -> Improver:
        """The improver with the best system."""
        return min(self.improvers, key=lambda improver: improver.best.description_length)

    def states(self) -> list[SearchState | None]:
        """Return the state of each round's search. The fits between them are done again."""
        return self._round_ends + (self._search.states() if self._search else [])

    def restore(self, states: list[SearchState | None]) -> None:
        """Take the states from which the rounds resume."""
        self._restored = states

    def step(self) -> None:
        """Take one step of a search, or try other fillings of one hole."""
        next(self._steps, None)

    def _schedule(self) -> Iterator[None]:
        for improver in self.improvers:
            improver.begin()
        for improver in self.improvers:
            yield from improver.sweeps()
        for round_ in itertools.count():
            before = self.leader.best
            for improver in self.improvers:
                yield from self._round(improver, round_)
            after = self.leader.best
            if after.point.system.key != before.point.system.key:
                continue
            holes = range(len(self.leader.pools))
            is_plain = all(_is_plainly_right(self.leader, hole) for hole in holes)
            if is_plain or (after.is_exact and round_):  # a series can pass for exact
                self.ending = "exact"
                return
            if self._may_settle and round_ and not any(map(self.leader.needs_drift, holes)):
                self.ending = "settled"
                return

    def _round(self, improver: Improver, round_: int) -> Iterator[None]:
        """Search for each hole that may yet gain, and yield after each step."""
        before = improver.best
        for hole in range(len(improver.pools)):
            is_beaten = self.leader.best.is_exact and improver is not self.leader
            if not (is_beaten or _is_plainly_right(improver, hole)):
                yield from self._searched(improver, hole, round_)
                improver.improve(hole)
                yield
        if improver.best is not before:
            yield from improver.sweeps()

    def _searched(self, improver: Improver, hole: int, round_: int) -> Iterator[None]:
        """Search the grammar for one hole, offer what was found, and yield after each step."""
        point, grammar = improver.best.point, improver.grammars[hole]
        time, known = len(point.system.symbols) - 1, point.system.fillings[hole]
        # Time is offered only where the states have left something unexplained.
        has_time = time in columns_used(known) or (round_ % 2 == 1 and improver.needs_drift(hole))
        improver.fitter.work += _WORK_OF_TABLE
        table = WeakForm(improver.without_drift(hole), hole).table(range(time + has_time))
        usable = [
            t for t in (known, *improver.pools[hole]) if has_time or time not in columns_used(t)
        ]
        seeds = [as_sentence(t, table.columns, grammar, self._plan.max_size or 0) for t in usable]
        plan = replace(self._plan, grammar=grammar, seeds=[*filter(None, seeds)][:_SEEDS])
        if round_ % 2 == 0:
            fits = polynomials_with_a_shape(table, grammar, self._plan.max_size or 0)
            prices = [price_of_fit(fit.shape, fit.passes, table.rows) for fit in fits]
            improver.fitter.work += sum(prices) / UNIT
            improver.offer(hole, [fit.tree() for fit in fits[:_WITH_A_SHAPE]])
        search = self._search = Search(table, plan, self._workers)
        turn = len(self._round_ends)
        search.restore(self._restored[turn : turn + 1])
        while not search.ending and search.work < _FIRST_ALLOWANCE * _GROWTH**round_:
            search.step()
            yield
        (last,) = search.states()
        self._round_ends.append(last and last.finished())
        self._earlier, self._search = self._earlier.plus(search.spent), None
        search.recall()
        outcome = search.outcome()
        shortest = sorted(outcome.ranked, key=lambda tree: tree.size)[: _OFFERED * 2 // 3]
        improver.offer(hole, [*outcome.ranked[: _OFFERED // 3], *shortest, *outcome.front])


def _is_plainly_right(improver: Improver, hole: int) -> bool:
    """Return whether a hole holds a short polynomial, and the whole system is exact."""
    system = improver.best.point.system
    degrees = [degree_of(body_of(term)) for term in terms(system.fillings[hole])]
    is_short = len(degrees) <= min(_FEW_TERMS, len(system.symbols))
    return improver.best.is_exact and is_short and None not in degrees
