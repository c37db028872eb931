"""`enumsr ode`"""

from functools import partial
from typing import Any

import click

from enumsr.cli.common import grammar_option, notify, search_options


@click.command()
@click.argument("file")
@click.option("--time", metavar="COL", required=True, help="The column of times.")
@click.option("--columns", metavar="A,B", help="The variables. Default: all other numeric ones.")
@click.option("--inputs", metavar="A,B", help="Measured columns that get no equation.")
@click.option("--by", metavar="COL", help="Labels that tell trajectories apart.")
@grammar_option("default")
@search_options(with_test=False)
def ode(file: str, sheet: str | None, time: str, columns: str | None, **settings: Any) -> None:
    """Find the differential equations behind the time series in FILE.

    A form or a guess is written as "dx/dt = a*x - b*x*y", once for each variable.
    """
    from enumsr.cli.searching import finish, options_from, start
    from enumsr.cli.series import select_series
    from enumsr.dynamics.discovery import discover_system
    from enumsr.dynamics.options import ODEOptions
    from enumsr.expression.printing import to_text
    from enumsr.io.tables.reading import read_table

    options, table = options_from(ODEOptions, settings), read_table(file, notify, sheet)
    series, headers = select_series(
        table, time, columns, settings["inputs"], settings["by"], notify
    )

    def caption(search: Any) -> str:
        system = search.leader.best.point.system
        return "Best so far: " + "; ".join(to_text(t, system.symbols, 3) for t in system.in_numbers)

    with start(options) as progress:
        on_step = partial(progress.show_search, caption=caption)
        result = discover_system(series, headers, options, on_step)
    finish(result, series)
