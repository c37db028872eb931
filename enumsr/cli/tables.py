"""From rows of cells to named columns of numbers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from enumsr.cli.cells import Row, Sheet, read_sheet
from enumsr.cli.numbers import decimal_marks, is_missing, looks_numeric, read_number
from enumsr.errors import InputError

Notify = Callable[[str], None]

_SAMPLE = 500  # cells by which a column's kind is judged
_INDEX_NAME = re.compile(
    r"|#|rownames?|row[ _.]?(names?|number|id)?|index|idx|id|no\.|nr\.?|unnamed: \d+", re.I
)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|std|sd|min|max):?", re.I)
# A number with something that changes its meaning: 5 kg, 12%, $3, (4.5), 4.5-, <0.1
_DRESSED = re.compile(
    r"[(<>~≈$€£¥]?\s*[+−-]?[\d,]*\.?\d+([eE][+-]?\d+)?\s*(\)|-|%|[$€£¥]|\s[^\W\d]\S*|[°±].*)?"
)


@dataclass
class Column:
    name: str
    cells: Sequence[str]
    named: bool
    table: "Table"

    @cached_property
    def sample(self) -> list[str]:
        present = [
            cell for cell in self.cells[:: 1 + len(self.cells) // _SAMPLE] if not is_missing(cell)
        ]
        return present or [cell for cell in self.cells if not is_missing(cell)][:_SAMPLE]

    @property
    def is_text(self) -> bool:
        numeric = sum(looks_numeric(cell) or bool(_DRESSED.fullmatch(cell)) for cell in self.sample)
        return 2 * numeric < len(self.sample)

    @property
    def is_index(self) -> bool:
        """Increasing whole numbers under an empty or index-like header."""
        if not self.named or not _INDEX_NAME.fullmatch(self.name):
            return False
        whole = all(cell.isascii() and cell.removesuffix(".0").isdigit() for cell in self.cells)
        return whole and len(set(self.cells)) == len(self.cells)

    @cached_property
    def values(self) -> np.ndarray:
        """NaN where a value is missing."""
        point = self.table.decimal_mark(self)
        if point == "." and not any("_" in cell for cell in self.sample):
            try:
                values = np.array(self.cells, float)
                if not np.isinf(values).any():
                    return values
            except ValueError:
                pass  # read cell by cell, to find out which
        numbers = [read_number(cell, point) for cell in self.cells]
        if None in numbers:
            at = numbers.index(None)
            raise InputError(
                f"row {self.table.row_numbers[at]}, column '{self.name}': {self.cells[at]!r} "
                "is not a plain, finite number. Correct it, empty the cell, or leave the column out"
            )
        return np.array(numbers, float)


class Table:
    def __init__(self, names: list[str] | None, rows: list[Row], separator: str) -> None:
        self.row_numbers = [row.number for row in rows]
        self._separator = separator
        cells = list(zip(*[row.cells for row in rows], strict=True))
        self.columns = [
            Column(names[at] if names else f"x{at}", own, bool(names), self)
            for at, own in enumerate(cells)
            if any(own) or (names and names[at])
        ]

    def decimal_mark(self, column: Column) -> str:
        """By the column's own cells or, if they read both ways, by the other columns'."""
        for cells in (column.sample, [cell for other in self.columns for cell in other.sample]):
            marks = decimal_marks(cells)
            if len(marks) == 1:
                return marks.pop()
            if marks and cells is column.sample:  # follow most cells; the others are then errors
                return "," if 2 * sum("," in cell for cell in cells) > len(cells) else "."
        doubtful = [cell for cell in column.sample if "," in cell]
        if doubtful and self._separator != ",":
            if self._separator == ";":
                return ","
            raise InputError(
                f"column '{column.name}': the comma in {doubtful[0]!r} may mark decimals or "
                "thousands. Save the file with decimal points and without digit grouping"
            )
        return "."

    def column(self, name: str) -> Column:
        found = [column for column in self.columns if column.name == name.strip()]
        if not found:
            known = ", ".join(f"'{column.name}'" for column in self.columns)
            raise InputError(f"there is no column '{name}'. The columns are {known}")
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named '{name}'. Give each its own name")
        return found[0]


def read_table(source: str, notify: Notify) -> Table:
    sheet = read_sheet(source)
    if not sheet.rows:
        raise InputError("the file is empty")
    first, width = _find_data(sheet.rows)
    names, skipped = _find_header(sheet, first, width)
    if skipped:
        notify(f"Skipped {skipped} row(s) above the table.")
    rows = sheet.rows[first:]
    last = max(at for at, row in enumerate(rows) if _is_record(row) and not _is_summary(row))
    if footer := rows[last + 1 :]:
        if stray := [row for row in footer if _length(row.cells) >= width and not _is_summary(row)]:
            last = rows.index(stray[-1])  # as wide as the table, so its cells get their own errors
        if footer := rows[last + 1 :]:
            notify(f"Skipped {len(footer)} row(s) of notes or totals, from row {footer[0].number}.")
    width = max(width, len(names or ()))
    return Table(
        names, [_fitted(row, width, sheet.separator) for row in rows[: last + 1]], sheet.separator
    )


def _length(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _is_record(row: Row) -> bool:
    return any(map(looks_numeric, row.cells))


def _is_summary(row: Row) -> bool:
    return bool(_SUMMARY.fullmatch(next(cell for cell in row.cells if cell)))


def _find_data(rows: list[Row]) -> tuple[int, int]:
    """The first row that has numbers where most rows do, and the table's width."""
    sample = [row for row in rows[:_SAMPLE] + rows[_SAMPLE:][-_SAMPLE:] if _is_record(row)]
    if not sample:
        raise InputError("the file has no row of numbers")
    lengths = Counter(_length(row.cells) for row in sample)
    width = max(lengths, key=lambda length: (lengths[length], length))
    places = Counter(
        at for row in sample for at, cell in enumerate(row.cells) if looks_numeric(cell)
    )
    numeric = [at for at, count in places.items() if 2 * count >= max(places.values())]

    def is_data(row: Row) -> bool:
        cells = [row.cells[at] if at < len(row.cells) else "" for at in numeric]
        numbers = sum(map(looks_numeric, cells))
        words = sum(not looks_numeric(cell) and not is_missing(cell) for cell in cells)
        return numbers > words or (0 < numbers == words and below_header(row))

    def below_header(row: Row) -> bool:
        above = rows[: rows.index(row)]
        return any(not _is_record(other) and _length(other.cells) >= width for other in above[-1:])

    for at, row in enumerate(rows):
        if is_data(row) and (_length(row.cells) >= width or below_header(row)):
            return at, width
    return rows.index(sample[0]), width


def _find_header(sheet: Sheet, first: int, width: int) -> tuple[list[str] | None, int]:
    """The column names, if any, and how many other rows stand above the data."""
    above = [
        row.cells for row in sheet.rows[:first] if not re.fullmatch(r"[-=:+ ]*", "".join(row.cells))
    ]
    above = above or ([sheet.last_comment] if _length(sheet.last_comment) == width else [])
    if above and all(map(looks_numeric, sheet.last_comment)) and above[0] is sheet.last_comment:
        return None, 0  # a row of data that was commented out

    def named(cells: list[str]) -> int:
        return sum(bool(cell) for cell in cells)

    wide = [
        cells for cells in above[-2:] if _length(cells) >= width - 1 and 2 * named(cells) >= width
    ]
    if not wide:
        return None, len(above)
    header = wide[-1]
    if len(wide) == 2 and _holds_units(wide[1], wide[0]):
        header = wide[0]
    if _length(header) == width - 1:
        # R writes no name above its row names.
        rows_named = (
            len(header) == width - 1
            and named(header) > 1
            and _starts_with_index(sheet.rows[first:])
        )
        if not rows_named and len(header) < width:
            if named(header) == 1:
                return None, len(above)  # a title
            raise InputError(f"the header has {len(header)} names, but the rows have {width} cells")
        header = ["", *header] if rows_named else header
    elif sheet.separator == " " and len(header) > width:
        return None, len(above)  # a sentence
    return header[: max(width, _length(header))], len(above) - 1


def _starts_with_index(rows: list[Row]) -> bool:
    cells = [row.cells[0] for row in rows[:_SAMPLE]]
    return len(set(cells)) == len(cells) and all(c.isdigit() or not looks_numeric(c) for c in cells)


def _holds_units(lower: list[str], upper: list[str]) -> bool:
    """Of two header rows the upper has the names, unless it names groups of columns."""
    names = [cell for cell in upper if cell]
    bracketed = all(cell[0] in "([" for cell in lower if cell)
    return bracketed or len(set(names)) == len(names) >= sum(bool(cell) for cell in lower)


def _fitted(row: Row, width: int, separator: str) -> Row:
    if len(row.cells) == width:
        return row
    cells = row.cells
    if (comment := next((at for at, cell in enumerate(cells) if cell[:1] == "#"), 0)) >= width:
        cells = cells[:comment]
    # Without separators to count, it is unknown which cell of a short row is missing.
    if _length(cells) > width or (separator == " " and len(cells) < width):
        raise InputError(
            f"row {row.number} has {_length(cells)} cells, but the table has {width} columns"
        )
    return Row(row.number, (cells + [""] * width)[:width])
