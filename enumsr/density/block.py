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
from enumsr.density.rows import rows_in_space, rows_on_line
from enumsr.density.sample import Sample
from enumsr.density.seeds import edge_powers, familiar_shapes, shapes_on_line
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import add, is_scalar, multiply, terms
from enumsr.expression.editing import of_scaled_variables, rewrite
from enumsr.expression.operators import ADD
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.fits import Fitter
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.grammar.membership import membership
from enumsr.grammar.table import Grammar
from enumsr.search.loop import Plan, Search
from enumsr.search.workbench import MOST_NODES

MOST_SEED_NODES = 400
_ALLOWANCES = (300, 1000, 3000)  # the work of each search along a line, after each round
_JOINT_SHARE = 2  # the joint search's work between rounds, over theirs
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
        plan = Plan(self.grammar, [Gaussian()], max_size=self.options.max_size, first_stage=1)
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


class Block:
    def __init__(self, domain: Domain, setting: Setting) -> None:
        self.domain, self.setting = domain, setting
        self._training = domain.sample.training
        points = self._training.even(_SEED_ROWS)
        self._seeds = setting.sentences(familiar_shapes(points, domain.support), MOST_SEED_NODES)
        self.joint = setting.search(self._rows(), self._seeds)
        self.searches = [self.joint]
        self._steps = self._schedule()

    @property
    def work(self) -> int:
        return sum(search.work for search in self.searches)

    def step(self) -> None:
        next(self._steps).step()

    @property
    def seeds(self) -> list[Node]:
        """These go to the likelihood as they are too, since bins miss much in many dimensions."""
        return self._seeds if self.setting.options.objective == "likelihood" else []

    def _rows(self) -> Observations:
        domain, training, options = self.domain, self._training, self.setting.options
        low, high = domain.support.low, domain.support.high
        if isinstance(domain.sampler, Cloud):
            rows = rows_in_space(training, domain.support, domain.sampler, domain.rule(FINE))
        else:
            rows = rows_on_line(training.points[0], training.weights, low[0], high[0])
        if options.objective == "kde":
            logs = tuned_kde(training.even(100_000), low, high, options.bandwidth)[0](rows.columns)
            rows = rows._replace(target=np.exp(logs - logs.max()) * (rows.target > 0), sigma=None)
        return rows

    def _line(self, sample: Sample, axis: int) -> Search:
        support = self.domain.support
        values, low, high = sample.points[axis], support.low[axis], support.high[axis]
        seeds = [
            *shapes_on_line(sample.even(_SEED_ROWS)[axis], low, high),
            *edge_powers(Support(support.low[[axis]], support.high[[axis]])),
        ]
        self.searches.append(
            self.setting.search(rows_on_line(values, sample.weights, low, high), seeds)
        )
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
        slices: list[tuple[int, Search]] = []
        orders = [[*axes[first:], *axes[:first]] for first in (axes if len(axes) < 4 else (0,))]
        points = training.even(_SEED_ROWS)
        chains = [(o[0], own) for o in orders for own in warm_start.normal_conditionals(points, o)]
        for allowance in _ALLOWANCES[: 3 if len(axes) < 4 else 2]:
            for line in self.searches[1:]:
                while line.work < allowance and not line.ending:
                    yield line
            found = [
                line.best and warm_start.along(line.best, a) for a, line in enumerate(marginals)
            ]
            best = [tree for tree in found if tree]
            if len(best) < len(found):
                continue
            direct = [multiply(best[first], chain) for first, chain in chains]
            direct += warm_start.from_marginals(best)
            self._seeds += self.setting.sentences(direct, MOST_SEED_NODES)
            for axis, line in slices:
                if line.best:
                    direct += warm_start.from_slice(warm_start.along(line.best, axis), axis, best)
            self.setting.seed(self.joint, direct)
            yield self.joint
            while self.joint.work < _JOINT_SHARE * (self.work - self.joint.work):
                yield self.joint
            if not slices and len(axes) < 4 and training.total >= 2000:
                slices = [
                    (a, self._line(own, a)) for a in axes for own in warm_start.slices(training, a)
                ]
