"""A grid of text cells, whichever kind of file it came from."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyarrow import compute

from enumsr.io.tables.cells import read_number

MOST_CELLS_IN_ROW = 5000
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d*)?([eE][+-]?\d+)?$"


@dataclass
class Sheet:
    """Rows, counted from 0. Those of a text's usual width stay in Arrow, which is fast and small."""

    count: int
    lists: dict[int, list[str]]  # the rows that are not in `arrays`
    arrays: list[pa.Array] = field(default_factory=list)  # the others, by column
    separator: str = ""
    blank_lines: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        self._in_arrays = np.ones(self.count, bool)
        self._in_arrays[list(self.lists)] = False
        self._positions = np.cumsum(self._in_arrays) - 1
        lengths = np.zeros(self._in_arrays.sum(), np.int32)
        for place, array in enumerate(self.arrays):
            lengths[np.from_dlpack(compute.binary_length(array)) > 0] = place + 1
        self.lengths = self._merged(lengths, list(map(filled_length, self.lists.values())))

    def _merged(self, of_arrays: np.ndarray, of_lists: list) -> np.ndarray:
        values = np.empty(self.count, of_arrays.dtype)
        values[self._in_arrays], values[list(self.lists)] = of_arrays, of_lists
        return values

    def _listed(self, place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for row in self.lists.values()]

    def row(self, index: int) -> list[str]:
        """Return one row's cells."""
        if index in self.lists:
            return self.lists[index]
        return [array[int(self._positions[index])].as_py() for array in self.arrays]

    def cells(self, place: int, rows: np.ndarray) -> list[str]:
        """Return the cells of one column in these rows."""
        positions, taken = self._positions[rows[self._in_arrays[rows]]], []
        if place < len(self.arrays):  # `pa.array` would import pandas
            buffers = [None, pa.py_buffer(positions.astype(np.int64))]
            indices = pa.Array.from_buffers(pa.int64(), len(positions), buffers)
            taken = self.arrays[place].take(indices).to_pylist()[::-1]
        listed = map(self.lists.get, rows.tolist())
        return [
            (taken.pop() if taken else "") if row is None else row[place] if row[place:] else ""
            for row in listed
        ]

    def matches(self, place: int, pattern: str) -> np.ndarray:
        """Return for each row whether its cell in this column holds the regular expression."""
        found = np.zeros(self.count - len(self.lists), bool)
        if place < len(self.arrays):
            found = _mask(compute.match_substring_regex(self.arrays[place], pattern))
        return self._merged(found, [bool(re.search(pattern, c)) for c in self._listed(place)])

    def numbers(self, place: int, mark: str) -> np.ndarray:
        """Return `read_number` of each cell in a column."""
        plain = np.full(self.count - len(self.lists), np.nan)
        if place < len(self.arrays):
            plain = _plain_numbers(self.arrays[place], mark)
        values = self._merged(plain, [np.nan] * len(self.lists))
        others = np.flatnonzero(~np.isfinite(values))
        cells = self.cells(place, others)
        values[others] = [read_number(cell, mark) if cell else np.nan for cell in cells]
        return values


def filled_length(cells: list[str]) -> int:
    """Return the number of cells, without the empty ones at the end."""
    return next((length for length in range(len(cells), 0, -1) if cells[length - 1]), 0)


def _mask(flags: pa.Array) -> np.ndarray:
    return np.from_dlpack(flags.cast(pa.uint8())).astype(bool)  # `to_numpy` would import pandas


def _plain_numbers(cells: pa.Array, mark: str) -> np.ndarray:
    """Return the numbers that Arrow can read, and NaN for the other cells."""
    if mark == ",":  # a point then groups digits, and must not pass for a decimal mark
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.from_dlpack(cells.cast(pa.float64()))
    is_plain = compute.match_substring_regex(cells, _PLAIN_NUMBER)
    values = np.full(len(cells), np.nan)
    values[_mask(is_plain)] = np.from_dlpack(cells.filter(is_plain).cast(pa.float64()))
    return values
