"""The search for one formula: that of one group of variables, on one cluster of rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from enumsr.density.bins import binned_means, bins_in_space, bins_on_line
from enumsr.density.candidate import Candidate
from enumsr.density.domain import Domain
from enumsr.density.families.competing import Families, marginal_seeds
from enumsr.density.integration.importance import ImportanceSampler
from enumsr.density.integration.rule import FINE
from enumsr.density.kde import tuned_kde
from enumsr.density.model import Factor
from enumsr.density.options import DensityOptions
from enumsr.density.seeds import clear_of, edge_seeds, joint_seeds
from enumsr.density.support.shapes import Support
from enumsr.density.warm_start import SOURCES, Chain, Clues, polynomial_chain
from enumsr.expression.canonical import add, is_scalar, multiply, terms
from enumsr.expression.editing import of_scaled_variables, rewrite, with_variables
from enumsr.expression.operators import ADD
from enumsr.expression.tree import ONE, Node, coefficient, variable
from enumsr.fitting.fits import STEADY, fit_trees
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.forms.given import as_sentence
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.runtime.jobs import PendingJob
from enumsr.runtime.runner import Item, Mapped, Runner
from enumsr.runtime.work import WorkCount
from enumsr.search.loop import Plan, Search
from enumsr.search.state import SearchState
from enumsr.search.subproblem import Solution, Subproblem

_MOST_SEED_NODES = 400
# The work of each marginal's search, round by round. Short rounds seed the joint search early.
_ALLOWANCES = (1, 800, 3000)
_FEW_VARIABLES = 3  # more get one round less, and are conditioned in one order only
_SHORT_SAMPLE = 2000  # rows, which get one round less too
_FEW_ROWS, _SEED_ROWS, _BINNED_ROWS = 200, 20_000, 100_000

_Problem = tuple[Observations, Plan]


class RunContext(NamedTuple):
    """What all the searches of a run share."""

    options: DensityOptions
    grammar: Grammar
    runner: Runner
    symbols: Sequence[str]
    units: np.ndarray  # by which the table's columns were divided

    def families(self, domain: Domain) -> Families | None:
        """Return the named families, fitted, if the domain has one column."""
        if len(domain.columns) > 1:
            return None
        (column,) = domain.columns
        return Families(domain, self.options.families, self.units[column], self.symbols[column])

    def loosened(self, formulas: Iterable[Node], points: np.ndarray) -> list[Node]:
        """Return sentences of the grammar of which these formulas are instances."""
        largest = self.options.max_size or _MOST_SEED_NODES
        sentences = (as_sentence(tree, points, self.grammar, largest) for tree in formulas)
        return list(filter(None, sentences))

    def sentences(self, trees: Iterable[Node], most: int = _MOST_SEED_NODES) -> list[Node]:
        """Return the trees of up to `most` nodes that the grammar derives, but for factors of 1."""

        def is_sentence(tree: Node) -> bool:
            scaled = of_scaled_variables(tree, np.full(_MOST_SEED_NODES, math.e))
            written = rewrite(multiply(scaled, coefficient()), _with_scaled_terms)
            return membership(self.grammar).admit(written) is not None

        limit = self.options.max_size or most
        usable = [t for t in trees if t.size <= limit and all(map(math.isfinite, t.scalars))]
        return [tree for tree in usable if is_sentence(tree)]

    def seeds(self, trees: Iterable[Node]) -> list[Node]:
        """Return the trees that a search can start from, scaled to fit the bins' heights."""
        scaled = [tree if tree.op == ADD else multiply(tree, coefficient(1.0)) for tree in trees]
        return self.sentences(scaled, MOST_NODES)

    def plan(self, seeds: Iterable[Node] = ()) -> Plan:
        """Return the plan of a search on bins."""
        memory, max_size = self.options.memory_plan, self.options.max_size
        return Plan(
            self.grammar, [Gaussian()], memory, self.seeds(seeds), max_size=max_size, first_stage=2
        )


def _with_scaled_terms(node: Node) -> Node:
    if node.op != ADD:
        return node
    return add(*[t if is_scalar(t) else multiply(t, coefficient()) for t in terms(node)])


def binned(domain: Domain, options: DensityOptions) -> Observations:
    """Return the table that a search fits: the density in bins, or the KDE at their centres."""
    training, low, high = domain.sample.training, domain.support.low, domain.support.high
    if isinstance(domain.sampler, ImportanceSampler):
        rows = bins_in_space(
            training, domain.support, domain.sampler.log_density, domain.rule(FINE)
        )
    else:
        rows = bins_on_line(
            training.points[0], training.weights, low[0], high[0], domain.is_discrete
        )
    if options.objective == "kde":
        logs = tuned_kde(training.unweighted(_BINNED_ROWS), low, high, options.bandwidth)[0](
            rows.columns
        )
        rows = rows._replace(target=np.exp(logs - logs.max()) * (rows.target > 0), sigma=None)
    return rows


class FormulaSearch:
    """The `joint` search on a domain's bins, and the short searches that seed it."""

    def __init__(self, domain: Domain, context: RunContext) -> None:
        self.domain, self.context = domain, context
        self._training = domain.sample.training
        self._edges = clear_of(domain.support, domain.sample.points)
        if domain.is_discrete:  # so that a power of the distance is not zero at a count
            self._edges = Support(domain.support.low - 1, domain.support.high + 1)
        points = self._training.unweighted(_SEED_ROWS)
        self._seeds = context.sentences(joint_seeds(points, self._edges))
        self.families = context.families(domain)
        if self.families:
            self._seeds += context.loosened(self.families.seeds, points[:, :_FEW_ROWS])
        self._rows = binned(domain, context.options)
        self.joint = Search(self._rows, context.plan(self._seeds), context.runner.workers)
        self._warm_start_spent = WorkCount()
        self._is_warm = False
        self._steps = self._first_steps()

    @property
    def spent(self) -> WorkCount:
        """Return the work of all these searches."""
        return self.joint.spent.plus(self._warm_start_spent)

    def step(self) -> None:
        """Do one step of the warm start or, after it, of the joint search."""
        if self._is_warm:
            self.joint.step()
        else:
            next(self._steps, None)

    def state(self) -> SearchState | None:
        """Return what a checkpoint stores, which is nothing during the warm start."""
        return self.joint.states()[0] if self._is_warm else None

    def restore(self, state: SearchState | None) -> None:
        """Go on from a stored state. The warm start is short, and is done again."""
        while state and not self._is_warm:
            self.step()
        self.joint.restore([state])

    def map(self, function: Callable[[Item], Mapped], items: Iterable[Item]) -> list[Mapped]:
        """Return the function of each item, on threads if the integrals are long enough."""
        if len(self.domain.columns) == 1:
            return list(map(function, items))
        return self.context.runner.map(function, items)

    def seeds(self, is_density: Callable[[Node], bool]) -> list[Node]:
        """Return the seeds, which compete too: in many variables the search cannot hold them.

        Of one formula's several starts, the one is taken that ends best on the bins.
        """
        by_formula, rows = defaultdict(list), Gaussian().rough_rows(self._rows)
        for tree in self._seeds:
            by_formula[tree.key].append(tree)
        is_by_likelihood, best = self.context.options.objective == "likelihood", []
        for starts in by_formula.values():
            if is_by_likelihood and len({start.scalars for start in starts}) == 1:
                best.append(starts[0])
                continue
            fits = fit_trees([multiply(start, coefficient(1.0)) for start in starts], rows, STEADY)
            fitted = [f.tree() for f in sorted(fits, key=lambda f: f.loss) if f.loss < math.inf]
            best += list(islice(filter(is_density, fitted), 1)) or starts[-1:] * is_by_likelihood
        return best

    @property
    def competing(self) -> list[Candidate]:
        """Return the named families that the options allow beside the search's formulas."""
        context, options = self.context, self.context.options
        if self.families is None or options.objective == "kde":
            return []
        allowed = [c for c in self.families.candidates if c.size <= (options.max_size or math.inf)]
        if options.grammar == DensityOptions.grammar:
            return allowed
        points = self._training.points[:, :_FEW_ROWS] + self.domain.origin[0]
        return [c for c in allowed if context.loosened([cast(Factor, c.density).tree], points)]

    def _marginal_problem(self, axis: int) -> _Problem:
        training, low, high = self._training, self._edges.low[axis], self._edges.high[axis]
        points = training.unweighted(_SEED_ROWS)
        families = marginal_seeds(points[axis], self.domain.bounds[:, axis])
        seeds = edge_seeds(points, self._edges, axis)
        seeds += self.context.loosened(families, points[[axis], :_FEW_ROWS])
        rows = bins_on_line(training.points[axis], training.weights, low, high)
        return rows, self.context.plan(seeds)

    def _mean_problem(self, given: int, axis: int) -> _Problem:
        points = self._training.unweighted(_BINNED_ROWS)
        return binned_means(points[given], points[axis]), self.context.plan()

    def _results(
        self, jobs: list[PendingJob[Solution]]
    ) -> Generator[None, None, list[Node | None]]:
        """Return each job's best formula, yielding for as long as it waits."""
        formulas = []
        for job in jobs:
            while (solution := self.context.runner.workers.poll(job)) is None:
                yield
            self._warm_start_spent = self._warm_start_spent.plus(solution.spent)
            formulas.append(solution.best)
            yield
        return formulas

    def _search_joint(self, seeds: Iterable[Node], until: int) -> Iterator[None]:
        self.joint.seed(self.context.seeds(seeds))
        while self.joint.has_seeds or (self.joint.work < until and not self.joint.ending):
            self.joint.step()
            yield

    def _first_steps(self) -> Iterator[None]:
        yield from self._search_joint([], 1)
        if len(self._training.points) > 1 and self.context.options.warm_start:
            yield from self._warm_start()
        self._is_warm = True

    def _warm_start(self) -> Iterator[None]:
        """Search the marginals and means in rounds, and seed the joint search after each."""
        points, axes = self._training.unweighted(_SEED_ROWS), range(len(self._training.points))
        few, submit = len(axes) <= _FEW_VARIABLES, self.context.runner.workers.submit
        is_long = self._training.total > _SHORT_SAMPLE
        orders = [[*axes[first:], *axes[:first]] for first in (axes if few else [0])]
        problems = [self._marginal_problem(axis) for axis in axes]
        problems += [self._mean_problem(*order) for order in orders if len(axes) == 2]
        rounds = {
            allowance: [submit(Subproblem(*problem, allowance), None) for problem in problems]
            for allowance in (_ALLOWANCES if few and is_long else _ALLOWANCES[:-1])
        }
        polynomial = [polynomial_chain(points, order) for order in orders]
        for allowance, jobs in rounds.items():
            formulas = yield from self._results(jobs)
            marginals = [with_variables(formulas[axis] or ONE, [variable(axis)]) for axis in axes]
            searched = [
                Chain(order, [with_variables(mean, [variable(order[0])])])
                for order, mean in zip(orders, formulas[len(axes) :], strict=False)
                if mean
            ]
            clues = Clues(points, marginals, polynomial + searched)
            seeds = [seed for source in SOURCES.values() for seed in source(clues)]
            self._seeds += self.context.sentences(seeds)
            yield from self._search_joint(seeds, allowance * len(axes) // 2)
