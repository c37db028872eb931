"""The search for one formula: that of one group of variables, on one cluster of rows."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from enumsr.density import warm_start
from enumsr.density.domain import Domain
from enumsr.density.integration.cloud import Cloud
from enumsr.density.integration.rule import FINE
from enumsr.density.kde import tuned_kde
from enumsr.density.options import DensityOptions
from enumsr.density.rows import rows_in_space, rows_of_trend, rows_on_line
from enumsr.density.sample import Sample
from enumsr.density.seeds import clear_of, edge_powers, familiar_shapes, shapes_on_line
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import add, is_scalar, multiply, terms
from enumsr.expression.editing import of_scaled_variables, rewrite
from enumsr.expression.operators import ADD
from enumsr.expression.tree import ONE, Node, coefficient
from enumsr.fitting.fits import STEADY, Fitter
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.grammar.membership import membership
from enumsr.grammar.table import Grammar
from enumsr.search.loop import Plan, Search
from enumsr.search.workbench import MOST_NODES

MOST_SEED_NODES = 400
_ALLOWANCES = (1, 800, 3000)  # the work of each marginal's search, after each round
_SLICE_ALLOWANCE, _FEWEST_FOR_SLICES = 1000, 2000
_SEED_ROWS = 20_000


class Setting(NamedTuple):
    """What all blocks share."""

    options: DensityOptions
    grammar: Grammar
    fitter: Fitter

    def sentences(self, trees: Iterable[Node], most: int) -> list[Node]:
        """Those that the grammar derives, with a factor of 1 wherever it wants a coefficient."""

        def is_sentence(tree: Node) -> bool:
            scaled = of_scaled_variables(tree, np.full(MOST_SEED_NODES, math.e))
            written = rewrite(multiply(scaled, coefficient()), _with_scaled_terms)
            return membership(self.grammar).admit(written) is not None

        limit = self.options.max_size or most
        usable = [t for t in trees if t.size <= limit and all(map(math.isfinite, t.scalars))]
        return [tree for tree in usable if is_sentence(tree)]

    def search(self, rows: Observations, seeds: Iterable[Node]) -> Search:
        plan = Plan(self.grammar, [Gaussian()], max_size=self.options.max_size, first_stage=2)
        search = Search(rows, plan, self.fitter)
        self.seed(search, seeds)
        return search

    def seed(self, search: Search, seeds: Iterable[Node]) -> None:
        scaled = [tree if tree.op == ADD else multiply(tree, coefficient(1.0)) for tree in seeds]
        search.seed(self.sentences(scaled, MOST_NODES))


def _with_scaled_terms(node: Node) -> Node:
    if node.op != ADD:
        return node
    return add(*[t if is_scalar(t) else multiply(t, coefficient()) for t in terms(node)])


def binned(domain: Domain, options: DensityOptions) -> Observations:
    """The table that a search fits."""
    training, low, high = domain.sample.training, domain.support.low, domain.support.high
    if isinstance(domain.sampler, Cloud):
        rows = rows_in_space(training, domain.support, domain.sampler, domain.rule(FINE))
    else:
        rows = rows_on_line(training.points[0], training.weights, low[0], high[0])
    if options.objective == "kde":
        logs = tuned_kde(training.even(100_000), low, high, options.bandwidth)[0](rows.columns)
        rows = rows._replace(target=np.exp(logs - logs.max()) * (rows.target > 0), sigma=None)
    return rows


class Block:
    def __init__(self, domain: Domain, setting: Setting) -> None:
        self.domain, self.setting = domain, setting
        self._training = domain.sample.training
        self._edges = clear_of(domain.support, domain.sample.points)
        points = self._training.even(_SEED_ROWS)
        self._seeds = setting.sentences(familiar_shapes(points, self._edges), MOST_SEED_NODES)
        self._rows = binned(domain, setting.options)
        self.joint = setting.search(self._rows, self._seeds)
        self.searches = [self.joint]
        self._steps = self._schedule()

    @property
    def work(self) -> int:
        return sum(search.work for search in self.searches)

    def step(self) -> None:
        next(self._steps).step()

    @property
    def seeds(self) -> list[Node]:
        """These compete as they are too: in many dimensions they are too long for the search."""
        if self.setting.options.objective == "likelihood":
            return self._seeds
        scaled = [multiply(tree, coefficient(1.0)) for tree in self._seeds]
        fits = self.setting.fitter.fit(scaled, Gaussian().rough_rows(self._rows), STEADY)
        return [fit.tree() for fit in fits if fit.loss < math.inf]

    def _line(self, sample: Sample, axis: int) -> Search:
        support = self._edges
        values, low, high = sample.points[axis], support.low[axis], support.high[axis]
        seeds = [
            *shapes_on_line(sample.even(_SEED_ROWS)[axis], low, high),
            *edge_powers(Support(support.low[[axis]], support.high[[axis]])),
        ]
        self.searches.append(
            self.setting.search(rows_on_line(values, sample.weights, low, high), seeds)
        )
        return self.searches[-1]

    def _trend(self, given: int, axis: int) -> Search:
        points = self._training.even(100_000)
        self.searches.append(self.setting.search(rows_of_trend(points[given], points[axis]), []))
        return self.searches[-1]

    def _schedule(self) -> Iterator[Search]:
        """Which search takes each step."""
        yield self.joint
        if len(self._training.points) > 1 and self.setting.options.warm_start:
            yield from self._warm_start()
        yield from itertools.repeat(self.joint)

    def _warm_start(self) -> Iterator[Search]:
        training, axes = self._training, range(len(self._training.points))
        marginals = [self._line(training, axis) for axis in axes]
        few = len(axes) < 4
        points = training.even(_SEED_ROWS)
        orders = [[*axes[first:], *axes[:first]] for first in (axes if few else (0,))]
        chains = [(order, warm_start.polynomial_trends(points, order)) for order in orders]
        trends = [self._trend(*order) for order in orders if len(axes) == 2]
        best: list[Node] = []
        for allowance in _ALLOWANCES if few else _ALLOWANCES[:-1]:
            for line in marginals + trends:
                yield from _until(line, allowance)
            best = [warm_start.along(m.best or ONE, axis) for axis, m in enumerate(marginals)]
            found = [
                (order, [warm_start.along(trend.best, order[0])])
                for order, trend in zip(orders, trends, strict=False)
                if trend.best
            ]
            seeds = [
                multiply(best[order[0]], conditional)
                for order, means in chains + found
                for conditional in warm_start.normal_conditionals(points, order, means)
            ]
            seeds += warm_start.from_marginals(best)
            self._seeds += self.setting.sentences(seeds, MOST_SEED_NODES)
            self.setting.seed(self.joint, seeds)
            yield self.joint
            yield from _until(self.joint, allowance * len(axes) // 2)
        for line in marginals + trends:
            line.retire()
        for axis in axes if few and training.total >= _FEWEST_FOR_SLICES else ():
            for own in warm_start.slices(training, axis):
                line = self._line(own, axis)
                yield from _until(line, _SLICE_ALLOWANCE)
                line.retire()
                conditional = warm_start.along(line.best or ONE, axis)
                self.setting.seed(self.joint, warm_start.from_slice(conditional, axis, best))
                yield from _until(self.joint, self.joint.work + _SLICE_ALLOWANCE)


def _until(search: Search, work: int) -> Iterator[Search]:
    while search.work < work and not search.ending:
        yield search
