"""Options and steps that several commands share."""

import csv
import json
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import numpy as np

    from enumsr.density.result import DensityResult
    from enumsr.regression.result import Result

BAD_INPUT, INTERRUPTED = 2, 130
POSITIVE = click.IntRange(min=1)

Decorator = Callable[[Any], Any]


def notify(message: str) -> None:
    click.echo(message, err=True)


def grammar_option(default: str) -> Decorator:
    return click.option(
        "--grammar",
        default=default,
        metavar="NAME|FILE",
        help=f"The search space: a built-in grammar or your own .lark file. Default: {default}.",
    )


_SEARCH_OPTIONS: list[Decorator] = [
    click.option("--max-size", type=POSITIVE, metavar="S", help="The most nodes in a formula."),
    click.option(
        "--budget", type=POSITIVE, metavar="N", help="Work to spend. The default takes about 10 s."
    ),
    click.option(
        "--time-limit",
        type=float,
        metavar="S",
        help="Seconds to search, in place of the default budget.",
    ),
    click.option(
        "--jobs",
        "n_jobs",
        type=int,
        default=-1,
        metavar="N",
        help="Threads. Default: all usable cores.",
    ),
    click.option(
        "--top", type=POSITIVE, metavar="N", help="Show the N best by description length too."
    ),
    click.option("--output", metavar="MODEL", help="Save the model, as JSON."),
    click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object."),
]


def search_options(command: Any) -> Any:
    for option in reversed(_SEARCH_OPTIONS):
        command = option(command)
    return command


def get_ready(file: str, output: str | None) -> None:
    """Refuse an output that cannot be written, and compile the kernels if need be."""
    from enumsr.fitting.warm_up import warm_up
    from enumsr.storage import check_writable

    if output is not None:
        check_writable(output, source=file)
    warm_up(lambda: notify("Compiling the kernels. This happens once, and takes about 30 s."))


def finish(
    result: "Result | DensityResult", output: str | None, show: Callable[[], None] | None
) -> None:
    """Save the model and print the result: as JSON, unless there is another way to `show` it."""
    from enumsr.storage import save

    try:
        if output is not None:
            save(result, output)
    finally:
        show() if show else click.echo(json.dumps(result.as_json(), indent=2))
    if result.stop_reason == "interrupted":
        sys.exit(INTERRUPTED)


def print_csv(names: Sequence[str], columns: "np.ndarray") -> None:
    # A spreadsheet would run a name that begins like a formula.
    header = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*columns.tolist(), strict=True))
