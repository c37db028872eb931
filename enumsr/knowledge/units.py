"""The columns' units, read by pint, and those that follow for a formula's coefficients."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression import operators as op
from enumsr.expression.dimensions import Dimensions
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, without_unit
from enumsr.expression.tree import Node
from enumsr.forms.parsing import parse_template
from enumsr.selection.uncertainty import Coefficients

_LONGEST = 60  # characters of a unit
_TOWER = re.compile(
    r"(\^|\*\*)[^a-zA-Z]*(\^|\*\*)|\d{5}|\d[eE]\d"
)  # which would take long to work out
_IN_HEADERS = {"C": "degC", "F": "degF"}  # likelier than coulombs and farads
_AMBIGUOUS = ("au", "a.u.", "a.u")  # in a header: astronomical, absorbance or arbitrary units
_log = logging.getLogger("enumsr")


@cache
def _registry() -> Any:
    import pint  # slow to import

    return pint.UnitRegistry()


def _parsed(text: str) -> Any:
    """Return the unit that a text names, or None."""
    registry, plain = _registry(), text.strip().replace("℃", "°C").replace("º", "°")
    if len(plain) > _LONGEST or _TOWER.search(plain):
        return None
    # A space or a dot multiplies, and a number after a letter is its power: kg m-3, m.s-1, cm3.
    plain = re.sub(
        r"(?<=[a-zA-Z])(-?\d)(?![\w.])",
        r"**\1",
        re.sub(r"(?<=[a-zA-Z\d])\.(?=[a-zA-Z])", "*", plain),
    )
    try:
        unit = registry.parse_units("" if plain in ("-", "1") else plain)
        registry.get_dimensionality(unit)  # which a product with a logarithmic unit lacks
        return unit
    except Exception:  # pint's parser raises many kinds, among them its tokeniser's
        return None


class Units(NamedTuple):
    """The unit of each input, and then the target's."""

    units: list[Any]

    @classmethod
    def of(
        cls, given: Mapping[str, str] | str, names: Names, symbols: Sequence[str]
    ) -> "Units | None":
        """Return the units that are given or in the headers, or None if they are not to be used."""
        if given == "off":
            return None
        headers, texts = [*names.columns, names.target], dict[int, str]()
        for key, text in ({} if isinstance(given, str) else given).items():
            places = [[*headers], [*symbols, without_unit(names.target)], [*symbols, "y"]]
            if not (found := [words.index(key) for words in places if key in words]):
                raise InputError(
                    f"units: {key!r} is none of the columns {', '.join(filter(None, headers))}"
                )
            if _parsed(str(text)) is None:
                raise InputError(f"the unit {text!r} of '{key}' is unknown")
            texts[found[0]] = str(text)
        brackets = [header[len(without_unit(header)) :].strip()[1:-1].strip() for header in headers]
        in_headers = {
            k: _IN_HEADERS.get(b, b) for k, b in enumerate(brackets) if b and k not in texts
        }
        for index, header in enumerate(headers):
            if index not in texts | in_headers:
                if texts:
                    raise InputError(
                        f"'{header or 'y'}' has no unit. If it is a pure number, give it 1"
                    )
                return None
        for index, text in in_headers.items():
            if (is_ambiguous := text.lower() in _AMBIGUOUS) or _parsed(text) is None:
                doubt = f"'{headers[index]}' is {'ambiguous' if is_ambiguous else 'unknown'}"
                if texts:
                    raise InputError(f"the unit in {doubt}: give it in the units")
                _log.info(f"Units are not used: that of {doubt}.")
                return None
        return cls([_parsed((texts | in_headers)[index]) for index in range(len(headers))])

    @property
    def names(self) -> list[str]:
        """Return the units in words."""
        return [f"{unit:D}".replace("_", " ").replace(" ** ", "^") for unit in self.units]

    @property
    def dimensions(self) -> Dimensions:
        """Return the exponents of the base dimensions."""
        table = _exponents([dict(unit.dimensionality) for unit in self.units])[1]
        return Dimensions(table[:-1], table[-1])

    def of_coefficients(self, estimates: Coefficients, symbols: Sequence[str]) -> dict[str, str]:
        """Return the unit of each coefficient, such that the form gives the target's unit."""
        from pint.util import to_units_container

        words, table = _exponents(
            [dict[str, Any](to_units_container(unit).items()) for unit in self.units]
        )
        try:
            template = parse_template(estimates.form, (*symbols, *estimates.names))
        except InputError:  # it nests deeper than a text may
            return {}
        balance = _Balance(table[:-1], np.array(estimates.values))
        balance.equate(balance.unit_of(template), np.r_[np.zeros(len(estimates.names)), table[-1]])
        found = zip(estimates.names, balance.solution(), strict=True)
        return {name: _text(words, exponents) for name, exponents in found}


def _exponents(units: list[dict[str, float]]) -> tuple[list[str], np.ndarray]:
    """Return the words in these units, and a row of exponents for each unit."""
    words = list(dict.fromkeys(word for unit in units[::-1] for word in unit))
    return words, np.array([[unit.get(word, 0) for word in words] for unit in units], float)


def _text(words: list[str], exponents: np.ndarray) -> str:
    """Return a product of powers of units, such as `mol/(l*s)`."""
    registry, sides = _registry(), dict[bool, list[str]]({True: [], False: []})
    for word, exponent in zip(words, exponents.round(3).tolist(), strict=True):
        if exponent:
            symbol = registry.get_symbol(word.removeprefix("delta_"))
            sides[exponent > 0].append(symbol + f"^{abs(exponent):g}" * (abs(exponent) != 1))
    above, below = "*".join(sides[True]) or "1", "*".join(sides[False])
    return above + (f"/({below})" if "*" in below else f"/{below}" * bool(below))


class _Balance:
    """Linear equations for the exponents of the coefficients' units.

    A part's unit is a vector: its power of each coefficient's unit, and then of each known word.
    """

    def __init__(self, columns: np.ndarray, values: np.ndarray) -> None:
        self._values, self._count = values, len(values)
        of_columns = np.hstack([np.zeros((len(columns), self._count)), columns])
        self._leaves = np.vstack([of_columns, np.eye(self._count, of_columns.shape[1])])
        self._solved: list[tuple[int, np.ndarray]] = []  # a coefficient, and a vector that is zero

    def equate(self, first: np.ndarray | None, second: np.ndarray | None) -> None:
        """Add an equation. One that no coefficient can meet has a constant of 1 in it."""
        if first is None or second is None:
            return
        difference = first - second
        for pivot, row in self._solved:
            difference = difference - difference[pivot] * row
        # Of several free coefficients, the one with the highest power takes up the unit.
        if (
            self._count
            and abs(difference[pivot := int(np.abs(difference[: self._count]).argmax())]) > 1e-9
        ):
            row = difference / difference[pivot]
            self._solved = [(k, other - other[pivot] * row) for k, other in self._solved]
            self._solved.append((pivot, row))

    def solution(self) -> np.ndarray:
        """Return each coefficient's exponents. One that nothing determines is a pure number."""
        exponents = np.zeros((self._count, self._leaves.shape[1] - self._count))
        for pivot, row in self._solved:
            exponents[pivot] = -row[self._count :]
        return exponents + 0.0

    def unit_of(self, node: Node) -> np.ndarray | None:
        """Return a part's unit, having equated what it needs. A zero has any unit, or None."""
        pure = np.zeros(self._leaves.shape[1])
        if not node.args:
            return (
                self._leaves[node.index] if node.op == op.VARIABLE else pure if node.value else None
            )
        units = [self.unit_of(arg) for arg in node.args]
        known = [unit for unit in units if unit is not None] or [pure]
        if node.op == op.MUL:
            return np.asarray(np.sum(known, axis=0))
        if node.op in (op.ADD, op.MAX, op.MIN, op.ABS):
            known.sort(key=lambda unit: not unit[self._count :].any())  # a bare number comes last
            for unit in known[1:]:
                self.equate(unit, known[0])
            return known[0]
        columns = len(self._leaves) - self._count
        if node.op == op.POW and min(columns_used(node.args[1]), default=columns) >= columns:
            self.equate(units[1], pure)
            if len(columns_used(node.args[0])) > 1 and node.args[1].op != op.NUMBER:
                self.equate(units[0], pure)  # as in (x/K)**n
            exponent = evaluate(node.args[1], np.r_[np.zeros(columns), self._values][:, None])[0]
            return np.asarray(known[0] * exponent)
        if node.op == op.CBRT:
            return known[0] / 3
        for unit in known:
            self.equate(unit, pure)
        return pure
