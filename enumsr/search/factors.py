"""New factors for a term, screened in logarithms.

A factor takes over part of what the term's powers of the variables stood for, so it fits only
together with new exponents. In logarithms those exponents and the factor's own are all linear.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import multiply, power, split_power
from enumsr.expression.editing import replace, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, EXP
from enumsr.expression.canonical import apply
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import Trace
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.screening import Screen
from enumsr.search import work
from enumsr.search.pieces import Library
from enumsr.search.probes import Site, root_site
from enumsr.search.scoring import NATS_PER_COMPLEXITY
from enumsr.search.work import Meter

_MOST_TERMS = 3
_EVIDENCE = 16


class _InLogs(NamedTuple):
    """What one term has to explain, in logarithms."""

    site: Site
    weights: np.ndarray
    residual: np.ndarray
    design: np.ndarray  # the free variables' logarithms, a constant, and the fit's derivatives


class FactorFinder:
    def __init__(self, library: Library, data: Data, meter: Meter) -> None:
        self._library, self._data, self._meter = library, data, meter

    def children(
        self, tree: Node, traced: Trace, free: list[int], table: int, arguments: int, count: int
    ) -> Iterator[tuple[Node, float]]:
        """Each child, with the loss to expect. `free` are the columns that get new exponents."""
        root = root_site(tree)
        several = tree.op == ADD and len(tree.args) <= _MOST_TERMS
        for site in [root, *(root.operands() if several else ())]:
            if site is root or site.node.args:
                with np.errstate(all="ignore"):
                    problem = self._in_logs(site, traced, free)
                if np.isfinite(problem.design).all():
                    share = count if site is root else count // 2
                    for piece, exponent, loss in self._factors(problem, table, arguments, share):
                        if child := self._child(tree, problem, free, piece, exponent):
                            yield child, loss

    def _in_logs(self, site: Site, traced: Trace, free: list[int]) -> _InLogs:
        columns, target, weights = self._data
        own = traced.values[site.at]
        wanted = target - traced.values[-1] + own
        logs = np.log(np.abs(np.vstack([columns[free], wanted / own])))
        usable = np.isfinite(logs).all(axis=0)
        logs, weights = np.where(usable, logs, 0.0), np.where(usable, weights * wanted, 0.0)
        ratio = np.where(usable, wanted / own, 0.0)
        limit = 5 * np.median(np.abs(ratio))
        inside = (site.first <= traced.coefficients) & (traced.coefficients <= site.at)
        derivatives = traced.jacobian * np.where(inside[:, None], ratio.clip(-limit, limit), 1.0)
        design = np.vstack([logs[:-1] * weights, weights, derivatives])
        return _InLogs(site, weights, logs[-1] * weights, design)

    def _factors(
        self, problem: _InLogs, table: int, arguments: int, count: int
    ) -> list[tuple[Node, float, float]]:
        """The best pieces, their exponents and the losses that they leave."""
        library, everything = self._library, np.ones((1, len(problem.design)), bool)
        screen = Screen(problem.design, everything, problem.weights[None], problem.residual[None])
        monomials = library.monomials(table)
        losses, _, amplitudes = screen.best(monomials.candidates, 1)[:, 0]
        ranking = np.argsort(_scores(losses, monomials.complexities), kind="stable")[:arguments]
        pieces = [monomials.piece(group, group) for group in ranking.tolist()]
        found, best = [], int(ranking[0])
        rate = screen.amplitude(float(amplitudes[best]), 0, monomials.candidates, best)
        growth = apply(EXP, multiply(pieces[0], coefficient(rate)))
        singles = [variable(column) for column in range(min(len(library.columns), arguments))]
        for argument in {piece.key: piece for piece in pieces + singles if piece.scalars != (1,)}.values():
            block = library.factors(argument)
            if block is not None:
                own, winners, scaled = screen.best(block.candidates, 1)[:, 0]
                for group, score in enumerate(_scores(own, block.complexities).tolist()):
                    found.append((score, len(found), block, group, int(winners[group]), scaled[group], own[group]))
        self._meter.charge(work.PROBE * 3 + work.BLOCK * (len(pieces) + len(singles)))
        self._meter.charge(work.MULTIPLICATION * screen.multiplications)
        return [(growth, 1.0, float(losses[best]))] + [
            (block.piece(group, winner), screen.amplitude(float(scaled), 0, block.candidates, winner), float(loss))
            for _, _, block, group, winner, scaled, loss in sorted(found)[:count]
        ]

    def _child(
        self, tree: Node, problem: _InLogs, free: list[int], piece: Node, exponent: float
    ) -> Node | None:
        self._meter.charge(3 * work.CHILD)
        base, own = split_power(piece)
        exponent *= own.value
        options = (-2, -1, -0.5, 0.5, 1, 2) if base.op == ADD else (-4, -2, -1, 1, 2, 4)
        factor = power(base, number(min(options, key=lambda option: abs(option - exponent))))
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(evaluate(factor, self._data.columns)))
            rest = np.where(problem.weights != 0, problem.residual - problem.weights * logs, 0.0)
        if not np.isfinite(rest).all():
            return None
        solution = np.linalg.lstsq(problem.design[: len(free) + 1].T, rest)[0].tolist()
        if max(map(abs, solution[:-1]), default=0) > 20 or abs(solution[-1]) > 600:
            return None
        powers = [power(variable(at), coefficient(k)) for at, k in zip(free, solution, strict=False)]
        term = multiply(problem.site.node, factor, *powers, coefficient(float(np.exp(solution[-1]))))
        return replace(tree, problem.site.path, term)


def _scores(losses: np.ndarray, complexities: np.ndarray) -> np.ndarray:
    return _EVIDENCE * np.log(losses + 1e-300) + NATS_PER_COMPLEXITY * complexities
