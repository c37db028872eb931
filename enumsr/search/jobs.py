"""Guided search in coarse jobs, once it has outlasted its opening.

An expedition borrows the sentences whose turn it is, visits them and their children for a fixed
amount of work, and brings back what it found and what it would have visited next. Several are under
way at once, and are merged in the order in which they left, so the workers change nothing.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from enumsr.expression.editing import of_scaled_variables
from enumsr.expression.tree import Node
from enumsr.fitting.fits import STEADY, Fit
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.runtime.jobs import PendingJob, WorkerContext, Workers
from enumsr.runtime.work import WorkCount, WorkCounter
from enumsr.search.archive import Archive
from enumsr.search.context import SearchContext, Table
from enumsr.search.guided import Guided
from enumsr.search.queue import NO_VISITS, Queue, Ticket, identities, visits_to
from enumsr.search.seeds.symmetries import MOST_VARIABLES, Reduction, reductions_of
from enumsr.search.transforms import loss_of_constant
from enumsr.search.tuning import BREADTHS

_LEAST_ALLOWANCE, _MOST_ALLOWANCE = 2500, 40_000
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 4, 256
_SHORTCUT_SHARES = 6  # after a restart, each of this many expeditions runs some of the shortcuts
_REMEMBERED_VISITS = 3000
_WAITING_PER_KIND = 6
_BROUGHT_BACK = 40  # sentences, beyond as many as were lent
_AFTER_EXACT = 800  # work on the parts that an exact fit may do without
_GUIDE_EVERY = 3  # expeditions, one of which looks for symmetries
_TOLERANCES = (1.5, 0.3, 5.0)
_DETOURS = (1, 3)  # allowances for one reduction, the first and the second time
_RESTORED = 8


class Errand(Struct):
    tickets: list[Ticket]
    allowance: int
    visits: int  # how many there had been, of which it knows the latest
    verdicts: int  # how many it knows
    least_loss: float
    bars: dict[int, float]  # the archive's
    shortcuts: int | None  # which share of them
    guide: Node | None  # a fit in which to look for symmetries
    reductions: dict[str, int]  # how often each was searched


class _Findings(NamedTuple):
    fits: list[Fit]
    tickets: list[Ticket]
    visits: np.ndarray
    verdicts: dict[int, bool]
    spent: WorkCount
    reduction: str | None


@dataclass(frozen=True)
class _Expedition:
    """A `Job`."""

    errand: Errand
    known_visits: np.ndarray
    known_verdicts: dict[int, bool]
    kept_per_size: int
    is_compiled = False

    def __call__(self, table: Table, context: WorkerContext) -> _Findings:
        errand, meter = self.errand, WorkCounter(on_charge=context.check)
        archive = Archive(len(table.data.target), self.kept_per_size, errand.bars)
        bench = SearchContext(table, archive, context.cache, meter, dict(self.known_verdicts))
        guided = Guided(bench, is_seasoned=True)
        share = (
            None if errand.shortcuts is None else slice(errand.shortcuts, None, _SHORTCUT_SHARES)
        )
        guided.go_on(errand.tickets, self.known_visits, errand.least_loss, share)
        reduction, allowance = self._reduction(table)
        if reduction:
            guided.adopt(_detour(reduction, allowance, bench))
        while guided.has_shortcuts and meter.work < 2 * errand.allowance and guided.step():
            meter.close_step()
        _explore(guided, archive, meter, max(errand.allowance, meter.work + _AFTER_EXACT))
        visits = guided.queue.visits[:, self.known_visits.shape[1] :]
        following = [guided.queue.pop() for _ in range(len(errand.tickets) + _BROUGHT_BACK)]
        tickets, name = [*filter(None, following)], reduction.name if reduction else None
        verdicts = dict(islice(bench.verdicts.items(), len(self.known_verdicts), None))
        return _Findings(archive.ranked(), tickets, visits, verdicts, meter.spent, name)

    def _reduction(self, table: Table) -> tuple[Reduction | None, int]:
        """The one that was searched least, and the work that it gets."""
        guide, tries = self.errand.guide, self.errand.reductions
        found = reductions_of(guide, table.wider, _TOLERANCES) if guide else []
        best = min(found, key=lambda own: tries.get(own.name, 0), default=None)
        allowances = _DETOURS[tries.get(best.name, 0) :] if best else ()
        return (best, allowances[0] * self.errand.allowance) if allowances else (None, 0)


def _detour(reduction: Reduction, allowance: int, bench: SearchContext) -> list[Node]:
    """Search afresh in the reduction's groups. Returns the best formulas, in the variables."""
    if (data := reduction.table(bench.data)) is None:
        return []
    units = np.abs(data.columns).mean(axis=1).clip(1e-300)
    table = replace(bench.table, data=data._replace(columns=data.columns / units[:, None]))
    archive, meter = Archive(bench.rows, 2), bench.meter
    guided = Guided(SearchContext(table, archive, bench.cache, meter, bench.verdicts))
    guided.restart([])
    _explore(guided, archive, meter, meter.work + allowance)
    best = [of_scaled_variables(fit.tree(), 1 / units) for fit in archive.ranked()[:_RESTORED]]
    return [spelling for tree in best for spelling in reduction.restored(tree)]


def _explore(guided: Guided, archive: Archive, meter: WorkCounter, until: int) -> None:
    best = None
    while meter.work < until and guided.step():
        meter.close_step()
        if archive.best is not best and (best := archive.best) and best.loss <= EXACT_LOSS:
            until = min(meter.work, until) + _AFTER_EXACT


class Campaign(Struct):
    """All that expeditions share. A checkpoint holds it."""

    waiting: list[Ticket]
    under_way: list[Errand]
    visits: np.ndarray  # the latest, a column each
    forgotten: int  # how many there were before those
    least_loss: float
    verdicts: dict[int, bool]
    shortcuts_sent: int
    sent: int = 0  # expeditions
    reductions: dict[str, int] = {}

    @classmethod
    def after(cls, opening: Guided, verdicts: dict[int, bool]) -> "Campaign":
        queue, sent = opening.queue, 0 if opening.has_shortcuts else _SHORTCUT_SHARES
        return cls(
            queue.waiting(_WAITING_PER_KIND), [], queue.visits, 0, queue.least_loss, verdicts, sent
        )


class Expeditions:
    """A `Priority`."""

    def __init__(self, bench: SearchContext, workers: Workers, campaign: Campaign) -> None:
        self._bench, self._workers, self.campaign = bench, workers, campaign
        self._orders: deque[PendingJob[_Findings]] = deque()

    def restart(self, seeds: Sequence[Node]) -> None:
        self.campaign = Campaign([], [], NO_VISITS, 0, 1.0, self.campaign.verdicts, 0)
        self.notice(self._bench.fit_sentences(seeds, STEADY))

    def recall(self) -> None:
        while self._orders:
            self._workers.cancel(self._orders.pop())

    def notice(self, fits: Sequence[Fit]) -> None:
        self.campaign.waiting += [Ticket(fit, 0, 0) for fit in fits]

    def step(self) -> bool:
        campaign, bench = self.campaign, self._bench
        self._plan_errands()
        for errand in campaign.under_way[len(self._orders) :]:
            if (
                self._orders
                and bench.meter.work + len(self._orders) * errand.allowance > self._workers.horizon
            ):
                break
            verdicts = dict(islice(campaign.verdicts.items(), errand.verdicts))
            job = _Expedition(errand, self._latest(errand.visits), verdicts, bench.archive.per_size)
            self._orders.append(self._workers.submit(job, bench.table))
        if not self._orders:
            return False
        if findings := self._workers.poll(self._orders[0]):
            del self._orders[0], campaign.under_way[0]
            self._merge(findings)
        return True

    def _latest(self, count: int) -> np.ndarray:
        end = count - self.campaign.forgotten
        return self.campaign.visits[:, max(end - _REMEMBERED_VISITS, 0) : end]

    def _merge(self, findings: _Findings) -> None:
        campaign = self.campaign
        for fit in findings.fits:
            self._bench.archive.offer(fit)
            campaign.least_loss = min(campaign.least_loss, fit.loss)
        campaign.waiting += findings.tickets
        for case, verdict in findings.verdicts.items():
            campaign.verdicts.setdefault(case, verdict)
        if name := findings.reduction:
            campaign.reductions[name] = campaign.reductions.get(name, 0) + 1
        visits = np.hstack([campaign.visits, findings.visits])
        known = [errand.visits - campaign.forgotten for errand in campaign.under_way]
        spare = max(min([*known, visits.shape[1]]) - _REMEMBERED_VISITS, 0)
        campaign.visits, campaign.forgotten = visits[:, spare:], campaign.forgotten + spare
        self._bench.meter.charge_job(findings.spent._replace(work=findings.spent.work + 1))

    def _plan_errands(self) -> None:
        """Those under way add up to a quarter of the work so far, which bounds the lag."""
        campaign, bench = self.campaign, self._bench
        least = _LEAST_ALLOWANCE * max(bench.rows / 64, 1) ** 0.2
        allowance = int(min(max(least, bench.meter.work / 1000), _MOST_ALLOWANCE))
        at_once = min(max(bench.meter.work // (4 * allowance), _FEWEST_AT_ONCE), _MOST_AT_ONCE)
        if len(campaign.under_way) > at_once - at_once // 4:
            return
        total = campaign.forgotten + campaign.visits.shape[1]
        queue = self._queue(self._latest(total))
        while len(campaign.under_way) < at_once:
            tickets, price = [], 0.0
            while price * (100 + 0.6 * bench.rows) < allowance and (ticket := queue.pop()):
                tickets.append(ticket)
                price += BREADTHS[ticket.visits].price
            share = campaign.shortcuts_sent if campaign.shortcuts_sent < _SHORTCUT_SHARES else None
            if not tickets and share is None:
                break
            campaign.shortcuts_sent += share is not None
            errand = Errand(
                tickets=tickets,
                allowance=allowance,
                visits=total,
                verdicts=len(campaign.verdicts),
                least_loss=campaign.least_loss,
                bars=dict(bench.archive.bars),
                shortcuts=share,
                guide=self._guide(),
                reductions=dict(campaign.reductions),
            )
            campaign.under_way.append(errand)
            campaign.sent += 1
        campaign.waiting = queue.waiting(_WAITING_PER_KIND)

    def _guide(self) -> Node | None:
        """The best fit and the best short one in turn: a long one may have lost a symmetry."""
        turn, rest = divmod(self.campaign.sent, _GUIDE_EVERY)
        if rest or not 1 < self._bench.variables <= MOST_VARIABLES:
            return None
        fits = self._bench.archive.ranked(1)
        longest = fits[0].shape.size * (1, 0.6)[turn % 2] if fits else 0
        return next((fit.tree() for fit in fits if fit.shape.size <= longest), None)

    def _queue(self, visits: np.ndarray) -> Queue:
        """Of those that wait, less what two expeditions have both found."""
        campaign, bench = self.campaign, self._bench
        lent = [ticket for errand in campaign.under_way for ticket in errand.tickets]
        known = {*identities(visits), *identities(visits_to(lent, bench.rows))}
        queue = Queue(bench.rows, loss_of_constant(bench.data), visits, campaign.least_loss)
        own = identities(visits_to(campaign.waiting, bench.rows))
        for identity, ticket in zip(own, campaign.waiting, strict=True):
            if identity not in known:
                known.add(identity)
                queue.push(ticket)
        return queue
