"""New factors for a term, screened in logarithms.

A factor takes over part of what the term's powers of the variables stood for, so it fits only
together with new exponents. In logarithms those exponents and the factor's own are all linear.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import apply, multiply, power, split_power
from enumsr.expression.editing import replace, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, EXP
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.fits import Trace, trace
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.screening import Screen
from enumsr.runtime import work
from enumsr.runtime.work import WorkCounter
from enumsr.search.expand.completions import Library
from enumsr.search.expand.phrases import Site, root_site
from enumsr.search.lanes import Child
from enumsr.search.scoring import NATS_PER_COMPLEXITY
from enumsr.search.tuning import Breadth

_MOST_TERMS = 3
_EVIDENCE = 16


class _Term(NamedTuple):
    """What one term of a formula has to explain, in weighted logarithms."""

    tree: Node
    site: Site
    free: list[int]  # the columns that get new exponents
    weights: np.ndarray
    residual: np.ndarray
    solver: np.ndarray  # the pseudo-inverse of the free columns' logarithms and a constant
    screen: Screen


class FactorFinder:
    def __init__(self, library: Library, data: Data, meter: WorkCounter) -> None:
        self._library, self._data, self._meter = library, data, meter
        self._tried_alone: set[bytes] = set()

    def extended(
        self, tree: Node, traced: Trace, free: list[int], breadth: Breadth
    ) -> Iterator[Child]:
        """The formula, or one of its terms, times a function of a promising monomial."""
        root = root_site(tree)
        several = tree.op == ADD and len(tree.args) <= _MOST_TERMS
        for site in [root, *(root.operands() if several else ())]:
            term = self._term(tree, site, traced, free) if site is root or site.node.args else None
            if term is None:
                continue
            monomials, count = self._library.monomials(breadth.monomials), 2 * breadth.promising
            losses = term.screen.best(monomials.candidates, 1)[0, 0]
            ranking = np.argsort(_scores(losses, monomials.complexities), kind="stable")[:count]
            arguments = [monomials.piece(group, group) for group in ranking.tolist()]
            arguments += map(variable, range(min(len(self._data.columns), count)))
            yield from self._children(
                term, arguments, breadth.factors // (1 if site is root else 2)
            )

    def rebuilt(self, arguments: list[Node], free: list[int], breadth: Breadth) -> Iterator[Child]:
        """A power law times a function of an argument that was found inside the wrong function."""
        new = [argument for argument in arguments if argument.key not in self._tried_alone]
        self._tried_alone.update(argument.key for argument in new)
        if new and (term := self._term(ONE, root_site(ONE), trace(ONE, self._data), free)):
            yield from self._children(term, new, breadth.factors // 2)

    def _term(self, tree: Node, site: Site, traced: Trace, free: list[int]) -> _Term | None:
        columns, target, weights = self._data
        own = traced.values[site.at]
        with np.errstate(all="ignore"):
            wanted = target - traced.values[-1] + own
            logs = np.log(np.abs(np.vstack([columns[free], wanted / own])))
            usable = np.isfinite(logs).all(axis=0)
            weights, ratio = np.where(usable, [weights * wanted, wanted / own], 0.0)
            logs = np.where(usable, logs, 0.0) * weights
            limit = 5 * np.abs(ratio).mean()
            inside = (site.first <= traced.coefficients) & (traced.coefficients <= site.at)
            derivatives = traced.jacobian * np.where(inside[:, None], ratio.clip(-limit, limit), 1)
        powers = np.vstack([logs[:-1], weights])
        design = np.vstack([powers, derivatives])
        if not np.isfinite(design).all():
            return None
        screen = Screen.of_additions(design, weights[None], logs[-1])
        return _Term(tree, site, free, weights, logs[-1], np.linalg.pinv(powers.T), screen)

    def _children(self, term: _Term, arguments: list[Node], count: int) -> Iterator[Child]:
        distinct = {argument.key: argument for argument in arguments if argument.key != ONE.key}
        blocks, results = [], []
        for block in filter(None, map(self._library.factors, distinct.values())):
            results.append(term.screen.best(block.candidates, 1)[:, 0])
            blocks.append(dataclasses.replace(block, candidates=block.candidates.spent()))
        self._meter.charge(3 * work.PROBE + work.BLOCK * len(blocks))
        self._meter.charge(work.MULTIPLICATION * term.screen.multiplications)
        ranked = sorted(
            (score, which, group)
            for which, block in enumerate(blocks)
            for group, score in enumerate(_scores(results[which][0], block.complexities).tolist())
        )
        for _, which, group in ranked[:count]:
            block, (loss, winner, scaled) = blocks[which], results[which][:, group].tolist()
            if loss == math.inf:
                break
            exponent = term.screen.amplitude(scaled, 0, block.candidates, int(winner))
            for factor in _raised(block.piece(group, int(winner)), exponent):
                if child := self._with_factor(term, factor):
                    yield Child(child, loss)

    def _with_factor(self, term: _Term, factor: Node) -> Node | None:
        """The formula with this factor in the term, and the exponents that go with it."""
        self._meter.charge(3 * work.CHILD)
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(evaluate(factor, self._data.columns)))
            rest = np.where(term.weights != 0, term.residual - term.weights * logs, 0.0)
        if not np.isfinite(rest).all():
            return None
        *exponents, level = (term.solver @ rest).tolist()
        if max(map(abs, exponents), default=0) > 20 or abs(level) > 600:
            return None
        powers = map(power, map(variable, term.free), map(coefficient, exponents))
        product = multiply(term.site.node, factor, *powers, coefficient(math.exp(level)))
        return replace(term.tree, term.site.path, product)


def _raised(piece: Node, exponent: float) -> list[Node]:
    """A piece to the simple power that is nearest to this one, and a sum to the plainest too."""
    if piece.op == EXP:
        return [apply(EXP, scale_terms(piece.args[0], coefficient(exponent)))]
    base, own = split_power(piece)
    exponent *= own.value
    options = (-2, -1, -0.5, 0.5, 1, 2) if base.op == ADD else (-4, -2, -1, 1, 2, 4)
    chosen = {min(options, key=lambda option: abs(option - exponent))}
    if base.op == ADD:
        chosen.add(math.copysign(1, exponent))
    return [power(base, number(option)) for option in sorted(chosen)]


def _scores(losses: np.ndarray, complexities: np.ndarray) -> np.ndarray:
    return _EVIDENCE * np.log(losses + 1e-300) + NATS_PER_COMPLEXITY * complexities
