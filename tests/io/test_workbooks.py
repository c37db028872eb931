import io
import zipfile
from datetime import date

import openpyxl
import pytest

from enumsr import InputError

ROWS = [["x", "z", "y"], [1.011, 5, 2], [1.022, 7, 3], [1.033, 4, 9], [1.044, 1, 8]]
READ = (ROWS[0], [list(column) for column in zip(*ROWS[1:], strict=True)])


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


def saved(book, *replacements):
    book.save(original := io.BytesIO())
    with zipfile.ZipFile(original) as parts, zipfile.ZipFile(copy := io.BytesIO(), "w") as changed:
        for name in parts.namelist():
            content = parts.read(name).decode()
            for old, new in replacements:
                content = content.replace(old, new)
            changed.writestr(name, content)
    return copy.getvalue()


def test_stored_numbers_take_no_decimal_mark_from_text(read, book):
    book.active["B2"] = "5,5"
    assert read(saved(book))[1][:2] == [READ[1][0], [5.5, 7, 4, 1]]


@pytest.mark.parametrize("stored", ["", "0"])
def test_a_formula_with_no_stored_value_is_refused(read, book, stored):
    for row in range(2, 6):
        book.active[f"C{row}"] = f"=A{row}*2"
    content = saved(book, ("<v />", "<v></v>"), ("<v></v>", f"<v>{stored}</v>"))
    with pytest.raises(InputError, match=r"row 2, column 'y': '=A2\*2' is a formula with no"):
        read(content)


def test_a_formula_with_a_stored_value_is_read(read, book):
    book.active["C2"] = "=1+1"
    assert read(saved(book, ("<v />", "<v></v>"), ("<v></v>", "<v>2</v>")))[:2] == READ


def test_a_merged_cell_counts_in_each_of_its_rows(read, book):
    book.active.merge_cells("B2:B4")
    assert read(saved(book))[1][1] == [5, 5, 5, 1]


def test_a_far_cell(read, book):
    book.active["XFD1048576"].number_format = "0.00"
    assert read(saved(book))[:2] == READ
    book.active["XFD1048576"] = 1
    with pytest.raises(InputError, match="reaches cell XFD1048576"):
        read(saved(book))


def test_strict_ooxml(read, book):
    usual, strict = "http://schemas.openxmlformats.org", "http://purl.oclc.org/ooxml"
    content = saved(
        book,
        (f"{usual}/spreadsheetml/2006/main", f"{strict}/spreadsheetml/main"),
        (f"{usual}/officeDocument/2006/relationships", f"{strict}/officeDocument/relationships"),
    )
    assert read(content)[:2] == READ


def test_hidden_rows_are_skipped(read, book):
    book.active.row_dimensions[3].hidden = True
    _, values, notices = read(saved(book))
    assert values[2] == [2, 9, 8]
    assert "1 hidden row(s), from row 3" in notices


def test_the_sheet_is_the_first_table_or_the_one_named(read, book):
    notes, other = book.create_sheet("Notes", 0), book.create_sheet("Other")
    for row in (["Measured by Ann"], ["Run", 12], ["Year", 2024]):
        notes.append(row)
    for row in (["day", "v"], [date(2024, 1, 1), 1], [date(2024, 2, 1), 4], [date(2024, 3, 1), 5]):
        other.append(row)
    *table, notices = read(saved(book))
    assert tuple(table) == READ
    assert "Read the sheet 'Sheet'" in notices
    assert read(saved(book), sheet="Other", columns="day")[1] == [[0, 31, 60], [1, 4, 5]]
    with pytest.raises(
        InputError, match=r"no sheet 'x'\. The sheets are 'Notes', 'Sheet', 'Other'"
    ):
        read(saved(book), sheet="x")


def test_a_name_merged_over_two_header_rows(read, book):
    book.active.insert_rows(1)
    book.active["A1"], book.active["B1"] = "x", "Signal"
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    assert read(saved(book))[:2] == READ
