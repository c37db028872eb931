"""What a density search returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from enumsr.density.model import Density


@dataclass(frozen=True)
class DensityFormula:
    """One row of the front or the ranking."""

    formula: str  # in full precision
    rounded: str = field(repr=False)
    size: int
    n_coefficients: int
    log_likelihood: float  # of all rows together
    description_length: float
    support: str  # empty if it is all of space
    rounded_support: str = field(repr=False)
    density: Density = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        keys = (
            "formula",
            "size",
            "n_coefficients",
            "log_likelihood",
            "description_length",
            "support",
        )
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Part:
    """A piece of the chosen density."""

    kind: str  # "formula", "product" or "mixture"
    variables: list[str]
    weight: float = 1.0  # in the mixture that holds it
    family: str = ""
    parts: list["Part"] = field(default_factory=list)


@dataclass(frozen=True)
class HeldOut:
    """Mean log densities on rows that neither the search nor the KDE was fitted to."""

    rows: int
    formula: float
    kde: float
    stderr: float  # of their difference
    bandwidth: float

    @property
    def adequate(self) -> bool:
        return self.formula > self.kde - 2.5 * self.stderr


@dataclass(frozen=True)
class DensityResult:
    variables: dict[str, str]  # symbol to column name
    coefficients: dict[str, dict[str, float | None]]
    front: list[DensityFormula]
    ranking: list[DensityFormula]
    rows: int
    effective_rows: float  # what they count for, given their weights
    decomposition: Part
    links: list[tuple[str, str]]  # the dependence graph
    held_out: HeldOut
    work: int
    stop_reason: str
    exhaustive_size: int
    counts: dict[str, int]

    @property
    def chosen(self) -> DensityFormula:
        return self.ranking[0]

    @property
    def columns_used(self) -> list[int]:
        return list(range(len(self.variables)))

    def check(self) -> None:
        """Raises an error if this was read from a damaged file."""
        with np.errstate(all="ignore"):
            for row in (self.chosen, *self.front, *self.ranking):
                row.density.log_density(np.ones((len(self.variables), 1)))

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Log densities: minus infinity outside the support."""
        with np.errstate(all="ignore"):
            return self.chosen.density.log_density(columns)

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        draws = np.zeros((len(self.variables), count))
        with np.errstate(all="ignore"):
            self.chosen.density.draw(draws, generator)
        return draws

    def as_json(self) -> dict[str, Any]:
        return {
            "formula": self.chosen.formula,
            "support": self.chosen.support,
            **vars(self),
            "front": [formula.as_json() for formula in self.front],
            "ranking": [formula.as_json() for formula in self.ranking],
            "decomposition": asdict(self.decomposition),
            "held_out": {**asdict(self.held_out), "adequate": self.held_out.adequate},
        }
