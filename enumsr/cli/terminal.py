"""The terminal, and progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from enumsr.runtime.runner import Limits

_REFRESH = 0.1  # seconds
_UNWRAPPED = 10_000  # columns, so that a file or pipe gets each formula on one line


def console(stderr: bool = False) -> Console:
    """Return a console that never reads users' text as markup."""
    screen = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = _UNWRAPPED
    return screen


class Progress:
    """A bar and a line below it. Without a terminal it shows nothing."""

    def __init__(self, live: Live | None, limits: Limits) -> None:
        self._live, self._limits = live, limits
        self._start: float | None = None
        self._shown = 0.0

    @property
    def is_due(self) -> bool:
        """Return whether it is time to redraw."""
        return self._live is not None and time.perf_counter() - self._shown >= _REFRESH

    def stage(self, text: str) -> None:
        """Show the name of a stage in place of the bar."""
        if self._live:
            self._live.update(Text(f"{text}..."), refresh=True)

    def search(self, work: int, status: str, below: str) -> None:
        """Show the share of the limits that is spent, a status beside it and a line below."""
        self._shown = time.perf_counter()
        self._start = self._start or self._shown
        elapsed = self._shown - self._start
        used = zip((work, elapsed), self._limits, strict=True)
        shares = [spent / limit for spent, limit in used if limit]
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0 if shares else None, max(shares, default=0.0), width=24)
        line.add_row(bar, f"{elapsed:.1f} s, {status}")
        if self._live:
            self._live.update(
                Group(line, Text(below, no_wrap=True, overflow="ellipsis")), refresh=True
            )


@contextmanager
def progress(limits: Limits) -> Iterator[Progress]:
    """Yield a display of progress, which is erased at the end."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield Progress(None, limits)
        return
    with Live(console=screen, transient=True, auto_refresh=False) as live:
        yield Progress(live, limits)
