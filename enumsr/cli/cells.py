"""From a file's bytes to rows of text cells."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from enumsr.cli.blocks import Block, read_block
from enumsr.cli.numbers import looks_numeric
from enumsr.errors import InputError
from enumsr.regression.observing import MOST_ROWS
from enumsr.text_files import decode, read_bytes

_SEPARATORS = ("\t", ";", ",", "|", " ")  # on a tie, the less ambiguous wins
_TRAILING_COMMENT = re.compile(r"^([\d\s.,;|eE+-]*\d) +# .*")
_SAMPLE = 200  # lines by which the separator is chosen
_MOST_BYTES, _MOST_WORKBOOK_BYTES, _MOST_CELLS_IN_ROW = 4_000_000_000, 1_000_000_000, 5000
_MARGIN = 600  # lines at each end, in which headers and notes are looked for
_STRETCH = 2_000_000  # characters; the rest of a text is read in these


class Row(NamedTuple):
    number: int  # its line in the file, or row in the sheet
    cells: list[str]


class Sheet(NamedTuple):
    rows: list[Row]  # neither empty nor comments
    last_comment: list[str]  # the cells of the last comment above them, which may be the header
    separator: str
    commented_out: int = 0  # comments among the rows that look like rows
    blocks: Sequence[Block] = ()  # further rows, between the first and the last of `rows`
    empty: Sequence[Row] = ()  # rows that have cells, but nothing in them


def read_sheet(source: str) -> Sheet:
    """A text table or the first sheet of a workbook. `-` is standard input."""
    try:
        content = read_bytes(None if source == "-" else source, _MOST_BYTES)
    except OSError as error:
        raise InputError(f"cannot read '{source}': {error.strerror}") from None
    if zipfile.is_zipfile(io.BytesIO(content)):
        return _read_workbook(content)
    if (lines := content.count(b"\n")) > MOST_ROWS + _MARGIN:
        raise InputError(f"the file has {lines:,} lines, and the limit is {MOST_ROWS:,} rows")
    text = decode(content)
    del content
    if "\0" in text:
        raise InputError("the file holds NUL bytes, so it is neither text nor an .xlsx workbook")
    try:
        return _read_text(text)
    except csv.Error as error:
        raise InputError(f"the file is not a table: {error}") from None


def _read_workbook(content: bytes) -> Sheet:
    import openpyxl

    try:
        unpacked = sum(own.file_size for own in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > _MOST_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_WORKBOOK_BYTES:,} bytes: save it as CSV")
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
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    start, end = _middle(text)
    head, tail = _lines(text[:start]), _lines(text[end:])
    ends = head + tail
    sample = [line for line in ends[:_SAMPLE] + ends[_SAMPLE:][-_SAMPLE:] if line[0] != "#"]
    for text_of_row in sample[-1:] + sample[len(sample) // 2 :][:1]:
        cells = max(len(text_of_row.split()), *map(text_of_row.count, "\t;,|"))
        if cells > _MOST_CELLS_IN_ROW:
            raise InputError(f"a row has {cells:,} cells, and the limit is {_MOST_CELLS_IN_ROW:,}")
    separator = max(_SEPARATORS, key=lambda separator: _tidiness(_split(sample, separator)))
    rows, blocks, line = _split(head, separator), [], len(head)
    if separator == " ":
        rows = _with_spaced_names(rows, head)
    for stretch in _stretches(text, start, end):
        if block := read_block(stretch, line + 1, separator):
            blocks.append(block)
        else:
            rows += _split(_lines(stretch), separator, line)
        line += stretch.count("\n")
    rows += _split(tail, separator, line)
    return _without_comments(rows, separator)._replace(blocks=blocks)


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()


def _middle(text: str) -> tuple[int, int]:
    """Where a long text's margins end and begin. A short one is all margin."""
    start, end = 0, len(text) - 1
    for _ in range(_MARGIN):
        start, end = text.find("\n", start) + 1 or len(text), text.rfind("\n", 0, max(end, 0))
    # A quoted cell may hold a line break, at which the text must not be cut.
    is_cut = text.count('"', 0, start) % 2 or text.count('"', end + 1) % 2
    return (len(text), len(text)) if end - start < _STRETCH // 4 or is_cut else (start, end + 1)


def _stretches(text: str, start: int, end: int) -> Iterator[str]:
    while start < end:
        stop = text.find("\n", start + _STRETCH, end) + 1 or end
        stop = end if '"' in text[start:stop] and text.count('"', start, stop) % 2 else stop
        yield text[start:stop]
        start = stop


def _split(lines: list[str], separator: str, lines_before: int = 0) -> list[Row]:
    # A quotation mark in a comment must not open a cell that swallows the next lines.
    lines = [line.replace('"', "") if line[0] == "#" else line for line in lines]
    lines = [_TRAILING_COMMENT.sub(r"\1", line) if "#" in line else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [
        Row(lines_before + reader.line_num, [cell.strip() for cell in cells]) for cells in reader
    ]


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
    empty = [row for row in rows if row.cells and not any(row.cells) and separator != " "]
    return Sheet(kept, last_comment, separator, commented_out, empty=empty)
