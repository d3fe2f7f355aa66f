"""What the commands say. Results go to standard output, and everything else to standard error."""

import functools
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from leanmargin._data.notices import note, printable

P = ParamSpec("P")

warnings_shown: list[str] = []
"""The distinct warnings of the running command."""


def say(text: str = "") -> None:
    print(printable(text))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="right" if position else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=200).print(table)


def say_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def warn(text: str) -> None:
    """Tell the user of something that may spoil the result. The report repeats it."""
    warnings.warn(text, stacklevel=2)


@contextmanager
def progress_bar(
    title: str, total: int | None, quiet: bool = False
) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal, and yield the function that advances it."""
    console = Console(stderr=True)
    count = "{task.completed:,.0f}" if total is None else ""
    columns = TextColumn(title), BarColumn(), TaskProgressColumn(text_format_no_percentage=count)
    disable = quiet or not console.is_terminal
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=disable
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task(title, total=total))


def explaining_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Make a command show warnings and bad input as plain sentences, with no traceback."""

    @functools.wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        warnings_shown.clear()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = _show_warning
                command(*args, **kwargs)
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Keep the exit from flushing again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None
        except (ValueError, OSError, MemoryError) as error:
            note(_explanation(error), "Error")
            raise typer.Exit(1) from None

    return guarded


def _explanation(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory. Use fewer rows, columns or vectors. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if str(message) not in warnings_shown:
        warnings_shown.append(str(message))
        note(str(message), "Warning")
