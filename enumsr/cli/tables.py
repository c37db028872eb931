"""From rows of cells to named columns of numbers."""

import re
import weakref
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter

import numpy as np

from enumsr.cli.blocks import Block, Cells, Part, plain_numbers, texts
from enumsr.cli.cells import Row, Sheet, read_sheet
from enumsr.cli.numbers import decimal_marks, is_missing, looks_numeric, read_number
from enumsr.errors import InputError

Notify = Callable[[str], None]

_SAMPLE = 500  # cells by which a column's kind is judged
_INDEX_NAME = re.compile(
    r"|#|rownames?|row[ _.]?(names?|number|id)?|index|idx|id|no\.|nr\.?|unnamed: \d+", re.I
)
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|mean|average|avg|mittelwert):?", re.I)
_STATISTIC = re.compile(r"(median|std|std?\.? ?dev\.?|sd|sem|min|max):?", re.I)
_MOST_SUMMARIES = 6
_ONE_UNIT = (
    r"(?:[fpnuµμmcdhkMGT]?(?:mol|Hz|Pa|eV|bar|rad|Ohm|ohm|pc|[msgAKNJWVCFTHSLlMΩ])"
    r"|°[CF]?|deg[CF]?|sec|min|hr?|d|days?|yr|years?|atm|[Tt]orr|psi|rpm|ppm|dB|AU|mag|a\.u\."
    r"|in|ft|lb|mph|counts|Å|%|-|1)(?:\^?-?\d|[²³]|⁻[¹²³])?"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|{_ONE_UNIT}(?:[/*· .]{_ONE_UNIT})*")
# A number with something that changes its meaning: 5 kg, 12%, $3, (4.5), 4.5-, <0.1
_DRESSED = re.compile(
    r"[(<>~≈$€£¥]?\s*[+−-]?[\d,]*\.?\d+([eE][+-]?\d+)?\s*"
    rf"(\)|[$€£¥]|\s[^\W\d]\S*|[°±].*|{_ONE_UNIT})?"
)


@dataclass
class Column:
    name: str
    cells: Cells
    named: bool
    table: "Table"  # held weakly, so that a long table's text is freed as soon as it is read

    @cached_property
    def sample(self) -> list[str]:
        some = self.cells.every(1 + len(self.cells) // _SAMPLE)
        present = [cell for cell in some if not is_missing(cell)]
        return present or list(islice((c for c in self.cells if not is_missing(c)), _SAMPLE))

    @property
    def is_text(self) -> bool:
        numeric = sum(looks_numeric(cell) or bool(_DRESSED.fullmatch(cell)) for cell in self.sample)
        return 2 * numeric < len(self.sample)

    @property
    def is_index(self) -> bool:
        """Distinct whole numbers under an empty or index-like header."""
        if not self.named or not _INDEX_NAME.fullmatch(self.name):
            return False
        whole = all(cell.isascii() and cell.removesuffix(".0").isdigit() for cell in self.cells)
        if not whole or len(set(self.cells)) < len(self.cells):
            return False
        # A shuffled table keeps its index, but only in front. Further right, Id is a current.
        return self is self.table.columns[0] or bool((np.diff(self.values) == 1).all())

    @cached_property
    def values(self) -> np.ndarray:
        """NaN where a value is missing."""
        point = self.table.decimal_mark(self)
        parts: list[np.ndarray] = []
        for part in self.cells.parts:
            if (values := plain_numbers(part, point)) is None:
                values = self._read_each(texts(part), point, sum(map(len, parts)))
            parts.append(values)
        return np.concatenate(parts)

    def _read_each(self, cells: Sequence[str], point: str, rows_before: int) -> np.ndarray:
        numbers = [read_number(cell, point) for cell in cells]
        if None in numbers:
            at = numbers.index(None)
            raise InputError(
                f"row {self.table.row_numbers[rows_before + at]}, column '{self.name}': "
                f"{cells[at]!r} is not a plain, finite number. "
                "Correct it, empty the cell, or leave the column out"
            )
        return np.array(numbers, float)


class Table:
    def __init__(
        self, names: list[str] | None, blocks: list[Block], separator: str, empty: list[int]
    ) -> None:
        self.row_numbers = np.concatenate([block.numbers for block in blocks])
        self.empty_rows = empty  # the numbers of records without any value, which are left out
        self._separator = separator
        cells = [Cells(list(own)) for own in zip(*[own.columns for own in blocks], strict=True)]
        self.columns = [
            Column(names[at] if names else f"x{at}", own, bool(names), weakref.proxy(self))
            for at, own in enumerate(cells)
            if (names and names[at]) or any(own)
        ]

    def decimal_mark(self, column: Column) -> str:
        """By the column's own cells or, if they read both ways, by the other columns'."""
        for cells in (column.sample, [cell for other in self.columns for cell in other.sample]):
            marks = decimal_marks(cells)
            if len(marks) == 1:
                return marks.pop()
            if marks and cells is column.sample:  # follow most cells; the others are then errors
                return "," if 2 * sum("," in cell for cell in cells) > len(cells) else "."
        # 950, 1.900, 2.850: no program writes decimals like that.
        dotted = [cell for cell in column.sample if "." in cell]
        padded = [cell for cell in dotted if cell.endswith("0") and self._separator == ";"]
        if padded and any(cell.isdigit() for cell in column.sample):
            raise InputError(
                f"column '{column.name}': the point in {padded[0]!r} may mark decimals or "
                "thousands. Save the file without digit grouping"
            )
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
    rows = sheet.rows[first:]
    if names is None and _numbers_the_columns(rows[0].cells):
        names, rows = rows[0].cells, rows[1:] or rows
    if skipped:
        notify(f"Skipped {skipped} row(s) above the table.")
    if names is None:
        notify("Found no header, so the columns are x0, x1, ... and the first row is data.")
    if sheet.commented_out:
        notify(f"Skipped {sheet.commented_out} row(s) of numbers that begin with #.")
    rows, notes = _without_notes(rows, width)
    if notes:
        notify(f"Skipped {len(notes)} row(s) of notes or totals, from row {notes[0].number}.")
    width = max(width, len(names or ()))
    start = sheet.rows[first - 1].number if first else rows[0].number
    empty = [
        row.number
        for row in sheet.empty
        if start < row.number < rows[-1].number and len(row.cells) >= width
    ]
    return Table(names, _in_order(rows, sheet, width), sheet.separator, empty)


def _in_order(rows: list[Row], sheet: Sheet, width: int) -> list[Block]:
    """All records, in blocks of the table's width."""

    def block_of(own: list[Row]) -> list[Block]:
        cells = [_fitted(row, width, sheet.separator).cells for row in own]
        return [Block(np.array([row.number for row in own]), [*zip(*cells, strict=True)])] * bool(
            own
        )

    blocks: list[Block] = []
    done = 0
    for block in (own for own in sheet.blocks if own.numbers[0] > rows[0].number):
        before = bisect(rows, block.numbers[0], key=attrgetter("number"))
        blocks, done, missing = (
            blocks + block_of(rows[done:before]),
            before,
            width - len(block.columns),
        )
        if missing < 0 or (missing and sheet.separator == " "):  # so that a row gets the error
            cells = map(list, zip(*map(texts, block.columns), strict=True))
            blocks += block_of(list(map(Row, block.numbers.tolist(), cells)))
        else:
            empty: Part = [""] * len(block.numbers)
            blocks.append(block._replace(columns=block.columns + [empty] * missing))
    return blocks + block_of(rows[done:])


def _numbers_the_columns(cells: list[str]) -> bool:
    """As pandas does by default. A bare 0,1 is as likely to be data."""
    numbered = cells[cells[0] == "" :]
    return len(cells) > 2 and numbered == [str(at) for at in range(len(numbered))]


def _without_notes(rows: list[Row], width: int) -> tuple[list[Row], list[Row]]:
    """The records, and the subtotals among them and the statistics and remarks below them."""

    def is_note(row: Row) -> bool:
        # A row of words that is as wide as the table is kept, so that its cells get errors.
        remark = not _is_record(row) and _length(row.cells) < width
        return remark or bool(_TOTAL.fullmatch(_label(row)) or _STATISTIC.fullmatch(_label(row)))

    last_few = range(max(len(rows) - _MOST_SUMMARIES, 1), len(rows))
    totals = [at for at in last_few if _TOTAL.fullmatch(_label(rows[at])) and not _is_sub(rows[at])]
    end = min(totals, default=len(rows))
    if any(looks_numeric(_label(row)) for row in rows[end:]):
        end = len(rows)
    while end > 1 and is_note(rows[end - 1]):
        end -= 1
    subtotals = [row for row in rows[:end] if _is_sub(row)]
    return [row for row in rows[:end] if not _is_sub(row)] or rows, subtotals + rows[end:]


def _label(row: Row) -> str:
    return row.cells[0] or next(cell for cell in row.cells if cell)


def _is_sub(row: Row) -> bool:
    return _label(row).lower() in ("subtotal", "sub-total")


def _length(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _is_record(row: Row) -> bool:
    return any(map(looks_numeric, row.cells))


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

    for at, row in enumerate(rows):
        cells = [row.cells[place] if place < len(row.cells) else "" for place in numeric]
        numbers = sum(map(looks_numeric, cells))
        words = sum(not looks_numeric(cell) and not is_missing(cell) for cell in cells)
        # Between a header and a record stands a record, however damaged.
        above, below = rows[max(at - 1, 0) : at], rows[at + 1 : at + 2]
        in_place = any(not _is_record(other) and _length(other.cells) >= width for other in above)
        in_place &= numbers > 0 and all(map(_is_record, below))
        if in_place or (
            numbers > words and len(row.cells) >= width and not _is_setting(row, below)
        ):
            return at, width
    return rows.index(sample[0]), width


def _is_setting(row: Row, below: list[Row]) -> bool:
    """Such as `Range,0,10`, above the header."""
    return not looks_numeric(row.cells[0]) and any(
        not _is_record(other) and _length(other.cells) >= _length(row.cells) for other in below
    )


def _find_header(sheet: Sheet, first: int, width: int) -> tuple[list[str] | None, int]:
    """The column names, if any, and how many other rows stand above the data."""
    above = [
        row.cells for row in sheet.rows[:first] if not re.fullmatch(r"[-=:+ ]*", "".join(row.cells))
    ]
    if _length(sheet.last_comment) == width and len(above) < 2 and all(map(_holds_units, above)):
        above = [sheet.last_comment, *above]
    if above and all(map(looks_numeric, sheet.last_comment)) and above[0] is sheet.last_comment:
        return None, 0  # a row of data that was commented out

    def named(cells: list[str]) -> int:
        return sum(bool(cell) for cell in cells)

    filled = max(named(row.cells) for row in sheet.rows[first : first + _SAMPLE])
    wide = [
        cells for cells in above[-2:] if _length(cells) >= width - 1 and 2 * named(cells) >= filled
    ]
    if not wide:
        return None, len(above)
    header = wide[-1]
    if len(wide) == 2 and _holds_units(wide[1]) and _holds_names(wide[0], named(wide[1])):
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


def _holds_units(cells: list[str]) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in cells if cell)


def _holds_names(cells: list[str], count: int) -> bool:
    """Rather than a setting, or the names of groups of columns."""
    names = [cell for cell in cells if cell]
    plain = not any(looks_numeric(name) or name.endswith(":") for name in names)
    return plain and len(set(names)) == len(names) >= count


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
