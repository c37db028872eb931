"""The `enumsr` command. Heavy imports wait until a subcommand needs them."""

import io
import json
import sys
from collections import Counter
from typing import Any

import click

from enumsr.errors import InputError

_BAD_INPUT, _INTERRUPTED = 2, 130
_POSITIVE = click.IntRange(min=1)

_grammar_option = click.option(
    "--grammar",
    default="default",
    metavar="NAME|FILE",
    help="The search space: default, classic, rational, or your own .lark file.",
)


def _notify(message: str) -> None:
    click.echo(message, err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            _notify(f"Error: {error}")
            sys.exit(_BAD_INPUT)
        except KeyboardInterrupt:
            _notify("Interrupted.")
            sys.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="enumsr")
def main() -> None:
    """Find the formula behind a table."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may be outside its encoding
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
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
@_grammar_option
@click.option("--max-size", type=_POSITIVE, metavar="S", help="The most nodes in a formula.")
@click.option("--exhaustive", is_flag=True, help="Fit every formula up to --max-size.")
@click.option(
    "--budget", type=_POSITIVE, metavar="N", help="Work to spend. The default takes about 10 s."
)
@click.option(
    "--time-limit",
    type=float,
    metavar="S",
    help="Seconds to search, in place of the default budget.",
)
@click.option(
    "--jobs",
    "n_jobs",
    type=int,
    default=-1,
    metavar="N",
    help="Threads. Default: all usable cores.",
)
@click.option(
    "--top", type=_POSITIVE, metavar="N", help="Show the N best by description length too."
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
def fit(file: str, as_json: bool, top: int | None, **settings: Any) -> None:
    """Find formulas for a column of FILE: CSV, other text, .xlsx, or - for standard input."""
    from enumsr.cli import display
    from enumsr.cli.selection import Roles, select
    from enumsr.cli.tables import read_table
    from enumsr.fitting.warm_up import warm_up
    from enumsr.regression.discovery import Options, discover, observe
    from enumsr.regression.result import symbols_for

    roles = Roles(*[settings.pop(role) for role in Roles._fields])
    options = Options(**settings, top=top or Options.top)
    data = select(read_table(file, _notify), roles, _notify)
    observations = observe(data.columns, data.target, data.weights, data.sigma)
    warm_up(lambda: _notify("Compiling the kernels. This happens once, and takes about 30 s."))
    with display.progress(options, symbols_for(data.names, data.target_name)) as on_step:
        result = discover(observations, data.names, options, data.target_name, on_step)
    if as_json:
        click.echo(json.dumps({"target": data.target_name, **result.as_json()}, indent=2))
    else:
        display.print_result(result, data.target_name, with_ranking=top is not None)
    if result.stop_reason == "interrupted":
        sys.exit(_INTERRUPTED)


@main.command("enumerate")
@_grammar_option
@click.option(
    "--variables", type=click.IntRange(1, 500), default=1, metavar="N", help="Default: 1."
)
@click.option(
    "--max-size", type=_POSITIVE, default=9, metavar="S", help="The most nodes. Default: 9."
)
@click.option("--count", is_flag=True, help="Print only how many there are.")
def enumerate_formulas(grammar: str, variables: int, max_size: int, count: bool) -> None:
    """List a grammar's distinct formulas, shortest first."""
    from enumsr.expression.printing import to_text
    from enumsr.grammar.derivation import Enumerator
    from enumsr.grammar.loading import load_grammar

    names = [f"x{column}" for column in range(variables)]
    sizes: Counter[int] = Counter()
    for sentence in Enumerator(load_grammar(grammar), variables, max_size):
        sizes[sentence.size] += 1
        if not count:
            click.echo(to_text(sentence.tree, names))
    if count:
        for size, found in sizes.items():
            _notify(f"size {size}: {found}")
        click.echo(sizes.total())
