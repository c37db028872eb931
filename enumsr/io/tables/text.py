"""From delimited or aligned text to a sheet."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from enumsr.errors import InputError
from enumsr.io.tables.cells import is_number
from enumsr.io.tables.sheet import MOST_CELLS_IN_ROW, Sheet

_SEPARATORS = "\t;,| "  # on a tie, the less ambiguous wins
_SAMPLE_CHARACTERS = 10_000  # at each end of the text, by which the separator is chosen
_BLOCK_BYTES = 1 << 20  # that Arrow parses at once; a row must fit


def read_text(text: str) -> Sheet:
    """Return the cells of a text, cut at the separator that suits it best."""
    if "\0" in text:
        raise InputError("the file holds NUL bytes, so it is neither text nor an .xlsx workbook")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "#" in text:
        text = re.sub("#.*", _comment, text)
    if is_quoted := '"' in text:
        text += "\n\n"  # a blank line, unless an open quotation mark swallows it
    head = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    tail = text[text.rfind("\n", 0, -_SAMPLE_CHARACTERS) + 1 :]
    sample = [line for line in f"{head}\n{tail}".split("\n") if line and line[0] != "#"]
    cells = max(len((line := "".join(sample[-1:])).split()), *map(line.count, "\t;,|"))
    if cells > MOST_CELLS_IN_ROW:
        raise InputError(f"a row has {cells:,} cells, and the limit is {MOST_CELLS_IN_ROW:,}")
    trials = {separator: _trial("\n".join(sample), separator) for separator in _SEPARATORS}
    separator = max(trials, key=lambda separator: trials[separator][:-1])
    sheet = _parse(text, separator, width := trials[separator][-1])
    if is_quoted and sheet.lengths[-1]:
        raise InputError(f"row {sheet.count} opens a quotation mark that is never closed")
    if separator == " ":
        _join_spaced_names(sheet, head.split("\n"), width)
    return sheet


def _comment(match: re.Match[str]) -> str:
    """Drop a comment after numbers, and the quotation marks of one that fills its line."""
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    if match[0].startswith("# ") and re.fullmatch(r"[\d\s.,;|eE+-]*\d\s+", before):
        return ""
    return match[0] if before.strip() else match[0].replace('"', "")


def _trial(sample: str, separator: str) -> tuple[bool, bool, int, int]:
    """Return how well a separator suits, and the usual number of cells in a line.

    It suits if most lines get that many cells, if a line of words does, and by the digits freed.
    """
    sheet = _parse(sample + "\n", separator, 1)
    rows = [row for row in sheet.lists.values() if any(map(is_number, row))]
    if not rows:
        return False, False, 0, 1
    width, count = Counter(map(len, rows)).most_common(1)[0]
    digits = sum(map(str.isdigit, "".join(c for row in rows for c in row if is_number(c))))
    uncut = sum(map(is_number, sheet.arrays[0].to_pylist()))
    words = (row for row in sheet.lists.values() if not any(map(is_number, row)))
    has_header = separator != " " and any(len(row) == width for row in words)
    return 2 * count > len(rows) + uncut, has_header, digits, width


def _parse(text: str, separator: str, width: int) -> Sheet:
    """Return the cells of a text with this separator, in which most rows have `width` cells."""
    if separator == " ":
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        text = text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
    elif '"' in text:  # Arrow sees a quotation mark only right after the separator
        text = re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
    arrays, ragged = _columns(text, separator, width)
    by_width, lists = defaultdict(list), {}
    for row in ragged:
        by_width[row.actual_columns].append(row)
    for cells, rows in by_width.items():
        columns, _ = _columns("".join(f"{row.text}\n" for row in rows), separator, cells)
        for row, *values in zip(rows, *(column.to_pylist() for column in columns), strict=False):
            lists[row.number - 1] = values
    sheet = Sheet(len(arrays[0]) + len(lists), lists, arrays, separator)
    if not sheet.lengths[:-2].all():  # Arrow gives a blank line the cells of an empty record
        content = np.frombuffer(text.encode(), np.uint8)
        ends, quotes = (np.flatnonzero(content == ord(sign)) for sign in '\n"')
        if len(ends) != sheet.count:
            ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        sheet.blank_lines = np.flatnonzero(np.diff(ends, prepend=-1) == 1)
    return sheet


def _columns(
    text: str, separator: str, width: int
) -> tuple[list[pa.ChunkedArray], list[csv.InvalidRow]]:
    """Return the columns of the rows with `width` cells, and the other rows."""
    names, ragged = list(map(str, range(width))), []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    try:
        table = csv.read_csv(
            pa.py_buffer(text.encode() or b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"the file is not a table: {error}") from None
    arrays = table.columns
    if not text.isascii() or any(space in text for space in " \t" if space != separator):
        arrays = list(map(compute.utf8_trim_whitespace, arrays))
    return arrays, ragged


def _join_spaced_names(sheet: Sheet, lines: list[str], width: int) -> None:
    """Cut the lines above aligned columns again, since a name such as `T (K)` holds a space."""
    for index, line in enumerate(lines[: sheet.count]):
        cells, mark = sheet.row(index), ["#"] * line.lstrip().startswith("#")
        if all(map(is_number, cells)):
            break
        for gap in (r"\s{2,}|\t", r"\s+(?![\s(\[%/])"):
            names = mark + re.split(gap, line.lstrip("# \t").rstrip())
            if index in sheet.lists and len(names) == width + len(mark) < len(cells):
                sheet.lists[index], sheet.lengths[index] = names, len(names)
                break
