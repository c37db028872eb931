"""`enumsr density`"""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from enumsr.cli.common import Outputs, finish, get_ready, grammar_option, notify, search_options
from enumsr.errors import InputError

if TYPE_CHECKING:
    from enumsr.cli.terminal import Progress
    from enumsr.density.decomposition import Decomposition
    from enumsr.forms.holes import HoleSearch


def _show_step(progress: "Progress", task: "Decomposition | HoleSearch") -> None:
    if progress.is_due:
        below = "Searching the marginals, the slices and the joint density"
        progress.search(task.spent.work, f"{task.spent.fits:,} fits", below)


def _bounds(texts: tuple[str, ...]) -> dict[Any, tuple[float | None, float | None]]:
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


def _radius(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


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
@click.option("--support", default="auto", metavar="KIND", help="auto, box, hull or level-set.")
@click.option("--bandwidth", type=float, metavar="H", help="The KDE's, in standard deviations.")
@click.option(
    "--objective", default="likelihood", metavar="NAME", help="likelihood (default), or kde."
)
@click.option(
    "--warm-start/--no-warm-start", default=True, help="Seed the search from marginals and slices."
)
@grammar_option("density")
@search_options
def density(
    file: str,
    columns: str | None,
    weights: str | None,
    test: str | None,
    top: int | None,
    **settings: Any,
) -> None:
    """Find a closed-form density for the rows of FILE."""
    from enumsr.cli import terminal
    from enumsr.cli.selection import draws_like, select_sample, split_names
    from enumsr.density.discovery import discover_density
    from enumsr.density.options import DensityOptions
    from enumsr.io.tables.reading import read_table

    settings |= {"bounds": _bounds(settings["bounds"]), "clusters": _radius(settings["clusters"])}
    if settings["groups"] not in ("auto", "off"):
        settings["groups"] = [split_names(group) for group in settings["groups"].split(";")]
    outputs = Outputs(*[settings.pop(name) for name in Outputs._fields])
    sheet, test_sheet = settings.pop("sheet"), settings.pop("test_sheet")
    options = DensityOptions(**settings, top=top or DensityOptions.top)
    draws, names = select_sample(read_table(file, notify, sheet), columns, weights, options, notify)
    test_rows = None
    if test is not None:
        test_rows = draws_like(read_table(test, notify, test_sheet), names.columns, weights, notify)
    get_ready([file, test], [*outputs[:2], settings["checkpoint"]])
    with terminal.progress(options.limits) as progress:
        on_step = partial(_show_step, progress)
        result = discover_density(draws, names, options, test_rows, progress.stage, on_step)
    finish(result, draws, outputs)
