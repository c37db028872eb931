"""Which of a table's columns and rows a command uses."""

import csv
from typing import NamedTuple

import numpy as np

from enumsr.cli.tables import Column, Notify, Table
from enumsr.errors import InputError
from enumsr.regression.discovery import FEWEST_ROWS


class Roles(NamedTuple):
    """Column names, as the user gave them."""

    target: str | None = None
    columns: str | None = None
    weights: str | None = None
    sigma: str | None = None


class Selection(NamedTuple):
    target_name: str
    names: list[str]
    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    weights: np.ndarray | None
    sigma: np.ndarray | None


def select(table: Table, roles: Roles, notify: Notify) -> Selection:
    target, weights, sigma = (
        None if name is None else table.column(name)
        for name in (roles.target, roles.weights, roles.sigma)
    )
    inputs = None if roles.columns is None else _named_inputs(table, roles.columns)
    given = [column for column in (target, weights, sigma, *(inputs or ())) if column is not None]
    _check_distinct(given)
    if target is None or inputs is None:
        free = _numeric([c for c in table.columns if not any(c is own for own in given)], notify)
        if target is None:
            varying = [at for at, column in enumerate(free) if not _is_constant(column.values)]
            if not free:
                raise InputError("no numeric column is left to be the target")
            # A constant last column is a setting of the experiment, if another column can be meant.
            target = free.pop(varying[-1] if len(varying) > 1 else -1)
            if not any(table.columns[-1] is own for own in (target, *given)):
                notify(f"The target is '{target.name}', the last usable column. --target sets it.")
        inputs = free if inputs is None else inputs
    inputs = _without(
        inputs, [_is_constant(column.values) for column in inputs], "constant", notify
    )
    used = [column for column in (*inputs, target, weights, sigma) if column is not None]
    complete = _complete_rows(used, notify)
    inputs = _without(
        inputs, [_is_constant(c.values[complete]) for c in inputs], "constant", notify
    )
    if not inputs:
        raise InputError(f"no column of varying numbers is left to explain '{target.name}' with")
    for column in (*inputs, target):
        table.column(column.name)  # refuses a name that two columns share
    _check_signs(table, weights, sigma, complete)
    return Selection(
        target.name,
        [column.name for column in inputs],
        np.array([column.values[complete] for column in inputs]),
        target.values[complete],
        None if weights is None else weights.values[complete],
        None if sigma is None else sigma.values[complete],
    )


def select_sample(
    table: Table, names: str | None, weights_name: str | None, notify: Notify
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """The columns' names, the points with the shape (variables, rows), and the weights."""
    from enumsr.density.sample import MOST_LEVELS, is_discrete

    weights = [] if weights_name is None else [table.column(weights_name)]
    if names is not None:
        inputs = _named_inputs(table, names)
    else:
        inputs = _numeric([c for c in table.columns if c.name != weights_name], notify)
        discrete = [is_discrete(column.values[~np.isnan(column.values)]) for column in inputs]
        if not inputs:
            raise InputError("the file has no numeric column")
        if not all(discrete):  # else the error names the cause
            kind = f"discrete (at most {MOST_LEVELS} distinct values)"
            inputs = _without(inputs, discrete, kind, notify)
    _check_distinct([table.column(column.name) for column in inputs] + weights)
    complete = _complete_rows(inputs + weights, notify)
    _check_signs(table, weights[0] if weights else None, None, complete)
    points = np.array([column.values[complete] for column in inputs])
    return [c.name for c in inputs], points, weights[0].values[complete] if weights else None


def select_inputs(table: Table, names: list[str], needed: list[int]) -> np.ndarray:
    """A model's columns, by name. Those that its formula does not use may be absent."""
    columns = np.zeros((len(names), len(table.row_numbers)))
    for at in needed:
        columns[at] = table.column(names[at]).values
    return columns


def _check_distinct(columns: list[Column]) -> None:
    for at, column in enumerate(columns):
        if any(column is other for other in columns[:at]):
            raise InputError(f"column '{column.name}' is given twice, or for two purposes")


def _named_inputs(table: Table, names: str) -> list[Column]:
    if any(column.name == names for column in table.columns):
        return [table.column(names)]
    return [table.column(name) for name in split_names(names)]


def split_names(names: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([names], skipinitialspace=True), [""])]


def _without(
    columns: list[Column], unwanted: list[bool], kind: str, notify: Notify
) -> list[Column]:
    names = [f"'{column.name}'" for column, drop in zip(columns, unwanted, strict=True) if drop]
    if names:
        notify(f"Left out {len(names)} {kind} column(s): {', '.join(names)}.")
    return [column for column, drop in zip(columns, unwanted, strict=True) if not drop]


def _numeric(columns: list[Column], notify: Notify) -> list[Column]:
    columns = _without(columns, [not column.sample for column in columns], "empty", notify)
    columns = _without(columns, [column.is_text for column in columns], "text", notify)
    return _without(columns, [column.is_index for column in columns], "row index", notify)


def _is_constant(values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    return len(present) >= FEWEST_ROWS and bool((present == present[0]).all())


def _complete_rows(columns: list[Column], notify: Notify) -> np.ndarray:
    missing = np.isnan([column.values for column in columns])
    complete = np.logical_not(missing.any(axis=0))
    counts = zip(columns, missing.sum(axis=1), strict=True)
    where = ", ".join(f"{count} in '{column.name}'" for column, count in counts if count)
    if complete.sum() < FEWEST_ROWS:
        cause = f" (missing values: {where})" if where else ""
        raise InputError(
            f"too few rows: {complete.sum()} complete row(s){cause}, "
            f"and it takes at least {FEWEST_ROWS}"
        )
    if where:
        notify(f"Dropped {np.sum(~complete)} row(s) with a missing value: {where}.")
    return complete


def _check_signs(
    table: Table, weights: Column | None, sigma: Column | None, rows: np.ndarray
) -> None:
    for column, is_bad, rule in (
        (weights, np.less, "a weight cannot be negative"),
        (sigma, np.less_equal, "an error bar must be positive"),
    ):
        if column is not None and len(bad := np.flatnonzero(rows & is_bad(column.values, 0))):
            raise InputError(f"row {table.row_numbers[bad[0]]}, column '{column.name}': {rule}")
