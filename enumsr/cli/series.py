"""Which of a table's columns and rows make up a time series."""

import numpy as np

from enumsr.cli.columns import check_distinct, named_inputs, numeric, with_times, without
from enumsr.cli.labels import as_indices, grouping_of
from enumsr.dynamics.result import Headers, ODEResult
from enumsr.dynamics.series import Series, series_of
from enumsr.errors import InputError
from enumsr.io.tables.table import Column, Notify, Table, read_together


def select_series(
    table: Table, time: str, columns: str | None, inputs: str | None, by: str | None, notify: Notify
) -> tuple[Series, Headers]:
    """Return the series that a search takes of a table, and its columns' names."""
    (clock,) = with_times([table.column(time)], [table.column(time)], notify)
    drives = named_inputs(table, inputs, notify) if inputs else []
    variables = named_inputs(table, columns, notify) if columns else []
    check_distinct(given := [clock, *drives, *variables, *([table.column(by)] if by else [])])
    if not variables:
        free = numeric([c for c in table.columns if all(c.place != g.place for g in given)], notify)
        is_constant = [np.nanmin(column.rough) == np.nanmax(column.rough) for column in free]
        if not (variables := without(free, is_constant, "constant", notify)):
            raise InputError("no column of varying numbers is left to find a rate for")
    names, of_inputs = ([column.name for column in part] for part in (variables, drives))
    by, rows = by and table.column(by).name, _rows(table, clock, variables, drives, by, notify)
    series, labels = _sorted(rows, notify), grouping_of(table.column(by)).labels if by else []
    present, runs = np.unique(series.runs, return_inverse=True)
    labels = [labels[run] for run in present] if labels else []
    return series._replace(runs=runs), Headers(names, of_inputs, clock.name, by, labels)


def _rows(
    table: Table,
    clock: Column,
    variables: list[Column],
    inputs: list[Column],
    by: str | None,
    notify: Notify,
) -> Series:
    """Return the rows in the file's order. One without a time or a label has the time NaN."""
    times, *rest = read_together([clock, *variables, *inputs], notify)
    runs, cells = np.zeros(len(times)), np.reshape(rest, (-1, len(times))).T
    if by:
        runs = as_indices(labels := table.column(by), grouping_of(labels)).rough
    times = np.where(np.isnan(runs), np.nan, times)
    count = len(variables)
    return Series(times, cells[:, :count], cells[:, count:], np.nan_to_num(runs).astype(int))


def _sorted(rows: Series, notify: Notify) -> Series:
    if dropped := int(np.isnan(rows.times).sum()):
        notify(f"Dropped {dropped} row(s) without a time or a trajectory.")
    if dropped == len(rows.times):
        raise InputError("no row has a time")
    return series_of(rows.take(~np.isnan(rows.times)))


def _rows_like(table: Table, result: ODEResult, more: list[str], notify: Notify) -> Series:
    """Return a model's columns of a table, and any of `more` that it has."""
    headers, present = result.headers, {column.name for column in table.columns}
    names = [*headers.variables, *filter(present.__contains__, more)]
    variables, inputs = ([*map(table.column, part)] for part in (names, headers.inputs))
    by = headers.by if headers.by in present else None
    return _rows(table, table.column(headers.time), variables, inputs, by, notify)._replace(
        held=result.held
    )


def series_like(table: Table, result: ODEResult, notify: Notify) -> Series:
    """Return further rows of the columns that a search used."""
    return _sorted(_rows_like(table, result, [], notify), notify)


def solution_for(table: Table, result: ODEResult, notify: Notify) -> tuple[list[str], np.ndarray]:
    """Return the names and values of the time and the states, for each record of a table."""
    from enumsr.dynamics.starting import simulated_like

    headers, velocity = result.headers, result.chosen.states[len(result.variables) :]
    rows = _rows_like(table, result, velocity, notify)
    series = _sorted(rows, notify)
    states = simulated_like(result, series)
    found = np.full((len(rows.times), len(result.chosen.rates)), np.nan)
    if (failed := np.isnan(states).any(axis=1)).any():
        notify(
            f"The integration fails before the time {series.times[failed].min():g}: nan from there."
        )
    for run in np.unique(series.runs):
        is_own, asked = series.runs == run, (rows.runs == run) & ~np.isnan(rows.times)
        found[asked] = states[is_own][np.searchsorted(series.times[is_own], rows.times[asked])]
    empty = np.searchsorted(table.row_numbers, table.empty_rows)
    values = np.insert(np.c_[rows.times, found], empty, np.nan, axis=0).T
    return [headers.time, *headers.variables, *velocity], values
