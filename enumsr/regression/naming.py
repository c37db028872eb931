"""What columns and coefficients are called in a formula."""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from enumsr.expression.operators import FUNCTIONS

# SymPy's parser wraps numbers and unknown names in calls of the last three.
_RESERVED = {"pi", "sqrt", *(f.name for f in FUNCTIONS.values()), "Integer", "Float", "Symbol"}


class Names(NamedTuple):
    columns: Sequence[str]
    target: str = ""
    others: Sequence[str] = ()  # the table's further columns, which a form must not mistake


def symbols_for(columns: Sequence[str], target: str = "") -> list[str]:
    """A distinct identifier for each column: its own name, where that can stand in a formula."""

    def usable(name: str) -> bool:
        stable = unicodedata.normalize("NFKC", name) == name  # Python would read µ as μ
        return (
            name.isidentifier() and stable and not keyword.iskeyword(name) and name not in _RESERVED
        )

    taken, symbols = {name for name in columns if usable(name)}, []
    for position, name in enumerate(columns):
        symbol = name
        if not usable(name) or name in symbols:
            plain = unicodedata.normalize("NFKC", name)
            without_unit = re.sub(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]$", "", plain)
            options = [re.sub(r"\W+", "_", text).strip("_") for text in (without_unit, plain)]
            options += [f"{options[0]}_", f"x{position}"]
            options += [f"x{position}_{extra}" for extra in range(len(columns))]
            symbol = next(
                option
                for option in options
                if usable(option) and option not in (*taken, target, "_")
            )
        taken.add(symbol)
        symbols.append(symbol)
    return symbols


def coefficient_names(count: int, symbols: Sequence[str]) -> list[str]:
    prefix = "c"
    while any(re.fullmatch(rf"{prefix}\d+", symbol) for symbol in symbols):
        prefix += "_"
    return [f"{prefix}{position}" for position in range(count)]
