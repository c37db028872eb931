"""`enumsr density`"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import click

from enumsr.cli.common import grammar_option, notify, registry_option, search_options
from enumsr.errors import InputError

_CAPTION = "Searching the marginals, the conditionals and the joint density"


def _supports() -> Iterable[str]:
    from enumsr.density.support.estimation import KINDS

    return KINDS


def _parse_bounds(texts: tuple[str, ...]) -> dict[str, tuple[float | None, float | None]]:
    """Return each column's lower and upper bound, from texts such as `x=0:1`."""
    bounds = {}
    for text in texts:
        name, _, limits = text.rpartition("=")
        try:
            low, high = (float(side) if side.strip() else None for side in limits.split(":"))
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--bounds takes COL=LOW:HIGH, such as x=0:1 or x=0:, not '{text}'")
        bounds[name.strip()] = low, high
    return bounds


@click.command()
@click.argument("file")
@click.option("--columns", metavar="A,B", help="The columns. Default: all continuous ones.")
@click.option("--weights", metavar="COL", help="Weights or, if whole numbers, counts.")
@click.option(
    "--bounds", multiple=True, metavar="COL=LOW:HIGH", help="Known limits; a side may be empty."
)
@click.option(
    "--clusters", default="auto", metavar="auto|off|R", help="Additive parts; R is DBSCAN's radius."
)
@click.option(
    "--groups", default="auto", metavar="auto|off|A,B;C", help="Independent groups of columns."
)
@registry_option("--support", "The support's shape, such as box or hull.", _supports)
@click.option("--bandwidth", type=float, metavar="H", help="The KDE's, in standard deviations.")
@click.option(
    "--objective", default="likelihood", metavar="NAME", help="likelihood (default), or kde."
)
@click.option(
    "--warm-start/--no-warm-start",
    default=True,
    help="Seed the search from marginals and conditionals.",
)
@grammar_option("density")
@search_options
def density(file: str, sheet: str | None, test: str | None, **settings: Any) -> None:
    """Find a closed-form density for the rows of FILE."""
    from enumsr.cli.searching import finish, options_from, start
    from enumsr.cli.selection import draws_like, select_sample, split_names
    from enumsr.density.discovery import discover_density
    from enumsr.density.options import DensityOptions
    from enumsr.io.tables.reading import read_table

    settings["bounds"] = _parse_bounds(settings["bounds"])
    with suppress(ValueError):  # a word, which the options check
        settings["clusters"] = float(settings["clusters"])
    if settings["groups"] not in ("auto", "off"):
        settings["groups"] = [split_names(group) for group in settings["groups"].split(";")]
    options = options_from(DensityOptions, settings)
    columns, weights, test_rows = settings["columns"], settings["weights"], None
    draws, names = select_sample(read_table(file, notify, sheet), columns, weights, options, notify)
    if test is not None:
        table = read_table(test, notify, settings["test_sheet"])
        test_rows = draws_like(table, names.columns, weights, notify)
    with start(options) as progress:
        on_step = partial(progress.show_search, caption=lambda _: _CAPTION)
        result = discover_density(draws, names, options, test_rows, progress.show_stage, on_step)
    finish(result, draws)
