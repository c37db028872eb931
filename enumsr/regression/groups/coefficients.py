"""What a result stores of a formula whose coefficients differ by group."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from enumsr.expression.editing import with_variables
from enumsr.expression.evaluation import values_on
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.selection.uncertainty import row_lengths

NEW = -1  # the index of a group that was not fitted
_STEP = 1e-4  # standard errors


def label_text(label: object) -> str:
    """Return a group's label as text, which is the same for 3, 3.0 and "3"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(label).strip())


def in_order(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels, sorted so that 2 comes before 10."""
    return sorted(set(labels), key=lambda t: (re.sub(r"\d+", lambda n: n[0].zfill(20), t), t))


@dataclass(frozen=True)
class Grouping:
    """The column that tells the groups apart."""

    column: str
    labels: list[str]
    position: int | None = None  # among the columns of an array

    def indices(self, labels: Sequence[object]) -> np.ndarray:
        """Return each label's group, or `NEW`."""
        known = {label: index for index, label in enumerate(self.labels)}
        return np.array([known.get(label_text(label), NEW) for label in labels], int)


def about_new_groups(rows: int, grouping: Grouping) -> str:
    """Return the notice for rows whose group was not fitted."""
    return (
        f"{rows:,} row(s) are of a new group in '{grouping.column}'. "
        "They get the typical coefficients, and a wider interval."
    )


@dataclass(frozen=True, eq=False)
class GroupCoefficients:
    """A formula's coefficients in each group. The last row is for a new one: the typical values."""

    template: Node  # its variables are the columns, and then `names`
    names: list[str]
    varying: list[int]
    values: np.ndarray  # (groups + 1, names)
    covariance_factors: np.ndarray  # (groups + 1, names, names)
    spreads: list[float]  # the standard deviation between groups of each that varies
    in_logs: list[int]  # those that differ by factors, and so keep their sign

    @property
    def varying_names(self) -> list[str]:
        """The names of the coefficients that differ."""
        return [self.names[index] for index in self.varying]

    def tree(self, columns: int) -> Node:
        """Return the formula in the columns and the coefficients that differ.

        Those coefficients are the first variables, so that they are printed first.
        """
        leaves = [*map(coefficient, self.values[NEW])]
        for place, index in enumerate(self.varying):
            leaves[index] = variable(place)
        inputs = [variable(len(self.varying) + column) for column in range(columns)]
        return with_variables(self.template, [*inputs, *leaves])

    def tree_of(self, group: int, columns: int) -> Node:
        """Return the formula of one group."""
        leaves = [*map(variable, range(columns)), *map(coefficient, self.values[group])]
        return with_variables(self.template, leaves)

    def _values(self, columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        values = values_on(self.template, [*columns, *coefficients.T])
        return np.array(np.broadcast_to(values, columns.shape[1:]))

    def predict(self, columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the formula's values, with the coefficients of each row's group."""
        return self._values(columns, self.values[groups])

    def stderr(self, columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the standard error of each value. For a new group it includes their spread."""
        centre = self.predict(columns, groups)
        moved = [
            self._values(columns, (self.values + _STEP * direction)[groups]) - centre
            for direction in np.moveaxis(self.covariance_factors, 2, 0)
        ]
        return row_lengths(np.transpose(moved)) / _STEP

    def interval_of_new(self, columns: np.ndarray, errors: float) -> np.ndarray:
        """Return a new group's interval. Its coefficients move too far for a linearisation."""
        typical, steps = self.values[NEW], errors * self.covariance_factors[NEW].T
        steps, is_log = np.vstack([steps, -steps]), np.isin(range(len(typical)), self.in_logs)
        moved = np.where(is_log, typical * np.exp(steps / typical), typical + steps)
        centre = self._values(columns, typical[None])
        changes = np.array([self._values(columns, values[None]) - centre for values in moved])
        changes = np.nan_to_num(changes).reshape(2, len(typical), -1)
        down, up = changes.min(axis=0).clip(max=0), changes.max(axis=0).clip(min=0)
        return np.array([centre - row_lengths(down.T), centre + row_lengths(up.T)])

    def as_json(self, grouping: Grouping) -> dict[str, Any]:
        """Return what `--json` prints under `by`."""
        errors = np.hypot.reduce(self.covariance_factors, axis=2, initial=0)
        values = {
            label: {
                self.names[k]: {"value": float(row[k]), "stderr": float(stderrs[k])}
                for k in self.varying
            }
            for label, row, stderrs in zip(grouping.labels, self.values, errors, strict=False)
        }
        spreads = dict(zip(self.varying_names, self.spreads, strict=True))
        return {"column": grouping.column, "values": values, "spreads": spreads}
