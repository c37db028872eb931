"""The guided search in one piece: expand the next phrases, and fit their best children."""

import math
from collections.abc import Iterable, Iterator, Sequence

from enumsr.expression.canonical import add
from enumsr.expression.editing import columns_used
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.fits import QUICK, STEADY, Fit, trace
from enumsr.search import tuning
from enumsr.search.context import SearchContext
from enumsr.search.expand import edits
from enumsr.search.expand.arguments import inner_parts
from enumsr.search.expand.completions import CompletionTables
from enumsr.search.expand.factors import FactorFinder
from enumsr.search.expand.screening import Expansion
from enumsr.search.history import NO_FITS, Child, FitLog, History
from enumsr.search.queue import NO_VISITS, Queue, QueueEntry, Visits, semantic_hashes
from enumsr.search.scoring import complexity, quick_score
from enumsr.search.seeds.schedule import rounds_of_seeds
from enumsr.search.transforms import loss_of_constant, transforms_for

_FEW_ROWS = 50  # fits are then cheap, and slow to converge
_PROMISING, _MOST_ROUNDED = 0.5, 4  # of its parent's loss; and so many get rounded exponents
_TARGET = 0  # the index of the transform that leaves the target as it is


class GuidedSearch:
    """Searches one problem, from its seed sources and from what earlier jobs left."""

    def __init__(
        self,
        context: SearchContext,
        tables: CompletionTables,
        seed_share: slice | None = slice(0, None),
        visits: Visits = NO_VISITS,
        least_loss: float = 1.0,
        fitted: FitLog = NO_FITS,
    ) -> None:
        """`seed_share` selects the seed sources. The share that begins at 0 starts the queue."""
        self._context, self.tables = context, tables
        self._factors = FactorFinder(tables, context)
        self._transforms = transforms_for(context.data, context.problem.noisy, context.membership)
        earlier_losses = fitted.as_dict()
        self._histories = [History(k, earlier_losses) for k in range(len(self._transforms))]
        self.queue = Queue(context.rows, loss_of_constant(context.data), visits, least_loss)
        for transform_index, semantic_hash, least, _ in visits.identities():
            self._histories[int(transform_index)].record_if_shortest(semantic_hash, least)
        self._seeds = seed_share and rounds_of_seeds(
            self._transforms, tables, context, seed_share, lambda: self._last_seeds_work
        )
        self._last_seeds_work = 0.0
        self._seed_credit: float = tuning.SEEDS_HEAD_START
        if seed_share and not seed_share.start:  # from a constant, be it a sentence or not
            for transform_index, transform in enumerate(self._transforms):
                self._enqueue(
                    transform_index, context.try_fits([coefficient()], transform.data, QUICK)
                )

    @property
    def has_seeds(self) -> bool:
        return self._seeds is not None

    @property
    def fitted(self) -> FitLog:
        """The sentences that this search has fitted."""
        return FitLog.of(self._histories)

    def take_over(self, entries: Sequence[QueueEntry]) -> None:
        """Queue entries that another job left."""
        for entry in entries:
            history = self._histories[entry.transform]
            history.note(entry.fit)
            history.record_if_shortest(entry.semantic_hash, complexity(entry.fit.shape))
            self.queue.push(entry)

    def add_sentences(self, trees: Sequence[Node]) -> None:
        """Fit and queue sentences, though they may have been tried."""
        self._fit(_TARGET, [Child(tree, 0.0) for tree in trees])

    def add_seeds(self, trees: list[Node]) -> None:
        """Fit and queue those of these formulas that the grammar derives."""
        self._fit(_TARGET, self._checked(_TARGET, trees, 0.0))

    def notice(self, fits: Sequence[Fit]) -> None:
        """Queue sentences that were fitted elsewhere."""
        self._enqueue(_TARGET, fits)

    def step(self) -> bool:
        """Fit a round of seeds, or visit one entry. Return False if nothing is left."""
        if self._seed_credit >= 0 and self.fit_next_seeds():
            return True
        if (entry := self.queue.pop()) is None:
            return self.fit_next_seeds()
        self._visit(entry)
        counter = self._context.counter
        share = 1 if counter.work < tuning.EARLY_WORK else tuning.LATE_SEEDS_SHARE
        self._seed_credit += share * counter.step_work
        return True

    def fit_next_seeds(self) -> bool:
        """Fit one round of one seed source. Return False if none is left."""
        if self._seeds is None or (round_of_seeds := next(self._seeds, None)) is None:
            self._seeds = None
            return False
        transform_index, seeds = round_of_seeds
        # The grammar may take a seed only with intercepts, or with its exponents rounded.
        seeds = [
            self._admit(transform_index, seed) or edits.with_inner_intercepts(seed)
            for seed in seeds
        ]
        self._fit(transform_index, self._checked(transform_index, [*seeds, *self._rounded(seeds)]))
        self._last_seeds_work = self._context.counter.step_work
        self._seed_credit -= self._last_seeds_work
        return True

    def _visit(self, entry: QueueEntry) -> None:
        """Fit the children of an entry, and queue it again for a wider look."""
        context = self._context
        transform_index = entry.transform
        breadth = tuning.BREADTHS[entry.breadth]
        if not entry.breadth:
            entry = entry._replace(fit=self._polished(transform_index, entry.fit))
        tree, transform = entry.fit.tree(), self._transforms[transform_index]
        traced, free = trace(tree, transform.data), self.tables.positive
        if len(free) > tuning.MOST_FREE_EXPONENTS:
            free = [column for column in columns_used(tree) if column in free]
        children = Expansion(tree, traced, transform, context, breadth).children(self.tables)
        if transform_index == _TARGET:
            children += self._also_rounded(self._factors.extended(tree, traced, free, breadth))
        rebuilt = self._factors.rebuilt(inner_parts(tree), free, breadth)
        self._fit(_TARGET, self._also_rounded(rebuilt))
        if not entry.breadth:
            sentence = edits.Sentence(tree, traced, free, self.tables.magnitudes)
            children += self._checked(transform_index, edits.edited(sentence))
        self._fit(transform_index, children, entry.fit)
        if entry.breadth + 1 < len(tuning.BREADTHS):
            self.queue.push(entry._replace(breadth=entry.breadth + 1))

    def _polished(self, transform_index: int, fit: Fit) -> Fit:
        """Return a quick fit carried on to convergence."""
        (better,) = self._context.try_fits(
            [fit.tree()], self._transforms[transform_index].data, STEADY
        )
        if better.loss >= 0.99 * fit.loss:
            return fit
        self._publish(transform_index, [better])
        return better

    def _fit(self, transform_index: int, children: list[Child], parent: Fit | None = None) -> None:
        """Fit and queue children. Good ones with free exponents are tried with round ones too."""
        context, history = self._context, self._histories[transform_index]
        trees = [child.tree for child in children if history.claim_fit(child)]
        effort = STEADY if context.rows < _FEW_ROWS else QUICK
        fits = context.try_fits(trees, self._transforms[transform_index].data, effort)
        leaders = self._enqueue(transform_index, fits, parent)
        self._publish(transform_index, fits if transform_index == _TARGET else leaders)
        promising = [fit for fit in fits if parent and fit.loss < _PROMISING * parent.loss]
        best = *leaders, *sorted(promising, key=self._score)[:_MOST_ROUNDED]
        # This ends, since each round of rounding gives new sentences with fewer coefficients.
        if rounded := self._rounded(
            fit.tree() for fit in best if edits.has_free_exponent(fit.shape)
        ):
            self._fit(transform_index, self._checked(transform_index, rounded))

    def _enqueue(
        self, transform_index: int, fits: Sequence[Fit], parent: Fit | None = None
    ) -> list[Fit]:
        """Queue the fits that are new functions, unless they are longer and worse than `parent`.

        Return those that lead: nothing as short scores as well.
        """
        history, leaders = self._histories[transform_index], []
        longest, to_beat = (
            (complexity(parent.shape), self._score(parent)) if parent else (0, math.inf)
        )
        for fit in fits:
            history.note(fit)
        worthy = [
            fit
            for fit in sorted(fits, key=lambda fit: complexity(fit.shape))
            if fit.loss < math.inf
            and (complexity(fit.shape) <= longest or self._score(fit) <= to_beat)
        ]
        hashes = semantic_hashes(worthy, self._transforms[transform_index].data)
        for fit, semantic_hash in zip(worthy, hashes, strict=True):
            if history.record_if_shortest(semantic_hash, complexity(fit.shape)):
                self.queue.push(QueueEntry(fit, transform_index, 0, semantic_hash))
                if history.takes_lead(fit, self._score(fit)):
                    leaders.append(fit)
        return leaders

    def _publish(self, transform_index: int, fits: Sequence[Fit]) -> None:
        """Offer fits to the archive. Those of a transformed target are first fitted as a whole."""
        if transform_index == _TARGET:
            for fit in fits:
                self._context.archive.offer(fit)
            return
        around = self._transforms[transform_index].around
        wholes = [Child(around(fit.tree()), fit.loss) for fit in fits if fit.shape.args]
        self._fit(_TARGET, [whole for whole in wholes if self._context.has_room(whole.tree)])

    def _score(self, fit: Fit) -> float:
        return quick_score(fit, self._context.rows)

    # Seeds and edits do not come from the grammar, so it has to check them.

    def _admit(self, transform_index: int, tree: Node) -> Node | None:
        """Return the tree, with a zero intercept if need be, if it makes a sentence."""
        for inner in _with_and_without_intercept(tree):
            whole = self._transforms[transform_index].around(inner)
            if self._context.membership.derives(whole):
                return inner if self._context.has_room(whole) else None
        return None

    def _checked(
        self, transform_index: int, trees: list[Node], loss: float = math.inf
    ) -> list[Child]:
        self._context.counter.charge_trees(trees)
        return [
            Child(sentence, loss)
            for tree in trees
            if (sentence := self._admit(transform_index, tree))
        ]

    def _rounded(self, trees: Iterable[Node]) -> list[Node]:
        magnitudes = self.tables.magnitudes
        return [rounded for tree in trees for rounded in edits.roundings(tree, magnitudes)]

    def _also_rounded(self, children: Iterable[Child]) -> list[Child]:
        both = []
        for tree, loss in children:
            rounded = edits.rounded_exponents(tree, self.tables.magnitudes, 0.5, 0.25)
            both += self._checked(_TARGET, [tree, rounded], loss)
        return both


def _with_and_without_intercept(tree: Node) -> Iterator[Node]:
    yield tree
    yield add(tree, coefficient(0.0))
