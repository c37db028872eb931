"""The result of a search for differential equations. Saved models hold these fields."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from enumsr.dynamics.series import Series
from enumsr.dynamics.simulation import simulated
from enumsr.errors import InputError
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import symbols_for
from enumsr.expression.printing import to_text
from enumsr.expression.tree import Node
from enumsr.selection.findings import Findings, Row
from enumsr.selection.uncertainty import Coefficients


class Headers(NamedTuple):
    """The names of a series' columns, by role."""

    variables: list[str]
    inputs: list[str]
    time: str
    by: str | None = None
    labels: Sequence[str] = ()  # of the trajectories
    input_places: Sequence[int] = ()  # among the columns of an array, if they are not the last

    @property
    def symbols(self) -> list[str]:
        """The symbols of the variables, the inputs and the time."""
        return symbols_for([*self.variables, *self.inputs, self.time])


@dataclass(frozen=True)
class Equations(Row):
    """One system of the front or the ranking."""

    symbols: list[str]  # of the states, the inputs and the time
    rates: list[Node] = field(repr=False)
    templates: list[Node] = field(repr=False)  # with a further variable for each coefficient
    estimates: Coefficients = field(repr=False)
    digits: int  # that reproduce the fit
    scales: list[float] = field(repr=False)  # a typical size of each state
    starts: list[list[float]] = field(repr=False)  # the fitted first state of each trajectory
    rmse: list[float]  # of each measured variable
    r2: float
    noise: list[float]  # of each measured variable: a share of its value if `is_relative`
    is_relative: bool
    drifting: list[str]  # the states whose rates leave something out
    exact: bool
    trajectories_differ: bool = False  # whether they contradict the shared coefficients

    @property
    def states(self) -> list[str]:
        """The symbols of the variables, and of a velocity."""
        return self.symbols[: len(self.rates)]

    def right_sides(self, digits: int | None = None) -> dict[str, str]:
        """Return each state's rate as text."""
        texts = [to_text(rate, self.symbols, digits) for rate in self.rates]
        return dict(zip(self.states, texts, strict=True))

    def as_json(self) -> dict[str, Any]:
        return self._json(formulas=self.right_sides(), r2=self.r2)


@dataclass(frozen=True)
class ODEResult(Findings[Equations]):
    """The systems that were found. `variables` are those that were measured and get a rate."""

    headers: Headers
    held: list[bool]  # whether each input holds its value until the next row
    trajectories: int
    conserved: list[str]  # sums of the variables that stay constant

    @property
    def estimates(self) -> Coefficients:
        return self.chosen.estimates

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return the rates, (states, rows), given the states, the inputs and the time as rows."""
        return np.array([evaluate(rate, columns) for rate in self.chosen.rates])

    def simulate(self, start: np.ndarray, trajectory: Series, first: int = 0) -> np.ndarray:
        """Return the states at a trajectory's times, from `start` at a row. Past a blow-up, NaN."""
        chosen = self.chosen
        if start.shape != (len(chosen.rates),) or not np.isfinite(start).all():
            raise InputError(f"the start needs a value for each of {', '.join(chosen.states)}")
        return simulated(
            chosen.rates, np.maximum(chosen.scales, np.abs(start)), start, trajectory, first
        )

    def check(self) -> None:
        super().check()
        for row in self.formulas:
            width = len(row.symbols) + len(row.estimates.names)
            if not all(symbol.isidentifier() for symbol in row.symbols):
                raise ValueError("a symbol is no identifier")
            for rate, template, _ in zip(row.rates, row.templates, row.scales, strict=True):
                evaluate(rate, np.ones((len(row.symbols), 1)))
                evaluate(template, np.ones((width, 1)))

    def as_json(self) -> dict[str, Any]:
        chosen, symbols = self.chosen, self.headers.symbols
        inputs = symbols[len(self.variables) : -1]
        return super().as_json() | {
            "formulas": chosen.right_sides(),
            "inputs": dict(zip(inputs, self.headers.inputs, strict=True)),
            "time": {symbols[-1]: self.headers.time},
            "starts": [
                {"trajectory": label, "state": dict(zip(chosen.states, start, strict=True))}
                for label, start in itertools.zip_longest(self.headers.labels, chosen.starts)
            ],
            "rmse": dict(zip(self.variables, chosen.rmse, strict=True)),
            "r2": chosen.r2,
            "exact": chosen.exact,
            "drifting": chosen.drifting,
            "trajectories_differ": chosen.trajectories_differ,
            "conserved": self.conserved,
        }
