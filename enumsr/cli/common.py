"""Options and steps that several commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from enumsr.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130  # exit statuses
POSITIVE = click.IntRange(min=1)
Decorator = Callable[[Any], Any]


def notify(message: str) -> None:
    """Print a notice on standard error, if that is possible."""
    with suppress(OSError):  # a notice is not worth a result
        click.echo(message, err=True)


@contextmanager
def printing() -> Iterator[None]:
    """Flush standard output at the end, and report a failure to write it as an `InputError`."""
    try:
        yield
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        raise  # on which click ends quietly
    except OSError as error:
        sys.stdout = None  # or Python would try again as it exits
        raise InputError(f"cannot write the output: {error.strerror}") from None


def prepare(inputs: Sequence[str | None] = (), outputs: Sequence[str | None] = ()) -> None:
    """Refuse an output that cannot be written, and compile the kernels if need be."""
    from enumsr.cli.terminal import Compiling
    from enumsr.fitting.warm_up import warm_up
    from enumsr.output_files import check_writable
    from enumsr.runtime.memory import collect_garbage_rarely

    collect_garbage_rarely()
    if arrow := sys.modules.get("pyarrow"):  # it would keep the memory that reading took
        arrow.default_memory_pool().release_unused()
    for index, output in enumerate(outputs):
        if output is not None:
            check_writable(output, in_use=list(filter(None, (*inputs, *outputs[:index]))))
    with Compiling() as compiling:
        warm_up(compiling.show)


def parse_ranges(texts: tuple[str, ...], flag: str) -> dict[Any, tuple[float | None, float | None]]:
    """Return each column's lower and upper end, from texts such as `x=0:1`."""
    bounds = {}
    for text in texts:
        name, _, limits = text.rpartition("=")
        try:
            low, high = (float(side) if side.strip() else None for side in limits.split(":"))
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"{flag} takes COL=LOW:HIGH, such as x=0:1 or x=0:, not '{text}'")
        bounds[name.strip()] = low, high
    return bounds


def parse_pairs(texts: tuple[str, ...], flag: str, example: str) -> dict[str, str]:
    """Return what texts such as `x=m` say of each column."""
    pairs = [text.rpartition("=") for text in texts]
    for text, (name, _, value) in zip(texts, pairs, strict=True):
        if not (name.strip() and value.strip()):
            raise InputError(f"{flag} takes pairs such as {example}, not '{text}'")
    return {name.strip(): value.strip() for name, _, value in pairs}


def registry_option(flag: str, subject: str, names: Callable[[], Iterable[str]]) -> Decorator:
    """Return an option that takes one of `names`, which are imported only to list them."""

    def list_if_asked(context: click.Context, _: click.Parameter, value: str) -> str:
        if value == "list":
            click.echo("\n".join(names()))
            context.exit()
        return value

    text = f"{subject} Default: auto. '{flag} list' prints the choices."
    return click.option(flag, default="auto", metavar="NAME", help=text, callback=list_if_asked)


def grammar_option(default: str) -> Decorator:
    """Return the option `--grammar`."""
    text = f"The search space: a built-in grammar or a .lark file. Default: {default}."
    return click.option("--grammar", default=default, metavar="NAME|FILE", help=text)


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
    click.option("--guess", multiple=True, metavar="TEXT", help="Start from this, and rank it."),
    click.option("--max-size", type=POSITIVE, metavar="S", help="The most nodes in a formula."),
    click.option(
        "--budget",
        type=POSITIVE,
        metavar="N",
        help="Work to do. Default: up to 100000, 10 to 20 s.",
    ),
    click.option(
        "--time-limit",
        type=float,
        metavar="S",
        help="Seconds to search, in place of the default budget.",
    ),
    click.option("--jobs", "n_jobs", type=int, metavar="N", help="Cores to use. Default: all."),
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


_TEST_OPTIONS: list[Decorator] = [
    click.option("--holdout", type=float, metavar="FRACTION", help="Keep these rows to test on."),
    click.option("--test", metavar="FILE", help="Further rows to test on."),
    click.option("--test-sheet", metavar="NAME", help="The sheet that holds those."),
]


def search_options(with_test: bool = True) -> Decorator:
    """Return the options that the searching commands share."""

    def decorate(command: Any) -> Any:
        for option in reversed([*_TEST_OPTIONS * with_test, *_SEARCH_OPTIONS]):
            command = option(command)
        return command

    return decorate
