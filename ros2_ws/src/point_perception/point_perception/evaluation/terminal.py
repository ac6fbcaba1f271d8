"""Progress bars and tables in the terminal. Names come from users' files, so nothing here reads markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from point_perception.evaluation.tables import Table

T = TypeVar("T")


def printable(text: str) -> str:
    """With line breaks and control codes spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class Bars(AbstractContextManager["Bars"]):
    """Progress bars on standard error, if that is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            *columns,
            console=console,
            refresh_per_second=2,
            transient=True,
            disable=not console.is_terminal,
        )
        self._progress.start()

    def track(self, items: Iterable[T], total: int, name: str) -> Iterator[T]:
        task = self._progress.add_task(printable(name), total=total)
        for item in items:
            yield item
            self._progress.advance(task)
        self._progress.remove_task(task)

    def clouds(self, clouds: Any, name: str) -> Iterator[Any]:
        return self.track(clouds, clouds.count, name)

    def __exit__(self, *exception: object) -> None:
        if not self._progress.disable:
            self._progress.stop()


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 200)
    for table in tables:
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        for index, heading in enumerate(table.headings):
            drawn.add_column(Text(printable(heading)), justify="right" if index else "left", overflow="fold")
        for row in table.rows:
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(table.title), "bold"), drawn, "")


def exit_on_problems(problems: Sequence[str]) -> None:
    """A line for each problem and exit status 1: results from part of the input must not pass for the whole."""
    for problem in problems:
        print(f"error: {printable(problem)}", file=sys.stderr)
    if problems:
        sys.exit(1)
