"""The search for one formula: that of one group of variables, on one cluster of rows."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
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
from enumsr.fitting.fits import STEADY, fit_trees
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.runtime.jobs import PendingJob
from enumsr.runtime.runner import Item, Mapped, Runner
from enumsr.runtime.work import WorkCount
from enumsr.search.loop import Plan, Search
from enumsr.search.state import SearchState
from enumsr.search.subproblem import Solution, Subproblem

MOST_SEED_NODES = 400
_ALLOWANCES = (1, 800, 3000)  # the work of each marginal's search, after each round
_SLICE_ALLOWANCE, _FEWEST_FOR_SLICES = 1000, 2000
_SEED_ROWS = 20_000


class Setting(NamedTuple):
    """What all blocks share."""

    options: DensityOptions
    grammar: Grammar
    runner: Runner

    def sentences(self, trees: Iterable[Node], most: int) -> list[Node]:
        """Those that the grammar derives, with a factor of 1 wherever it wants a coefficient."""

        def is_sentence(tree: Node) -> bool:
            scaled = of_scaled_variables(tree, np.full(MOST_SEED_NODES, math.e))
            written = rewrite(multiply(scaled, coefficient()), _with_scaled_terms)
            return membership(self.grammar).admit(written) is not None

        limit = self.options.max_size or most
        usable = [t for t in trees if t.size <= limit and all(map(math.isfinite, t.scalars))]
        return [tree for tree in usable if is_sentence(tree)]

    def seeds(self, trees: Iterable[Node]) -> list[Node]:
        scaled = [tree if tree.op == ADD else multiply(tree, coefficient(1.0)) for tree in trees]
        return self.sentences(scaled, MOST_NODES)

    def plan(self, seeds: Iterable[Node] = ()) -> Plan:
        memory, max_size = self.options.memory_plan, self.options.max_size
        return Plan(
            self.grammar, [Gaussian()], memory, self.seeds(seeds), max_size=max_size, first_stage=2
        )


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
        self.joint = Search(self._rows, setting.plan(self._seeds), setting.runner.workers)
        self._others = WorkCount()  # of the marginals, trends and slices
        self._is_warm = False
        self._steps = self._opening()

    @property
    def spent(self) -> WorkCount:
        return self.joint.spent.plus(self._others)

    def step(self) -> None:
        if self._is_warm:
            self.joint.step()
        else:
            next(self._steps, None)

    def state(self) -> SearchState | None:
        return self.joint.states()[0] if self._is_warm else None

    def restore(self, state: SearchState | None) -> None:
        """The warm start is short, and is done again."""
        while state and not self._is_warm:
            self.step()
        self.joint.restore([state])

    def map(self, function: Callable[[Item], Mapped], items: Iterable[Item]) -> list[Mapped]:
        """On threads, if the integrals are long enough for that to pay."""
        if len(self.domain.columns) == 1:
            return list(map(function, items))
        return self.setting.runner.map(function, items)

    @property
    def seeds(self) -> list[Node]:
        """These compete as they are too: in many dimensions they are too long for the search."""
        if self.setting.options.objective == "likelihood":
            return self._seeds
        scaled = [multiply(tree, coefficient(1.0)) for tree in self._seeds]
        fits = fit_trees(scaled, Gaussian().rough_rows(self._rows), STEADY)
        return [fit.tree() for fit in fits if fit.loss < math.inf]

    def _line(self, sample: Sample, axis: int) -> tuple[Observations, Plan]:
        support = self._edges
        values, low, high = sample.points[axis], support.low[axis], support.high[axis]
        seeds = [
            *shapes_on_line(sample.even(_SEED_ROWS)[axis], low, high),
            *edge_powers(Support(support.low[[axis]], support.high[[axis]])),
        ]
        return rows_on_line(values, sample.weights, low, high), self.setting.plan(seeds)

    def _trend(self, given: int, axis: int) -> tuple[Observations, Plan]:
        points = self._training.even(100_000)
        return rows_of_trend(points[given], points[axis]), self.setting.plan()

    def _send(self, problem: tuple[Observations, Plan], allowance: int) -> PendingJob[Solution]:
        return self.setting.runner.workers.submit(Subproblem(*problem, allowance), None)

    def _solved(
        self, orders: list[PendingJob[Solution]]
    ) -> Generator[None, None, list[Node | None]]:
        found = []
        for order in orders:
            while (solution := self.setting.runner.workers.poll(order)) is None:
                yield
            self._others = self._others.plus(solution.spent)
            found.append(solution.best)
            yield
        return found

    def _search_joint(self, seeds: Iterable[Node], until: int) -> Iterator[None]:
        self.joint.seed(self.setting.seeds(seeds))
        while self.joint.has_seeds or (self.joint.work < until and not self.joint.ending):
            self.joint.step()
            yield

    def _opening(self) -> Iterator[None]:
        yield from self._search_joint([], 1)
        if len(self._training.points) > 1 and self.setting.options.warm_start:
            yield from self._warm_start()
        self._is_warm = True

    def _warm_start(self) -> Iterator[None]:
        training, axes = self._training, range(len(self._training.points))
        few, points = len(axes) < 4, training.even(_SEED_ROWS)
        orders = [[*axes[first:], *axes[:first]] for first in (axes if few else (0,))]
        lines = [self._line(training, axis) for axis in axes]
        lines += [self._trend(*order) for order in orders if len(axes) == 2]
        allowances = _ALLOWANCES if few else _ALLOWANCES[:-1]
        rounds = [[self._send(line, allowance) for line in lines] for allowance in allowances]
        slices = [
            (axis, self._send(self._line(own, axis), _SLICE_ALLOWANCE))
            for axis in (axes if few and training.total >= _FEWEST_FOR_SLICES else ())
            for own in warm_start.slices(training, axis)
        ]
        chains = [(order, warm_start.polynomial_trends(points, order)) for order in orders]
        for allowance, sent in zip(allowances, rounds, strict=True):
            solved = yield from self._solved(sent)
            best = [warm_start.along(solved[axis] or ONE, axis) for axis in axes]
            trends = zip(orders, solved[len(axes) :], strict=False)
            found = [(order, [warm_start.along(own, order[0])]) for order, own in trends if own]
            seeds = [
                multiply(best[order[0]], conditional)
                for order, means in chains + found
                for conditional in warm_start.normal_conditionals(points, order, means)
            ]
            seeds += warm_start.from_marginals(best)
            self._seeds += self.setting.sentences(seeds, MOST_SEED_NODES)
            yield from self._search_joint(seeds, allowance * len(axes) // 2)
        for axis, order in slices:
            (line,) = yield from self._solved([order])
            seeds = [*warm_start.from_slice(warm_start.along(line or ONE, axis), axis, best)]
            yield from self._search_joint(seeds, self.joint.work + _SLICE_ALLOWANCE)
