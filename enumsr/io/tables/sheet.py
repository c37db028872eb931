"""A grid of text cells, whichever kind of file it came from.

`pa.array` and `to_numpy` are avoided here, since they import pandas.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyarrow import compute

from enumsr.io.tables.cells import read_number

Notify = Callable[[str], None]

MOST_CELLS_IN_ROW = 5000
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d*)?([eE][+-]?\d+)?$"


@dataclass
class Sheet:
    """Rows, counted from 0. Those of a text's usual width stay in Arrow, for speed."""

    count: int
    lists: dict[int, list[str]]  # the rows that are not in `arrays`
    arrays: list[pa.ChunkedArray] = field(default_factory=list)  # the others, by column
    separator: str = ""
    blank_lines: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        self._in_arrays = np.ones(self.count, bool)
        self._in_arrays[list(self.lists)] = False
        self._positions = np.cumsum(self._in_arrays, dtype=np.int32) - 1
        lengths = np.zeros(self._in_arrays.sum(), np.int32)
        for place, array in enumerate(self.arrays):
            lengths[_to_numpy(compute.binary_length(array)) > 0] = place + 1
        self.lengths = np.empty(self.count, np.int32)  # without the empty cells at the end
        self.lengths[self._in_arrays] = lengths
        self.lengths[list(self.lists)] = list(map(filled_length, self.lists.values()))

    def _chunks(self, place: int) -> list[pa.Array]:
        return [c for array in self.arrays[place : place + 1] for c in array.chunks if len(c)]

    def row(self, index: int) -> list[str]:
        """Return one row's cells."""
        if index in self.lists:
            return self.lists[index]
        return [array[int(self._positions[index])].as_py() for array in self.arrays]

    def cells(self, place: int, rows: np.ndarray) -> list[str]:
        """Return the cells of one column in these rows, which ascend."""
        positions, taken = self._positions[rows[self._in_arrays[rows]]], []
        if place < len(self.arrays) and len(positions):
            wanted = np.zeros(len(self.arrays[place]), bool)
            wanted[positions] = True
            bits = pa.py_buffer(np.packbits(wanted, bitorder="little"))
            mask = pa.Array.from_buffers(pa.bool_(), len(wanted), [None, bits])
            taken = self.arrays[place].filter(mask).to_pylist()
        rest, listed = iter(taken), map(self.lists.get, rows.tolist())
        return [next(rest, "") if row is None else _cell(row, place) for row in listed]

    def find(self, place: int, *parts: str) -> np.ndarray:
        """Return for each row whether its cell in this column holds one of the parts."""
        found = np.zeros(self.count, bool)
        found[list(self.lists)] = [
            any(p in _cell(r, place) for p in parts) for r in self.lists.values()
        ]
        for part in parts:  # a look at the raw bytes is far quicker than one at each cell
            if any(part.encode() in bytes(chunk.buffers()[2]) for chunk in self._chunks(place)):
                found[self._in_arrays] |= (
                    _to_numpy(compute.count_substring(self.arrays[place], part)) > 0
                )
        return found

    def numbers(self, place: int, mark: str) -> np.ndarray:
        """Return `read_number` of each cell in a column."""
        values = np.full(self.count, np.nan)
        if chunks := self._chunks(place):
            values[self._in_arrays] = np.concatenate([_plain_numbers(c, mark) for c in chunks])
        others = np.flatnonzero(~np.isfinite(values))
        cells = self.cells(place, others)
        values[others] = [read_number(cell, mark) if cell else np.nan for cell in cells]
        return values


def filled_length(cells: list[str]) -> int:
    """Return the number of cells, without the empty ones at the end."""
    return next((length for length in range(len(cells), 0, -1) if cells[length - 1]), 0)


def _cell(row: list[str], place: int) -> str:
    return row[place] if place < len(row) else ""


def _to_numpy(array: pa.ChunkedArray) -> np.ndarray:
    return np.concatenate([*map(np.from_dlpack, array.chunks), np.zeros(0, np.uint8)])


def _plain_numbers(cells: pa.Array, mark: str) -> np.ndarray:
    """Return the numbers that Arrow can read, and NaN for the other cells."""
    if mark == ",":  # a point then groups digits, and must not pass for a decimal mark
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.from_dlpack(cells.cast(pa.float64()))
    is_plain = compute.match_substring_regex(cells, _PLAIN_NUMBER)
    values = np.full(len(cells), np.nan)
    places = np.from_dlpack(is_plain.cast(pa.uint8())) > 0
    values[places] = np.from_dlpack(cells.filter(is_plain).cast(pa.float64()))
    return values
