"""From an .xlsx workbook to a sheet."""

import io
import re
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from enumsr.errors import InputError
from enumsr.io.tables.cells import StoredNumber, is_number
from enumsr.io.tables.sheet import MOST_CELLS_IN_ROW, Notify, Sheet

_MOST_BYTES = 1_000_000_000  # unpacked
_MOST_CELLS = 50_000_000  # in the rectangle around the values, all of which calamine allocates
_FEWEST_NUMBERS = 6  # a sheet with fewer holds notes


def read_workbook(content: bytes, name: str | None, notify: Notify) -> Sheet:
    """Return the sheet of this name, or else the first visible one that holds a table."""
    try:
        archive = ZipFile(io.BytesIO(content))
        if sum(part.file_size for part in archive.infolist()) > _MOST_BYTES:
            raise InputError(f"the workbook unpacks to over {_MOST_BYTES:,} bytes: save it as CSV")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        known = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        if name is not None and all(sheet.name != name for sheet in sheets):
            raise InputError(f"there is no sheet '{name}'. The sheets are {known}")
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        seen = []
        for title in [name] if name else visible:
            rows, hidden = _read_rows(book, archive, title)
            counts = [sum(map(is_number, row)) for row in rows.values() if any(row)]
            is_table = sum(counts) >= _FEWEST_NUMBERS and 2 * counts.count(0) < len(counts)
            seen.append((is_table, sum(counts), title, rows, hidden))
            if is_table:
                break
        *_, title, rows, hidden = max(seen, key=lambda candidate: candidate[:2])
    except InputError:
        raise
    except Exception as error:  # the zip, XML and workbook readers share no class of errors
        raise InputError(f"the file is not a readable .xlsx workbook ({error})") from None
    if name is None and len(visible) > 1:
        notify(f"Read the sheet '{title}', of {known}. --sheet picks another.")
    if hidden := sorted(index for index in hidden if any(rows.get(index, ()))):
        notify(f"Skipped {len(hidden)} hidden row(s), from row {hidden[0] + 1}.")
    return Sheet(len(rows), rows | {index: [] for index in hidden})


def _read_rows(
    book: CalamineWorkbook, archive: ZipFile, title: str
) -> tuple[dict[int, list[str]], list[int]]:
    """Return a sheet's rows without the empty columns in front, and which rows are hidden."""
    hidden, formulas = _scan(archive, title)
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = {
        (row, place): _text(value)
        for row, record in enumerate(values)
        for place, value in enumerate(record)
        if value != ""
    } | formulas
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if re.match(r"[-+.]?\d", value := cells.get((top, left), "")):  # a name is not repeated
            cells |= {(row, left): value for row in range(top, min(bottom + 1, len(values)))}
    margin = min((place for _, place in cells), default=0)
    height, width = (max((key[axis] + 1 for key in cells), default=0) for axis in (0, 1))
    places = range(margin, width)
    return {row: [cells.get((row, p), "") for p in places] for row in range(height)}, hidden


def _text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return StoredNumber(repr(value).removesuffix(".0"))
    return value.value if isinstance(value, CellError) else str(value).strip()


def _scan(archive: ZipFile, title: str) -> tuple[list[int], dict[tuple[int, int], str]]:
    """Return what calamine does not tell: the hidden rows, and formulas with no stored value."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    entry = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    path = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    # Libraries that cannot calculate store 0, and ask the spreadsheet to calculate on loading.
    unset = ("", "0") if book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None else ("",)
    hidden, formulas, row, width = [], {}, -1, 0
    part = archive.open(path[1:] if path[0] == "/" else f"xl/{path}")
    for _, record in ElementTree.iterparse(part):
        if not record.tag.endswith("}row"):
            continue
        row, place, space = int(record.get("r", row + 2)) - 1, -1, record.tag.removesuffix("row")
        if record.get("hidden") in ("1", "true"):
            hidden.append(row)
        for cell in record:
            place = _place(cell.attrib["r"]) if "r" in cell.attrib else place + 1
            formula, value = cell.findtext(f"{space}f"), cell.findtext(f"{space}v", "")
            if formula is not None and value in unset and cell.get("t") != "str":
                formulas[row, place] = f"={formula}"
            width = max(width, place + 1) if len(cell) else width
            if len(cell) and (width > MOST_CELLS_IN_ROW or width * row > _MOST_CELLS):
                raise InputError(f"sheet '{title}' is too large: it reaches cell {cell.get('r')}")
        record.clear()
    return hidden, formulas


def _place(reference: str) -> int:
    """Return the column of a reference such as `AB7`, counted from 0."""
    letters = enumerate(reversed(reference.rstrip("0123456789")))
    return sum((ord(letter) - ord("A") + 1) * 26**k for k, letter in letters) - 1
