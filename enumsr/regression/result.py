"""What a fit returns."""

import keyword
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from enumsr.expression.editing import columns_used, part_at, with_digits
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.printing import Printer, to_text
from enumsr.expression.tree import Node
from enumsr.fitting.fits import length
from enumsr.fitting.likelihoods import Observations
from enumsr.regression.assessment import Assessment

# SymPy's parser wraps numbers and unknown names in calls of the last three.
_RESERVED = {"pi", "sqrt", *(f.name for f in FUNCTIONS.values()), "Integer", "Float", "Symbol"}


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


@dataclass(frozen=True)
class Formula:
    """One row of the front or the ranking."""

    formula: str  # in full precision
    rounded: str = field(repr=False)  # with the digits that it takes to reproduce the fit
    size: int
    n_coefficients: int
    rmse: float
    description_length: float
    tree: Node = field(repr=False, compare=False)

    @classmethod
    def of(cls, found: Assessment, symbols: Sequence[str], observations: Observations) -> "Formula":
        text, _, size = Printer(symbols).write(found.tree)
        rounded = to_text(found.tree, symbols, _digits_needed(found, observations))
        count = len(found.estimates)
        return cls(text, rounded, size, count, found.rmse, found.description_length, found.tree)

    def as_json(self) -> dict[str, Any]:
        keys = ("formula", "size", "n_coefficients", "rmse", "description_length")
        return {key: getattr(self, key) for key in keys}


def _digits_needed(found: Assessment, observations: Observations) -> int:
    """So many that rounding moves the predictions by little beside the residual."""
    step = 1 + len(observations.target) // 2048
    columns, target = observations.columns[:, ::step], observations.target[::step]
    prediction = evaluate(found.tree, columns)
    allowed = max(0.05 * length(target - prediction), 1e-10 * length(target - target[0]))

    def moved(digits: int) -> float:
        return length(evaluate(with_digits(found.tree, digits), columns) - prediction)

    return next((digits for digits in range(4, 17) if moved(digits) <= allowed), 17)


def coefficient_names(count: int, symbols: Sequence[str]) -> list[str]:
    prefix = "c"
    while any(re.fullmatch(rf"{prefix}\d+", symbol) for symbol in symbols):
        prefix += "_"
    return [f"{prefix}{position}" for position in range(count)]


def named_coefficients(
    found: Assessment, symbols: Sequence[str]
) -> dict[str, dict[str, float | None]]:
    """c0, c1, ... in the order in which the printed formula has them."""
    printer = Printer(symbols)
    printer.write(found.tree)
    estimates = {id(part_at(found.tree, estimate.path)): estimate for estimate in found.estimates}
    names = coefficient_names(len(printer.coefficients), symbols)
    named: dict[str, dict[str, float | None]] = {}
    for name, node in zip(names, printer.coefficients, strict=True):
        estimate = estimates[id(node)]
        known = estimate.determined and math.isfinite(estimate.stderr)
        named[name] = {
            "value": node.value,
            "stderr": estimate.stderr if known else None,
        }
    return named


class ChiSquared(NamedTuple):
    value: float
    freedom: int
    p_value: float


@dataclass(frozen=True)
class Result:
    target: str  # its column's name, if it had one
    variables: dict[str, str]  # symbol to column name
    coefficients: dict[str, dict[str, float | None]]
    front: list[Formula]
    ranking: list[Formula]
    rows: int
    loss: str
    exact: bool
    r2: float
    matches_digits: bool
    chi2: ChiSquared | None
    structure: list[str] | None  # symbols along which the residual is not random; None if untested
    work: int
    stop_reason: str
    exhaustive_size: int
    counts: dict[str, int]  # phrases derived, formulas fitted, candidates screened

    @property
    def chosen(self) -> Formula:
        return self.ranking[0]

    @property
    def columns_used(self) -> list[int]:
        return columns_used(self.chosen.tree)

    def check(self) -> None:
        """Raises an error if this was read from a damaged file."""
        for row in (self.chosen, *self.front, *self.ranking):
            evaluate(row.tree, np.ones((len(self.variables), 1)))

    def predict(self, columns: np.ndarray) -> np.ndarray:
        return evaluate(self.chosen.tree, columns)

    def as_json(self) -> dict[str, Any]:
        return {
            "formula": self.chosen.formula,
            **vars(self),
            "chi2": self.chi2 and self.chi2._asdict(),
            "front": [formula.as_json() for formula in self.front],
            "ranking": [formula.as_json() for formula in self.ranking],
        }
