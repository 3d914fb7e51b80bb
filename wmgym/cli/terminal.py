"""Tables, progress bars and safe text for the terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table


def escape_control(text: str) -> str:
    """Escape control characters, so that text from a model or a file cannot control the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> Console:
    """Return a console that prints text without markup or highlighting."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_line(text: str, style: str | None = None) -> None:
    """Print text with its control characters escaped, and without wrapping it."""
    console().print(escape_control(text), style=style, soft_wrap=True)


def progress_bars() -> Progress:
    """Return progress bars that draw on standard error. Each task needs a `detail` field."""
    label, detail = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}"))
    columns = (label, BarColumn(bar_width=20), detail, TimeElapsedColumn(), TimeRemainingColumn())
    # With redirect_stdout, a command's output would go to standard error with the bars.
    return Progress(*columns, console=console(stderr=True), refresh_per_second=2, redirect_stdout=False)


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a progress callback that draws one bar per stage. It takes the stage's label, its count and its total."""
    bars = progress_bars()
    stages: dict[str, TaskID] = {}

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total, detail="")
        bars.update(stages[stage], completed=done, total=total, detail=f"{done}/{total}")

    try:
        yield advance
    finally:
        if stages:
            bars.stop()


def metric_list(rows: Iterable[tuple[str, str, str]]) -> Table:
    """Return a table in which each row is a name, a value and a remark."""
    table = Table("", Column(justify="right", style="bold"), Column(style="dim"), box=box.SIMPLE, show_header=False)
    for row in rows:
        table.add_row(*row)
    return table


def metric_table(rows: Sequence[Sequence[str]]) -> Table:
    """Return a table from a header and rows. The first column holds names, and the other columns hold numbers."""
    name, *titles = rows[0]
    columns = (Column(title, justify="right", no_wrap=True) for title in titles)
    table = Table(Column(name, overflow="fold"), *columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows[1:]:
        table.add_row(*map(escape_control, row))
    return table


def baseline_table(rows: Sequence[Sequence[str]]) -> Table:
    """Return a `metric_table` whose last column is a remark, and whose first figure is the model's."""
    table = metric_table(rows)
    table.columns[0].no_wrap, table.columns[1].style = True, "bold"
    table.columns[-1].justify, table.columns[-1].no_wrap, table.columns[-1].style = "left", False, "dim"
    return table


def print_verdict(name: str, reason: str, advice: str) -> None:
    """Print a verdict, the reason for it, and what to do."""
    colour = {"faithful": "green", "needs-true-rewards": "yellow", "unfaithful": "red"}.get(name, "default")
    print_line(f"Verdict: {name}", f"bold {colour}")
    print_line(f"{reason}\nWhat to do: {advice}\n")
