"""Where on a sheet the records and their header are."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from enumsr.errors import InputError
from enumsr.io.tables.cells import UNIT, is_missing, is_number, is_word
from enumsr.io.tables.sheet import Sheet, filled_length
from enumsr.io.tables.times import is_time

_SAMPLE = 60  # rows that show the table's shape
_UNITS = re.compile(rf"[(\[].*[)\]]|{UNIT}(?:[/*· .]{UNIT})*")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # a spreadsheet's error is a cell
_ONE_WORD = re.compile(r"\S+( ?[(\[%/].*)?")  # and perhaps its unit


def find_records(sheet: Sheet, notify: Callable[[str], None]) -> tuple[list[str], np.ndarray]:
    """Return the column names, and the rows from the first record to the last."""
    is_comment = sheet.find(0, "#")
    is_comment[is_comment] = [
        bool(_COMMENT.match(c)) for c in sheet.cells(0, is_comment.nonzero()[0])
    ]
    rows, comments = np.flatnonzero((sheet.lengths > 0) & ~is_comment), np.flatnonzero(is_comment)
    if not len(rows):
        raise InputError("the file is empty")
    first, width = _first_record(sheet, rows)
    above, rows = rows[:first].tolist(), rows[first:]
    names = _header(sheet, above, comments[comments < rows[0]].tolist(), rows, width, notify)
    numbered = (cells := sheet.row(rows[0]))[cells[0] == "" :]  # pandas' default header
    if not names and len(cells) > 2 and numbered == list(map(str, range(len(numbered)))):
        names, rows = cells, rows[min(1, len(rows) - 1) :]
    if not names:
        notify("Found no header, so the columns are x0, x1, ... and the first row is data.")
        names = [f"x{place}" for place in range(width)]
    unused = (sheet.row(index)[1:] for index in comments[comments > max(above, default=-1)])
    if count := sum(len(c) >= max(width - 1, 1) and all(map(is_number, c)) for c in unused):
        notify(f"Skipped {count} row(s) of numbers that begin with #.")
    end = len(rows)  # a row of words that is as wide as the table stays, and gets an error
    while (
        end > 1
        and sheet.lengths[rows[end - 1]] < width
        and not _is_record(sheet.row(rows[end - 1]))
    ):
        end -= 1
    if end < len(rows):
        notify(f"Skipped {len(rows) - end} row(s) of notes, from row {rows[end] + 1}.")
    return names, rows[:end]


def _is_record(cells: list[str]) -> bool:
    return any(map(is_number, cells)) or any(map(is_time, cells))


def _first_record(sheet: Sheet, rows: np.ndarray) -> tuple[int, int]:
    """Return which row first has numbers where most rows do, and the table's width."""
    spread = rows[:: -1 - len(rows) // _SAMPLE]
    if not (sample := list(filter(_is_record, map(sheet.row, spread)))):
        raise InputError("the file has no row of numbers")
    lengths = Counter(map(filled_length, sample))
    width = max(lengths, key=lambda length: (lengths[length], length))
    is_value = is_number if any(is_number(cell) for row in sample for cell in row) else is_time
    places = Counter(p for row in sample for p, cell in enumerate(row) if is_value(cell))
    most = max(places.values())
    numeric = [place for place, count in places.items() if 2 * count >= most]
    percentages = Counter(p for row in sample for p, cell in enumerate(row) if cell[-1:] == "%")

    def is_header(position: int) -> bool:
        cells = sheet.row(rows[position]) if 0 <= position < len(rows) else []
        is_wide = filled_length(cells) >= width and not _is_record(cells)
        return is_wide and any(is_word(cells[place]) for place in numeric if place < width)

    for position, index in enumerate(rows):
        row = sheet.row(index)
        cells = {p: row[p] for p in numeric if p < len(row) and not is_missing(row[p])}
        numbers = sum(
            is_value(c) and ("%" not in c or percentages[p] > 1) for p, c in cells.items()
        )
        has_values = numbers or not any(is_word(c) or _UNITS.fullmatch(c) for c in cells.values())
        if is_header(position + 1) and not is_number(row[0]):
            continue  # a setting, such as `Range,0,10`
        # Below a header stands a record, however damaged.
        if is_header(position - 1) and has_values and not _is_rule(row):
            return position, width
        if 2 * numbers > len(cells) and len(row) >= width:
            return position, width
    return next(p for p, index in enumerate(rows) if _is_record(sheet.row(index))), width


def _is_rule(cells: list[str]) -> bool:
    return bool(re.fullmatch(r"[-=:+ ]*", "".join(cells)))


def _header(
    sheet: Sheet,
    above: list[int],
    comments: list[int],
    records: np.ndarray,
    width: int,
    notify: Callable[[str], None],
) -> list[str]:
    """Return the column names, if a row or a comment above the records holds them."""
    rows = {index: sheet.row(index) for index in above if not _is_rule(sheet.row(index))}
    filled = max(sum(map(bool, sheet.row(index))) for index in records[:_SAMPLE])
    candidates = {
        index: cells
        for index, cells in list(rows.items())[-2:]
        if filled_length(cells) >= width - 1
        and 2 * sum(map(bool, cells)) >= filled
        and (len(cells) >= width or len(cells) > 1)  # else a title
        and not (sheet.separator == " " and len(cells) > width)  # a sentence
    }
    for index in reversed(comments):
        first, *rest = sheet.row(index)
        cells = [first.lstrip("# "), *rest][first.strip("#") == "" and sheet.separator == " " :]
        is_next = len(candidates) < 2 and index < min(candidates, default=records[0])
        if is_next and filled_length(cells) == width and not all(map(is_number, cells)):
            candidates |= {} if _is_rule(cells) else {index: cells}
    header = max(candidates, default=-1)
    if len(candidates) == 2:
        upper = min(candidates)
        if _holds_units(candidates[header], candidates[upper], is_comment=upper not in rows):
            header = upper
    names = candidates.get(header, [])
    if skipped := [index for index in rows if index != header]:
        last = " ".join(rows[skipped[-1]]).strip()
        notify(f"Skipped {len(skipped)} row(s) above the table, up to {last[:60]!r}.")
    if names and (len(candidates) > 1 or header not in rows):
        notify(f"Took the column names from row {header + 1}: {', '.join(names)[:60]!r}.")
    if len(names) == width - 1 > 0:  # R writes no name above its row names
        labels = sheet.cells(0, records[:_SAMPLE])
        if len(set(labels)) < len(labels) or any(is_number(c) and not c.isdigit() for c in labels):
            raise InputError(f"the header has {len(names)} names, but the rows have {width} cells")
        names = ["", *names]
    return names[: max(width, filled_length(names))]


def _holds_units(lower: list[str], upper: list[str], is_comment: bool) -> bool:
    """Return whether the upper of two rows names the columns, and the lower describes them."""
    names, cells = list(filter(None, upper)), list(filter(None, lower))
    if len(set(names)) < max(len(names), len(cells)) or any(
        is_number(n) or n[-1] == ":" for n in names
    ):
        return False  # a setting, or the names of groups of columns
    units = list(filter(_UNITS.fullmatch, cells))
    if 2 * sum(not unit.isalnum() for unit in units) >= len(cells):
        return True  # `m/s` or `%`, unlike `V` or `T`, is hardly a name
    is_prose = is_comment and not all(map(_ONE_WORD.fullmatch, names))
    return not is_prose and (units == cells or len(set(cells)) == 1 < len(cells))
