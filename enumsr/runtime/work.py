"""Counted work: a clock that runs the same on every machine and under any load.

Operations are priced in nanoseconds of the reference machine. One unit of work is 0.1 ms there,
about one fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit

DEFAULT_BUDGET = 100_000  # units
UNIT = 100_000  # nanoseconds

PHRASE = 9_000  # deriving and hashing one
CHILD, _NODE = 30_000, 2_500  # building and checking a tree, and each of its nodes
_FIT = 15_000  # setting one up
_PASS, _PASS_NODE, _PASS_CELL = 400, 50, 0.6  # an evaluation within a fit
PHRASE_SCREEN = 120_000  # preparing one phrase for screening
COMPLETIONS = 30_000  # screening one table of them, beside its multiplications
TABLE_CELL = 9.0  # computing one candidate on one row
MULTIPLICATION = 0.08  # within a matrix product


class WorkCount(NamedTuple):
    """Units of work, and the phrases derived, formulas fitted and candidates screened in them."""

    work: int = 0
    phrases: int = 0
    fits: int = 0
    screened: int = 0

    @property
    def counts(self) -> dict[str, int]:
        """Return all but the work, by name."""
        return {"phrases": self.phrases, "fits": self.fits, "screened": self.screened}

    def plus(self, *others: "WorkCount") -> "WorkCount":
        """Return the sum of this count and the others."""
        return WorkCount(*map(sum, zip(self, *others, strict=True)))


def price_of_fit(tree: Node, passes: float, rows: int) -> float:
    """Return the nanoseconds of a fit that evaluates a tree so many times."""
    cells = rows * (tree.size + tree.unknowns**2 // 8)
    return _FIT + passes * (_PASS + _PASS_NODE * tree.size + _PASS_CELL * cells)


@dataclass
class WorkCounter:
    """A running `WorkCount`. Charges gather within a step, and become work when it is closed."""

    work: int = 0
    phrases: int = 0
    fits: int = 0
    screened: int = 0
    on_charge: Callable[[], None] = field(default=lambda: None, kw_only=True)  # may end a job
    _step_nanoseconds: float = field(default=0.0, init=False)

    @property
    def spent(self) -> WorkCount:
        """Return the count so far."""
        return WorkCount(self.work, self.phrases, self.fits, self.screened)

    def charge(self, nanoseconds: float) -> None:
        """Add a price to the current step."""
        self._step_nanoseconds += nanoseconds
        self.on_charge()

    def charge_trees(self, trees: list[Node]) -> None:
        """Charge for building trees, and for checking them against the grammar."""
        self._step_nanoseconds += sum([CHILD + _NODE * tree.size for tree in trees])

    def charge_fits(self, fits: list[Fit], rows: int) -> None:
        """Count and charge for fits to so many rows."""
        self.fits += len(fits)
        self.charge(sum([price_of_fit(fit.shape, fit.passes, rows) for fit in fits]))

    def charge_job(self, spent: WorkCount) -> None:
        """Count and charge for what a job has spent."""
        _, self.phrases, self.fits, self.screened = self.spent.plus(spent)
        self.charge(UNIT * spent.work)

    @property
    def step_work(self) -> float:
        """Return the units that the current step has cost so far."""
        return self._step_nanoseconds / UNIT

    def close_step(self) -> int:
        """End a step, and return its work: rounded up, so that each count names one step."""
        units = 1 + int(self._step_nanoseconds // UNIT) if self._step_nanoseconds else 0
        self.work, self._step_nanoseconds = self.work + units, 0.0
        return units
