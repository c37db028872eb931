"""Reopening a fitted sentence: screen pieces at each of its places, and build the best children."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, invert, multiply, split_scale
from enumsr.expression.editing import columns_used, part_at
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, MUL, VARIABLE
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import Trace, trace
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.screening import Screen
from enumsr.search import work
from enumsr.search.pieces import Block, Library, Monomials
from enumsr.search.probes import Move, Probe, own_arguments, probes_of_sum, root_site
from enumsr.search.scoring import NATS_PER_COMPLEXITY, complexity
from enumsr.search.workbench import Workbench


class Breadth(NamedTuple):
    """How widely one visit to a sentence looks."""

    monomials: int
    variables: int  # at most this many single variables are arguments
    promising: int  # monomials that screened well, as arguments
    pairs: int  # products, ratios, sums and differences of two variables, as arguments
    rich: int  # arguments that also get peaks, steps and fast waves
    children: int  # overall
    per_probe: int


BREADTHS = (
    Breadth(monomials=1700, variables=10, promising=3, pairs=0, rich=0, children=12, per_probe=1),
    Breadth(monomials=6000, variables=20, promising=8, pairs=90, rich=8, children=50, per_probe=3),
    Breadth(monomials=24000, variables=100, promising=30, pairs=300, rich=30, children=200, per_probe=10),
)


class Child(NamedTuple):
    tree: Node
    expected_loss: float


Admit = Callable[[Node], Node | None]


class Reopener:
    """Reopens sentences on one target. `admit` says which trees the grammar allows."""

    def __init__(self, bench: Workbench, library: Library, data: Data, admit: Admit) -> None:
        self._bench, self._library, self._data, self._admit = bench, library, data, admit
        self._allowed: dict[tuple[object, ...], list[bool]] = {}

    def children(self, tree: Node, breadth: Breadth) -> Iterator[Child]:
        meter, traced = self._bench.meter, trace(tree, self._data)
        probes = list(probes_of_sum(root_site(tree)))
        residual = self._data.weights * (self._data.target - traced.values[-1])
        with np.errstate(all="ignore"):
            vectors = zip(*[probe.vectors(traced, residual) for probe in probes], strict=True)
            screen = Screen(traced.jacobian, *map(np.array, vectors))
        monomials = self._library.monomials(breadth.monomials)
        blocks: list[Block] = [monomials]
        results = [screen.best(monomials.candidates, len(probes))]
        first_scores = self._scores(tree, probes, blocks, results[0][0])
        for block in self._function_blocks(tree, traced, monomials, first_scores, breadth):
            blocks.append(block)
            results.append(screen.best(block.candidates, len(probes)))
        losses, winners, amplitudes = np.concatenate(results, axis=2)
        function_scores = self._scores(tree, probes, blocks[1:], losses[:, first_scores.shape[1] :])
        meter.screened += len(probes) * sum(len(block.candidates.values) for block in blocks)
        meter.charge(work.MULTIPLICATION * screen.multiplications)
        meter.charge(work.PROBE * len(probes) + work.BLOCK * len(blocks))

        block_ends = np.cumsum([0, *[len(block.kinds) for block in blocks]])
        picks = _best_cells(first_scores, breadth)
        picks += [(p, g + block_ends[1]) for p, g in _best_cells(function_scores, breadth)]
        for probe, group in picks:
            which = int(np.searchsorted(block_ends, group, "right")) - 1
            block, winner = blocks[which], int(winners[probe, group])
            piece = block.piece(int(group - block_ends[which]), winner)
            scaled = float(amplitudes[probe, group])
            amplitude = screen.amplitude(scaled, probe, block.candidates, winner)
            for child in self._admitted(tree, probes[probe], piece, amplitude):
                yield Child(child, float(losses[probe, group]))

    def _admitted(self, tree: Node, probe: Probe, piece: Node, amplitude: float) -> list[Node]:
        self._bench.meter.charge(work.CHILD)
        for spellings in probe.children(tree, piece, amplitude), probe.plain_children(tree, piece):
            for spelling in spellings:
                if (child := self._admit(spelling)) is not None:
                    return [child]
        return []

    def _allowed_kinds(self, tree: Node, probe: Probe) -> list[bool]:
        """Which kinds of piece the grammar takes here. Places that look alike share the answer."""
        state, path = self._bench.membership.state, probe.site.path
        around = [part_at(tree, path[:depth]) for depth in range(len(path) + 1)]
        key = probe.move, *[(node.op, state(node)) for node in around]
        known = self._allowed.setdefault(key, [])
        for specimen in self._library.specimens[len(known) :]:
            known.append(bool(self._admitted(tree, probe, specimen, 1.0)))
        return known

    def _scores(
        self, tree: Node, probes: list[Probe], blocks: list[Block], losses: np.ndarray
    ) -> np.ndarray:
        """The expected description length of each probe's child for each group."""
        if not blocks:
            return losses
        allowed = np.array([self._allowed_kinds(tree, probe) for probe in probes])
        kinds = np.concatenate([block.kinds for block in blocks])
        added = np.concatenate([block.complexities for block in blocks])
        change = np.array([_complexity_change(probe) for probe in probes])
        # However many rows there are, a simple piece is the better guess at a law.
        evidence = 0.5 * min(self._bench.rows, 64)
        scores = evidence * np.log(losses + 1e-300) + NATS_PER_COMPLEXITY * (added + change[:, None])
        return np.where(allowed[:, kinds], scores, np.inf)

    def _function_blocks(
        self, tree: Node, traced: Trace, monomials: Monomials, scores: np.ndarray, breadth: Breadth
    ) -> Iterator[Block]:
        columns = self._library.columns
        ranking = np.argsort(scores.min(axis=0), kind="stable")[: 200 + breadth.promising]
        by_promise = np.nonzero(monomials.exponents[ranking])[1].tolist()
        singles = [*dict.fromkeys([*columns_used(tree), *by_promise, *range(len(columns))])]
        arguments = [variable(column) for column in singles[: breadth.variables]]
        pieces = [monomials.piece(group, group) for group in ranking[: 2 * breadth.promising]]
        arguments += [piece for piece in pieces if piece.args][: breadth.promising]
        arguments += [_without_scale(site.node) for site in own_arguments(tree)]
        arguments += itertools.islice(_pairs(singles, columns), breadth.pairs)
        distinct = {(argument.key, argument.scalars): argument for argument in arguments}
        rich = max(breadth.rich, len(columns) == 1)
        for rank, argument in enumerate(distinct.values()):
            block = self._library.functions(argument, rank < rich)
            if block is not None:
                yield block


def _without_scale(node: Node) -> Node:
    return multiply(*split_scale(node)[1]) if node.op == MUL else node


def _pairs(singles: list[int], columns: np.ndarray) -> Iterator[Node]:
    """Sums are in units of each column's range, so that they do not depend on the user's."""
    units = (1 / np.ptp(columns, axis=1).clip(1e-300)).tolist()
    for later, second in enumerate(singles):
        for first in singles[:later]:
            a, b = variable(min(first, second)), variable(max(first, second))
            yield from (multiply(a, b), multiply(a, invert(b)), multiply(b, invert(a)))
            for sign in (-1, 1):
                yield add(
                    multiply(a, coefficient(units[a.index])),
                    multiply(b, coefficient(sign * units[b.index])),
                )


def _complexity_change(probe: Probe) -> int:
    if probe.move is Move.REPLACE:
        return -min(complexity(probe.site.node), 6)
    return {Move.PLUS: 3, Move.MODULATE: 6, Move.TIMES: 0}[probe.move]


def _best_cells(scores: np.ndarray, breadth: Breadth) -> list[tuple[int, int]]:
    """The best (probe, group) pairs overall, and the best few of each probe."""
    probes, groups = scores.shape
    if not groups:
        return []
    depth = min(groups, max(breadth.per_probe, breadth.children // 3))
    top = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth], axis=1)
    top = np.take_along_axis(top, np.argsort(np.take_along_axis(scores, top, 1), 1, "stable"), 1)
    ranked = np.take_along_axis(scores, top, 1)
    chosen = ranked <= np.sort(ranked, axis=None)[: breadth.children][-1]
    chosen[:, : breadth.per_probe] = True
    cells = np.nonzero(chosen & (ranked < np.inf))
    order = np.argsort(ranked[cells], kind="stable")
    return list(zip(cells[0][order].tolist(), top[cells][order].tolist(), strict=True))
