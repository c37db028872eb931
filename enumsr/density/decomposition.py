"""Splitting a density into independent groups and additive parts, and putting it together again."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from enumsr.density.candidate import Candidate, pareto
from enumsr.density.choice import choose
from enumsr.density.clusters import cut_sides, find_clusters
from enumsr.density.domain import Domain
from enumsr.density.formula_search import FormulaSearch, RunContext
from enumsr.density.model import Density, Mixture, Product
from enumsr.density.sample import Sample
from enumsr.density.structure import CHECKED_ROWS, learn_structure
from enumsr.density.writing import plain_tree
from enumsr.errors import InputError
from enumsr.expression.canonical import add, factors, terms
from enumsr.expression.editing import with_variables
from enumsr.expression.tree import ZERO, Node, number, variable
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount
from enumsr.search.state import SearchState
from enumsr.selection.ranking import by_description_length

MOST_DEPENDENT = 8
# By how many nats, or by what factor in size, one formula must beat the sum of its clusters'.
_SPLIT_NATS, _SPLIT_SIZE = 6.0, 1.3
_MOST_OVERLAP = 0.003  # nats a row, up to which clusters that are fitted apart have true errors


class Independent(NamedTuple):
    """Groups of columns whose densities multiply."""

    parts: list["Split"]


class Clustered(NamedTuple):
    """Clusters of rows, searched apart and as a whole. The likelihood decides at the end."""

    parts: list["Split"]
    shares: list[float]
    whole: FormulaSearch
    sample: Sample
    rows: float  # equal rows that would give the shares as precisely


Split = FormulaSearch | Independent | Clustered


@dataclass
class Decomposition:
    """A `Task` that runs a search for each group and cluster, in turns."""

    context: RunContext
    names: Sequence[str]
    bounds: np.ndarray
    on_stage: Callable[[str], None]
    searches: list[FormulaSearch] = field(default_factory=list)
    links: list[tuple[int, int]] = field(default_factory=list)

    def split(self, sample: Sample) -> Split:
        """Return the sample's groups and clusters, having set up a search for each."""
        groups = self.context.options.given_groups(self.names) if self.names[1:] else [[0]]
        if groups is None:
            self.on_stage("Learning the structure")
            groups, self.links = learn_structure(sample.unweighted(CHECKED_ROWS))
        for group in groups:
            self._check_size(group)
        return _product([self._split_clusters(group, sample) for group in groups])

    def _check_size(self, group: list[int]) -> None:
        if len(group) > MOST_DEPENDENT:
            raise InputError(
                f"too many dependent dimensions: {len(group)} columns depend on each other "
                f"({', '.join(self.names[column] for column in group)}), and the limit is "
                f"{MOST_DEPENDENT}. Choose fewer columns"
            )

    def joint_domain(self, sample: Sample) -> Domain:
        """Return the domain of one formula for all columns and rows."""
        self._check_size(columns := list(range(len(self.names))))
        return Domain.of(columns, sample, self.bounds, self.context.options.support, False)

    def seed(self, root: Split, trees: list[Node]) -> None:
        """Hand formulas on the joint domain to its search, if there is one."""
        if not isinstance(root, Independent):
            search = root.whole if isinstance(root, Clustered) else root
            search.joint.seed(self.context.seeds(trees))

    def _split_clusters(self, columns: list[int], sample: Sample) -> Split:
        choice, labels = self.context.options.clusters, None
        if choice != "off" and not sample.record:
            self.on_stage("Clustering")
            radius = None if isinstance(choice, str) else choice
            labels = find_clusters(sample._replace(points=sample.points[columns]), radius)
        whole = self._new_search(columns, sample, self.bounds, is_cluster=False)
        if labels is None:
            return whole
        clusters = [sample.take(labels == label) for label in range(labels.max() + 1)]
        parts = [self._split_groups(columns, sample, labels == k) for k in range(len(clusters))]
        shares = np.array([cluster.total / sample.total for cluster in clusters])
        deviations = (np.eye(len(shares))[labels] - shares) * sample.weights[:, None] / sample.total
        rows = float(shares @ (1 - shares) / np.sum(deviations**2))
        return Clustered(parts, shares.tolist(), whole, sample, rows)

    def _split_groups(self, columns: list[int], whole: Sample, members: np.ndarray) -> Split:
        sample, bounds, groups = whole.take(members), self.bounds.copy(), [[*range(len(columns))]]
        # Where another cluster begins, this one has a tail and no edge.
        is_cut = cut_sides(sample.points[columns], whole.points[columns][:, ~members])
        is_cut &= np.isnan(bounds[:, columns])
        bounds[:, columns] = np.where(is_cut, [[-np.inf], [np.inf]], bounds[:, columns])
        if self.context.options.groups == "auto" and len(columns) > 1:
            groups, _ = learn_structure(sample.unweighted(CHECKED_ROWS)[columns])
        groups = [[columns[axis] for axis in group] for group in groups]
        return _product(
            [self._new_search(group, sample, bounds, is_cluster=True) for group in groups]
        )

    def _new_search(
        self, columns: list[int], sample: Sample, bounds: np.ndarray, is_cluster: bool
    ) -> FormulaSearch:
        label = ", ".join(self.names[column] for column in columns)
        self.on_stage(f"Finding the support of {label}")
        domain = Domain.of(columns, sample, bounds, self.context.options.support, is_cluster)
        self.on_stage(f"Binning and seeding {label}")
        self.searches.append(FormulaSearch(domain, self.context))
        return self.searches[-1]

    @property
    def spent(self) -> WorkCount:
        """Return the work of all searches."""
        return WorkCount().plus(*[search.spent for search in self.searches])

    def states(self) -> list[SearchState | None]:
        """Return each search's state, for a checkpoint."""
        return [search.state() for search in self.searches]

    def restore(self, states: list[SearchState | None]) -> None:
        """Go on from a checkpoint's states."""
        if any(states):
            self.step()
            for search, state in zip(self.searches, states, strict=False):
                search.restore(state)

    @property
    def exhaustive_size(self) -> int:
        """Return the size up to which every search has tried all formulas."""
        return min(search.joint.exhaustive_size for search in self.searches)

    @property
    def ending(self) -> StopReason | None:
        """Return why no search can go on, or None while one can."""
        return "exhausted" if all(search.joint.ending for search in self.searches) else None

    def step(self) -> None:
        """Step the search that has had least work; at first all, so that each has a formula."""
        waiting = [search for search in self.searches if not search.joint.ending]
        turn = min(
            waiting, key=lambda search: search.spent.work / min(len(search.domain.columns), 2)
        )
        for search in [turn] if self.spent.work else waiting:
            search.step()

    def candidates(self, split: Split) -> list[Candidate]:
        """Return the densities that were found for a part of the sample, best first."""
        if isinstance(split, FormulaSearch):
            self.on_stage("Fitting by likelihood")
            return choose(split)
        choices = _combinations(map(self.candidates, split.parts), self.context.options.top)
        if isinstance(split, Independent):
            return [_joined(choice, Product) for choice in choices]
        summed = sorted((_summed(choice, split) for choice in choices), key=by_description_length)
        domain, axes = split.whole.domain, [ZERO] * len(self.names)
        for axis, column in enumerate(domain.columns):
            axes[column] = add(variable(axis), number(domain.origin[axis]))
        # The best sum also competes as one formula, whose parts are then fitted together.
        sums = [with_variables(plain_tree(entry.trained), axes) for entry in summed[:1]]
        single = choose(split.whole, self.context.sentences(sums))
        if not (summed and single):
            return summed or single
        return summed if _prefers_sum(summed[0], single[0], split) else single


def _prefers_sum(summed: Candidate, single: Candidate, split: Clustered) -> bool:
    """Return whether to show the sum of the clusters' densities in place of one formula."""
    if single.named and single.description_length < summed.description_length:
        return False
    most_terms = max(len(terms(part)) for part in factors(plain_tree(single.density)))
    is_alike = most_terms == len(split.parts) and single.cost < summed.cost + _SPLIT_NATS
    assert isinstance(summed.density, Mixture)
    if is_alike and _overlap(summed.density.parts, split) > _MOST_OVERLAP:
        return False  # only a joint fit has errors that allow for rows of doubtful origin
    if summed.description_length < single.description_length:
        return True
    # One formula states a repeated shape once. That is no reason to hide the same parts.
    is_close = summed.cost < single.cost + _SPLIT_NATS and summed.size < _SPLIT_SIZE * single.size
    return most_terms == len(split.parts) and is_close


def _overlap(parts: Sequence[Density], split: Clustered) -> float:
    """Return the mean log of a row's density over the share that its likeliest cluster gives it."""
    few = split.sample.take(slice(0, 50_000))
    logs = np.array([part.log_density(few.points) for part in parts])
    logs += np.log(split.shares)[:, None]
    return float(few.weights @ (np.logaddexp.reduce(logs) - logs.max(axis=0)) / few.total)


def _combinations(rankings: Iterable[list[Candidate]], top: int) -> list[list[Candidate]]:
    """Return ways to take one candidate of each ranking: the best few, and those on the front."""
    choices: list[list[Candidate]] = [[]]
    for ranking in rankings:
        choices = [[*choice, candidate] for choice in choices for candidate in ranking]
        choices.sort(key=lambda choice: sum(map(by_description_length, choice)))
        totals = [_joined(choice, Product) for choice in choices]
        kept = set(map(id, totals and [*totals[:top], *pareto(totals)]))
        choices = [
            choice for choice, total in zip(choices, totals, strict=True) if id(total) in kept
        ]
    return choices


def _product(parts: list[Split]) -> Split:
    return parts[0] if len(parts) == 1 else Independent(parts)


def _joined(parts: Sequence[Candidate], join: Callable[[list[Density]], Density]) -> Candidate:
    """Return the candidates as one, whose size and costs are the sums of theirs."""
    densities, trained, sizes, parameters, costs, nats, *_ = zip(*parts, strict=True)
    return Candidate(
        join(list(densities)),
        join(list(trained)),
        sum(sizes) + len(parts) - 1,
        sum(parameters),
        sum(costs),
        sum(nats),
    )


def _summed(parts: Sequence[Candidate], split: Clustered) -> Candidate:
    """Return the mixture of one candidate for each cluster."""
    joined = _joined(parts, lambda densities: Mixture(densities, split.shares, split.rows))
    # Each row pays for naming its cluster, less what the other clusters give it where they overlap.
    sample, overlap = split.sample, _overlap([part.density for part in parts], split)
    extra = -sample.total * float(np.dot(split.shares, np.log(split.shares)) + overlap)
    weights = len(parts) - 1
    return joined._replace(
        parameters=joined.parameters + weights,
        cost=joined.cost + extra,
        description_length=joined.description_length + extra + weights * math.log(sample.total) / 2,
    )
