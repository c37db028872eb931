"""What every part of a search works with: the current rows, the fitter, the meter, the archive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit, Fitter
from enumsr.fitting.kernels.least_squares import Data, Effort
from enumsr.grammar.membership import membership
from enumsr.grammar.table import Grammar
from enumsr.search.archive import Archive
from enumsr.search.work import Meter

MOST_NODES = 80  # without a size limit of the user's


@dataclass
class Workbench:
    grammar: Grammar
    max_size: int | None
    fitter: Fitter
    data: Data
    archive: Archive
    noisy: bool = False  # whether the best fit so far leaves mostly noise
    meter: Meter = field(default_factory=Meter)

    def __post_init__(self) -> None:
        self.membership = membership(self.grammar)

    @property
    def rows(self) -> int:
        return len(self.data.target)

    @property
    def variables(self) -> int:
        return len(self.data.columns)

    def has_room(self, tree: Node) -> bool:
        """Whether a tree is within the size limit, and leaves a row to test it on."""
        return tree.size <= (self.max_size or MOST_NODES) and tree.unknowns < self.rows

    def try_fits(self, trees: Sequence[Node], data: Data, effort: Effort) -> list[Fit]:
        fits = self.fitter.fit(trees, data, effort)
        self.meter.charge_fits(fits, self.rows)
        return fits

    def fit_sentences(self, trees: Sequence[Node], effort: Effort) -> list[Fit]:
        """Fit to the target, and offer to the archive. Undefined formulas are left out."""
        fits = [fit for fit in self.try_fits(trees, self.data, effort) if fit.loss < math.inf]
        for fit in fits:
            self.archive.offer(fit)
        return fits


class Priority(Protocol):
    """An order in which to search, beside the fixed share that goes to the shortest phrases."""

    def restart(self, seeds: Sequence[Node]) -> None:
        """Begin from these sentences. Called first, and whenever the rows or weights change."""

    def notice(self, fits: Sequence[Fit]) -> None:
        """Learn of sentences that were fitted elsewhere."""

    def step(self) -> bool:
        """Do a few milliseconds of work. False if there is none to do."""
