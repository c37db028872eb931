"""`enumsr fit`"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import click

from enumsr.cli.common import (
    grammar_option,
    notify,
    parse_pairs,
    parse_ranges,
    registry_option,
    search_options,
)


def _losses() -> Iterable[str]:
    from enumsr.fitting.losses import LOSSES

    return LOSSES


@click.command()
@click.argument("file")
@click.option("--target", metavar="COL", help="What to explain. Default: the last numeric column.")
@click.option("--columns", metavar="A,B", help="What to explain it from. Default: all others.")
@click.option("--sigma", metavar="COL", help="The target's error bars.")
@click.option("--sigma-x", multiple=True, metavar="COL=ERRORS", help="An input's error bars.")
@click.option("--trials", metavar="COL", help="In how many trials the target counts successes.")
@click.option("--weights", metavar="COL", help="How much each row counts.")
@click.option("--by", metavar="COL", help="Labels of groups that share one law.")
@click.option("--shared", metavar="A,B", help="A form's coefficients that no group has to itself.")
@click.option("--require", multiple=True, metavar="TEXT", help='Such as "y >= 0" or "dy/dx <= 0".')
@click.option("--bounds", multiple=True, metavar="COL=LOW:HIGH", help="Where those must hold.")
@click.option("--units", multiple=True, metavar="COL=UNIT|off", help="Default: the headers'.")
@registry_option("--loss", "The noise model, such as poisson or robust.", _losses)
@click.option("--laws", metavar="FILE", help="A catalogue of named laws to use, or off.")
@grammar_option("default")
@click.option("--exhaustive", is_flag=True, help="Fit every formula up to --max-size.")
@search_options()
def fit(file: str, sheet: str | None, test: str | None, **settings: Any) -> None:
    """Find formulas for a column of FILE: CSV, other text, .xlsx, or - for standard input."""
    from enumsr.cli.searching import finish, options_from, start
    from enumsr.cli.selection import Roles, observations_like, select
    from enumsr.expression.naming import symbols_for
    from enumsr.expression.printing import to_text
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.discovery import discover
    from enumsr.regression.options import Options

    roles = Roles(*[settings[role] for role in Roles._fields])
    settings["bounds"] = parse_ranges(settings["bounds"], "--bounds") or None
    settings["require"], units = settings["require"] or None, settings["units"] or ("auto",)
    is_word = units in (("auto",), ("off",))
    settings["units"] = units[0] if is_word else parse_pairs(units, "--units", "x=m/s")
    options = options_from(Options, settings)
    observations, names, labels = select(read_table(file, notify, sheet), roles, options, notify)
    used, test_rows = [*names.columns, names.target], None
    if test is not None:
        table = read_table(test, notify, settings["test_sheet"])
        plain = roles._replace(sigma=None, sigma_x=())
        test_rows = observations_like(
            table, used, plain, None if isinstance(labels, dict) else labels, notify
        )
    symbols = symbols_for(names.columns, names.target)

    def caption(search: Any) -> str:
        return f"Best so far: {to_text(search.best, symbols, 4) if search.best else ''}"

    with start(options) as progress:
        on_step = partial(progress.show_search, caption=caption)
        result = discover(observations, names, options, test_rows, on_step, labels)
    finish(result, observations)
