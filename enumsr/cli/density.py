"""`enumsr density`"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import click

from enumsr.cli.common import grammar_option, notify, parse_ranges, registry_option, search_options
from enumsr.errors import InputError

_CAPTION = "Searching the marginals, the conditionals and the joint density"


def _supports() -> Iterable[str]:
    from enumsr.density.support.estimation import KINDS

    return KINDS


def _parse_levels(text: str | None) -> list[float]:
    """Return the levels in a text such as `0.5,0.99` or `50%,99%`."""
    try:
        words = [] if text is None else [word.strip() for word in text.split(",")]
        levels = [float(word[:-1] + "e-2" if word.endswith("%") else word) for word in words]
    except ValueError:
        levels = [math.nan]
    if not all(0 < level < 1 for level in levels):
        raise InputError(
            f"--quantiles takes levels between 0 and 1, such as 0.5,0.99, not '{text}'"
        )
    return levels


@click.command()
@click.argument("file")
@click.option("--columns", metavar="A,B", help="The columns. Default: all continuous ones.")
@click.option("--weights", metavar="COL", help="Counts of equal rows, or relative weights.")
@click.option(
    "--weights-are", type=click.Choice(["counts", "relative"]), help="Default: as the data look."
)
@click.option(
    "--censored", metavar="COL[=VALUE]", help="1, true or VALUE where a value is a lower limit."
)
@click.option("--bins", metavar="LOW,HIGH", help="The columns of the edges, if rows are classes.")
@click.option(
    "--discrete", type=click.Choice(["auto", "yes", "no"]), help="Whether the values are counts."
)
@click.option("--family", metavar="A,B", help="Fit only these named families, such as gamma.")
@click.option("--quantiles", metavar="Q,Q", help="Print these, such as 0.5,0.99, with intervals.")
@click.option(
    "--box", multiple=True, metavar="COL=LOW:HIGH", help="Print the probability of these ranges."
)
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
@search_options()
def density(file: str, sheet: str | None, test: str | None, **settings: Any) -> None:
    """Find a closed-form density for the rows of FILE."""
    from enumsr.cli.columns import split_names
    from enumsr.cli.samples import SampleRoles, draws_like, select_sample
    from enumsr.cli.searching import finish, options_from, start
    from enumsr.density.discovery import discover_density
    from enumsr.density.options import DensityOptions
    from enumsr.io.tables.reading import read_table
    from enumsr.search.options import box_of

    settings["bounds"] = parse_ranges(settings["bounds"], "--bounds")
    settings["discrete"] = {"yes": True, "no": False}.get(settings["discrete"])
    levels, ranges = _parse_levels(settings["quantiles"]), parse_ranges(settings["box"], "--box")
    with suppress(ValueError):  # a word, which the options check
        settings["clusters"] = float(settings["clusters"])
    if settings["groups"] not in ("auto", "off"):
        settings["groups"] = [split_names(group) for group in settings["groups"].split(";")]
    options = options_from(DensityOptions, settings)
    roles, test_rows = SampleRoles(*[settings[name] for name in SampleRoles._fields]), None
    table = read_table(file, notify, sheet)
    draws, names = select_sample(table, settings["columns"], roles, options, notify)
    box = box_of(ranges, names.columns)
    del table  # a long one takes much memory
    if test is not None:
        further = read_table(test, notify, settings["test_sheet"])
        test_rows = draws_like(further, names.columns, roles, notify)
    options = options.with_budget_for(draws)
    with start(options) as progress:
        on_step = partial(progress.show_search, caption=lambda _: _CAPTION)
        result = discover_density(draws, names, options, test_rows, progress.show_stage, on_step)
    finish(replace(result, quantile_levels=levels, box=box), draws)
