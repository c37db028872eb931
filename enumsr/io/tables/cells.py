"""What one cell holds: a number, a missing value, a damaged number or a word."""

import math
import re
import unicodedata

_MISSING = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "null", "none"}  # noqa: RUF001
_MISSING |= {"#n/a", "<na>", "nat", "missing", "nan(ind)", "-nan(ind)"}
_NUMBER = {
    mark: re.compile(
        # Digits before an exponent are never grouped.
        rf"([+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+(?!.*[eEdD]))"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+))"
        r"(?:[eEdD]([+-]?\d{1,9}))?( ?%)?",  # Fortran writes D
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
UNIT = (
    r"(?:[fpnuµμmcdhkMGT]?(?:mol|Hz|Pa|eV|bar|rad|Ohm|ohm|pc|[msgAKNJWVCFTHSLlMΩ])"
    r"|°[CF]?|deg[CF]?|sec|min|hr?|d|yr|atm|[Tt]orr|psi|rpm|ppm|dB|AU|OD|mag|a\.u\."
    r"|(?i:(?:nano|micro|milli|centi|kilo)?(?:second|minute|hour|day|year|met(?:er|re)|gram|volt"
    r"|amp(?:ere)?|watt|joule|newton|kelvin|celsius|degree|lit(?:er|re)|percent)s?)"
    r"|in|ft|lb|mph|counts|Å|%|-|1)(?:\^?-?\d|[²³]|⁻[¹²³])?"
)
# What stands for a number but is none: 5 kg, $3, (4.5), <0.1, n.d., #DIV/0!, =A1*2
_DAMAGED = re.compile(
    r"[(<>≤≥~≈$€£¥]?=?\s*[+−-]?[\d,]*\.?\d+([eE][+-]?\d+)?\s*"
    rf"(\)|[$€£¥]|\s[^\W\d]\S*|[°±].*|{UNIT})?|(?i:n\.?d\.?|bdl|< ?lo[dq])|#[A-Z/0]+[!?]|=.*"
)


class StoredNumber(str):
    """A workbook's number, as Python prints it. No decimal mark or digit group applies to it."""


def _ascii(cell: str) -> str:
    """Return the cell with full-width digits, no-break spaces and minus signs in ASCII."""
    if cell.isascii() or any(unicodedata.category(sign) == "No" for sign in cell):  # 10² is not 102
        return cell
    return re.sub("[−\N{EN DASH}]", "-", unicodedata.normalize("NFKC", cell))


def is_missing(cell: str) -> bool:
    """Return whether the cell is empty, or a mark such as `NA`."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Return whether the cell is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell := _ascii(cell)) or _NUMBER[","].fullmatch(cell))


def is_word(cell: str) -> bool:
    """Return whether the cell is text: not a number, a malformed number or a missing value."""
    return not (is_number(cell) or is_missing(cell) or _DAMAGED.fullmatch(cell))


def needed_mark(cell: str) -> str | None:
    """Return the only decimal mark that reads the cell. `1,25` has one, and `1,234` has none."""
    if cell.isdigit() or isinstance(cell, StoredNumber):
        return None
    marks = [mark for mark in ".," if _NUMBER[mark].fullmatch(_ascii(cell))]
    return marks[0] if len(marks) == 1 else None


def read_number(cell: str, mark: str) -> float:
    """Return the cell's value: NaN if it is missing, and infinity if it is no finite number."""
    if isinstance(cell, StoredNumber):
        return float(cell)
    if not (match := _NUMBER[mark].fullmatch(_ascii(cell))):
        return math.nan if is_missing(cell) else math.inf
    digits, exponent, percent = match.groups()
    digits = re.sub(rf"[^\d{mark}-]", "", digits).replace(",", ".")
    return float(f"{digits}e{int(exponent or 0) - (2 if percent else 0)}")
