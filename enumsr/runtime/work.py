"""Counted work: a clock that runs the same on every machine and under any load.

Operations are priced in nanoseconds of the reference machine. One unit of work is 0.1 ms there,
about one fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit

DEFAULT_BUDGET = 100_000
UNIT = 100_000

PHRASE = 9_000  # deriving and hashing one
CHILD, _NODE = 30_000, 2_500
_FIT = 15_000
_PASS, _PASS_NODE, _PASS_CELL = 400, 50, 0.6
PROBE = 120_000
BLOCK = 30_000
TABLE_CELL = 9.0
MULTIPLICATION = 0.08


class WorkCount(NamedTuple):
    work: int = 0
    phrases: int = 0
    fits: int = 0
    screened: int = 0

    @property
    def counts(self) -> dict[str, int]:
        return {"phrases": self.phrases, "fits": self.fits, "screened": self.screened}

    def plus(self, *others: "WorkCount") -> "WorkCount":
        return WorkCount(*map(sum, zip(self, *others, strict=True)))


def price_of_fit(tree: Node, passes: float, rows: int) -> float:
    cells = rows * (tree.size + tree.unknowns**2 // 8)
    return _FIT + passes * (_PASS + _PASS_NODE * tree.size + _PASS_CELL * cells)


@dataclass
class WorkCounter:
    work: int = 0
    phrases: int = 0
    fits: int = 0
    screened: int = 0
    on_charge: Callable[[], None] = field(default=lambda: None, kw_only=True)  # may end a job
    _unbilled: float = field(default=0.0, init=False)

    @property
    def spent(self) -> WorkCount:
        return WorkCount(self.work, self.phrases, self.fits, self.screened)

    def charge(self, nanoseconds: float) -> None:
        self._unbilled += nanoseconds
        self.on_charge()

    def charge_trees(self, trees: list[Node]) -> None:
        """For building them, and asking the grammar about them."""
        self._unbilled += sum([CHILD + _NODE * tree.size for tree in trees])

    def charge_fits(self, fits: list[Fit], rows: int) -> None:
        self.fits += len(fits)
        self.charge(sum([price_of_fit(fit.shape, fit.passes, rows) for fit in fits]))

    def charge_job(self, bill: WorkCount) -> None:
        _, self.phrases, self.fits, self.screened = self.spent.plus(bill)
        self.charge(UNIT * bill.work)

    @property
    def unbilled_work(self) -> float:
        """What the current step has cost so far."""
        return self._unbilled / UNIT

    def close_step(self) -> int:
        """Count a step, and return its work: at least 1, so that a count names one point."""
        units = 1 + int(self._unbilled // UNIT) if self._unbilled else 0
        self.work, self._unbilled = self.work + units, 0.0
        return units
