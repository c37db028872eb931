"""The commands that use a saved model."""

import csv
import io
import sys
from collections.abc import Sequence
from typing import Any

import click

from enumsr.cli.common import notify, prepare, printing, sheet_option
from enumsr.errors import InputError

_DRAWS = click.IntRange(1, 20_000_000)
_ROWS_AT_ONCE = 100_000

_row_option = click.option(
    "--row", type=int, metavar="N", help="Use this row of the front or ranking, not the chosen one."
)


@click.command()
@click.argument("model")
@click.argument("file")
@sheet_option
@_row_option
@click.option("--interval", is_flag=True, help="Add the ends of confidence intervals.")
@click.option("--level", type=float, metavar="P", help="Of those intervals. Default: 0.95.")
@click.option("--cdf", is_flag=True, help="Add the probabilities below and above each value.")
def predict(
    model: str,
    file: str,
    sheet: str | None,
    row: int | None,
    interval: bool,
    level: float | None,
    cdf: bool,
) -> None:
    """Print MODEL's predictions, log densities or solution, for the rows of FILE, as CSV."""
    import numpy as np

    from enumsr.cli.columns import select_inputs
    from enumsr.cli.labels import groups_to_predict
    from enumsr.cli.series import solution_for
    from enumsr.dynamics.result import ODEResult
    from enumsr.io.models import read_model
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.result import Result

    result = read_model(model).result.with_row(row)
    if isinstance(result, ODEResult):
        if interval or cdf or level is not None:
            raise InputError(
                "a system's solution has no --interval or --cdf. Its report has a band"
            )
        return _print_csv(*solution_for(read_table(file, notify, sheet), result, notify))
    fitted = [*result.variables.values(), *([result.target] if isinstance(result, Result) else [])]
    table, more = read_table(file, notify, sheet), dict[str, Any]()
    columns = select_inputs(table, fitted, result.columns_used, notify)
    if isinstance(result, Result) and result.grouping:
        more["groups"] = groups_to_predict(table, result.grouping, notify)
    columns = columns[: len(result.variables)]
    name = result.target or "prediction" if isinstance(result, Result) else "log_density"
    names, values = [name], [result.predict(columns, **more)]
    if interval or level is not None:
        prepare()
        level = 0.95 if level is None else level
        names += [f"{name}_low", f"{name}_high"]
        values += list(result.interval(columns, level, **more))
        if isinstance(result, Result) and result.knows_new_noise:
            names += [f"{name}_new_low", f"{name}_new_high"]
            values += list(result.interval(columns, level, noise=True, **more))
    if cdf:
        if isinstance(result, Result) or len(columns) > 1:
            raise InputError(f"--cdf takes a density of one column, and '{model}' holds none")
        names += ["cdf", "sf"]
        values += [result.marginal(0).cdf(columns[0]), result.marginal(0).sf(columns[0])]
    missing = np.isnan(columns).any(axis=0)
    if missing.any():
        notify(f"{missing.sum()} row(s) have a missing value, and get nan.")
    if undefined := int(np.sum(np.isnan(values[0]) & ~missing)):
        notify(f"The formula is undefined on {undefined} row(s), which get nan.")
    _print_csv(names, np.where(missing, np.nan, values))


@click.command()
@click.argument("model")
@click.option("-n", "count", type=_DRAWS, default=1000, help="How many. Default: 1000.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the draws. Default: 0.")
@_row_option
def sample(model: str, count: int, seed: int, row: int | None) -> None:
    """Print draws from the density in MODEL, as CSV."""
    import numpy as np

    from enumsr.io.models import read_model

    result = read_model(model).density
    if result is None:
        raise InputError(
            f"'{model}' holds no density, and only that has draws: see `enumsr density`"
        )
    draws = result.with_row(row).sample(count, np.random.default_rng(seed))
    _print_csv(list(result.variables.values()), draws)


@click.command()
@click.argument("model")
@click.option("--to", type=click.Choice(["latex", "python", "c"]), required=True)
@_row_option
def export(model: str, to: str, row: int | None) -> None:
    """Print MODEL's formula for a paper or a program."""
    from enumsr.io.export import export
    from enumsr.io.models import read_model

    text = export(read_model(model).result.with_row(row), to)
    with printing():
        click.echo(text, nl=False)


@click.command()
@click.argument("model")
@click.argument("file")
@sheet_option
@click.option("--output", metavar="FILE.html", required=True, help="Where to write it.")
@_row_option
def report(model: str, file: str, sheet: str | None, output: str, row: int | None) -> None:
    """Write a report on MODEL, with the data in FILE, without a new search."""
    from enumsr.cli.samples import SampleRoles, draws_like
    from enumsr.cli.selection import Roles, observations_like
    from enumsr.cli.series import series_like
    from enumsr.dynamics.result import ODEResult
    from enumsr.io.models import read_model
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.result import Result
    from enumsr.report.page import write_report

    saved, table = read_model(model), read_table(file, notify, sheet)
    result = saved.result.with_row(row)
    command, weights, sigma, trials, censored, bins = saved.origin
    prepare([model, file], [output])
    names = list(result.variables.values())
    if isinstance(result, ODEResult):
        write_report(output, result, series_like(table, result, notify), command)
    elif isinstance(result, Result):
        lacks_a_name = (result.has_error_bars and not sigma) or (result.has_trials and not trials)
        if not result.target or lacks_a_name:
            raise InputError("this model was fitted to unnamed arrays: use its `report` in Python")
        roles = Roles(weights=weights, sigma=sigma, trials=trials)
        rows = observations_like(table, [*names, result.target], roles, result.grouping, notify)
        write_report(output, result, rows, command)
    else:
        recording = result.recording
        if (recording.censored or (recording.classes and not recording.step)) and not (
            censored or bins
        ):
            raise InputError("this model was fitted to unnamed arrays: use its `report` in Python")
        draws = draws_like(table, names, SampleRoles(weights, censored, bins), notify)
        write_report(output, result, draws, command)


@printing()
def _print_csv(names: Sequence[str], columns: Any) -> None:
    """Print an array of shape (names, rows) as CSV, in full precision."""
    import pyarrow.csv

    # A spreadsheet would run a name that begins like a formula.
    header = [f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name for name in names]
    csv.writer(sys.stdout, lineterminator="\n").writerow(header)
    options = pyarrow.csv.WriteOptions(include_header=False)
    # `pyarrow.array` would import pandas, which takes longer than all the rest.
    buffers = [[None, pyarrow.py_buffer(column.astype(float))] for column in columns]
    arrays = [pyarrow.Array.from_buffers(pyarrow.float64(), columns.shape[1], b) for b in buffers]
    for batch in pyarrow.Table.from_arrays(arrays, header).to_batches(_ROWS_AT_ONCE):
        pyarrow.csv.write_csv(batch, text := io.BytesIO(), options)
        sys.stdout.write(text.getvalue().decode())
