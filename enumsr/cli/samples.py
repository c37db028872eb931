"""Which of a table's columns and rows make a density's sample."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from enumsr.cli.columns import (
    check_distinct,
    check_signs,
    complete_rows,
    named_inputs,
    names_of,
    numeric,
    split_names,
    with_times,
    without,
)
from enumsr.cli.selection import asked_for
from enumsr.density.recording import MOST_LEVELS, Draws, censoring_marks, is_discrete
from enumsr.errors import InputError
from enumsr.expression.naming import Names
from enumsr.io.tables.cells import is_missing
from enumsr.io.tables.table import Column, Notify, Table, read_together
from enumsr.search.options import SearchOptions

_TRUTHS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_INFINITE = re.compile(r"[-+−]?(inf|infinity|∞)", re.IGNORECASE)


class SampleRoles(NamedTuple):
    """The options that name columns, as the user gave them."""

    weights: str | None = None
    censored: str | None = None  # COL, or COL=VALUE
    bins: str | None = None  # LOW,HIGH

    def censoring(self, table: Table) -> tuple[Column | None, str | None]:
        """Return the column that marks censored values, and the mark if one is given."""
        if self.censored is None:
            return None, None
        if "=" not in self.censored or any(c.name == self.censored for c in table.columns):
            return table.column(self.censored), None
        name, _, mark = self.censored.rpartition("=")
        return table.column(name), mark.strip()

    def edges(self, table: Table) -> list[Column]:
        """Return the columns of the classes' lower and upper edges."""
        if self.censored is not None:
            raise InputError("give either --bins or --censored: a censored value is an open class")
        if len(names := split_names(self.bins or "")) != 2:
            raise InputError(f"--bins takes two columns, as LOW,HIGH, not '{self.bins}'")
        return list(map(table.column, names))


def select_sample(
    table: Table, names: str | None, roles: SampleRoles, options: SearchOptions, notify: Notify
) -> tuple[Draws, Names]:
    """Return a density's sample, and the names of its columns."""
    if roles.bins is not None:
        low, high = (re.split(r"[\W_]+", column.name)[0] for column in roles.edges(table))
        name = names or (low if low == high and low else "x")  # age, for age_from and age_to
        return draws_like(table, [name], roles, notify), Names([name])
    if names is not None:
        inputs = named_inputs(table, names, notify)
    else:
        marking, mark = roles.censoring(table)
        inputs = [column for column in table.columns if column.name != roles.weights]
        inputs = _continuous(inputs, options, notify, None if mark else marking)
    used = names_of(table, inputs)
    return draws_like(table, used.columns, roles, notify), used


def _continuous(
    columns: list[Column], options: SearchOptions, notify: Notify, marking: Column | None
) -> list[Column]:
    """Return the columns of numbers, without the discrete ones unless all are."""
    columns = [column for column in columns if column is not marking]
    columns = with_times(columns, asked_for(columns, options), notify)
    if not (columns := numeric(columns, notify)):
        raise InputError("the file has no numeric column")
    present = (column.rough[~np.isnan(column.rough)] for column in columns)
    discrete = [is_discrete(values) and not np.isinf(values).any() for values in present]
    kind = f"discrete (at most {MOST_LEVELS} distinct values)"
    return columns if all(discrete) else without(columns, discrete, kind, notify)


def draws_like(table: Table, names: Sequence[str], roles: SampleRoles, notify: Notify) -> Draws:
    """Return the rows of these columns, as a density's sample."""
    used = roles.edges(table) if roles.bins is not None else list(map(table.column, names))
    counts = None if roles.weights is None else table.column(roles.weights)
    check_distinct([*used, *filter(None, [counts])])
    needed = [counts] if roles.bins is not None else [*used, counts]
    values, rows = complete_rows(needed, notify, 1) if any(needed) else ({}, slice(None))
    check_signs(values, counts, None, table.row_numbers[rows])
    weights = None if counts is None else values[counts]
    if roles.bins is not None:
        return Draws.in_classes(np.array([_edges(c, used, notify)[rows] for c in used]), weights)
    draws = Draws(np.array([values[column] for column in used]), weights)
    marking, mark = roles.censoring(table)
    if marking is None:
        return draws
    if np.isnan(marks := _marks(marking, mark, notify)[rows]).any():
        row = table.row_numbers[rows][np.isnan(marks)][0]
        raise InputError(
            f"row {row}, column '{marking.name}' does not say if the value is censored"
        )
    is_censored = censoring_marks(marks, f"column '{marking.name}'")
    if mark is None or not is_censored.any():
        notify(
            f"Took {is_censored.sum():,} row(s) as censored: where '{marking.name}' is "
            f"{mark or '1 or true'}. For another mark, write --censored '{marking.name}=VALUE'."
        )
    return draws.censored(is_censored)


def _edges(column: Column, both: list[Column], notify: Notify) -> np.ndarray:
    """Return a column of edges, with NaN for one that is empty or infinite."""
    cells = column.sheet.cells(column.place, column.rows)
    is_finite = np.array([not _INFINITE.fullmatch(cell) for cell in cells])
    edges = np.full(len(cells), np.nan)
    if is_finite.any():
        (edges[is_finite],) = read_together(
            [replace(column, rows=column.rows[is_finite])], notify, both
        )
    return edges


def _marks(column: Column, mark: str | None, notify: Notify) -> np.ndarray:
    """Return 1 where a column has the mark, or else its numbers. A missing cell is NaN."""
    if not column.is_text:
        (values,) = read_together([column], notify)
        try:
            return (
                values
                if mark is None
                else np.where(np.isnan(values), np.nan, values == float(mark))
            )
        except ValueError:
            raise InputError(
                f"column '{column.name}' holds numbers, and '{mark}' is none"
            ) from None

    def read(cell: str) -> float:
        if is_missing(cell):
            return np.nan
        if mark is not None:
            return float(cell.casefold() == mark.casefold())
        if cell.casefold() not in _TRUTHS:
            advice = f"Name the mark of a censored value, as in --censored '{column.name}={cell}'"
            raise column.refusal(cell, f"is neither true nor false. {advice}")
        return _TRUTHS[cell.casefold()]

    return np.array([*map(read, column.sheet.cells(column.place, column.rows))], float)
