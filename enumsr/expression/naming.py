"""What columns and coefficients are called in a formula."""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from enumsr.expression.operators import ABS, FUNCTIONS

# A column or a coefficient may have one of these names: only a bracket after it makes it a call.
UNRESERVED_FUNCTIONS = {function.name for op, function in FUNCTIONS.items() if op > ABS}
# SymPy's parser wraps numbers and unknown names in calls of the last three.
_RESERVED = {"pi", "sqrt", *(f.name for f in FUNCTIONS.values()), "Integer", "Float", "Symbol"}
_RESERVED -= UNRESERVED_FUNCTIONS

_LAST_BRACKET = re.compile(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]$")
# After a function or an operator, a bracket holds an operand and no unit. Na+ is no operator.
_BEFORE_OPERAND = re.compile(
    r"""( (?<![^\W\d]) (?i:ln|lg|log_?[\d₀-₉]*|logit|exp|erf|sqrt|cbrt|abs)
        | (?<![^\W\d]) (a|ar|arc)? (sin|cos|tan) h? [²³]?
        | [*·×/^√] | (^|\s)[-+−]
        ) \s*[(\[]
    | [-+−][(\[] | [Δ∆∂]\[ | /d\[
    | \S\([^()]*(\+|\d[-−]) | \b(?P<factor>\w+)\((?P=factor)[-−]  # x(1-x) and N(N-1)
    """,
    re.VERBOSE,
)


class Names(NamedTuple):
    """The headers of a table's columns, by role."""

    columns: Sequence[str]
    target: str = ""
    others: Sequence[str] = ()  # the table's further columns, which a form must not mistake


def without_unit(name: str) -> str:
    """Return a header without its unit: T for T (K), but all of ln(k) and 1/[S]."""
    bracket = _LAST_BRACKET.search(name)
    if bracket is None or any(
        operator.end() > bracket.start() for operator in _BEFORE_OPERAND.finditer(name)
    ):
        return name
    return name[: bracket.start()]


def symbols_for(columns: Sequence[str], target: str = "") -> list[str]:
    """Return a distinct identifier for each column: its name, where that can stand in a formula."""

    def usable(name: str) -> bool:
        stable = unicodedata.normalize("NFKC", name) == name  # Python would read µ as μ
        return (
            name.isidentifier() and stable and not keyword.iskeyword(name) and name not in _RESERVED
        )

    taken, symbols = {name for name in columns if usable(name)}, []
    for position, name in enumerate(columns):
        symbol = name
        if not usable(name) or name in symbols:
            options = [_as_words(without_unit(name)), _as_words(name)]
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


def _as_words(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).replace("√", " sqrt ")
    return re.sub(r"\W+", "_", plain).strip("_")


def coefficient_names(count: int, symbols: Sequence[str]) -> list[str]:
    """Return c0, c1, ..., with a prefix that no column's symbol has."""
    prefix = "c"
    while any(re.fullmatch(rf"{prefix}\d+", symbol) for symbol in symbols):
        prefix += "_"
    return [f"{prefix}{position}" for position in range(count)]
