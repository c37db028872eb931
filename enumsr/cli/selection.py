"""Which of a table's columns and rows a command uses."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.cli.tables import Column, Notify, Table
from enumsr.density.sample import MOST_LEVELS, Draws, is_discrete
from enumsr.errors import InputError
from enumsr.fitting.likelihoods import Observations
from enumsr.regression.forms.parsing import symbols_in
from enumsr.regression.naming import Names, symbols_for
from enumsr.regression.observing import FEWEST_ROWS, observe
from enumsr.search.options import SearchOptions, texts_of


class Roles(NamedTuple):
    """Column names, as the user gave them."""

    target: str | None = None
    columns: str | None = None
    weights: str | None = None
    sigma: str | None = None


def select(
    table: Table, roles: Roles, options: SearchOptions, notify: Notify
) -> tuple[Observations, Names]:
    target, weights, sigma = (_named(table, n) for n in (roles.target, roles.weights, roles.sigma))
    inputs = None if roles.columns is None else _named_inputs(table, roles.columns)
    given = [column for column in (target, weights, sigma, *(inputs or ())) if column is not None]
    _check_distinct(given)
    if target is None or inputs is None:
        free = _numeric([c for c in table.columns if not any(c is own for own in given)], notify)
        if target is None:
            usable = [at for at, column in enumerate(free) if not _is_constant(column.values)]
            if not free:
                raise InputError("no numeric column is left to be the target")
            # A constant last column is a setting of the experiment, if another column can be meant.
            target = free.pop(usable[-1] if len(usable) > 1 else -1)
            if not any(table.columns[-1] is own for own in (target, *given)):
                notify(f"The target is '{target.name}', the last usable column. --target sets it.")
        inputs = free if inputs is None else inputs
    asked = _asked_for(inputs, options) if options.form or options.guess else []
    if asked and options.form and not any("<" in text for text in texts_of(options.form)):
        inputs = asked  # so that no other column's gaps cost rows

    def varying(columns: list[Column], rows: np.ndarray | slice) -> list[Column]:
        idle = [_is_constant(c.values[rows]) and all(c is not o for o in asked) for c in columns]
        return _without(columns, idle, "constant", notify)

    inputs = varying(inputs, slice(None))
    complete = _complete_rows([c for c in (*inputs, target, weights, sigma) if c], notify)
    if not (inputs := varying(inputs, complete)):
        raise InputError(f"no column of varying numbers is left to explain '{target.name}' with")
    for column in (*inputs, target):
        table.column(column.name)  # refuses a name that two columns share
    observations = _observed(table, [*inputs, target], weights, sigma, complete, FEWEST_ROWS)
    return observations, _names(table, inputs, target.name)


def _asked_for(columns: list[Column], options: SearchOptions) -> list[Column]:
    """Those that a form or a guess names."""
    words = symbols_in(" ".join(texts_of(options.form) + texts_of(options.guess)))
    symbols = symbols_for([column.name for column in columns])
    plain = [symbols_for([column.name])[0] for column in columns]
    named = {own for own, symbol in zip(plain, symbols, strict=True) if {own, symbol} & words}
    return [column for column, own in zip(columns, plain, strict=True) if own in named]


def _names(table: Table, inputs: list[Column], target: str = "") -> Names:
    names = [column.name for column in inputs]
    return Names(names, target, [own.name for own in table.columns if own.name not in names])


def _observed(
    table: Table,
    used: list[Column],
    weights: Column | None,
    sigma: Column | None,
    rows: np.ndarray,
    fewest: int,
) -> Observations:
    """The last of `used` is the target."""
    _check_signs(table, weights, sigma, rows)
    values = np.array([column.values[rows] for column in used])
    counts, bars = (None if own is None else own.values[rows] for own in (weights, sigma))
    return observe(values[:-1], values[-1], counts, bars, table.row_numbers[rows], fewest)


def _named(table: Table, name: str | None) -> Column | None:
    return None if name is None else table.column(name)


def observations_like(
    table: Table, names: Sequence[str], weights: str | None, sigma: str | None, notify: Notify
) -> Observations:
    """Further rows of the columns that a fit used. The last name is the target's."""
    used, extras = list(map(table.column, names)), (_named(table, weights), _named(table, sigma))
    rows = _complete_rows([*used, *filter(None, extras)], notify, 1)
    return _observed(table, used, *extras, rows, 1)


def draws_like(table: Table, names: Sequence[str], weights: str | None, notify: Notify) -> Draws:
    used, counts = list(map(table.column, names)), _named(table, weights)
    _check_distinct(needed := [*used, *filter(None, [counts])])
    rows = _complete_rows(needed, notify, 1)
    _check_signs(table, counts, None, rows)
    points = np.array([column.values[rows] for column in used])
    return Draws(points, None if counts is None else counts.values[rows])


def select_sample(
    table: Table, names: str | None, weights_name: str | None, notify: Notify
) -> tuple[Draws, Names]:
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
    used = _names(table, inputs)
    return draws_like(table, used.columns, weights_name, notify), used


def select_inputs(table: Table, names: list[str], needed: list[int]) -> np.ndarray:
    """A model's columns, by name. Those that its formula does not use may be absent.

    A record without any value stays, so that the predictions line up with the file's rows.
    """
    columns = np.zeros((len(names), len(table.row_numbers)))
    for at in needed:
        columns[at] = table.column(names[at]).values
    return np.insert(columns, np.searchsorted(table.row_numbers, table.empty_rows), np.nan, axis=1)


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
    if len(values) > 1 and abs(values[0] - values[-1]) > 0:
        return False
    present = values[~np.isnan(values)]
    return len(present) >= FEWEST_ROWS and bool((present == present[0]).all())


def _complete_rows(columns: list[Column], notify: Notify, fewest: int = FEWEST_ROWS) -> np.ndarray:
    missing = np.array([np.isnan(column.values) for column in columns])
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
