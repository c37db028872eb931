"""The `enumsr` command. Heavy imports wait until a subcommand needs them."""

import io
import sys
from collections import Counter
from typing import Any

import click

from enumsr.cli.common import BAD_INPUT, INTERRUPTED, POSITIVE, grammar_option, notify
from enumsr.cli.density import density
from enumsr.cli.fit import fit
from enumsr.cli.models import export, predict, report, sample
from enumsr.errors import InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            notify(f"Error: {error}")
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            notify("Interrupted.")
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[fit, density, predict, sample, export, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="enumsr")
def main() -> None:
    """Find the formula behind a table, or the density behind a sample."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may be outside its encoding
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command("enumerate")
@grammar_option("default")
@click.option(
    "--variables", type=click.IntRange(1, 500), default=1, metavar="N", help="Default: 1."
)
@click.option(
    "--max-size", type=POSITIVE, default=9, metavar="S", help="The most nodes. Default: 9."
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
            notify(f"size {size}: {found}")
        click.echo(sizes.total())
