"""A result as people read it in a terminal."""

from itertools import zip_longest

from rich import box
from rich.table import Table

from enumsr.cli.terminal import console
from enumsr.density.result import DensityResult
from enumsr.dynamics.result import ODEResult
from enumsr.io.models import AnyResult
from enumsr.regression.result import Result
from enumsr.report import density_sentences, sentences, system_sentences, tables

_LONGEST_RULE = 100  # characters, under the headings in a file or a pipe
_MOST_RIVALS, _MOST_FAMILIES, _MOST_GROUPS = 4, 5, 20
_LENGTH_NOTE = " (length: description length in nats, beyond the chosen *)"


def _print_table(content: tables.TextTable, chosen_row: int = 0) -> None:
    """Print a table, with a star on the line of the chosen formula."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    last_heading = ["formula"] if content.formulas else content.headings[-1:] * bool(content.notes)
    for heading in ("", *content.headings[: len(content.cells[0])]):
        table.add_column(heading, justify="right", no_wrap=True)
    for heading in last_heading:
        table.add_column(heading, overflow="fold")
    for cells, formula, note in zip_longest(content.cells, content.formulas, content.notes):
        marked = formula is not None and formula.row == chosen_row
        last = [] if note is None else [note]
        if formula:
            last = [formula.rounded + f"  ({formula.remark})" * bool(formula.remark)]
        table.add_row("*" * marked, *cells, *last, style="bold" if marked else None)
    screen = console()
    screen.print(content.title + _LENGTH_NOTE * ("length" in content.headings and bool(chosen_row)))
    with screen.capture() as captured:
        screen.print(table)
    for line in captured.get().split("\n"):
        print(line.rstrip() if screen.is_terminal or line.strip("─-") else line[:_LONGEST_RULE])


def _print_lines(*lines: str) -> None:
    console().print("\n".join(lines), soft_wrap=True)


def print_result(result: AnyResult, with_ranking: bool) -> None:
    """Print the front, the rivals, the chosen formula, its coefficients and the verdict."""
    if len(result.formulas) > 1:
        _print_table(tables.front(result), result.row)
        if with_ranking or any(formula.guess for formula in result.ranking) or not result.work:
            _print_table(tables.ranking(result), result.row)
    if len(result.rivals) > 1:
        _print_table(tables.rivals(result, _MOST_RIVALS), result.row)
    if isinstance(result, ODEResult):
        _print_system(result)
    else:
        _print_formula(result, with_ranking)


def _print_system(result: ODEResult) -> None:
    console().print("\n".join(system_sentences.equations(result)), style="bold", soft_wrap=True)
    for symbol, name in system_sentences.legend(result).items():
        _print_lines(f"  {symbol} is the column '{name}'")
    print()
    if (coefficients := tables.coefficients(result)).cells:
        _print_table(coefficients)
    _print_lines(*system_sentences.verdict(result), sentences.searched(result))


def _print_formula(result: Result | DensityResult, with_ranking: bool) -> None:
    if isinstance(result, DensityResult) and result.families:
        _print_table(tables.families(result, None if with_ranking else _MOST_FAMILIES))
    left = result.target if isinstance(result, Result) else f"p({', '.join(result.variables)})"
    console().print(f"{left} = {result.chosen.rounded}", style="bold", soft_wrap=True)
    for symbol, name in result.variables.items():
        if symbol != name:
            _print_lines(f"  {symbol} is the column '{name}'")
    if isinstance(result, DensityResult):
        _print_lines(f"Support: {result.chosen.rounded_support or 'unbounded'}", "")
        _print_lines(
            *density_sentences.outline(result.decomposition), *density_sentences.moments(result)
        )
        if result.links:
            _print_lines("Direct dependences: " + ", ".join(map(" - ".join, result.links)))
    print()
    if (coefficients := tables.coefficients(result)).cells:
        _print_table(coefficients)
    if isinstance(result, Result) and (groups := tables.by_group(result, _MOST_GROUPS)).cells:
        _print_table(groups)
    if isinstance(result, DensityResult) and result.quantile_levels:
        _print_table(tables.quantiles(result, result.quantile_levels))
    _print_lines(*sentences.verdict(result), *sentences.rivalry(result), sentences.searched(result))
