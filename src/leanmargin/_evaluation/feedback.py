"""What a long run shows while it works: warnings, and a bar on a terminal."""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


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
