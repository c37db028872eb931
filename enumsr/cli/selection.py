"""Which of a table's columns and rows a fit uses."""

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
    for at, column in enumerate(given):
        if any(column is other for other in given[:at]):
            raise InputError(f"column '{column.name}' is given twice, or for two purposes")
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


def _named_inputs(table: Table, names: str) -> list[Column]:
    if any(column.name == names for column in table.columns):
        return [table.column(names)]
    return [table.column(name) for name in next(csv.reader([names], skipinitialspace=True), [""])]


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
            f"and a fit needs at least {FEWEST_ROWS}"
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
