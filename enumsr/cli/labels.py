"""Columns whose cells label groups of rows."""

from dataclasses import replace

import numpy as np

from enumsr.io.tables.cells import is_missing
from enumsr.io.tables.table import Column, Notify, Table
from enumsr.regression.groups.coefficients import (
    NEW,
    Grouping,
    about_new_groups,
    in_order,
    label_text,
)

_MOST_ROWS, _MOST_COLUMNS = 50_000, 30  # in which unused columns are tried as groups


def _cells(column: Column) -> list[str]:
    return column.sheet.cells(column.place, column.rows)


def grouping_of(column: Column) -> Grouping:
    """Return the groups that a column labels."""
    return Grouping(
        column.name, in_order(label_text(c) for c in _cells(column) if not is_missing(c))
    )


def as_indices(column: Column, grouping: Grouping) -> Column:
    """Return the column with the index of each row's group as its number."""
    cells = _cells(column)
    indices = np.where([*map(is_missing, cells)], np.nan, grouping.indices(cells))
    return replace(column, converted=indices)


def groups_to_predict(table: Table, grouping: Grouping, notify: Notify) -> np.ndarray:
    """Return the group of each record, the empty ones too. One without a label is a new one."""
    groups = np.full(len(table.row_numbers), NEW)
    if any(column.name == grouping.column for column in table.columns):
        groups = grouping.indices(_cells(table.column(grouping.column)))
    if new := int(np.sum(groups == NEW)):
        notify(about_new_groups(new, grouping))
    return np.insert(groups, np.searchsorted(table.row_numbers, table.empty_rows), NEW)


def possible_groups(table: Table, unused: list[Column]) -> dict[str, np.ndarray]:
    """Return the columns with repeated cells, as a number for each row number of the file."""
    found = {}
    for column in unused[:_MOST_COLUMNS] if len(table.row_numbers) <= _MOST_ROWS else ():
        if len(set(column.sample)) < len(column.sample):
            found[column.name] = np.zeros(table.row_numbers.max() + 1, int)
            found[column.name][table.row_numbers] = np.unique(_cells(column), return_inverse=True)[
                1
            ]
    return found
