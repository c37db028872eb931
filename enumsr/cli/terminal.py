"""Progress on standard error, and tables of formulas on standard output."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from enumsr.search.running import Limits

_REFRESH = 0.1  # seconds
_UNWRAPPED = 10_000  # columns, so that a file or pipe gets each formula on one line
_RULE = 100


def console(stderr: bool = False) -> Console:
    """Users' text is never read as markup."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED
    return made


class Progress:
    """A bar and a line below it. Without a terminal it shows nothing."""

    def __init__(self, live: Live | None, limits: Limits) -> None:
        self._live, self._limits = live, limits
        self._start: float | None = None
        self._shown = 0.0

    @property
    def is_due(self) -> bool:
        return self._live is not None and time.perf_counter() - self._shown >= _REFRESH

    def stage(self, text: str) -> None:
        if self._live:
            self._live.update(Text(f"{text}..."), refresh=True)

    def search(self, work: int, status: str, below: str) -> None:
        self._shown = time.perf_counter()
        self._start = self._start or self._shown
        elapsed = self._shown - self._start
        used = zip((work, elapsed), self._limits, strict=True)
        shares = [own / limit for own, limit in used if limit]
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0 if shares else None, max(shares, default=0.0), width=24)
        line.add_row(bar, f"{elapsed:.1f} s, {status}")
        if self._live:
            self._live.update(
                Group(line, Text(below, no_wrap=True, overflow="ellipsis")), refresh=True
            )


@contextmanager
def progress(limits: Limits) -> Iterator[Progress]:
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield Progress(None, limits)
        return
    with Live(console=screen, transient=True, auto_refresh=False) as live:
        yield Progress(live, limits)


class Row(Protocol):
    @property
    def rounded(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def description_length(self) -> float: ...


def print_formulas(
    title: str, rows: Sequence[Row], chosen: Row, measures: dict[str, list[str]]
) -> None:
    """`measures` are further columns, by heading."""
    columns = {
        "size": [str(row.size) for row in rows],
        **measures,
        "length": [f"{row.description_length - chosen.description_length:+.1f}" for row in rows],
    }
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("formula", overflow="fold")
    for row, *cells in zip(rows, *columns.values(), strict=True):
        marked = row == chosen
        table.add_row("*" * marked, *cells, row.rounded, style="bold" if marked else None)
    screen = console()
    screen.print(f"{title} (length: description length in nats, beyond the chosen *)")
    with screen.capture() as captured:
        screen.print(table)
    for line in captured.get().split("\n"):
        print(line.rstrip() if screen.is_terminal or line.strip("─-") else line[:_RULE])


def print_equation(left: str, right: str, variables: dict[str, str]) -> None:
    screen = console()
    screen.print(f"{left} = {right}", style="bold", soft_wrap=True)
    for symbol, name in variables.items():
        if symbol != name:
            screen.print(f"  {symbol} is the column '{name}'")


def search_summary(fits: int, exhaustive_size: int, stop_reason: str, work: int) -> str:
    replay = f"--budget {work} replays this run"
    endings = {
        "exact": "Stopped at an exact fit.",
        "exhausted": "Stopped with no formula left to try.",
        "budget": f"Stopped at the budget of {work:,} units of work.",
        "time": f"Stopped at the time limit; {replay}.",
        "interrupted": f"Interrupted; {replay}.",
    }
    covered = f"Made {fits:,} fits, covering every formula up to size {exhaustive_size}."
    return f"{covered} {endings[stop_reason]}"
