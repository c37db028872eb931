"""Cells as numbers: decimal points or commas, digit groups, and the marks for a missing value."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "null", "none"}  # noqa: RUF001
MISSING |= {"#n/a", "<na>", "missing", "nan(ind)", "-nan(ind)"}
_EXPONENT = r"(?:[eEdD][+-]?\d+)?"  # Fortran writes D
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)"
        + _EXPONENT,
        re.ASCII,
    )
    for point, group in (".,", ",.")
}


def _plain(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus as their ASCII twins."""
    if cell.isascii() or any(unicodedata.category(sign) == "No" for sign in cell):  # 10² is not 102
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    cell = _plain(cell)
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def read_number(cell: str, point: str) -> float | None:
    """NaN for a missing value, and None for anything else that is no finite number."""
    if is_missing(cell):
        return math.nan
    cell = _plain(cell)
    if not _NUMBER[point].fullmatch(cell):
        return None
    digits = re.sub(rf"[^\d{point}eEdD+-]", "", cell).replace(",", ".")
    value = float(digits.replace("d", "e").replace("D", "e"))
    return value if math.isfinite(value) else None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be read with. `1,234` says nothing, `1,25` does."""
    marks = set()
    for cell in cells:
        readings = [point for point in ".," if _NUMBER[point].fullmatch(_plain(cell))]
        if len(readings) == 1:
            marks.add(readings[0])
    return marks
