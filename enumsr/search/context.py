"""What every part of a search works with: the current rows, the work counter and the archive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from enumsr.expression.editing import Path
from enumsr.expression.tree import Node
from enumsr.fitting.constraints import Constraints
from enumsr.fitting.fits import Fit, fit_trees
from enumsr.fitting.kernels.least_squares import Effort
from enumsr.fitting.weighted import Data
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import MOST_NODES, Grammar
from enumsr.runtime.cache import CandidateCache
from enumsr.runtime.memory import Memory
from enumsr.runtime.work import WorkCounter
from enumsr.search.archive import Archive


class FormHole(NamedTuple):
    """The hole of a form in which sentences are fitted, and the values that it should take."""

    path: Path
    data: Data


@dataclass(frozen=True, eq=False)
class Problem:
    """What all jobs of a search share, until its rows or weights change."""

    grammar: Grammar
    max_size: int | None
    memory: Memory
    data: Data
    more_rows: Data  # for symmetries and relations, if `data` has few
    noisy: bool  # whether the best fit so far leaves mostly noise
    form_hole: FormHole | None
    constraints: Constraints | None = None
    units: np.ndarray | None = None  # times which the columns are the user's, if they are
    seeks_relations: bool = False  # whether to look for exact relations


@dataclass
class SearchContext:
    """A problem, with the archive that keeps its best fits and the counter that pays for them."""

    problem: Problem
    archive: Archive
    cache: CandidateCache
    counter: WorkCounter

    def __post_init__(self) -> None:
        self.membership = membership(self.problem.grammar)

    @property
    def data(self) -> Data:
        return self.problem.data

    @property
    def rows(self) -> int:
        return len(self.problem.data.target)

    @property
    def variables(self) -> int:
        return len(self.problem.data.columns)

    def has_room(self, tree: Node, more_nodes: int = 0) -> bool:
        """Return whether a tree is within the size limit, and leaves a row to test it on."""
        largest = self.problem.max_size or MOST_NODES
        return tree.size + more_nodes <= largest and tree.unknowns < self.rows

    def try_fits(self, trees: Sequence[Node], data: Data, effort: Effort) -> list[Fit]:
        """Return the trees' fits, and count their work."""
        fits = fit_trees(trees, data, effort)
        self.counter.charge_fits(fits, self.rows)
        return fits

    def fit_sentences(self, trees: Sequence[Node], effort: Effort) -> list[Fit]:
        """Fit to the target and offer to the archive. Return the fits that are defined."""
        fits = [fit for fit in self.try_fits(trees, self.data, effort) if fit.loss < math.inf]
        for fit in fits:
            self.archive.offer(fit)
        return fits
