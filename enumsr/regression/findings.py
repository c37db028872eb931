"""What the results of a fit and of a density have in common: numbered formulas, one in use."""

import numbers
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from enumsr.errors import InputError
from enumsr.regression.rivals import Disagreement, Rival
from enumsr.regression.uncertainty import Coefficients


@dataclass(frozen=True)
class Row:
    """One formula of the front or the ranking."""

    row: int  # from 1: along the front, and then through the rest of the ranking
    formula: str  # in full precision
    rounded: str = field(repr=False)  # with the digits that it takes to reproduce the fit
    size: int
    n_coefficients: int
    description_length: float
    given: dict[str, str]  # the user's text, under "form" or "guess", if this is one

    @property
    def guess(self) -> str | None:
        return self.given.get("guess")

    def _json(self, **measures: Any) -> dict[str, Any]:
        keys = ("formula", "size", "n_coefficients", "description_length", "row")
        return {key: getattr(self, key) for key in keys} | measures | self.given

    def as_json(self) -> dict[str, Any]:
        raise NotImplementedError


AnyRow = TypeVar("AnyRow", bound=Row)


@dataclass(frozen=True)
class Findings(Generic[AnyRow]):
    variables: dict[str, str]  # symbol to column name
    formulas: list[AnyRow] = field(repr=False)  # by row
    front_length: int
    ranked_rows: list[int]
    row: int  # the one in use
    rivals: list[Rival]  # the best formula first; empty if it stands alone
    disagreements: list[Disagreement]
    failed_guesses: list[str]  # why each could not be fitted
    rows: int
    test_rows: int
    work: int
    stop_reason: str
    exhaustive_size: int
    counts: dict[str, int]  # phrases derived, formulas fitted, candidates screened

    @property
    def front(self) -> list[AnyRow]:
        return self.formulas[: self.front_length]

    @property
    def ranking(self) -> list[AnyRow]:
        return [self.formulas[row - 1] for row in self.ranked_rows]

    @property
    def chosen(self) -> AnyRow:
        return self.formulas[self.row - 1]

    @property
    def estimates(self) -> Coefficients:
        """Those of the chosen formula."""
        raise NotImplementedError

    @property
    def coefficients(self) -> dict[str, dict[str, float | None]]:
        return dict(self.estimates.as_json()["coefficients"])

    def with_row(self, row: int | None) -> Self:
        if row is None:
            return self
        if not (isinstance(row, numbers.Integral) and 1 <= row <= len(self.formulas)):
            raise InputError(f"there is no row {row!r}: they run from 1 to {len(self.formulas)}")
        return replace(self, row=int(row))

    def check(self) -> None:
        """Raises an error if this was read from a damaged file."""
        for row in (self.row, self.front_length, self.ranked_rows[0], *self.ranked_rows):
            self.with_row(row)
        for rival in self.rivals:
            self.with_row(rival.row)
        if not all(symbol.isidentifier() for symbol in self.variables):
            raise ValueError("a symbol is no identifier")

    def as_json(self) -> dict[str, Any]:
        run = ("rows", "test_rows", "work", "stop_reason", "exhaustive_size", "counts")
        return {
            "formula": self.chosen.formula,
            "variables": self.variables,
            **self.estimates.as_json(),
            "front": [formula.as_json() for formula in self.front],
            "ranking": [formula.as_json() for formula in self.ranking],
            "rivals": [
                {"formula": self.formulas[own.row - 1].formula, **asdict(own)}
                for own in self.rivals
            ],
            "disagreements": list(map(asdict, self.disagreements)),
            "failed_guesses": self.failed_guesses,
            **{key: getattr(self, key) for key in run},
        }


Entry = TypeVar("Entry")


def numbered(front: list[Entry], *others: list[Entry]) -> tuple[list[Entry], dict[int, int]]:
    """Each entry once, the front first; and the row of each, by its identity."""
    entries = {id(entry): entry for own in (front, *others) for entry in own}
    return list(entries.values()), {key: row for row, key in enumerate(entries, 1)}
