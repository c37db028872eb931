"""How a run's memory is shared out. All of it is counted, so that results still repeat."""

import numbers
import re
from typing import NamedTuple

from enumsr.errors import InputError

_MB = 10**6
_LEAST = 400 * _MB
_PROGRAM = 240 * _MB  # the interpreter, the libraries and the kernels
_MOST_CELLS = 6_200_000
_BYTES_IN_USE = 64  # for each cell of the largest table: itself, its squares, and copies
_MOST_CACHE = 150 * _MB
_CELLS_PER_ROW, _CACHE_PER_ROW = 8000, 400_000
_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *(?:([kmgt])(i?)b?|b?)", re.IGNORECASE | re.ASCII)


class Memory(NamedTuple):
    total: int  # bytes

    @classmethod
    def of(cls, size: object) -> "Memory":
        """From a number of bytes, or a text such as 1.5GB or 512MiB."""
        match = _SIZE.fullmatch(
            f"{size:f}" if isinstance(size, numbers.Real) else str(size).strip()
        )
        if not match or len(match[1]) > 24:
            raise InputError(f"memory must be a size such as 2GB or 800MB, not {size!r}")
        unit = (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
        if (total := int(float(match[1]) * unit)) < _LEAST:
            raise InputError(
                f"a memory of {size} is too little: it takes {_LEAST // _MB}MB or more"
            )
        return cls(total)

    @property
    def enumeration(self) -> int:
        """Bytes in which to remember which formulas were derived."""
        return (self.total - _PROGRAM) // 10

    @property
    def cells(self) -> int:
        """The most in one table of candidates."""
        return min((self.total - _PROGRAM) // (2 * _BYTES_IN_USE), _MOST_CELLS)

    def cache(self, rows: int) -> int:
        """Bytes of such tables that a process keeps for later."""
        return min((self.total - _PROGRAM) // 5, _CACHE_PER_ROW * max(rows, 128), _MOST_CACHE)

    def processes(self, rows: int) -> int:
        """How many can search a table of so many rows at once."""
        in_use = _BYTES_IN_USE * min(self.cells, _CELLS_PER_ROW * rows)
        return max((self.total - self.enumeration) // (_PROGRAM + in_use + self.cache(rows)), 1)
