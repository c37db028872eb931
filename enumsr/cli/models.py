"""The commands that use a saved model."""

import click

from enumsr.cli.common import get_ready, notify, print_csv, sheet_option
from enumsr.errors import InputError

_MOST_DRAWS = 20_000_000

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
def predict(
    model: str, file: str, sheet: str | None, row: int | None, interval: bool, level: float | None
) -> None:
    """Print MODEL's predictions, or log densities, for the rows of FILE, as CSV."""
    import numpy as np

    from enumsr.cli.selection import select_inputs
    from enumsr.io import models as model_files
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.result import Result

    result = model_files.read(model).result.with_row(row)
    fitted = [*result.variables.values(), *([result.target] if isinstance(result, Result) else [])]
    columns = select_inputs(read_table(file, notify, sheet), fitted, result.columns_used, notify)
    columns = columns[: len(result.variables)]
    name = result.target or "prediction" if isinstance(result, Result) else "log_density"
    names, values = [name], [result.predict(columns)]
    if interval or level is not None:
        get_ready([], [])
        level = 0.95 if level is None else level
        names += [f"{name}_low", f"{name}_high"]
        values += list(result.interval(columns, level))
        if isinstance(result, Result) and not result.has_error_bars:
            names += [f"{name}_new_low", f"{name}_new_high"]
            values += list(result.interval(columns, level, noise=True))
    missing = np.isnan(columns).any(axis=0)
    if missing.any():
        notify(f"{missing.sum()} row(s) have a missing value, and get nan.")
    if undefined := int(np.sum(np.isnan(values[0]) & ~missing)):
        notify(f"The formula is undefined on {undefined} row(s), which get nan.")
    print_csv(names, np.where(missing, np.nan, values))


@click.command()
@click.argument("model")
@click.option(
    "-n",
    "count",
    type=click.IntRange(1, _MOST_DRAWS),
    default=1000,
    help="How many. Default: 1000.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the draws. Default: 0.")
@_row_option
def sample(model: str, count: int, seed: int, row: int | None) -> None:
    """Print draws from the density in MODEL, as CSV."""
    import numpy as np

    from enumsr.io import models as model_files

    result = model_files.read(model).density
    if result is None:
        raise InputError(f"'{model}' holds a fit. Only a density has draws: see `enumsr density`")
    draws = result.with_row(row).sample(count, np.random.default_rng(seed))
    print_csv(list(result.variables.values()), draws)


@click.command()
@click.argument("model")
@click.option("--to", type=click.Choice(["latex", "python", "c"]), required=True)
@_row_option
def export(model: str, to: str, row: int | None) -> None:
    """Print MODEL's formula for a paper or a program."""
    from enumsr.io import models as model_files
    from enumsr.io.export import export

    click.echo(export(model_files.read(model).result.with_row(row), to), nl=False)


@click.command()
@click.argument("model")
@click.argument("file")
@sheet_option
@click.option("--output", metavar="FILE.html", required=True, help="Where to write it.")
@_row_option
def report(model: str, file: str, sheet: str | None, output: str, row: int | None) -> None:
    """Write a report on MODEL, with the data in FILE, without a new search."""
    from enumsr.cli.selection import draws_like, observations_like
    from enumsr.io import models as model_files
    from enumsr.io.tables.reading import read_table
    from enumsr.output_files import write_atomically
    from enumsr.regression.result import Result
    from enumsr.report.page import report

    saved, table = model_files.read(model), read_table(file, notify, sheet)
    result, (command, weights, sigma) = saved.result.with_row(row), saved.origin
    get_ready([model, file], [output])
    names = list(result.variables.values())
    if isinstance(result, Result):
        if not result.target or (result.has_error_bars and sigma is None):
            raise InputError("this model was fitted to unnamed arrays: use its `report` in Python")
        rows = observations_like(table, [*names, result.target], weights, sigma, notify)
        page = report(result, rows, command)
    else:
        page = report(result, draws_like(table, names, weights, notify), command)
    write_atomically(output, page)
