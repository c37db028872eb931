"""Reopening a fitted sentence: screen pieces at each of its places, and build the best children."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, invert, monomial, multiply
from enumsr.expression.editing import columns_used, part_at
from enumsr.expression.operators import ADD, MUL
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import Trace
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
    factors: int  # screened in logarithms
    sweeps: int  # (place, argument) pairs at which every shape is fitted


BREADTHS = (
    Breadth(
        monomials=1700,
        variables=10,
        promising=3,
        pairs=0,
        rich=0,
        children=10,
        per_probe=1,
        factors=6,
        sweeps=1,
    ),
    Breadth(
        monomials=6000,
        variables=20,
        promising=8,
        pairs=40,
        rich=8,
        children=50,
        per_probe=3,
        factors=20,
        sweeps=4,
    ),
    Breadth(
        monomials=24000,
        variables=100,
        promising=30,
        pairs=300,
        rich=80,
        children=200,
        per_probe=10,
        factors=60,
        sweeps=12,
    ),
)


class Child(NamedTuple):
    tree: Node
    expected_loss: float


Admit = Callable[[Node], Node | None]


class Reopener:
    """Reopens sentences on one target. `admit` says which trees the grammar allows."""

    def __init__(
        self, bench: Workbench, library: Library, data: Data, admit: Admit, lane: int
    ) -> None:
        self._lane = lane
        self._bench, self._library, self._data, self._admit = bench, library, data, admit

    def children(self, tree: Node, traced: Trace, breadth: Breadth) -> Iterator[Child]:
        meter = self._bench.meter
        probes = list(probes_of_sum(root_site(tree), breadth.pairs > 0 or tree.size < 16))
        # Few places take functions. They come first, so that the others can be left out.
        takes_functions = [len(probe.term.path) < (4 if breadth.pairs else 2) for probe in probes]
        probes = [probes[at] for at in np.argsort(np.logical_not(takes_functions), kind="stable")]
        outer = sum(takes_functions)
        residual = self._data.weights * (self._data.target - traced.values[-1])
        with np.errstate(all="ignore"):
            vectors = zip(*[probe.vectors(traced, residual) for probe in probes], strict=True)
            screen = Screen(traced.jacobian, *map(np.array, vectors))
        monomials = self._library.monomials(breadth.monomials)
        first = screen.best(monomials.candidates, len(probes))
        first_scores = self._scores(tree, probes, [monomials], first[0])
        blocks = list(self._function_blocks(tree, monomials, first_scores, breadth))
        results = [screen.best(block.candidates, outer) for block in blocks]
        meter.screened += first_scores.size
        meter.screened += outer * sum(len(block.candidates.values) for block in blocks)
        meter.charge(work.MULTIPLICATION * screen.multiplications)
        meter.charge(work.PROBE * len(probes) + work.BLOCK * len(blocks))
        rounds = [([monomials], first, first_scores)]
        if blocks:
            joined = np.concatenate(results, axis=2)
            rounds.append((blocks, joined, self._scores(tree, probes[:outer], blocks, joined[0])))
        for blocks, (losses, winners, amplitudes), scores in rounds:
            block_ends = [0, *itertools.accumulate(len(block.kinds) for block in blocks)]
            cells = _best_cells(scores, breadth)
            if blocks[0] is not monomials:
                cells += _all_shapes(scores, block_ends, probes, breadth.sweeps)
            for probe, group in dict.fromkeys(cells):
                which = bisect_right(block_ends, group) - 1
                block, winner = blocks[which], int(winners[probe, group])
                piece = block.piece(group - block_ends[which], winner)
                scaled = float(amplitudes[probe, group])
                amplitude = screen.amplitude(scaled, probe, block.candidates, winner)
                if child := self._first_admitted(
                    tree, probes[probe], piece, amplitude, self._admit
                ):
                    yield Child(child, float(losses[probe, group]))

    def _first_admitted(
        self, tree: Node, probe: Probe, piece: Node, amplitude: float, admit: Admit
    ) -> Node | None:
        for spelling in itertools.chain(
            probe.children(tree, piece, amplitude), probe.plain_children(tree, piece)
        ):
            self._bench.meter.charge_trees([spelling])
            if (child := admit(spelling)) is not None:
                return child
        return None

    def _allowed_kinds(self, tree: Node, probe: Probe) -> list[bool]:
        """Which kinds of piece the grammar takes here. Places that look alike share the answer."""
        membership, path = self._bench.membership, probe.site.path
        around = [part_at(tree, path[:depth]).op for depth in range(len(path) + 1)]
        nesting = [op for op, inner in itertools.pairwise(around) if op > MUL or inner == ADD]
        # Inside an outer function, the grammar may take what it does not take as a whole formula.
        alone = membership.derives(tree)
        key = probe.move, membership.state(probe.site.node), -1 if alone else self._lane, *nesting
        known = self._library.allowed.setdefault(key, [])
        for specimen in self._library.specimens[len(known) :]:
            admit = membership.admit if alone else self._admit
            known.append(self._first_admitted(tree, probe, specimen, 1.0, admit) is not None)
        return known

    def _scores(
        self, tree: Node, probes: list[Probe], blocks: list[Block], losses: np.ndarray
    ) -> np.ndarray:
        """The expected description length of each probe's child for each group."""
        allowed = np.array([self._allowed_kinds(tree, probe) for probe in probes])
        kinds = np.concatenate([block.kinds for block in blocks])
        added = np.concatenate([block.complexities for block in blocks])
        change = np.array([_complexity_change(probe) for probe in probes])
        # However many rows there are, a simple piece is the better guess at a law.
        evidence = 0.5 * min(self._bench.rows, 64)
        scores = evidence * np.log(losses + 1e-300) + NATS_PER_COMPLEXITY * (
            added + change[:, None]
        )
        return np.where(allowed[:, kinds], scores, np.inf)

    def _function_blocks(
        self, tree: Node, monomials: Monomials, scores: np.ndarray, breadth: Breadth
    ) -> Iterator[Block]:
        columns = self._library.columns
        ranking = np.argsort(scores.min(axis=0), kind="stable")[: 200 + breadth.promising]
        by_promise = np.nonzero(monomials.exponents[ranking])[1].tolist()
        singles = [*dict.fromkeys([*columns_used(tree), *by_promise, *range(len(columns))])]
        arguments = [variable(column) for column in singles[: breadth.variables]]
        pieces = [monomials.piece(group, group) for group in ranking[: 2 * breadth.promising]]
        arguments += [piece for piece in pieces if piece.args][: breadth.promising]
        arguments += [part for part in own_arguments(tree) if breadth.pairs or part.size < 16]
        arguments += itertools.islice(_pairs(singles, columns), breadth.pairs)
        distinct = {(argument.key, argument.scalars): argument for argument in arguments}
        for rank, argument in enumerate(distinct.values()):
            detail = 2 if rank < max(breadth.rich, len(columns) == 1) else 1
            if not breadth.pairs and argument.args:
                detail = 0
            block = self._library.functions(argument, detail)
            if block is not None:
                yield block


def _pairs(singles: list[int], columns: np.ndarray) -> Iterator[Node]:
    """Sums are in units of each column's range, so that they do not depend on the user's."""
    units = (1 / np.ptp(columns, axis=1).clip(1e-300)).tolist()

    def shifted(column: int, share: float) -> Node:
        origin = float(columns[column].min()) * units[column] + share
        return add(multiply(variable(column), coefficient(units[column])), coefficient(-origin))

    for later, second in enumerate(singles):
        for first in singles[:later]:
            a, b = variable(min(first, second)), variable(max(first, second))
            yield from (multiply(a, b), multiply(a, invert(b)), multiply(b, invert(a)))
            for sign in (-1, 1):
                yield add(
                    multiply(a, coefficient(units[a.index])),
                    multiply(b, coefficient(sign * units[b.index])),
                )
    for first, second in itertools.combinations(sorted(singles[:3]), 2):
        for shares in itertools.product((1 / 2, 1 / 3, 2 / 3, 1 / 6, 5 / 6), repeat=2):
            yield multiply(*map(shifted, (first, second), shares))
    for chosen in itertools.combinations(sorted(singles[:7]), 3):
        for signs in itertools.product((1, -1), repeat=3):
            yield monomial(zip(map(variable, chosen), signs, strict=True))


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
