"""Reopening a fitted sentence: screen pieces at each of its places, and build the best children."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_intdigest

from enumsr.expression.editing import part_at
from enumsr.expression.operators import ADD, MUL
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Trace
from enumsr.fitting.screening import Screen
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.arguments import arguments_for
from enumsr.search.expand.completions import Block, Functions, Library
from enumsr.search.expand.phrases import Move, Probe, probes_of_sum, root_site
from enumsr.search.lanes import Child, Lane
from enumsr.search.scoring import NATS_PER_COMPLEXITY, complexity
from enumsr.search.tuning import Breadth

_MOST_EVIDENCE = 64  # rows: however many there are, a simple piece is the better guess at a law
_MOVES = list(Move)
_SHORT = 16  # nodes
_MOST_CELLS = 80_000_000  # of functions in one visit, which takes about a second


class Reopening:
    """One visit to one sentence."""

    def __init__(
        self,
        tree: Node,
        traced: Trace,
        lane: Lane,
        library: Library,
        bench: SearchContext,
        breadth: Breadth,
    ) -> None:
        self._tree, self._lane, self._library = tree, lane, library
        self._bench, self._breadth = bench, breadth
        wide, data = breadth.compounds > 0, lane.outer.data
        # Few places take functions. They come first, so that the others can be left out.
        outer: list[Probe] = []
        inner: list[Probe] = []
        for probe in probes_of_sum(root_site(tree), every_factor=wide or tree.size < _SHORT):
            (outer if len(probe.term.path) < (4 if wide else 2) else inner).append(probe)
        self._probes, self._outer_probes = outer + inner, len(outer)
        residual = data.weights * (data.target - traced.values[-1])
        vectors = zip(*[probe.vectors(traced, residual) for probe in self._probes], strict=True)
        self._screen = Screen(traced.jacobian, *map(np.array, vectors))

    def children(self) -> list[Child]:
        library, breadth, meter = self._library, self._breadth, self._bench.meter
        monomials = library.monomials(breadth.monomials)
        results = self._screened(monomials, len(self._probes))
        scores = self._scores([monomials], results)
        children = list(self._built([monomials], results, _best_cells(scores, breadth)))
        arguments = arguments_for(self._tree, library, monomials, scores.min(axis=0), breadth)
        if screened := list(self._screened_functions(arguments)):
            blocks = [block for block, _ in screened]
            results = np.concatenate([own for _, own in screened], axis=2)
            scores = self._scores(blocks, results)
            cells = _best_cells(scores, breadth)
            cells += _all_shapes(scores, _ends(blocks), self._probes, breadth.sweeps)
            children += self._built(blocks, results, cells)
        meter.charge(work.MULTIPLICATION * self._screen.multiplications)
        meter.charge(work.PROBE * len(self._probes) + work.BLOCK * len(screened))
        return children

    def _screened(self, block: Block, count: int) -> np.ndarray:
        self._bench.meter.screened += count * len(block.candidates.values)
        self._bench.meter.on_charge()
        return self._screen.best(block.candidates, count)

    def _screened_functions(
        self, arguments: Iterable[tuple[Node, int]]
    ) -> Iterator[tuple[Functions, np.ndarray]]:
        """A block at a time, since together they can fill the memory."""
        cells = 0
        for argument, detail in arguments:
            if cells < _MOST_CELLS and (block := self._library.functions(argument, detail)):
                cells += block.candidates.values.size
                results = self._screened(block, self._outer_probes)
                yield replace(block, candidates=block.candidates.spent()), results

    def _scores(self, blocks: Sequence[Block], results: np.ndarray) -> np.ndarray:
        """Those of the children, for each probe that was screened and each group."""
        probes = self._probes[: results.shape[1]]
        allowed = np.array([self._allowed_kinds(probe) for probe in probes])
        kinds = np.concatenate([block.kinds for block in blocks])
        growth = np.add.outer(
            [_complexity_change(probe) for probe in probes],
            np.concatenate([block.complexities for block in blocks]),
        )
        fit = 0.5 * min(self._bench.rows, _MOST_EVIDENCE) * np.log(results[0] + 1e-300)
        return np.where(allowed[:, kinds], fit + NATS_PER_COMPLEXITY * growth, np.inf)

    def _built(
        self, blocks: Sequence[Block], results: np.ndarray, cells: list[tuple[int, int]]
    ) -> Iterator[Child]:
        ends = _ends(blocks)
        for probe, group in dict.fromkeys(cells):
            loss, winner, scaled = results[:, probe, group].tolist()
            which = bisect_right(ends, group) - 1
            piece = blocks[which].piece(group - ends[which], int(winner))
            amplitude = self._screen.amplitude(scaled, probe, blocks[which].candidates, int(winner))
            if child := self._spelled(self._probes[probe], piece, amplitude, self._lane.admit):
                yield Child(child, loss)

    def _spelled(
        self, probe: Probe, piece: Node, amplitude: float, admit: Callable[[Node], Node | None]
    ) -> Node | None:
        """The first way to write the child that the grammar takes."""
        for spelling in itertools.chain(
            probe.children(self._tree, piece, amplitude), probe.plain_children(self._tree, piece)
        ):
            self._bench.meter.charge_trees([spelling])
            if (child := admit(spelling)) is not None:
                return child
        return None

    def _allowed_kinds(self, probe: Probe) -> list[bool]:
        """Which kinds of piece the grammar takes here. Places that look alike share the answer."""
        membership, path = self._bench.membership, probe.site.path
        around = [part_at(self._tree, path[:depth]).op for depth in range(len(path) + 1)]
        nesting = [op for op, inner in itertools.pairwise(around) if op > MUL or inner == ADD]
        # Inside an outer function, the grammar may take what it does not take as a whole formula.
        alone = membership.derives(self._tree)
        admit, context = (membership.admit, -1) if alone else (self._lane.admit, self._lane.number)
        key = _MOVES.index(probe.move), membership.state(probe.site.node), context, *nesting
        known = self._library.allowed.setdefault(key, [])
        verdicts = self._bench.verdicts
        for specimen in self._library.specimens[len(known) :]:
            case = (
                xxh3_64_intdigest(b"%r" % ((key, specimen.op, membership.state(specimen)),)) >> 11
            )
            if case not in verdicts:
                verdicts[case] = self._spelled(probe, specimen, 1.0, admit) is not None
            known.append(verdicts[case])
        return known


def _ends(blocks: Sequence[Block]) -> list[int]:
    return [0, *itertools.accumulate(len(block.kinds) for block in blocks)]


def _complexity_change(probe: Probe) -> int:
    if probe.move is Move.REPLACE:
        return -min(complexity(probe.site.node), 6)
    return {Move.PLUS: 3, Move.MODULATE: 6, Move.TIMES: 0}[probe.move]


def _all_shapes(
    scores: np.ndarray, block_ends: list[int], probes: list[Probe], count: int
) -> list[tuple[int, int]]:
    """Every shape, at the likeliest few pairs of place and argument.

    A grid point flatters flexible shapes, so the right one often shows only once it is fitted.
    """
    by_block = np.minimum.reduceat(scores, block_ends[:-1], axis=1)
    by_block[[probe.move is Move.MODULATE for probe in probes[: len(scores)]]] = np.inf
    cells = []
    for cell in np.argsort(by_block, axis=None, kind="stable")[:count].tolist():
        probe, block = divmod(cell, by_block.shape[1])
        groups = range(block_ends[block], block_ends[block + 1])
        cells += [(probe, group) for group in groups if scores[probe, group] < np.inf]
    return cells


def _best_cells(scores: np.ndarray, breadth: Breadth) -> list[tuple[int, int]]:
    """The best (probe, group) pairs overall, and the best few of each probe."""
    depth = min(scores.shape[1], max(breadth.per_probe, breadth.children // 3))
    top = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth], axis=1)
    top = np.take_along_axis(top, np.argsort(np.take_along_axis(scores, top, 1), 1, "stable"), 1)
    ranked = np.take_along_axis(scores, top, 1)
    chosen = ranked <= np.sort(ranked, axis=None)[: breadth.children][-1]
    chosen[:, : breadth.per_probe] = True
    cells = np.nonzero(chosen & (ranked < np.inf))
    order = np.argsort(ranked[cells], kind="stable")
    return list(zip(cells[0][order].tolist(), top[cells][order].tolist(), strict=True))
