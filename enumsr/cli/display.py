"""A fit as people read it: progress on standard error, results on standard output."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from enumsr.expression.editing import columns_used
from enumsr.expression.printing import to_text
from enumsr.regression.discovery import Options
from enumsr.regression.result import Formula, Result
from enumsr.search.loop import Search

_REFRESH = 0.1  # seconds
_POOR_R2 = 0.9
_UNWRAPPED = 10_000  # columns, so that a file or pipe gets each formula on one line


def console(stderr: bool = False) -> Console:
    """Users' text is never read as markup."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED
    return made


@contextmanager
def progress(options: Options, symbols: Sequence[str]) -> Iterator[Callable[[Search], None] | None]:
    """A callback that keeps a bar and the best formula so far on a terminal."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield None
        return
    start = shown = time.perf_counter()

    def show(search: Search) -> None:
        nonlocal shown
        if (now := time.perf_counter()) - shown < _REFRESH:
            return
        shown, meter, best = now, search.bench.meter, search.best
        limits = ((meter.work, options.limits.budget), (now - start, options.time_limit))
        shares = [used / limit for used, limit in limits if limit]
        line = Table.grid(padding=(0, 1))
        line.add_row(
            ProgressBar(1.0 if shares else None, max(shares, default=0.0), width=24),
            f"{now - start:.1f} s, {meter.fits:,} fits, all up to size {search.exhaustive_size}",
        )
        formula = to_text(best, symbols, 4) if best else ""
        so_far = Text(f"Best so far: {formula}", no_wrap=True, overflow="ellipsis")
        live.update(Group(line, so_far), refresh=True)

    with Live(console=screen, transient=True, auto_refresh=False) as live:
        yield show


def _table(formulas: Sequence[Formula], chosen: Formula) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("")
    for heading in ("size", "rmse", "length"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("formula", overflow="fold")
    for formula in formulas:
        table.add_row(
            "*" if formula == chosen else "",
            str(formula.size),
            f"{formula.rmse:.3g}",
            f"{formula.description_length - chosen.description_length:+.1f}",
            formula.rounded,
            style="bold" if formula == chosen else None,
        )
    return table


def verdict(result: Result) -> str:
    if result.exact:
        return f"The fit is exact, to rounding, on all {result.rows:,} rows."
    chosen, chi2 = result.chosen, result.chi2
    if result.matches_digits:
        return f"The fit gives all {result.rows:,} rows to their last recorded digit."
    if not columns_used(chosen.tree):
        lines = [f"No formula beats a constant: the target varies by {chosen.rmse:.3g} (RMS)."]
    else:
        r2 = f"= {result.r2:.4f}" if result.r2 < 0.9999 else "> 0.9999"
        quality = "poor" if result.r2 < _POOR_R2 else "not exact"
        lines = [f"The fit is {quality}: RMSE {chosen.rmse:.3g}, R² {r2}, on {result.rows:,} rows."]
    if result.loss == "relative":
        lines.append("The noise is taken to grow with the target.")
    if chi2:
        lines.append(
            f"χ² = {chi2.value:.4g} on {chi2.freedom:,} degrees of freedom, p = {chi2.p_value:.2g}"
            + (": the formula or the error bars are wrong." if chi2.p_value < 1e-3 else ".")
        )
    if result.structure:
        along = ", ".join(result.structure)
        lines.append(f"The residual has structure along {along}: an approximation, not the law.")
    elif result.structure is None:
        lines.append("There are too few rows to test the residual for structure.")
    else:
        lines.append("No structure was detected in the residual.")
    return "\n".join(lines)


def _search_summary(result: Result) -> str:
    replay = f"--budget {result.work} replays this run"
    endings = {
        "exact": "Stopped at an exact fit"
        + ("." if result.exact else ", which so few digits could give by chance."),
        "exhausted": "Stopped with no formula left to try.",
        "budget": f"Stopped at the budget of {result.work:,} units of work.",
        "time": f"Stopped at the time limit; {replay}.",
        "interrupted": f"Interrupted; {replay}.",
    }
    return (
        f"Made {result.counts['fits']:,} fits, covering every formula up to size "
        f"{result.exhaustive_size}. {endings[result.stop_reason]}"
    )


def print_result(result: Result, target: str, with_ranking: bool) -> None:
    screen = console()
    tables = [("Best of each size", result.front)]
    tables += [("Best by description length", result.ranking)] * with_ranking
    for title, formulas in tables:
        screen.print(f"{title} (length: description length in nats, beyond the chosen *)")
        with screen.capture() as captured:
            screen.print(_table(formulas, result.chosen))
        print("\n".join(line.rstrip() for line in captured.get().split("\n")))
    screen.print(f"{target} = {result.chosen.rounded}", style="bold", soft_wrap=True)
    for symbol, name in result.variables.items():
        if symbol != name:
            screen.print(f"  {symbol} is the column '{name}'")
    screen.print(f"\n{verdict(result)}\n{_search_summary(result)}")
