"""What every part of a search works with: the current rows, the meter and the archive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from enumsr.expression.editing import Path
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit, fit_trees
from enumsr.fitting.kernels.least_squares import Data, Effort
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.runtime.cache import CandidateCache
from enumsr.runtime.memory import Memory
from enumsr.runtime.work import WorkCounter
from enumsr.search.archive import Archive


class Inside(NamedTuple):
    """The hole in which sentences are fitted, and the values that it should take."""

    path: Path
    data: Data


@dataclass(frozen=True, eq=False)
class Table:
    """What a search's jobs share, until its rows or weights change."""

    grammar: Grammar
    max_size: int | None
    memory: Memory
    data: Data
    wider: Data  # more rows, if those are few
    noisy: bool  # whether the best fit so far leaves mostly noise
    inside: Inside | None


@dataclass
class SearchContext:
    table: Table
    archive: Archive
    cache: CandidateCache
    meter: WorkCounter
    # Whether the grammar takes a kind of piece at a kind of place, by a hash of the two.
    verdicts: dict[int, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.membership = membership(self.table.grammar)

    @property
    def data(self) -> Data:
        return self.table.data

    @property
    def rows(self) -> int:
        return len(self.table.data.target)

    @property
    def variables(self) -> int:
        return len(self.table.data.columns)

    def has_room(self, tree: Node) -> bool:
        """Whether a tree is within the size limit, and leaves a row to test it on."""
        return tree.size <= (self.table.max_size or MOST_NODES) and tree.unknowns < self.rows

    def try_fits(self, trees: Sequence[Node], data: Data, effort: Effort) -> list[Fit]:
        fits = fit_trees(trees, data, effort)
        self.meter.charge_fits(fits, self.rows)
        return fits

    def fit_sentences(self, trees: Sequence[Node], effort: Effort) -> list[Fit]:
        """Fit to the target, and offer to the archive. Undefined formulas are left out."""
        fits = [fit for fit in self.try_fits(trees, self.data, effort) if fit.loss < math.inf]
        for fit in fits:
            self.archive.offer(fit)
        return fits


class Priority(Protocol):
    """An order in which to search, beside the fixed share that goes to the shortest sentences."""

    def restart(self, seeds: Sequence[Node]) -> None:
        """Begin from these sentences. Called first, and whenever the rows or weights change."""

    def notice(self, fits: Sequence[Fit]) -> None:
        """Learn of sentences that were fitted elsewhere."""

    def step(self) -> bool:
        """Work or wait for a moment. False if there is nothing to do."""
