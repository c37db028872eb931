"""Where on a sheet the records and their header are."""

import re
from collections import Counter
from itertools import pairwise, zip_longest

import numpy as np

from enumsr.errors import InputError
from enumsr.io.tables.cells import UNIT, is_missing, is_number, is_word
from enumsr.io.tables.sheet import Notify, Sheet, filled_length
from enumsr.io.tables.times import is_time

_SAMPLE = 60  # rows that show the table's shape
_SAMPLE_CELLS = 12_000  # fewer rows do in a wide table
_MOST_SETTINGS = 500  # rows that an instrument writes above its table
_HEADER_ROWS = 3  # names, units and remarks
_UNITS = re.compile(rf"[(\[].*[)\]]|{UNIT}(?:[/*· .]{UNIT})*")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # a spreadsheet's error is a cell
_ONE_WORD = re.compile(r"\S+( ?[(\[%/].*)?")  # and perhaps its unit
_NAME = re.compile(r"[a-zA-Z]|\w.*[(\[].*|.*\w[_ ].*")  # `t`, `T (K)` or `flow rate`


def find_records(sheet: Sheet, notify: Notify) -> tuple[list[str], np.ndarray]:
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


def _sample(sheet: Sheet, rows: np.ndarray) -> list[list[str]]:
    count = min(_SAMPLE, 1 + _SAMPLE_CELLS // int(sheet.lengths.max()))
    return list(map(sheet.row, rows[:: -1 - len(rows) // count]))


def _first_record(sheet: Sheet, rows: np.ndarray) -> tuple[int, int]:
    """Return which row first has numbers where most rows do, and the table's width."""
    if not (sample := list(filter(_is_record, _sample(sheet, rows)))):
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

    # Settings, such as `Range,0,10`, may stand anywhere above the header.
    labels = sheet.cells(0, rows[:_MOST_SETTINGS])
    labelled = next((p for p, label in enumerate(labels) if is_number(label)), 0)
    start = max(filter(is_header, range(labelled if 0 in numeric else 0)), default=0)
    for position, index in enumerate(rows[start:], start):
        row = sheet.row(index)
        cells = {p: row[p] for p in numeric if p < len(row) and not is_missing(row[p])}
        numbers = sum(
            is_value(c) and ("%" not in c or percentages[p] > 1) for p, c in cells.items()
        )
        has_values = numbers or not any(is_word(c) or _UNITS.fullmatch(c) for c in cells.values())
        if is_header(position + 1) and not is_number(row[0]):
            continue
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
    notify: Notify,
) -> list[str]:
    """Return the column names, if a row or a comment above the records holds them."""
    rows = {index: sheet.row(index) for index in above if not _is_rule(sheet.row(index))}
    filled = max(sum(map(bool, cells)) for cells in _sample(sheet, records))
    candidates = {
        index: cells
        for index, cells in list(rows.items())[-_HEADER_ROWS:]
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
    header = _choose_header(candidates, comments)
    names = candidates.get(header, [])
    if (
        header - 1 in candidates and not sheet.separator
    ):  # a name that is merged over two rows stands in the upper
        pairs = zip_longest(names, rows.get(header - 1, []), fillvalue="")
        names = [name or upper for name, upper in pairs]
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


def _choose_header(candidates: dict[int, list[str]], comments: list[int]) -> int:
    """Return the row of names: the last one, unless those below an upper one describe it."""
    header = max(candidates, default=-1)
    for upper, lower in pairwise(sorted(candidates)):
        names, cells = (list(filter(None, candidates[index])) for index in (upper, lower))
        is_setting = any(_is_record([name]) or name[-1] == ":" for name in names)
        if is_setting or len(set(names)) < max(len(names), len(cells)):  # or names of groups
            continue
        units = list(filter(_UNITS.fullmatch, cells))
        if 2 * sum(not unit.isalnum() for unit in units) >= len(cells):
            return upper  # `m/s` or `%`, unlike `V` or `T`, is hardly a name
        is_prose, is_comment = not all(map(_ONE_WORD.fullmatch, names)), upper in comments
        if not (is_prose and is_comment) and (units == cells or len(set(cells)) == 1 < len(cells)):
            return upper
        # Units in an unknown language: words right below the first row of names.
        is_pair = sorted(candidates) == [upper, upper + 1] and is_comment == (lower in comments)
        has_names = any(_NAME.fullmatch(cell) for cell in cells if cell not in units)
        if is_pair and not (is_prose or has_names):
            header = upper
    return header
