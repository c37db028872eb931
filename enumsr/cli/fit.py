"""`enumsr fit`"""

from functools import partial
from typing import Any

import click

from enumsr.cli.common import finish, get_ready, grammar_option, notify, search_options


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
    help="squared (noise of one size), relative (in proportion), or auto (default) to decide.",
)
@grammar_option("default")
@click.option("--exhaustive", is_flag=True, help="Fit every formula up to --max-size.")
@search_options
def fit(file: str, as_json: bool, top: int | None, output: str | None, **settings: Any) -> None:
    """Find formulas for a column of FILE: CSV, other text, .xlsx, or - for standard input."""
    from enumsr.cli import fit_display, terminal
    from enumsr.cli.selection import Roles, select
    from enumsr.cli.tables import read_table
    from enumsr.regression.discovery import Options, discover, observe
    from enumsr.regression.result import symbols_for

    roles = Roles(*[settings.pop(role) for role in Roles._fields])
    options = Options(**settings, top=top or Options.top)
    data = select(read_table(file, notify), roles, notify)
    observations = observe(data.columns, data.target, data.weights, data.sigma)
    get_ready(file, output)
    with terminal.progress(options.limits) as progress:
        on_step = partial(
            fit_display.show_step, progress, symbols_for(data.names, data.target_name)
        )
        result = discover(observations, data.names, options, data.target_name, on_step)
    finish(
        result, output, None if as_json else partial(fit_display.print_result, result, bool(top))
    )
