"""What the commands draw in the terminal."""

from __future__ import annotations

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a model or a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def progress_bars() -> Progress:
    """Bars on standard error. Each task needs a `detail` field."""
    label, detail = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}"))
    columns = (label, BarColumn(bar_width=20), detail, TimeElapsedColumn(), TimeRemainingColumn())
    # The planner under ALFWorld swaps sys.stdout while it runs, so that must be left alone.
    return Progress(*columns, console=console(stderr=True), refresh_per_second=2, redirect_stdout=False)
