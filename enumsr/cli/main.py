"""The `enumsr` command. Heavy imports wait until a subcommand needs them."""

import io
import logging
import sys
from collections import Counter
from typing import Any

import click

from enumsr.cli.common import BAD_INPUT, INTERRUPTED, POSITIVE, grammar_option, notify, printing
from enumsr.cli.density import density
from enumsr.cli.fit import fit
from enumsr.cli.models import export, predict, report, sample
from enumsr.cli.ode import ode
from enumsr.errors import InputError


class _Notices(logging.Handler):
    """Prints log records as notices."""

    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage())


class _Commands(click.Group):
    """The group of commands, with one policy for output and for errors."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Run a command, with redirected output in UTF-8 and arguments as they were typed."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a terminal may lack a column name's letters
                encoding = stream.encoding if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        options["windows_expand_args"] = False  # or the form a*x would be taken for file names
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> None:
        """Run a command. A failure that is no bug ends it with a message, not a traceback."""
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            raise  # on which click ends quietly
        except (InputError, OSError) as error:
            notify(f"Error: {error}")
            sys.exit(BAD_INPUT)
        except MemoryError:
            notify("Error: the machine has run out of memory. Use fewer rows or columns")
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            notify("Interrupted.")
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[fit, density, ode, predict, sample, export, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="enumsr")
def main() -> None:
    """Find the formula behind a table, a sample or a time series."""
    log = logging.getLogger("enumsr")
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.INFO)


@main.command("enumerate")
@grammar_option("default")
@click.option(
    "--variables", type=click.IntRange(1, 500), default=1, metavar="N", help="Default: 1."
)
@click.option("--max-size", type=POSITIVE, default=9, metavar="S", help="In nodes. Default: 9.")
@click.option("--positive", is_flag=True, help="Take the variables to be positive.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@printing()
def enumerate_formulas(
    grammar: str, variables: int, max_size: int, positive: bool, count: bool
) -> None:
    """List a grammar's distinct formulas, shortest first."""
    from enumsr.expression.printing import to_text
    from enumsr.grammar.enumeration import Enumerator
    from enumsr.search.options import SearchOptions

    names = [f"x{column}" for column in range(variables)]
    sizes: Counter[int] = Counter()
    options = SearchOptions(grammar, max_size)
    memory = 5 * options.memory_plan.enumeration  # no search takes the other shares
    positives = range(variables if positive else 0)
    enumerator = Enumerator(options.loaded_grammar(), variables, max_size, memory, positives)
    for sentence in enumerator:
        if enumerator.is_full:
            raise InputError(
                f"there are too many formulas to tell apart in {options.memory} of memory. "
                f"Those up to size {sentence.size - 1} fit"
            )
        sizes[sentence.size] += 1
        if not count:
            click.echo(to_text(sentence.tree, names))
    if count:
        for size, formulas in sizes.items():
            notify(f"size {size}: {formulas}")
        click.echo(sizes.total())
