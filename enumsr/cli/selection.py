"""Which of a table's columns and rows a fit uses."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from enumsr.cli.columns import (
    check_distinct,
    check_signs,
    complete_rows,
    is_constant,
    named_inputs,
    names_of,
    numeric,
    with_times,
    without,
)
from enumsr.cli.common import parse_pairs
from enumsr.cli.labels import as_indices, grouping_of, possible_groups
from enumsr.errors import InputError
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import FEWEST_ROWS, MOST_COLUMNS, observe
from enumsr.forms.parsing import symbols_in
from enumsr.io.tables.cells import is_number
from enumsr.io.tables.table import Column, Notify, Table
from enumsr.regression.groups.coefficients import Grouping
from enumsr.regression.options import Options
from enumsr.search.options import SearchOptions, position, texts_of


class Roles(NamedTuple):
    """Column names, as the user gave them."""

    target: str | None = None
    columns: str | None = None
    weights: str | None = None
    sigma: str | None = None
    trials: str | None = None
    sigma_x: Sequence[str] = ()  # each as COL=ERRORS

    def extras(self, table: Table, grouping: Grouping | None) -> "_Extras":
        """Return the columns that say something of each row, beside its inputs and its target."""
        weights, sigma, trials = (_named(table, name) for name in self[2:5])
        groups = as_indices(table.column(grouping.column), grouping) if grouping else None
        pairs = parse_pairs(tuple(self.sigma_x), "--sigma-x", "x=x_error")
        sigma_x = {name: table.column(bars) for name, bars in pairs.items()}
        return _Extras(weights, sigma, trials, groups, sigma_x)


class _Extras(NamedTuple):
    weights: Column | None
    sigma: Column | None
    trials: Column | None
    groups: Column | None
    sigma_x: dict[str, Column]  # by the input's name

    @property
    def columns(self) -> list[Column]:
        return [*filter(None, self[:4]), *dict.fromkeys(self.sigma_x.values())]


class Selection(NamedTuple):
    """The rows to fit, the names of their columns, and their labels as `discover` takes them."""

    observations: Observations
    names: Names
    labels: Grouping | dict[str, np.ndarray]


def select(table: Table, roles: Roles, options: Options, notify: Notify) -> Selection:
    """Return what a fit takes of a table."""
    grouping = None if options.by is None else grouping_of(table.column(str(options.by)))
    target, extras = _named(table, roles.target), roles.extras(table, grouping)
    inputs = None if roles.columns is None else named_inputs(table, roles.columns, notify)
    given = [column for column in (target, *extras.columns, *(inputs or ())) if column is not None]
    check_distinct(given)
    if target is None or inputs is None:
        free = [column for column in table.columns if all(c.place != column.place for c in given)]
        if inputs is None:
            if not options.form:  # which may name a few
                _check_count(free, MOST_COLUMNS + (target is None))
            free = with_times(free, asked_for(free, options), notify)
        free = numeric(free, notify)
        if target is None:
            target = _default_target(free)
            free.remove(target)
            if all(column.place != table.columns[-1].place for column in (target, *given)):
                notify(f"The target is '{target.name}', the last usable column. --target sets it.")
        inputs = free if inputs is None else inputs
    asked = asked_for(inputs, options)
    if asked and options.form and not any("<" in text for text in texts_of(options.form)):
        inputs = asked  # so that no other column's gaps cost rows

    def varying(columns: list[Column], rows: np.ndarray | slice) -> list[Column]:
        idle = [column not in asked and is_constant(column.rough[rows]) for column in columns]
        return without(columns, idle, "constant", notify)

    inputs = varying(inputs, slice(None))
    values, rows = complete_rows([*inputs, target, *extras.columns], notify, FEWEST_ROWS)
    if not (inputs := varying(inputs, rows)):
        raise InputError(f"no column of varying numbers is left to explain '{target.name}' with")
    used = {column.place for column in (*inputs, target)}
    for name in (column.name for column in table.columns if column.place in used):
        table.column(name)  # refuses a name that two columns share
    observations = _observed(
        values, [*inputs, target], extras, table.row_numbers[rows], FEWEST_ROWS
    )
    used |= {column.place for column in extras.columns}
    unused = [column for column in table.columns if column.place not in used]
    names = names_of(table, inputs, target.name)
    return Selection(observations, names, grouping or possible_groups(table, unused))


def _check_count(columns: list[Column], most: int) -> None:
    """Refuse a table whose first and last rows show too many inputs, before reading the rest."""
    if len(columns) <= most:
        return
    ends = map(columns[0].sheet.row, columns[0].rows[[0, -1]])
    pairs = enumerate(zip(*ends, strict=False))
    varying = {place for place, (a, b) in pairs if a != b and is_number(a) and is_number(b)}
    if (count := sum(c.place in varying and not c.is_index for c in columns)) > most:
        raise InputError(
            f"at least {count:,} columns hold numbers, and the limit is {MOST_COLUMNS} inputs. "
            "--columns picks some"
        )


def _default_target(columns: list[Column]) -> Column:
    """Return the last column of numbers. If it is constant, it is rather a setting."""
    if not (plain := [column for column in columns if column.converted is None]):
        raise InputError("no numeric column is left to be the target")
    varying = (column for column in reversed(columns) if not is_constant(column.rough))
    usable = list(islice(varying, 2))
    return usable[0] if len(usable) > 1 and usable[0] in plain else plain[-1]


def asked_for(columns: list[Column], options: SearchOptions) -> list[Column]:
    """Return the columns that a form or a guess names."""
    if not (words := symbols_in(" ".join(texts_of(options.form) + texts_of(options.guess)))):
        return []
    symbols = symbols_for([column.name for column in columns])
    stems = [symbols_for([column.name])[0] for column in columns]
    named = {stem for stem, symbol in zip(stems, symbols, strict=True) if {stem, symbol} & words}
    return [column for column, stem in zip(columns, stems, strict=True) if stem in named]


def _observed(
    values: dict[Column, np.ndarray],
    used: list[Column],
    extras: _Extras,
    row_numbers: np.ndarray,
    fewest: int,
) -> Observations:
    """Return the observations. The last of `used` is the target."""
    check_signs(values, extras[0], extras[1], row_numbers)
    inputs = np.array([values[column] for column in used[:-1]])
    weights, sigma, trials, groups = (None if c is None else values[c] for c in extras[:4])
    sigma_x = np.zeros_like(inputs) if extras.sigma_x else None
    for name, bars in extras.sigma_x.items():
        assert sigma_x is not None
        names = [column.name for column in used[:-1]]
        symbols = dict(zip(symbols_for(names), names, strict=True))
        sigma_x[position(name if name in names else symbols.get(name, name), names)] = values[bars]
    return observe(
        inputs, values[used[-1]], weights, sigma, row_numbers, fewest, trials, groups, sigma_x
    )


def _named(table: Table, name: str | None) -> Column | None:
    return None if name is None else table.column(name)


def observations_like(
    table: Table, names: Sequence[str], roles: Roles, grouping: Grouping | None, notify: Notify
) -> Observations:
    """Return further rows of the columns that a fit used. The last name is the target's."""
    used, extras = list(map(table.column, names)), roles.extras(table, grouping)
    values, rows = complete_rows([*used, *extras.columns], notify, 1)
    return _observed(values, used, extras, table.row_numbers[rows], 1)
