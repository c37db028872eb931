"""Picking and checking a table's columns, for any command."""

import csv
from collections import Counter
from collections.abc import Sequence

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.naming import Names
from enumsr.fitting.observations import FEWEST_ROWS
from enumsr.io.tables.table import Column, Notify, Table, read_together


def with_times(columns: list[Column], named: list[Column], notify: Notify) -> list[Column]:
    """Return the columns, with the named ones that hold dates as elapsed time."""
    converted = {column: column.as_elapsed() for column in named if column.holds_times}
    for column, elapsed in converted.items():
        notify(f"Read '{column.name}' as elapsed time: '{elapsed.name}'.")
    return [converted.get(column, column) for column in columns]


def names_of(table: Table, inputs: list[Column], target: str = "") -> Names:
    """Return the names of the inputs, the target and the table's other columns."""
    used = {column.place for column in inputs}
    others = [column.name for column in table.columns if column.place not in used]
    return Names([column.name for column in inputs], target, others)


def select_inputs(table: Table, names: list[str], needed: list[int], notify: Notify) -> np.ndarray:
    """Return a model's columns, by name. Those that its formula does not use may be absent.

    A record without any value stays, so that the predictions line up with the file's rows.
    """
    columns = np.zeros((len(names), len(table.row_numbers)))
    if needed:
        peers = [column for column in table.columns if column.name in names]
        columns[needed] = read_together([table.column(names[i]) for i in needed], notify, peers)
    return np.insert(columns, np.searchsorted(table.row_numbers, table.empty_rows), np.nan, axis=1)


def check_distinct(columns: list[Column]) -> None:
    """Refuse a column that is listed twice."""
    uses = Counter(column.place for column in columns)
    for column in columns:
        if uses[column.place] > 1:
            raise InputError(f"column '{column.name}' is given twice, or for two purposes")


def named_inputs(table: Table, names: str, notify: Notify) -> list[Column]:
    """Return the columns that a list of names asks for."""
    is_one_name = any(column.name == names for column in table.columns)
    columns = list(map(table.column, [names] if is_one_name else split_names(names)))
    return with_times(columns, columns, notify)


def split_names(names: str) -> list[str]:
    """Return the names in a list such as `a, "b, c"`."""
    return [name.strip() for name in next(csv.reader([names], skipinitialspace=True), [""])]


def without(columns: list[Column], unwanted: list[bool], kind: str, notify: Notify) -> list[Column]:
    """Return the columns that are not marked, and say which were left out."""
    names = [f"'{column.name}'" for column, drop in zip(columns, unwanted, strict=True) if drop]
    if names:
        notify(f"Left out {len(names)} {kind} column(s): {', '.join(names)}.")
    return [column for column, drop in zip(columns, unwanted, strict=True) if not drop]


def numeric(columns: list[Column], notify: Notify) -> list[Column]:
    """Return the columns that hold measured numbers."""
    columns = without(columns, [not column.sample for column in columns], "empty", notify)
    if any(dated := [column.holds_times for column in columns]):
        columns = without(columns, dated, "date or time", notify)
        notify("Name such a column in --columns to use it as elapsed time.")
    columns = without(columns, [column.is_text for column in columns], "text", notify)
    return without(columns, [column.is_index for column in columns], "row index", notify)


def is_constant(values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    is_read = len(present) >= FEWEST_ROWS and np.isfinite(present[0])
    return bool(is_read and (present == present[0]).all())


def complete_rows(
    wanted: Sequence[Column | None], notify: Notify, fewest: int
) -> tuple[dict[Column, np.ndarray], np.ndarray]:
    """Return each column's values in the rows that miss none, and which rows those are."""
    values = read_together(columns := list(filter(None, wanted)), notify)
    missing = np.isnan(values)
    complete = np.logical_not(missing.any(axis=0))
    counts = zip(columns, missing.sum(axis=1), strict=True)
    where = ", ".join(f"{count} in '{column.name}'" for column, count in counts if count)
    if complete.sum() < fewest:
        cause = f" (missing values: {where})" if where else ""
        raise InputError(
            f"too few rows: {complete.sum()} complete row(s){cause}, and it takes at least {fewest}"
        )
    if where:
        notify(f"Dropped {np.sum(~complete)} row(s) with a missing value: {where}.")
    return dict(zip(columns, values.compress(complete, axis=1), strict=True)), complete


def check_signs(
    values: dict[Column, np.ndarray],
    weights: Column | None,
    sigma: Column | None,
    row_numbers: np.ndarray,
) -> None:
    """Refuse a negative weight, and an error bar that is not positive."""
    for column, is_bad, rule in (
        (weights, np.less, "a weight cannot be negative"),
        (sigma, np.less_equal, "an error bar must be positive"),
    ):
        if column is not None and len(bad := row_numbers[is_bad(values[column], 0)]):
            raise InputError(f"row {bad[0]}, column '{column.name}': {rule}")
