"""How a run's memory is shared out. It is counted and never measured, so that results repeat."""

import atexit
import gc
import numbers
import re
from typing import NamedTuple

from enumsr.errors import InputError

_MB = 10**6
_LEAST_TOTAL = 400 * _MB
_PROGRAM = 240 * _MB  # the interpreter, the libraries and the kernels, in each process
# A larger table of candidates, or cache of such tables, leaves room for fewer processes.
_MOST_CELLS, _CELLS_PER_ROW = 6_200_000, 8000
_BYTES_PER_CELL = 64  # of the table in use: itself, its products, and copies
_NEEDED_CACHE, _CACHE_PER_ROW = 150 * _MB, 400_000
_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *(?:([kmgt])(i?)b?|b?)", re.IGNORECASE | re.ASCII)


class Memory(NamedTuple):
    """A limit on memory, in bytes, and the share of it that each use may take."""

    total: int

    @classmethod
    def of(cls, size: object) -> "Memory":
        """Return the limit for a number of bytes, or for a text such as 1.5GB or 512MiB."""
        text = f"{size:f}" if isinstance(size, numbers.Real) else str(size).strip()
        if not (match := _SIZE.fullmatch(text)) or len(match[1]) > 24:
            raise InputError(f"memory must be a size such as 2GB or 800MB, not {size!r}")
        unit = (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
        if (total := int(float(match[1]) * unit)) < _LEAST_TOTAL:
            least = f"{_LEAST_TOTAL // _MB}MB"
            raise InputError(f"a memory of {size} is too little: it takes {least} or more")
        return cls(total)

    @property
    def enumeration(self) -> int:
        """Return the bytes in which to remember which formulas were derived."""
        return (self.total - _PROGRAM) // 10

    @property
    def cells(self) -> int:
        """Return the most cells that one table of candidates may have."""
        return min((self.total - _PROGRAM) // (2 * _BYTES_PER_CELL), _MOST_CELLS)

    def cache(self, rows: int, cores: int) -> int:
        """Return the capacity of each process's `CandidateCache`, with what the others leave."""
        share = (self.total - self.enumeration) // min(cores, self.processes(rows))
        spare = min(share - self._without_cache(rows), 2 * _CACHE_PER_ROW * rows, self.total // 4)
        return max(self._least_cache(rows), spare)

    def processes(self, rows: int) -> int:
        """Return how many processes can search data with so many rows at once."""
        each = self._without_cache(rows) + self._least_cache(rows)
        return max((self.total - self.enumeration) // each, 1)

    def _least_cache(self, rows: int) -> int:
        return min((self.total - _PROGRAM) // 5, _CACHE_PER_ROW * max(rows, 128), _NEEDED_CACHE)

    def _without_cache(self, rows: int) -> int:
        return _PROGRAM + _BYTES_PER_CELL * min(self.cells, _CELLS_PER_ROW * rows)


def collect_garbage_rarely() -> None:
    """Speed up searches, whose many trees hold no cycles. Not for a process that is the user's."""
    gc.set_threshold(30_000, 20, 100)
    atexit.register(gc.freeze)  # or Python would look through all of the libraries' objects
