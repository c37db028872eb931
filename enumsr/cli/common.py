"""Options and steps that several commands share."""

import csv
import io
import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    import numpy as np

    from enumsr.density.result import DensityResult
    from enumsr.density.sample import Draws
    from enumsr.fitting.likelihoods import Observations
    from enumsr.regression.result import Result

BAD_INPUT, INTERRUPTED = 2, 130
_ROWS_AT_ONCE = 100_000
POSITIVE = click.IntRange(min=1)

Decorator = Callable[[Any], Any]


def notify(message: str) -> None:
    with suppress(OSError):  # a notice is not worth a result
        click.echo(message, err=True)


def grammar_option(default: str) -> Decorator:
    return click.option(
        "--grammar",
        default=default,
        metavar="NAME|FILE",
        help=f"The search space: a built-in grammar or a .lark file. Default: {default}.",
    )


sheet_option = click.option(
    "--sheet", metavar="NAME", help="Of a workbook. Default: the first that holds a table."
)

_SEARCH_OPTIONS: list[Decorator] = [
    sheet_option,
    click.option(
        "--form",
        multiple=True,
        metavar="TEXT",
        help='Fit only this, such as "a*exp(-b*x)". The search fills a hole such as <expr>.',
    ),
    click.option(
        "--guess", multiple=True, metavar="TEXT", help="Start from this, and rank it with the rest."
    ),
    click.option("--holdout", type=float, metavar="FRACTION", help="Keep these rows to test on."),
    click.option("--test", metavar="FILE", help="Further rows to test on."),
    click.option("--test-sheet", metavar="NAME", help="The sheet that holds those."),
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
        help="Cores to use. Default: all usable ones.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
    click.option("--memory", default="2GB", metavar="SIZE", help="The most to use. Default: 2GB."),
    click.option("--checkpoint", metavar="FILE", help="Save progress here, and continue from it."),
    click.option(
        "--top", type=POSITIVE, metavar="N", help="Show the N best by description length too."
    ),
    click.option("--output", metavar="MODEL", help="Save the model, as JSON."),
    click.option("--report", metavar="FILE.html", help="Write a report, with figures."),
    click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object."),
]


def search_options(command: Any) -> Any:
    for option in reversed(_SEARCH_OPTIONS):
        command = option(command)
    return command


class Outputs(NamedTuple):
    output: str | None
    report: str | None
    as_json: bool


def get_ready(inputs: Sequence[str | None], outputs: Sequence[str | None]) -> None:
    """Refuse an output that cannot be written, and compile the kernels if need be."""
    from enumsr.fitting.warm_up import warm_up
    from enumsr.output_files import check_writable
    from enumsr.runtime.garbage import collect_garbage_rarely

    collect_garbage_rarely()
    if arrow := sys.modules.get("pyarrow"):  # it would keep the memory that reading took
        arrow.default_memory_pool().release_unused()
    for at, output in enumerate(outputs):
        if output is not None:
            check_writable(output, in_use=list(filter(None, (*inputs, *outputs[:at]))))
    warm_up(lambda: notify("Compiling the kernels. This happens once, and takes 15 to 30 s."))


def _replaying_command(result: "Result | DensityResult") -> str:
    """This command, with only the options that decide its result."""
    from enumsr.search.options import PLACEMENT

    context = click.get_current_context()
    values = context.params | {"time_limit": None}
    if result.stop_reason in ("time", "interrupted") or context.params["time_limit"]:
        values["budget"] = result.work or None
    words = ["enumsr", str(context.info_name), str(values.pop("file"))]
    for option in context.command.params:
        value = values.get(str(option.name))
        if option.name in (*PLACEMENT, *Outputs._fields) or value in (
            None,
            option.get_default(context),
        ):
            continue
        if isinstance(value, bool):
            words += option.opts if value else option.secondary_opts
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words += [option.opts[0], str(item)]
    # A file's name may hold bytes that are not text, and JSON and HTML cannot.
    return os.fsencode(shlex.join(words)).decode(errors="backslashreplace")


def finish(
    result: "Result | DensityResult", data: "Observations | Draws", outputs: Outputs
) -> None:
    """Save, print and report. A full disk or a closed pipe costs only that output."""
    from enumsr.cli.display import print_result
    from enumsr.io import models as model_files
    from enumsr.output_files import write_atomically

    given, command = click.get_current_context().params, _replaying_command(result)

    def write_report(path: str) -> None:
        from enumsr.report.page import report

        write_atomically(path, report(result, data, command))

    with ExitStack() as last_to_first:
        if outputs.report is not None:
            last_to_first.callback(write_report, outputs.report)
        if outputs.as_json:
            last_to_first.callback(click.echo, json.dumps(result.as_json(), indent=2))
        else:
            last_to_first.callback(print_result, result, with_ranking=bool(given["top"]))
        if outputs.output is not None:
            origin = model_files.Origin(command, given["weights"], given.get("sigma"))
            model_files.save(result, outputs.output, origin)
    if result.stop_reason == "interrupted":
        sys.exit(INTERRUPTED)


def print_csv(names: Sequence[str], columns: "np.ndarray") -> None:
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
