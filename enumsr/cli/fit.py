"""`enumsr fit`"""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from enumsr.cli.common import Outputs, finish, get_ready, grammar_option, notify, search_options

if TYPE_CHECKING:
    from enumsr.cli.terminal import Progress
    from enumsr.forms.holes import HoleSearch
    from enumsr.search.loop import Search


def _show_step(progress: "Progress", symbols: list[str], search: "Search | HoleSearch") -> None:
    from enumsr.expression.printing import to_text

    if progress.is_due:
        status = f"{search.spent.fits:,} fits, all up to size {search.exhaustive_size}"
        formula = to_text(best, symbols, 4) if (best := search.best) else ""
        progress.search(search.spent.work, status, f"Best so far: {formula}")


@click.command()
@click.argument("file")
@click.option(
    "--target", metavar="COL", help="The column to explain. Default: the last numeric one."
)
@click.option(
    "--columns", metavar="A,B", help="The columns to explain it from. Default: all others."
)
@click.option("--sigma", metavar="COL", help="The target's error bars.")
@click.option("--weights", metavar="COL", help="How much each row counts.")
@click.option(
    "--loss",
    default="auto",
    metavar="NAME",
    help="The noise: auto (default), squared, relative, poisson, or robust to outliers.",
)
@grammar_option("default")
@click.option("--exhaustive", is_flag=True, help="Fit every formula up to --max-size.")
@search_options
def fit(file: str, test: str | None, top: int | None, **settings: Any) -> None:
    """Find formulas for a column of FILE: CSV, other text, .xlsx, or - for standard input."""
    from enumsr.cli import terminal
    from enumsr.cli.selection import Roles, observations_like, select
    from enumsr.expression.naming import symbols_for
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.discovery import Options, discover

    roles = Roles(*[settings.pop(role) for role in Roles._fields])
    outputs = Outputs(*[settings.pop(name) for name in Outputs._fields])
    sheet, test_sheet = settings.pop("sheet"), settings.pop("test_sheet")
    options = Options(**settings, top=top or Options.top)
    observations, names = select(read_table(file, notify, sheet), roles, options, notify)
    used, test_rows = [*names.columns, names.target], None
    if test is not None:
        test_rows = observations_like(
            read_table(test, notify, test_sheet), used, roles.weights, None, notify
        )
    get_ready([file, test], [*outputs[:2], settings["checkpoint"]])
    with terminal.progress(options.limits) as progress:
        on_step = partial(_show_step, progress, symbols_for(names.columns, names.target))
        result = discover(observations, names, options, test_rows, on_step)
    finish(result, observations, outputs)
