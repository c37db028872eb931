"""The terminal, and progress on standard error."""

import time
from collections.abc import Callable
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from enumsr.runtime.runner import Limits, Task

_REDRAW_SECONDS = 0.1
_UNWRAPPED_WIDTH = 10_000  # so that a file or pipe gets each formula on one line


def console(stderr: bool = False) -> Console:
    """Return a console that never reads users' text as markup."""
    screen = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = _UNWRAPPED_WIDTH
    return screen


class Compiling(Live):
    """A context that says when the kernels are being compiled, with a bar on a terminal."""

    def __init__(self) -> None:
        super().__init__(console=console(stderr=True), transient=True, auto_refresh=False)
        self._has_begun = False

    def show(self, share: float) -> None:
        """Show that this share of them is done."""
        if not self._has_begun:
            self.console.print(
                "Compiling the kernels. This happens once, and takes up to a minute."
            )
            self._has_begun = True
        if self.console.is_terminal:
            self.update(ProgressBar(1.0, share, width=24), refresh=True)


class Progress(Live):
    """A context in which a terminal shows a search's progress. A file or a pipe gets nothing."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(console=console(stderr=True), transient=True, auto_refresh=False)
        self._limits = limits
        self._start_time = self._redraw_time = 0.0

    def show_stage(self, name: str) -> None:
        """Show the name of a stage in place of the bar."""
        self.update(Text(f"{name}..."), refresh=True)

    def show_search(self, task: Task, caption: Callable[[Any], str]) -> None:
        """Show a bar for the share of the limits that is spent, above the task's caption."""
        now = time.perf_counter()
        if now < self._redraw_time + _REDRAW_SECONDS or not self.console.is_terminal:
            return
        self._start_time, self._redraw_time = self._start_time or now, now
        elapsed, size = now - self._start_time, task.exhaustive_size
        used = zip((task.spent.work, elapsed), self._limits, strict=True)
        shares = [spent / limit for spent, limit in used if limit]
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0 if shares else None, max(shares, default=0.0), width=24)
        line.add_row(bar, f"{elapsed:.1f} s, {task.spent.fits:,} fits, all up to size {size}")
        below = Text(caption(task), no_wrap=True, overflow="ellipsis")
        self.update(Group(line, below), refresh=True)
