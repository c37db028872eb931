"""The default priority: reopen the best sentences of each size, and fit what screens best."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import columns_used
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import QUICK, STEADY, Fit, Trace, trace
from enumsr.search.context import SearchContext
from enumsr.search.expand import edits
from enumsr.search.expand.completions import Library
from enumsr.search.expand.factors import FactorFinder
from enumsr.search.expand.phrases import own_arguments
from enumsr.search.expand.screening import Reopening
from enumsr.search.lanes import Child, Lane
from enumsr.search.queue import NO_VISITS, Queue, Ticket, identities
from enumsr.search.scoring import complexity, quick_score
from enumsr.search.seeds.schedule import rounds_of_seeds
from enumsr.search.transforms import loss_of_constant, outer_functions
from enumsr.search.tuning import BREADTHS, MOST_FREE_EXPONENTS

_FEW_ROWS = 50  # fits are then cheap, and slow to converge
_HEAD_START = 30  # work for the shortcuts, before the first visit
_EARLY = 1500  # until this much work they get as much as the visits, and then a quarter


class Guided:
    def __init__(self, bench: SearchContext, is_seasoned: bool = False) -> None:
        """`is_seasoned`: earlier searches of this table have probably filled the cache."""
        self._bench, self._is_seasoned = bench, is_seasoned
        self._library = Library(bench, is_seasoned)

    def restart(self, seeds: Sequence[Node]) -> None:
        if self._library.columns.shape != self._bench.data.columns.shape:
            self._library = Library(self._bench, self._is_seasoned)
        self.go_on([], NO_VISITS, 1.0, slice(0, None))
        self._shortcut_credit: float = _HEAD_START
        self._fit(self._main, [Child(seed, 0.0) for seed in seeds])

    def go_on(
        self, tickets: list[Ticket], visits: np.ndarray, least_loss: float, shortcuts: slice | None
    ) -> None:
        """From these earlier visits: first these of the shortcuts, and then the tickets."""
        bench = self._bench
        self._factors = FactorFinder(self._library, bench.data, bench.meter)
        self.queue = Queue(bench.rows, loss_of_constant(bench.data), visits, least_loss)
        self._lanes: list[Lane] = []
        line = add(multiply(coefficient(), variable(0)), coefficient())
        for outer in outer_functions(bench.data, bench.table.noisy):
            lane = Lane(len(self._lanes), outer, bench)
            if outer.function is None or lane.admit(line) is not None:
                self._lanes.append(lane)
        self._main = self._lanes[0]
        for number, length, _, fingerprint in identities(visits):
            self._lanes[number].is_shortest(fingerprint, length)
        for ticket in tickets:
            self._lanes[ticket.lane].is_new(ticket.fit)
            self.queue.push(ticket)
        # A constant is where reopening starts, whether or not it is a sentence.
        for lane in self._lanes if shortcuts and not shortcuts.start else ():
            (level,) = bench.try_fits([coefficient()], lane.outer.data, QUICK)
            self.queue.push(Ticket(level, lane.number, 0))
        self._shortcuts = (
            rounds_of_seeds(self._lanes, self._library, bench, shortcuts) if shortcuts else None
        )
        self._shortcut_credit = math.inf

    @property
    def has_shortcuts(self) -> bool:
        return self._shortcuts is not None

    def adopt(self, trees: list[Node]) -> None:
        """Fit those that the grammar takes, though they may have been tried."""
        self._fit(self._main, self._admitted(self._main, trees, 0.0))

    def notice(self, fits: Sequence[Fit]) -> None:
        self._enqueue(self._main, fits)

    def step(self) -> bool:
        if self._shortcut_credit >= 0 and self._take_shortcut():
            return True
        ticket, meter = self.queue.pop(), self._bench.meter
        if ticket is None:
            return self._take_shortcut()
        self._visit(ticket)
        self._shortcut_credit += meter.unbilled_work * (1 if meter.work < _EARLY else 0.25)
        return True

    def _take_shortcut(self) -> bool:
        if self._shortcuts is None or (found := next(self._shortcuts, None)) is None:
            self._shortcuts = None
            return False
        lane, seeds = found
        # The grammar may take a seed only with intercepts, or with its exponents rounded.
        seeds = [lane.admit(seed) or edits.with_inner_intercepts(seed) for seed in seeds]
        self._fit(lane, self._admitted(lane, [*seeds, *self._rounded(seeds)]))
        self._shortcut_credit -= self._bench.meter.unbilled_work
        return True

    def _score(self, fit: Fit) -> float:
        return quick_score(fit.shape, fit.loss, self._bench.rows)

    def _visit(self, ticket: Ticket) -> None:
        lane, breadth = self._lanes[ticket.lane], BREADTHS[ticket.visits]
        fit = ticket.fit if ticket.visits else self._polished(lane, ticket.fit)
        tree = fit.tree()
        traced, free = trace(tree, lane.outer.data), self._library.positive
        if len(free) > MOST_FREE_EXPONENTS:
            free = [column for column in columns_used(tree) if column in free]
        children = Reopening(tree, traced, lane, self._library, self._bench, breadth).children()
        if lane is self._main:
            children += self._also_rounded(self._factors.extended(tree, traced, free, breadth))
        rebuilt = self._factors.rebuilt(own_arguments(tree), free, breadth)
        self._fit(self._main, self._also_rounded(rebuilt))
        children += self._admitted(lane, self._edits(ticket, tree, traced, free))
        self._fit(lane, children, fit)
        if ticket.visits + 1 < len(BREADTHS):
            self.queue.push(Ticket(fit, lane.number, ticket.visits + 1))

    def _polished(self, lane: Lane, fit: Fit) -> Fit:
        (better,) = self._bench.try_fits([fit.tree()], lane.outer.data, STEADY)
        if better.loss >= 0.99 * fit.loss or lane.admit(fit.shape) is not fit.shape:
            return fit
        self._publish(lane, [better])
        return better

    def _edits(self, ticket: Ticket, tree: Node, traced: Trace, free: list[int]) -> list[Node]:
        found: list[Node] = []
        # Pairs of variables are many, and are not screened.
        if not ticket.lane and tree.size <= 5 and self._bench.variables <= 2 + 3 * ticket.visits:
            found += edits.with_variable_exponent(tree, free, self._library.magnitudes)
        if not ticket.visits:
            found += itertools.chain(
                edits.with_part_dropped(tree, traced),
                edits.with_function_dropped(tree),
                edits.expanded(tree),
                self._rounded([tree]),
                edits.with_free_exponents(tree, free),
            )
        return found

    def _rounded(self, trees: Iterable[Node]) -> list[Node]:
        return [
            rounded
            for tree in trees
            if edits.has_free_exponent(tree)
            for rounded in edits.with_rounded_exponents(tree, self._library.magnitudes)
        ]

    def _also_rounded(self, children: Iterable[Child]) -> list[Child]:
        both = []
        for tree, loss in children:
            rounded = edits.rounded_exponents(tree, self._library.magnitudes, 0.5, 0.25)
            both += self._admitted(self._main, [tree, rounded], loss)
        return both

    def _admitted(self, lane: Lane, trees: list[Node], loss: float = math.inf) -> list[Child]:
        self._bench.meter.charge_trees(trees)
        return [Child(tree, loss) for tree in map(lane.admit, trees) if tree is not None]

    def _fit(self, lane: Lane, children: list[Child], parent: Fit | None = None) -> None:
        """Fit and enqueue. Good fits with free exponents are at once tried with round ones."""
        trees = [child.tree for child in children if lane.is_worth_fitting(child)]
        effort = STEADY if self._bench.rows < _FEW_ROWS else QUICK
        fits = self._bench.try_fits(trees, lane.outer.data, effort)
        leaders = self._enqueue(lane, fits, parent)
        self._publish(lane, fits if lane is self._main else leaders)
        promising = [fit for fit in fits if parent and fit.loss < 0.5 * parent.loss]
        best = (*leaders, *sorted(promising, key=self._score)[:4])
        if rounded := self._rounded(f.tree() for f in best if edits.has_free_exponent(f.shape)):
            self._fit(lane, self._admitted(lane, rounded))

    def _enqueue(self, lane: Lane, fits: Sequence[Fit], parent: Fit | None = None) -> list[Fit]:
        """Returns the fits that lead their lane: nothing as short scores as well."""
        leaders = []
        to_beat = self._score(parent) if parent else math.inf
        for fit in sorted(fits, key=lambda fit: complexity(fit.shape)):
            score = self._score(fit)
            grew = parent is not None and complexity(fit.shape) > complexity(parent.shape)
            if lane.is_new(fit) and not (grew and score > to_beat):
                self.queue.push(Ticket(fit, lane.number, 0))
                if lane.takes_lead(fit, score):
                    leaders.append(fit)
        return leaders

    def _publish(self, lane: Lane, fits: Sequence[Fit]) -> None:
        """Offer fits to the archive, as formulas for the target itself."""
        if lane is self._main:
            for fit in fits:
                self._bench.archive.offer(fit)
            return
        sentences = [(lane.sentence(fit.tree()), fit.loss) for fit in fits]
        self._fit(self._main, [Child(tree, loss) for tree, loss in sentences if tree])
