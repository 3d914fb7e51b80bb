"""What the commands draw in the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table


def escape_control(text: str) -> str:
    """Text with control characters spelled out, so that a model or a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def progress_bars() -> Progress:
    """Bars on standard error. Each task needs a `detail` field."""
    label, detail = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}"))
    columns = (label, BarColumn(bar_width=20), detail, TimeElapsedColumn(), TimeRemainingColumn())
    # Redirected, what a command prints would follow the bars to standard error.
    return Progress(*columns, console=console(stderr=True), refresh_per_second=2, redirect_stdout=False)


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A function of a stage's name, its count so far and its total, which draws one bar per stage."""
    bars, stages = progress_bars(), dict[str, TaskID]()

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total, detail="")
        bars.update(stages[stage], completed=done, detail=f"{done}/{total}")

    try:
        yield advance
    finally:
        if stages:
            bars.stop()


def figure_list(rows: Iterable[tuple[str, str, str]]) -> Table:
    """Figures, each as a name, a value and a remark."""
    table = Table("", Column(justify="right", style="bold"), Column(style="dim"), box=box.SIMPLE, show_header=False)
    for row in rows:
        table.add_row(*row)
    return table


def figure_table(rows: Sequence[Sequence[str]]) -> Table:
    """A header, and rows of a name and its figures."""
    name, *figures = rows[0]
    columns = (Column(figure, justify="right", no_wrap=True) for figure in figures)
    table = Table(Column(name, overflow="fold"), *columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows[1:]:
        table.add_row(*map(escape_control, row))
    return table
