"""Splitting a density into independent groups and additive parts, and putting it together again."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from enumsr.density.block import MOST_SEED_NODES, Block, Setting
from enumsr.density.choice import Candidate, choose, pareto
from enumsr.density.clusters import find_clusters
from enumsr.density.domain import Domain
from enumsr.density.model import Density, Mixture, Product
from enumsr.density.sample import Sample
from enumsr.density.structure import learn_structure
from enumsr.density.writing import plain_tree
from enumsr.errors import InputError
from enumsr.expression.canonical import add, factors, terms
from enumsr.expression.editing import with_variables
from enumsr.expression.tree import ZERO, Node, number, variable
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount
from enumsr.search.state import SearchState

MOST_DEPENDENT = 8
_SPLIT_TOLERANCE = 6.0  # nats by which one formula must beat the sum of its clusters'


class Independent(NamedTuple):
    parts: list["Piece"]


class Clustered(NamedTuple):
    """Searched both ways. The likelihood decides at the end."""

    parts: list["Piece"]
    shares: list[float]
    whole: Block
    sample: Sample
    rows: float  # equal rows that would give the shares as precisely


Piece = Block | Independent | Clustered


@dataclass
class Decomposition:
    """A `Task`, whose blocks take turns."""

    setting: Setting
    names: Sequence[str]
    bounds: np.ndarray
    on_stage: Callable[[str], None]
    blocks: list[Block] = field(default_factory=list)
    links: list[tuple[int, int]] = field(default_factory=list)

    def split(self, sample: Sample) -> Piece:
        groups = self.setting.options.given_groups(self.names)
        if groups is None:
            self.on_stage("Learning the structure")
            groups, self.links = learn_structure(sample)
        for group in groups:
            self._check_size(group)
        return _product([self._clustered(group, sample) for group in groups])

    def _check_size(self, group: list[int]) -> None:
        if len(group) > MOST_DEPENDENT:
            raise InputError(
                f"too many dependent dimensions: {len(group)} columns depend on each other "
                f"({', '.join(self.names[at] for at in group)}), and the limit is "
                f"{MOST_DEPENDENT}. Choose fewer columns"
            )

    def joint_domain(self, sample: Sample) -> Domain:
        """That of one formula for all columns and rows."""
        self._check_size(columns := list(range(len(self.names))))
        return Domain.of(columns, sample, self.bounds, self.setting.options.support, False)

    def seed(self, root: Piece, trees: list[Node]) -> None:
        """Hand formulas on the joint domain to its search, if there is one."""
        if not isinstance(root, Independent):
            (root if isinstance(root, Block) else root.whole).joint.seed(self.setting.seeds(trees))

    def _clustered(self, columns: list[int], sample: Sample) -> Piece:
        choice, labels = self.setting.options.clusters, None
        if choice != "off":
            self.on_stage("Clustering")
            radius = None if isinstance(choice, str) else choice
            labels = find_clusters(sample.of_columns(columns), radius)
        whole = self._block(columns, sample, False)
        if labels is None:
            return whole
        clusters = [sample.take(labels == label) for label in range(labels.max() + 1)]
        parts = [self._cluster(columns, cluster) for cluster in clusters]
        shares = np.array([cluster.total / sample.total for cluster in clusters])
        deviations = (np.eye(len(shares))[labels] - shares) * sample.weights[:, None] / sample.total
        rows = float(shares @ (1 - shares) / np.sum(deviations**2))
        return Clustered(parts, shares.tolist(), whole, sample, rows)

    def _cluster(self, columns: list[int], sample: Sample) -> Piece:
        groups = [list(range(len(columns)))]
        if self.setting.options.groups == "auto":
            groups = learn_structure(sample.of_columns(columns)).groups
        return _product(
            [self._block([columns[at] for at in group], sample, True) for group in groups]
        )

    def _block(self, columns: list[int], sample: Sample, is_cluster: bool) -> Block:
        label = ", ".join(self.names[column] for column in columns)
        self.on_stage(f"Finding the support of {label}")
        domain = Domain.of(columns, sample, self.bounds, self.setting.options.support, is_cluster)
        self.on_stage(f"Binning and seeding {label}")
        self.blocks.append(Block(domain, self.setting))
        return self.blocks[-1]

    @property
    def spent(self) -> WorkCount:
        return WorkCount().plus(*[block.spent for block in self.blocks])

    def states(self) -> list[SearchState | None]:
        return [block.state() for block in self.blocks]

    def restore(self, states: list[SearchState | None]) -> None:
        if any(states):
            self.step()
            for block, state in zip(self.blocks, states, strict=False):
                block.restore(state)

    @property
    def exhaustive_size(self) -> int:
        return min(block.joint.exhaustive_size for block in self.blocks)

    @property
    def ending(self) -> StopReason | None:
        return "exhausted" if all(block.joint.ending for block in self.blocks) else None

    def step(self) -> None:
        """The first step starts every block, so that any budget gives each a formula."""
        waiting = [block for block in self.blocks if not block.joint.ending]
        turn = min(waiting, key=lambda block: block.spent.work / min(len(block.domain.columns), 2))
        for block in [turn] if self.spent.work else waiting:
            block.step()

    def candidates(self, piece: Piece) -> list[Candidate]:
        """Best first."""
        if isinstance(piece, Block):
            self.on_stage("Fitting by likelihood")
            return choose(piece)
        lists = [self.candidates(part) for part in piece.parts]
        if isinstance(piece, Independent):
            return [_joined(choice, Product) for choice in self._combinations(lists)]
        summed = [_summed(choice, piece) for choice in self._combinations(lists)]
        summed.sort(key=attrgetter("description_length"))
        domain = piece.whole.domain
        axes = [ZERO] * len(self.names)
        for at, column in enumerate(domain.columns):
            axes[column] = add(variable(at), number(domain.origin[at]))
        sums = [with_variables(plain_tree(entry.trained), axes) for entry in summed[:1]]
        single = choose(piece.whole, self.setting.sentences(sums, MOST_SEED_NODES))
        if not (summed and single):
            return summed or single
        if summed[0].description_length < single[0].description_length:
            return summed
        # One formula states a repeated shape once. That is no reason to hide the same parts.
        whole = plain_tree(single[0].density)
        same_parts = max(len(terms(part)) for part in factors(whole)) == len(piece.parts)
        close = summed[0].cost < single[0].cost + _SPLIT_TOLERANCE
        return summed if same_parts and close and summed[0].size < 1.3 * single[0].size else single

    def _combinations(self, lists: list[list[Candidate]]) -> Iterator[tuple[Candidate, ...]]:
        """One candidate of each list: the best few such choices, and the best of each size."""
        partial: list[tuple[Candidate, ...]] = [()]
        for candidates in lists:
            totals = [(*before, one) for before, one in itertools.product(partial, candidates)]
            joined = sorted(
                ((_joined(choice, Product), choice) for choice in totals),
                key=lambda pair: pair[0].description_length,
            )
            front = (
                {id(choice) for choice in pareto([choice for choice, _ in joined])}
                if joined
                else ()
            )
            top = self.setting.options.top
            partial = [
                choice for at, (c, choice) in enumerate(joined) if at < top or id(c) in front
            ]
        return iter(partial)


def _product(parts: list[Piece]) -> Piece:
    return parts[0] if len(parts) == 1 else Independent(parts)


def _joined(parts: Sequence[Candidate], join: Callable[[list[Density]], Density]) -> Candidate:
    densities, trained, sizes, parameters, costs, lengths, _ = zip(*parts, strict=True)
    return Candidate(
        join(list(densities)),
        join(list(trained)),
        sum(sizes) + len(parts) - 1,
        sum(parameters),
        sum(costs),
        sum(lengths),
    )


def _summed(parts: Sequence[Candidate], piece: Clustered) -> Candidate:
    joined = _joined(parts, lambda densities: Mixture(densities, piece.shares, piece.rows))
    # Each row pays for naming its cluster, less what the other clusters give it where they overlap.
    sample, few = piece.sample, piece.sample.take(slice(0, 50_000))
    logs = np.array([part.density.log_density(few.points) for part in parts])
    logs += np.log(piece.shares)[:, None]
    overlap = few.weights @ (np.logaddexp.reduce(logs) - logs.max(axis=0)) / few.total
    extra = -sample.total * float(np.dot(piece.shares, np.log(piece.shares)) + overlap)
    weights = len(parts) - 1
    return joined._replace(
        parameters=joined.parameters + weights,
        cost=joined.cost + extra,
        description_length=joined.description_length + extra + weights * math.log(sample.total) / 2,
    )
