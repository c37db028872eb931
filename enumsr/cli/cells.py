"""From a file's bytes to rows of text cells."""

import csv
import io
import re
import sys
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from enumsr.cli.numbers import looks_numeric
from enumsr.errors import InputError
from enumsr.text_files import decode

_SEPARATORS = ("\t", ";", ",", "|", " ")  # on a tie, the less ambiguous wins
_TRAILING_COMMENT = re.compile(r"^([\d\s.,;|eE+-]*\d) +# .*")
_SAMPLE = 200  # lines by which the separator is chosen


class Row(NamedTuple):
    number: int  # its line in the file, or row in the sheet
    cells: list[str]


class Sheet(NamedTuple):
    rows: list[Row]  # neither empty nor comments
    last_comment: list[str]  # the cells of the last comment above them, which may be the header
    separator: str
    commented_out: int = 0  # comments among the rows that look like rows


def read_sheet(source: str) -> Sheet:
    """A text table or the first sheet of a workbook. `-` is standard input."""
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{source}': {error.strerror}") from None
    if zipfile.is_zipfile(io.BytesIO(content)):
        return _read_workbook(content)
    text = decode(content)
    if "\0" in text:
        raise InputError("the file holds NUL bytes, so it is neither text nor an .xlsx workbook")
    try:
        return _read_text(text)
    except csv.Error as error:
        raise InputError(f"the file is not a table: {error}") from None


def _read_workbook(content: bytes) -> Sheet:
    import openpyxl

    try:
        sheets = openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"the file is not a readable .xlsx workbook ({error})") from None
    for sheet in sheets:
        rows = [
            Row(number, ["" if value is None else str(value).strip() for value in values])
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1)
        ]
        if sheet.sheet_state == "visible" and any(any(row.cells) for row in rows):
            margin = min(
                next(at for at, cell in enumerate(row.cells) if cell)
                for row in rows
                if any(row.cells)
            )
            return _without_comments([Row(n, cells[margin:]) for n, cells in rows], "")
    return Sheet([], [], "")


def _read_text(text: str) -> Sheet:
    lines = io.StringIO(text, newline=None).readlines()
    sample = [line for line in lines[:_SAMPLE] + lines[_SAMPLE:][-_SAMPLE:] if line[0] != "#"]
    separator = max(_SEPARATORS, key=lambda separator: _tidiness(_split(sample, separator)))
    rows = _split(lines, separator)
    if separator == " ":
        rows = _with_spaced_names(rows, lines)
    return _without_comments(rows, separator)


def _split(lines: list[str], separator: str) -> list[Row]:
    # A quotation mark in a comment must not open a cell that swallows the next lines.
    lines = [line.replace('"', "") if line[0] == "#" else line for line in lines]
    lines = [_TRAILING_COMMENT.sub(r"\1", line) if "#" in line else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]


def _tidiness(rows: list[Row]) -> tuple[bool, int]:
    """Whether a separator cuts most lines into equally many cells, and how many digits it frees."""
    rows = [row for row in rows if any(map(looks_numeric, row.cells))]
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return False, 0
    numbers = "".join(cell for row in rows for cell in row.cells if looks_numeric(cell))
    return 2 * max(widths.values()) > len(rows), sum(map(str.isdigit, numbers))


def _with_spaced_names(rows: list[Row], lines: list[str]) -> list[Row]:
    """In aligned columns, a header such as `T (K)   RH %` has spaces inside its names too."""
    width = Counter(len(row.cells) for row in rows if row.cells).most_common(1)
    for at, row in enumerate(rows[:_SAMPLE]):
        if row.cells and all(map(looks_numeric, row.cells)):
            break
        line = lines[row.number - 1].strip()
        mark, line = ["#"] * line.startswith("#"), line.lstrip("# ")
        for names in (re.split(r"\s{2,}|\t", line), re.split(r"\s+(?![\s(\[%/])", line)):
            if width and len(names) == width[0][0] < len(row.cells) - len(mark):
                rows[at] = Row(row.number, mark + names)
                break
    return rows


def _without_comments(rows: list[Row], separator: str) -> Sheet:
    kept: list[Row] = []
    last_comment: list[str] = []
    commented_out = 0
    for row in rows:
        # A spreadsheet's #N/A or #DIV/0! in the first column is a cell.
        if row.cells and re.match(r"#(?![A-Z/0]+[!?]$|N/A$)", row.cells[0]):
            like_last = bool(kept) and len(row.cells) == len(kept[-1].cells) > 1
            if like_last and all(map(looks_numeric, row.cells[1:])):
                commented_out += 1
            elif not kept or not any(map(looks_numeric, kept[-1].cells)):
                first = row.cells[0].lstrip("# ")
                last_comment = (
                    [first, *row.cells[1:]] if first or separator != " " else row.cells[1:]
                )
        elif any(row.cells):
            kept.append(row)
    return Sheet(kept, last_comment, separator, commented_out)
