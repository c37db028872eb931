"""Named columns, which are read as numbers only when they are used."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from enumsr.errors import InputError
from enumsr.io.tables import times
from enumsr.io.tables.cells import StoredNumber, is_missing, is_word, needed_mark
from enumsr.io.tables.sheet import Notify, Sheet

_SAMPLE = 200  # cells by which a column's kind is judged
_PERCENT = ("%", "\N{FULLWIDTH PERCENT SIGN}")
_NO_NUMBER = "is not a plain, finite number. Correct it, empty the cell, or leave the column out"
_UNCALCULATED = "is a formula with no stored value. Open the file in a spreadsheet, and save it"
_INDEX_NAME = re.compile(
    r"|#|rownames?|row[ _.]?(names?|number|id)?|index|idx|id|no\.|nr\.?|unnamed: \d+", re.I
)


@dataclass(eq=False)
class Column:
    """The cells of a sheet's column in the rows that are records."""

    name: str
    place: int
    sheet: Sheet
    rows: np.ndarray
    converted: np.ndarray | None = None  # the values, once cells are read as times or labels
    by_mark: dict[str, np.ndarray] = field(default_factory=dict)  # of all the sheet's rows

    def _some(self, rows: np.ndarray) -> list[str]:
        cells = self.sheet.cells(self.place, rows[:: 1 + len(rows) // _SAMPLE])
        return [cell for cell in cells if not is_missing(cell)]

    @cached_property
    def sample(self) -> list[str]:
        """Return some cells that are not missing, from all over the column."""
        return self._some(self.rows) or self._some(self.rows[~np.isnan(self._read("."))])

    @cached_property
    def is_text(self) -> bool:
        """Return whether most cells are words, or dates that are not read as elapsed time."""
        return self.converted is None and 2 * sum(map(is_word, self.sample)) > len(self.sample)

    @property
    def holds_times(self) -> bool:
        """Return whether most cells are dates or times."""
        return self.is_text and 2 * sum(map(times.is_time, self.sample)) > len(self.sample)

    @property
    def is_index(self) -> bool:
        """Return whether it holds distinct whole numbers under an empty or index-like header."""
        if not _INDEX_NAME.fullmatch(self.name) or not np.isfinite(values := self.rough).all():
            return False
        # A shuffled table keeps its index, but only in front. Further right, Id is a current.
        steps = np.diff(values if self.place else np.sort(values))
        is_whole = (values % 1 == 0).all() and values.min() >= 0
        return bool(is_whole and (steps == 1 if self.place else steps > 0).all())

    @cached_property
    def _marked(self) -> list[str]:
        """Return some cells whose value depends on the decimal mark."""
        cells = self.sample
        if not any(map(needed_mark, cells)):
            cells = self._some(self.rows[self.sheet.find(self.place, ".", ",")[self.rows]])
        return [cell for cell in cells if not isinstance(cell, StoredNumber)]

    @cached_property
    def mark(self) -> str | None:
        """Return the decimal mark that most of its cells need, if any needs one."""
        marks = Counter(filter(None, map(needed_mark, self._marked)))
        return max(marks, key=marks.__getitem__, default=None)

    def _read(self, mark: str) -> np.ndarray:
        if mark not in self.by_mark:
            self.by_mark[mark] = self.sheet.numbers(self.place, mark)
        first, last = self.rows[[0, -1]]  # a slice copies nothing
        return self.by_mark[mark][
            slice(first, last + 1) if last - first < len(self.rows) else self.rows
        ]

    @cached_property
    def rough(self) -> np.ndarray:
        """Return values to judge the column by. A faulty cell is infinite, and raises nothing."""
        return self._read(self.mark or ".") if self.converted is None else self.converted

    def refusal(self, cell: str, cause: str) -> InputError:
        """Return an error that names the first row with this cell."""
        row = self.rows[self.sheet.cells(self.place, self.rows).index(cell)]
        return InputError(f"row {row + 1}, column '{self.name}': {cell!r} {cause}")

    def values(self, mark_of_others: str | None, notify: Notify) -> np.ndarray:
        """Return the numbers, with NaN where one is missing. Refuse any other cell."""
        if self.converted is not None:
            return self.converted
        values = self._read(self.mark or mark_of_others or self._usual_mark())
        for cell in self.sheet.cells(self.place, self.rows[np.isinf(values)][:1]):
            raise self.refusal(cell, _UNCALCULATED if cell.startswith("=") else _NO_NUMBER)
        if any(cell.endswith(_PERCENT) for cell in self.sample):
            plain = self.rows[
                ~self.sheet.find(self.place, *_PERCENT)[self.rows] & (abs(values) > 0)
            ]
            for cell in self._some(plain):
                if not isinstance(cell, StoredNumber):
                    raise self.refusal(cell, "has no % sign, and other cells have one")
            notify(f"Read the percentages in '{self.name}' as fractions: 50% is 0.5.")
        return values

    def _usual_mark(self) -> str:
        """Return the mark that goes with the separator, for cells that read both ways."""
        separator, advice = self.sheet.separator, "Save the file without digit grouping"
        # 950, 1.900, 2.850: no program writes decimals like that.
        is_grouped = separator == ";" and any(map(str.isdigit, self.sample))
        for cell in self._marked:
            if (is_grouped and re.search(r"\.\d\d0$", cell)) or (
                re.search(r"\d,\d{3}\W*$", cell) and separator not in (",", ";")
            ):
                raise self.refusal(cell, f"may have decimals or thousands. {advice}")
        return "," if separator == ";" and "," in "".join(self._marked) else "."

    def as_elapsed(self, scale: Sequence[str] = ()) -> "Column":
        """Return the column as elapsed time, by this unit and origin or by ones that suit it."""
        cells = self.sheet.cells(self.place, self.rows)
        read = times.read_times(
            [c for c in dict.fromkeys(cells) if not is_missing(c)], self.refusal
        )
        scale = scale or times.choose_scale(list(read.values()))
        values = dict(zip(read, times.elapsed(list(read.values()), *scale), strict=True))
        elapsed = np.array([values.get(cell, np.nan) for cell in cells])
        return replace(self, name=times.elapsed_name(self.name, *scale), converted=elapsed)


@dataclass
class Table:
    """The records of a file."""

    columns: list[Column]
    row_numbers: np.ndarray  # as the user counts them
    empty_rows: np.ndarray  # the numbers of records without any value, which are left out

    def column(self, name: str) -> Column:
        """Return the column of this name, which may ask for a column of dates as elapsed time."""
        found = [column for column in self.columns if column.name == name.strip()]
        if not found and (match := times.ELAPSED.fullmatch(name)):
            scale = match.groups()
            dated = [c for c in self.columns if times.elapsed_name(c.name, *scale) == name]
            found = [column.as_elapsed(scale) for column in dated]
        if not found:
            known = ", ".join(f"'{column.name}'" for column in self.columns)
            raise InputError(f"there is no column '{name}'. The columns are {known}")
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named '{name}'. Give each a different name")
        return found[0]


def read_together(
    columns: list[Column], notify: Notify, peers: Sequence[Column] = ()
) -> np.ndarray:
    """Return the columns' values. Only they and `peers` settle a decimal mark for each other."""
    marks = {column.mark for column in (*columns, *peers) if not column.is_text} - {None}
    shared = marks.pop() if len(marks) == 1 else None
    return np.array([column.values(shared, notify) for column in columns])
