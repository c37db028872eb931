"""What a density search returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from enumsr.density.model import Density, before_snapping, factors_of
from enumsr.density.uncertainty import log_density_errors, printed_coefficients
from enumsr.selection.findings import Findings, Row
from enumsr.selection.uncertainty import Coefficients, errors_in_interval

_SIGNIFICANT = 2.5  # standard errors


@dataclass(frozen=True)
class Part:
    """A node of the outline of a density's groups and clusters."""

    kind: str  # "formula", "product" or "mixture"
    variables: list[str]
    weight: float = 1.0  # in the mixture that holds it
    family: str = ""
    parts: list["Part"] = field(default_factory=list)


@dataclass(frozen=True)
class DensityFormula(Row):
    """One density of the front or the ranking."""

    log_likelihood: float  # of all rows together
    test_log_density: float | None  # the mean, over the test rows inside the support
    test_outside: int
    support: str  # empty if it is all of space
    rounded_support: str = field(repr=False)
    named: Coefficients | None = field(repr=False)  # if it is a user's form
    density: Density = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Return its entry in `--json`."""
        keys = ("log_likelihood", "support", "test_log_density", "test_outside")
        return self._json(**{key: getattr(self, key) for key in keys})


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
        """Return whether the formula is not significantly worse than the KDE."""
        return self.formula > self.kde - _SIGNIFICANT * self.stderr


@dataclass(frozen=True)
class DensityResult(Findings[DensityFormula]):
    """The densities that a search found, one of them in use."""

    effective_rows: float  # what the rows count for, given their weights
    decomposition: Part  # this and `held_out` are the best formula's
    links: list[tuple[str, str]]  # the dependence graph
    held_out: HeldOut

    @property
    def estimates(self) -> Coefficients:
        """Return the chosen density's coefficients and their errors."""
        with np.errstate(all="ignore"):
            return self.chosen.named or printed_coefficients(self.chosen.density, [*self.variables])

    @property
    def unsnapped(self) -> Coefficients | None:
        """Return the coefficients before snapping, if any was snapped."""
        if not any(factor.unsnapped for factor in factors_of(self.chosen.density)):
            return None
        with np.errstate(all="ignore"):
            return printed_coefficients(before_snapping(self.chosen.density), [*self.variables])

    @property
    def columns_used(self) -> list[int]:
        """Return all columns, since a density covers them all."""
        return list(range(len(self.variables)))

    def check(self) -> None:
        """Raise an error if this was read from a damaged file."""
        super().check()
        for row in self.formulas:
            self.with_row(row.row).interval(np.ones((len(self.variables), 1)), 0.95)
            for factor in factors_of(row.density):
                factor.sampler.check(len(factor.columns))
        self.estimates.as_json()

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return log densities: minus infinity outside the support."""
        with np.errstate(all="ignore"):
            return self.chosen.density.log_density(columns)

    def interval(self, columns: np.ndarray, level: float) -> np.ndarray:
        """Return the low and high ends of the log density's confidence interval."""
        with np.errstate(all="ignore"):
            errors = log_density_errors(before_snapping(self.chosen.density), columns)
            reach = errors_in_interval(level, None) * errors
            return np.asarray(self.predict(columns) + np.array([-reach, reach]))

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Return draws, in the shape (variables, count)."""
        draws = np.zeros((len(self.variables), count))
        with np.errstate(all="ignore"):
            self.chosen.density.draw(draws, generator)
        return draws

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return super().as_json() | {
            "support": self.chosen.support,
            "unsnapped": self.unsnapped and self.unsnapped.as_json(),
            "effective_rows": self.effective_rows,
            "decomposition": asdict(self.decomposition),
            "links": self.links,
            "held_out": {**asdict(self.held_out), "adequate": self.held_out.adequate},
        }
