"""What the results of a fit and of a density have in common: numbered formulas, one in use."""

import numbers
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from enumsr.errors import InputError
from enumsr.selection.ranking import Entry
from enumsr.selection.rivals import Disagreement, Rival
from enumsr.selection.uncertainty import Coefficients

if TYPE_CHECKING:  # a saved model needs no search
    from enumsr.runtime.runner import Task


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
        """The user's text, if this formula is a guess."""
        return self.given.get("guess")

    @property
    def remark(self) -> str:
        """What a table says beside the formula."""
        return "guess" if self.guess else ""

    def _json(self, **measures: Any) -> dict[str, Any]:
        keys = ("formula", "size", "n_coefficients", "description_length", "row")
        return {key: getattr(self, key) for key in keys} | measures | self.given

    def as_json(self) -> dict[str, Any]:
        """Return the row as `--json` prints it."""
        raise NotImplementedError


AnyRow = TypeVar("AnyRow", bound=Row)


@dataclass(frozen=True)
class Findings(Generic[AnyRow]):
    """The formulas that a search found, and what it took. Saved models hold these fields."""

    variables: dict[str, str]  # symbol to column name
    formulas: list[AnyRow] = field(repr=False)  # by row
    front_length: int  # how many of the first formulas make up the front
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
        """The best formula of each size that is worth showing, smallest first."""
        return self.formulas[: self.front_length]

    @property
    def ranking(self) -> list[AnyRow]:
        """The best formulas by description length, and the user's."""
        return [self.formulas[row - 1] for row in self.ranked_rows]

    @property
    def chosen(self) -> AnyRow:
        """The formula in use: the best, unless `with_row` picked another."""
        return self.formulas[self.row - 1]

    @property
    def estimates(self) -> Coefficients:
        """The chosen formula's coefficients, with their errors."""
        raise NotImplementedError

    @property
    def coefficients(self) -> dict[str, dict[str, float | None]]:
        """The value and standard error of each coefficient, by name."""
        return dict(self.estimates.as_json()["coefficients"])

    def with_row(self, row: int | None) -> Self:
        """Return the result with another formula in use."""
        if row is None:
            return self
        if not (isinstance(row, numbers.Integral) and 1 <= row <= len(self.formulas)):
            raise InputError(f"there is no row {row!r}: they run from 1 to {len(self.formulas)}")
        return replace(self, row=int(row))

    def check(self) -> None:
        """Raise an error if this was read from a damaged file."""
        rivals = [rival.row for rival in self.rivals]
        for row in (self.row, self.front_length, self.ranked_rows[0], *self.ranked_rows, *rivals):
            self.with_row(row)
        if not all(symbol.isidentifier() for symbol in self.variables):
            raise ValueError("a symbol is no identifier")

    def as_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it."""
        run = ("rows", "test_rows", "work", "stop_reason", "exhaustive_size", "counts")
        return {
            "formula": self.chosen.formula,
            "variables": self.variables,
            **self.estimates.as_json(),
            "front": [formula.as_json() for formula in self.front],
            "ranking": [formula.as_json() for formula in self.ranking],
            "rivals": [
                {"formula": self.formulas[rival.row - 1].formula, **asdict(rival)}
                for rival in self.rivals
            ],
            "disagreements": list(map(asdict, self.disagreements)),
            "failed_guesses": self.failed_guesses,
            **{key: getattr(self, key) for key in run},
        }


class Layout(Generic[Entry]):
    """Which of a ranking's entries are shown, and in which row."""

    def __init__(
        self,
        ranked: list[Entry],
        front: list[Entry],
        given: list[Entry],
        rivals: Sequence[tuple[Entry, float]],
        top: int,
    ) -> None:
        shown = set(map(id, (*ranked[:top], *given)))
        self._front, self._ranking = front, [entry for entry in ranked if id(entry) in shown]
        self.rivals, self.shares = [entry for entry, _ in rivals], [share for _, share in rivals]
        entries = {id(entry): entry for entry in (*front, *self._ranking, *self.rivals)}
        self._rows = {key: row for row, key in enumerate(entries, 1)}
        self.numbered = [(entry, self._rows[key]) for key, entry in entries.items()]

    def fields(self, task: "Task | None", stop_reason: str) -> dict[str, Any]:
        """Return the fields of `Findings` that place each formula and sum up the search."""
        ranked_rows = [self._rows[id(entry)] for entry in self._ranking]
        rivals = zip(self.rivals, self.shares, strict=True)
        return {
            "front_length": len(self._front),
            "ranked_rows": ranked_rows,
            "row": ranked_rows[0],
            "rivals": [Rival(self._rows[id(entry)], share) for entry, share in rivals],
            "work": task.spent.work if task else 0,
            "stop_reason": stop_reason,
            "exhaustive_size": task.exhaustive_size if task else 0,
            "counts": task.spent.counts if task else {},
        }
