"""Expanding a sentence's phrases: screen their completions, and build the best children."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from enumsr.expression import editing
from enumsr.expression.tree import Node, hole
from enumsr.fitting.fits import Trace
from enumsr.fitting.screening import Screen
from enumsr.grammar.membership import States
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.arguments import arguments_for
from enumsr.search.expand.completions import Completions, CompletionTables
from enumsr.search.expand.phrases import HoleKind, Site, phrases_of
from enumsr.search.history import Child
from enumsr.search.transforms import TargetTransform
from enumsr.search.tuning import NATS_PER_COMPLEXITY, Breadth, Detail

_MOST_EVIDENCE = 64  # rows: however many there are, a simple filling is the better guess at a law
_SHORT = 16  # nodes in a sentence whose every factor is opened at the first visit
_MOST_CELLS = 80_000_000  # of shapes in one visit, which takes about a second
_UNDERIVABLE = -1  # in place of the number of a spelling

Cell = tuple[int, int]  # a phrase, and a group of completions


class Expansion:
    """One visit to the phrases of one fitted sentence."""

    def __init__(
        self,
        tree: Node,
        traced: Trace,
        transform: TargetTransform,
        context: SearchContext,
        breadth: Breadth,
    ) -> None:
        self._tree, self._context, self._breadth = tree, context, breadth
        self._template, data = transform.template, transform.data
        is_wide = breadth.compounds > 0
        phrases = list(phrases_of(Site.root(tree), is_wide or tree.size < _SHORT))
        # Deep inside a sentence only monomials are tried. Those phrases come last.
        shallow = [p for p in phrases if len(p.term.path) < (4 if is_wide else 2)]
        self.phrases = shallow + [p for p in phrases if len(p.term.path) >= (4 if is_wide else 2)]
        self._shallow = len(shallow)
        self._spelled = [list(phrase.spellings(hole(0), 1.0)) for phrase in self.phrases]
        residual = data.weights * (data.target - traced.values[-1])
        vectors = zip(
            *[phrase.linearised(traced, residual) for phrase in self.phrases], strict=True
        )
        self._screen = Screen(traced.jacobian, *map(np.array, vectors))

    def children(self, tables: CompletionTables) -> list[Child]:
        """Return the completions that screen best, as sentences with starting values."""
        breadth, counter = self._breadth, self._context.counter
        monomials = tables.monomials(breadth.monomials)
        results = self._screened(monomials, len(self.phrases))
        spellings, scores = self._scored([monomials], results)
        children = [*self._built([monomials], results, spellings, _best_cells(scores, breadth))]
        arguments = arguments_for(
            self._tree, tables.columns, monomials, scores.min(axis=0), breadth
        )
        if screened := list(self._screened_shapes(tables, arguments)):
            shapes = [completions for completions, _ in screened]
            results = np.concatenate([result for _, result in screened], axis=2)
            spellings, scores = self._scored(shapes, results)
            cells = _best_cells(scores, breadth) + self._every_shape(scores, _group_ends(shapes))
            children += self._built(shapes, results, spellings, cells)
        counter.charge(work.MULTIPLICATION * self._screen.multiplications)
        counter.charge(work.PHRASE_SCREEN * len(self.phrases) + work.COMPLETIONS * len(screened))
        return children

    def _screened(self, completions: Completions, phrases: int) -> np.ndarray:
        """Return the loss, the best candidate and its amplitude, by phrase and group."""
        self._context.counter.screened += phrases * len(completions.candidates.values)
        self._context.counter.charge(0)  # where an abandoned job ends
        return self._screen.best(completions.candidates, phrases)

    def _screened_shapes(
        self, tables: CompletionTables, arguments: Iterable[tuple[Node, Detail]]
    ) -> Iterator[tuple[Completions, np.ndarray]]:
        """Screen one argument at a time and let go of its values, which could fill the memory."""
        cells = 0
        for argument, grid in arguments:
            if cells < _MOST_CELLS and (shapes := tables.shapes(argument, grid)):
                cells += shapes.candidates.values.size
                results = self._screened(shapes, self._shallow)
                yield replace(shapes, candidates=shapes.candidates.spent()), results

    def _scored(
        self, tables: Sequence[Completions], results: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each child's spelling and its score, by phrase and group."""
        numbers = range(results.shape[1])
        states = tuple(sorted({state for table in tables for state in table.states}, key=id))
        place = {state: number for number, state in enumerate(states)}
        of_groups = [np.take([place[s] for s in t.states], t.state_numbers) for t in tables]
        spellings = np.array([self._derivable_spellings(number, states) for number in numbers])
        spellings = spellings[:, np.concatenate(of_groups)]
        growth = np.add.outer(
            [self.phrases[number].growth for number in numbers],
            np.concatenate([table.complexities for table in tables]),
        )
        misfit = 0.5 * min(self._context.rows, _MOST_EVIDENCE) * np.log(results[0] + 1e-300)
        scores = misfit + NATS_PER_COMPLEXITY * growth
        return spellings, np.where(spellings == _UNDERIVABLE, np.inf, scores)

    def _derivable_spellings(self, number: int, fillings: States) -> np.ndarray:
        """Return, for each filling of a phrase, the first spelling that the grammar derives."""
        membership, path = self._context.membership, self.phrases[number].site.path
        spellings = np.full(len(fillings), _UNDERIVABLE)
        for spelling, part in enumerate(self._spelled[number]):
            states = membership.fill(part, fillings)
            states = membership.fill(self._template, membership.replace(self._tree, path, states))
            spellings[(spellings == _UNDERIVABLE) & membership.are_sentences(states)] = spelling
            if spellings.min() != _UNDERIVABLE:
                break
        return spellings

    def _built(
        self,
        tables: Sequence[Completions],
        results: np.ndarray,
        spellings: np.ndarray,
        cells: list[Cell],
    ) -> Iterator[Child]:
        """Yield the child for each chosen pair of a phrase and a group of completions."""
        ends = _group_ends(tables)
        for number, group in dict.fromkeys(cells):
            phrase = self.phrases[number]
            loss, candidate, scaled = results[:, number, group].tolist()
            which = bisect_right(ends, group) - 1
            filling = tables[which].tree(group - ends[which], int(candidate))
            amplitude = self._screen.amplitude(
                scaled, number, tables[which].candidates, int(candidate)
            )
            parts = itertools.islice(
                phrase.spellings(filling, amplitude), spellings[number, group], None
            )
            child = editing.replace(self._tree, phrase.site.path, next(parts))
            self._context.counter.charge_trees([child])
            if self._context.has_room(child, self._template.size - 1):
                yield Child(child, loss)

    def _every_shape(self, scores: np.ndarray, ends: list[int]) -> list[Cell]:
        """Return the cells of all shapes, for the likeliest few pairs of phrase and argument.

        A grid point flatters flexible shapes, so the right one often shows only once it is fitted.
        """
        by_argument = np.minimum.reduceat(scores, ends[:-1], axis=1)
        by_argument[[p.kind is HoleKind.MODULATE for p in self.phrases[: len(scores)]]] = np.inf
        cells = []
        for pair in np.argsort(by_argument, axis=None, kind="stable")[: self._breadth.thorough]:
            number, argument = divmod(int(pair), by_argument.shape[1])
            groups = range(ends[argument], ends[argument + 1])
            cells += [(number, group) for group in groups if scores[number, group] < np.inf]
        return cells


def _group_ends(tables: Sequence[Completions]) -> list[int]:
    return [0, *itertools.accumulate(len(table.complexities) for table in tables)]


def _best_cells(scores: np.ndarray, breadth: Breadth) -> list[Cell]:
    """Return the best cells overall and the best few of each phrase, the best first."""
    depth = min(scores.shape[1], max(breadth.per_phrase, breadth.children // 3))
    top = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth], axis=1)
    top = np.take_along_axis(top, np.argsort(np.take_along_axis(scores, top, 1), 1, "stable"), 1)
    ranked = np.take_along_axis(scores, top, 1)
    chosen = ranked <= np.sort(ranked, axis=None)[: breadth.children][-1]
    chosen[:, : breadth.per_phrase] = True
    cells = np.nonzero(chosen & (ranked < np.inf))
    order = np.argsort(ranked[cells], kind="stable")
    return list(zip(cells[0][order].tolist(), top[cells][order].tolist(), strict=True))
