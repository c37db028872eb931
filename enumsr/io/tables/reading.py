"""From a file to a table."""

import io
import zipfile
from dataclasses import replace

import numpy as np

from enumsr.errors import InputError
from enumsr.fitting.observations import MOST_ROWS
from enumsr.io.tables.layout import find_records
from enumsr.io.tables.sheet import Sheet
from enumsr.io.tables.summaries import find_summaries
from enumsr.io.tables.table import Column, Notify, Table
from enumsr.io.tables.text import read_text
from enumsr.text_files import decode, read_bytes

_MOST_BYTES = 4_000_000_000


def read_table(source: str, notify: Notify, sheet_name: str | None = None) -> Table:
    """Return the table in a text file or a workbook. `-` is standard input."""
    sheet = _read_sheet(source, sheet_name, notify)
    names, rows = find_records(sheet, notify)
    columns = [Column(name, place, sheet, rows) for place, name in enumerate(names)]
    if not (columns := [column for column in columns if column.name or column.sample]):
        raise InputError("the file has no row of numbers")
    if (is_summary := find_summaries(columns)).any() and not is_summary.all():
        numbers = ", ".join(map(str, rows[is_summary][:10] + 1))
        notify(f"Skipped {is_summary.sum()} row(s) of totals or statistics: row {numbers}.")
        rows = rows[~is_summary]
        columns = [replace(column, rows=rows) for column in columns]
    _check_widths(sheet, rows, len(names))
    start = np.flatnonzero(sheet.lengths[: rows[0]]).max(initial=-1) + 1 or rows[0]
    empty = np.setdiff1d(
        start + np.flatnonzero(sheet.lengths[start : rows[-1]] == 0), sheet.blank_lines
    )
    empty = empty[[len(sheet.lists.get(index, names)) >= len(names) for index in empty.tolist()]]
    return Table(columns, rows + 1, empty + 1)


def _read_sheet(source: str, name: str | None, notify: Notify) -> Sheet:
    """Return the cells of a text file, or of a workbook's sheet with this name."""
    try:
        content = read_bytes(None if source == "-" else source, _MOST_BYTES)
    except OSError as error:
        raise InputError(f"cannot read '{source}': {error.strerror}") from None
    if zipfile.is_zipfile(io.BytesIO(content)):
        from enumsr.io.tables.workbook import read_workbook

        return read_workbook(content, name, notify)
    if name is not None:
        raise InputError(f"'{source}' is not a workbook, so it has no sheet '{name}'")
    if (lines := content.count(b"\n") or content.count(b"\r")) > MOST_ROWS + 1:
        raise InputError(f"the file has {lines:,} lines, and the limit is {MOST_ROWS:,} rows")
    text = decode(content)
    del content  # a long file is better held once
    return read_text(text)


def _check_widths(sheet: Sheet, rows: np.ndarray, width: int) -> None:
    """Refuse a row whose cells cannot be matched to the table's columns."""
    # Without separators to count, it is unknown which cell of a short row is missing.
    lengths = sheet.lengths[rows]
    for index in rows[lengths != width if sheet.separator == " " else lengths > width]:
        cells = sheet.row(index)
        if len(cells) != width and not "".join(cells[width:]).startswith("#"):
            raise InputError(
                f"row {index + 1} has {sheet.lengths[index]} cells, "
                f"but the table has {width} columns"
            )
