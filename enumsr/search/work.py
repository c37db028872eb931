"""Counted work: a clock that runs the same on every machine and under any load.

Operations are priced in nanoseconds of the reference machine. One unit of work is 0.1 ms there,
about one fit.
"""

from dataclasses import dataclass

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit

DEFAULT_BUDGET = 100_000
_UNIT = 100_000

PHRASE = 18_000  # deriving and hashing one
CHILD, _NODE = 30_000, 2_500
_FIT = 15_000
_PASS, _PASS_CELL = 400, 0.6
PROBE = 120_000
BLOCK = 30_000
TABLE_CELL = 9.0
MULTIPLICATION = 0.08


@dataclass
class Meter:
    work: int = 0
    phrases: int = 0
    fits: int = 0
    screened: int = 0
    _unbilled: float = 0.0

    @property
    def counts(self) -> dict[str, int]:
        return {"phrases": self.phrases, "fits": self.fits, "screened": self.screened}

    def charge(self, nanoseconds: float) -> None:
        self._unbilled += nanoseconds

    def charge_trees(self, trees: list[Node]) -> None:
        """For building them, and asking the grammar about them."""
        self._unbilled += sum([CHILD + _NODE * tree.size for tree in trees])

    def charge_fits(self, fits: list[Fit], rows: int) -> None:
        self.fits += len(fits)
        for fit in fits:
            cells = rows * (fit.shape.size + fit.shape.unknowns**2 // 8)
            self._unbilled += _FIT + fit.passes * (_PASS + _PASS_CELL * cells)

    @property
    def unbilled_work(self) -> float:
        """What the current step has cost so far."""
        return self._unbilled / _UNIT

    def close_step(self) -> int:
        """Bill a step. It costs at least 1, so that a count names one point of the search."""
        units = 1 + int(self._unbilled // _UNIT)
        self.work, self._unbilled = self.work + units, 0.0
        return units
