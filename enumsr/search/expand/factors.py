"""New factors for a term, screened in logarithms.

A factor takes over part of what the term's powers of the variables stood for, so it fits only
together with new exponents. In logarithms those exponents, and the factor's, are all linear.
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
from enumsr.fitting.screening import Screen
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.completions import CompletionTables
from enumsr.search.expand.phrases import Site
from enumsr.search.history import Child
from enumsr.search.tuning import BASES_OF_PRODUCT, BASES_OF_VARIABLE, NATS_PER_COMPLEXITY, Breadth

_MOST_RATIO = 5  # times its mean: a row where the term is nearly zero must not decide
_MOST_TERMS = 3  # of a sum whose terms get factors one by one
_EVIDENCE = 16  # nats for each factor of e in the loss
_LARGEST_EXPONENT, _LARGEST_LOGARITHM = 20, 600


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
    """Proposes a term times a power of one of the grammar's shapes, with new exponents."""

    def __init__(self, tables: CompletionTables, context: SearchContext) -> None:
        self._tables, self._data, self._counter = tables, context.data, context.counter
        self._exponents = context.membership.exponents
        self._tried_alone: set[bytes] = set()

    def extended(
        self, tree: Node, traced: Trace, free: list[int], breadth: Breadth
    ) -> Iterator[Child]:
        """Yield the formula, or one of its terms, times a shape of a promising monomial."""
        root = Site.root(tree)
        is_short_sum = tree.op == ADD and len(tree.args) <= _MOST_TERMS
        terms = [site for site in root.operands() if site.node.args] if is_short_sum else []
        for site in [root, *terms]:
            if (term := self._log_regression(tree, site, traced, free)) is None:
                continue
            monomials, count = self._tables.monomials(breadth.monomials), 2 * breadth.promising
            losses = term.screen.best(monomials.candidates, 1)[0, 0]
            ranking = np.argsort(_scores(losses, monomials.complexities), kind="stable")[:count]
            arguments = list(map(monomials.tree, ranking.tolist()))
            arguments += map(variable, range(min(len(self._data.columns), count)))
            yield from self._children(
                term, arguments, breadth.factors // (1 if site is root else 2)
            )

    def rebuilt(self, arguments: list[Node], free: list[int], breadth: Breadth) -> Iterator[Child]:
        """Yield power laws times a shape of an argument that was found in the wrong function."""
        new = [argument for argument in arguments if argument.key not in self._tried_alone]
        self._tried_alone.update(argument.key for argument in new)
        if new and (
            term := self._log_regression(ONE, Site.root(ONE), trace(ONE, self._data), free)
        ):
            yield from self._children(term, new, breadth.factors // 2)

    def _log_regression(
        self, tree: Node, site: Site, traced: Trace, free: list[int]
    ) -> _Term | None:
        """Return the regression of log(needed value / term's value) on the logs of `free` columns.

        None if it is not finite.
        """
        columns, target, row_weights = self._data
        values = traced.values[site.last]
        wanted = target - traced.values[-1] + values
        logs = np.log(np.abs(np.vstack([columns[free], wanted / values])))
        usable = np.isfinite(logs).all(axis=0)
        weights, ratio = np.where(usable, [row_weights * wanted, wanted / values], 0.0)
        logs = np.where(usable, logs, 0.0) * weights
        limit = _MOST_RATIO * np.abs(ratio).mean()
        inside = (site.first <= traced.coefficients) & (traced.coefficients <= site.last)
        derivatives = traced.jacobian * np.where(inside[:, None], ratio.clip(-limit, limit), 1)
        powers = np.vstack([logs[:-1], weights])
        design = np.vstack([powers, derivatives])
        if not np.isfinite(design).all():
            return None
        screen = Screen.of_additions(design, weights[None], logs[-1])
        return _Term(tree, site, free, weights, logs[-1], np.linalg.pinv(powers.T), screen)

    def _children(self, term: _Term, arguments: list[Node], count: int) -> Iterator[Child]:
        """Yield the formula with each of the best few bases, to the power that suits it."""
        tables, results = [], []
        for argument in {node.key: node for node in arguments if node.key != ONE.key}.values():
            grid = BASES_OF_PRODUCT if argument.args else BASES_OF_VARIABLE
            if bases := self._tables.shapes(argument, grid, in_logs=True):
                results.append(term.screen.best(bases.candidates, 1)[:, 0])
                tables.append(dataclasses.replace(bases, candidates=bases.candidates.spent()))
        self._counter.charge(3 * work.PHRASE_SCREEN + work.COMPLETIONS * len(tables))
        self._counter.charge(work.MULTIPLICATION * term.screen.multiplications)
        ranked = sorted(
            (score, which, group)
            for which, bases in enumerate(tables)
            for group, score in enumerate(_scores(results[which][0], bases.complexities).tolist())
        )
        for _, which, group in ranked[:count]:
            bases, (loss, candidate, scaled) = tables[which], results[which][:, group].tolist()
            if loss == math.inf:
                break
            exponent = term.screen.amplitude(scaled, 0, bases.candidates, int(candidate))
            for factor in self._raised(bases.tree(group, int(candidate)), exponent):
                if child := self._with_factor(term, factor):
                    yield Child(child, loss)

    def _raised(self, shape: Node, exponent: float) -> list[Node]:
        """Return a shape to the nearest of the grammar's exponents, and a sum to ±1 too."""
        if shape.op == EXP:
            return [apply(EXP, scale_terms(shape.args[0], coefficient(exponent)))]
        base, inner = split_power(shape)
        exponent *= inner.value
        options = [k for k in (-1, 1, *self._exponents) if (k % 1 == 0 or base.op == ADD)]
        options = [k for k in options if abs(k) <= 2 or base.op != ADD]
        chosen = {min(options, key=lambda option: abs(option - exponent))}
        if base.op == ADD:
            chosen.add(math.copysign(1, exponent))
        return [power(base, number(option)) for option in sorted(chosen)]

    def _with_factor(self, term: _Term, factor: Node) -> Node | None:
        """Return the formula with this factor in the term, and the exponents that go with it."""
        self._counter.charge(3 * work.CHILD)
        logs = np.log(np.abs(evaluate(factor, self._data.columns)))
        rest = np.where(term.weights != 0, term.residual - term.weights * logs, 0.0)
        if not np.isfinite(rest).all():
            return None
        *exponents, level = (term.solver @ rest).tolist()
        if (
            max(map(abs, exponents), default=0) > _LARGEST_EXPONENT
            or abs(level) > _LARGEST_LOGARITHM
        ):
            return None
        powers = map(power, map(variable, term.free), map(coefficient, exponents))
        product = multiply(term.site.node, factor, *powers, coefficient(math.exp(level)))
        return replace(term.tree, term.site.path, product)


def _scores(losses: np.ndarray, complexities: np.ndarray) -> np.ndarray:
    return _EVIDENCE * np.log(losses + 1e-300) + NATS_PER_COMPLEXITY * complexities
