"""The default priority: reopen the best sentences of each size, and fit what screens best."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import columns_used
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import QUICK, STEADY, Fit, trace
from enumsr.search import edits, shortcuts
from enumsr.search.factors import FactorFinder
from enumsr.search.outer import Outer, loss_of_constant, outer_functions
from enumsr.search.pairs import pairs_of_functions
from enumsr.search.pieces import Library
from enumsr.search.power_sums import sums_of_power_laws
from enumsr.search.probes import own_arguments
from enumsr.search.queue import Queue, Ticket
from enumsr.search.reopening import BREADTHS, Child, Reopener
from enumsr.search.scoring import complexity, quick_score
from enumsr.search.series import series
from enumsr.search.workbench import Workbench

_MOST_TRIES = 4  # of one sentence, from different starting values
_FEW_ROWS = 50  # fits are then cheap, and slow to converge
_MOST_FREED = 10  # exponents in one term


class Lane:
    """The search for the inside of one outer function."""

    def __init__(self, number: int, outer: Outer, bench: Workbench, library: Library) -> None:
        self.number, self.outer, self._bench = number, outer, bench
        self.reopener = Reopener(bench, library, outer.data, self.admit, number)
        self._tried: dict[bytes, tuple[float, int]] = {}
        self._shortest_by_loss: dict[int, int] = {}
        self._best_scores = [math.inf]  # of anything up to each complexity

    def sentence(self, inner: Node) -> Node | None:
        tree = self._bench.membership.admit(self.outer.around(inner))
        return tree if tree is not None and self._bench.has_room(tree) else None

    def admit(self, inner: Node) -> Node | None:
        if self.outer.function is None:
            return self.sentence(inner)
        if self.sentence(inner) is not None:
            return inner
        shifted = add(inner, coefficient(0.0))
        return shifted if self.sentence(shifted) is not None else None

    def is_worth_fitting(self, child: Child) -> bool:
        """A known sentence gets another try only from a start that promises a better fit."""
        loss, tries = self._tried.get(child.tree.key, (math.inf, 0))
        if tries and not (tries < _MOST_TRIES and child.expected_loss < 0.7 * loss):
            return False
        self._tried[child.tree.key] = min(loss, child.expected_loss), tries + 1
        return True

    def is_new(self, fit: Fit) -> bool:
        """Note a fit. One with the loss of a shorter one is that same function in disguise."""
        self._tried[fit.shape.key] = fit.loss, self._tried.get(fit.shape.key, (0, 1))[1]
        if fit.loss == math.inf:
            return False
        fingerprint = round(2e4 * math.log(max(fit.loss, 1e-24)))
        if self._shortest_by_loss.get(fingerprint, math.inf) <= complexity(fit.shape):
            return False
        self._shortest_by_loss[fingerprint] = complexity(fit.shape)
        return True

    def shortfall(self, fit: Fit, score: float) -> float:
        """How far a score is behind the best of those no longer. It then counts among them."""
        scores, own = self._best_scores, complexity(fit.shape)
        scores += scores[-1:] * (own + 1 - len(scores))
        behind = score - scores[own]
        if behind < 0:
            scores[own:] = [min(score, other) for other in scores[own:]]
        return behind


class Guided:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._library = Library(bench.data.columns, bench.membership, bench.meter)

    def restart(self, seeds: Sequence[Node]) -> None:
        bench, columns = self._bench, self._bench.data.columns
        if self._library.columns.shape != columns.shape:
            self._library = Library(columns, bench.membership, bench.meter)
        self._positive = np.flatnonzero(columns.min(axis=1) >= 0).tolist()
        self._magnitudes = np.median(np.abs(columns), axis=1).clip(1e-300).tolist()
        self._factors = FactorFinder(self._library, bench.data, bench.meter)
        self._queue = Queue(loss_of_constant(bench.data))
        self._lanes: list[Lane] = []
        line = add(multiply(coefficient(), variable(0)), coefficient())
        for outer in outer_functions(bench.data, bench.noisy):
            lane = Lane(len(self._lanes), outer, bench, self._library)
            if outer.function is None or lane.admit(line) is not None:
                self._lanes.append(lane)
        self._fit(self._lanes[0], [Child(seed, 0.0) for seed in seeds])
        self._shortcuts = self._seed_from_shortcuts()
        self._shortcut_lead, self._last_work, self._last_was_shortcut = -30, bench.meter.work, False

    def notice(self, fits: Sequence[Fit]) -> None:
        self._enqueue(self._lanes[0], fits)

    def step(self) -> bool:
        meter = self._bench.meter
        if self._last_was_shortcut:
            self._shortcut_lead += meter.work - self._last_work
        else:
            self._shortcut_lead -= (meter.work - self._last_work) * (
                1 if meter.work < 1500 else 0.25
            )
        self._last_work = meter.work
        self._last_was_shortcut = self._shortcut_lead <= 0 and next(self._shortcuts, False)
        if self._last_was_shortcut:
            return True
        ticket = self._queue.pop()
        if ticket is None:
            return next(self._shortcuts, False)
        self._visit(ticket)
        return True

    def _seed_from_shortcuts(self) -> Iterator[bool]:
        """One shortcut a step, the likeliest first."""
        bench, meter, main = self._bench, self._bench.meter, self._lanes[0]
        laws = [shortcuts.power_law_exponents(lane.outer.data, meter) for lane in self._lanes]
        for lane, exponents in zip(self._lanes, laws, strict=True):
            # A constant is where reopening starts, whether or not it is a sentence.
            for fit in bench.try_fits([coefficient()], lane.outer.data, QUICK):
                self._queue.push(fit, self._score(fit), lane.number)
            self._propose(lane, map(shortcuts.power_law, exponents))
            yield True
        sources = [(main, shortcuts.rational_functions(bench.data, meter))]
        for lane, exponents in zip(self._lanes, laws, strict=True):
            sources.append((lane, self._sparse_sums(lane, exponents)))
            sources.append((lane, shortcuts.polynomials(lane.outer.data, meter)))
        sources += [(main, series(bench)), (main, pairs_of_functions(bench.variables))]
        for lane, source in sources:
            if (seeds := next(source, None)) is not None:
                self._propose(lane, seeds)
                sources.append((lane, source))  # its next round comes after the others'
                yield True

    def _sparse_sums(self, lane: Lane, laws: list[np.ndarray]) -> Iterator[list[Node]]:
        _, _, data, in_logs = lane.outer
        bench, monomials = self._bench, self._library.monomials(BREADTHS[0].monomials)
        yield from shortcuts.sparse_sums(
            data, monomials, [] if in_logs else laws, in_logs, bench.meter
        )
        if laws and 1 <= len(self._positive) <= _MOST_FREED:
            yield from sums_of_power_laws(
                shortcuts.power_law(laws[0]), self._positive, monomials, data, bench
            )

    def _score(self, fit: Fit) -> float:
        return quick_score(fit.shape, fit.loss, self._bench.rows)

    def _visit(self, ticket: Ticket) -> None:
        lane, fit = self._lanes[ticket.lane], ticket.fit
        data = lane.outer.data
        if not ticket.visits:
            polished = self._bench.try_fits([fit.tree()], data, STEADY)[0]
            if polished.loss < 0.99 * fit.loss and lane.admit(fit.shape) is fit.shape:
                fit = polished
                self._publish(lane, [fit])
        tree, score = fit.tree(), self._score(fit)
        traced, breadth, freed = trace(tree, data), BREADTHS[ticket.visits], self._positive
        if len(freed) > _MOST_FREED:
            freed = [column for column in columns_used(tree) if column in freed]
        children = list(lane.reopener.children(tree, traced, breadth))
        if lane.outer.function is None:
            children += self._with_rounded(self._factors.extended(tree, traced, freed, breadth))
        rebuilt = self._factors.rebuilt(own_arguments(tree), freed, breadth)
        self._fit(self._lanes[0], self._with_rounded(rebuilt))
        if (
            lane.outer.function is None
            and tree.size <= 5
            and len(self._magnitudes) <= 2 + 3 * ticket.visits
        ):
            children += self._admitted(
                lane, edits.with_variable_exponent(tree, freed, self._magnitudes)
            )
        if not ticket.visits:
            plain = itertools.chain(
                edits.with_part_dropped(tree, traced),
                edits.expanded(tree),
                edits.with_rounded_exponents(tree, self._magnitudes),
                edits.with_free_exponents(tree, freed),
            )
            children += self._admitted(lane, plain)
        self._fit(lane, children, fit)
        if ticket.visits + 1 < len(BREADTHS):
            self._queue.push(fit, score, lane.number, ticket.visits + 1)

    def _with_rounded(self, children: Iterable[Child]) -> list[Child]:
        both = []
        for tree, loss in children:
            rounded = edits.rounded_exponents(tree, self._magnitudes, 0.5, 0.25)
            both += [
                Child(own.tree, loss) for own in self._admitted(self._lanes[0], [tree, rounded])
            ]
        return both

    def _admitted(self, lane: Lane, trees: Iterable[Node]) -> list[Child]:
        trees = list(trees)
        self._bench.meter.charge_trees(trees)
        admitted = [lane.admit(tree) for tree in trees]
        return [Child(tree, math.inf) for tree in admitted if tree is not None]

    def _propose(self, lane: Lane, trees: Iterable[Node]) -> None:
        """Seeds may need rounding before the grammar takes them."""
        trees = list(trees)
        for tree in trees[:]:
            if edits.has_free_exponent(tree):
                trees += edits.with_rounded_exponents(tree, self._magnitudes)
        self._fit(lane, self._admitted(lane, trees))

    def _fit(self, lane: Lane, children: list[Child], parent: Fit | None = None) -> None:
        trees = [child.tree for child in children if lane.is_worth_fitting(child)]
        fits = self._bench.try_fits(
            trees, lane.outer.data, STEADY if self._bench.rows < _FEW_ROWS else QUICK
        )
        if lane.outer.function is None:
            self._publish(lane, fits)
        leaders = self._enqueue(lane, fits, parent)
        if lane.outer.function is not None:
            self._publish(lane, leaders)
        promising = [fit for fit in fits if parent and fit.loss < 0.5 * parent.loss]
        promising = sorted(promising, key=self._score)[:4]
        rounded = [
            tree
            for fit in (*leaders, *promising)
            if edits.has_free_exponent(fit.shape)
            for tree in edits.with_rounded_exponents(fit.tree(), self._magnitudes)
        ]
        if rounded:
            self._fit(lane, self._admitted(lane, rounded))

    def _enqueue(self, lane: Lane, fits: Sequence[Fit], parent: Fit | None = None) -> list[Fit]:
        """Returns the fits that lead their lane: nothing as short scores as well."""
        leaders = []
        to_beat = self._score(parent) if parent else math.inf
        for fit in sorted(fits, key=lambda fit: complexity(fit.shape)):
            score = self._score(fit)
            grew = parent is not None and complexity(fit.shape) > complexity(parent.shape)
            if lane.is_new(fit) and not (grew and score > to_beat):
                self._queue.push(fit, score, lane.number)
                if lane.shortfall(fit, score) < 0:
                    leaders.append(fit)
        return leaders

    def _publish(self, lane: Lane, fits: Sequence[Fit]) -> None:
        """Offer fits to the archive, as formulas for the target itself."""
        if lane.outer.function is None:
            for fit in fits:
                self._bench.archive.offer(fit)
            return
        sentences = [lane.sentence(fit.tree()) for fit in fits]
        main = self._lanes[0]
        children = [
            Child(tree, fit.loss) for tree, fit in zip(sentences, fits, strict=True) if tree
        ]
        self._fit(main, children)
