"""What a long run shows while it works: warnings, and a bar on a terminal."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeElapsedColumn
from rich.text import Text


def warn(text: str) -> None:
    """Tell the user of something that may spoil the result. The report repeats it."""
    warnings.warn(text, stacklevel=2)


class _TimeLeft(ProgressColumn):
    """Rich's own column forgets steps after half a minute, and one fit can take longer."""

    def render(self, task: Task) -> Text:
        if task.total is None:
            return Text(f"{task.completed:,.0f}")
        if not task.completed:
            return Text()
        whole = task.fields["elapsed"] * task.total / task.completed
        left = timedelta(seconds=max(1, round(whole - (task.elapsed or 0))))
        return Text(f"{task.percentage:.0f}%, about {left} left")


@contextmanager
def progress_bar(
    title: str, total: float | None, quiet: bool = False
) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and yield the function that advances it."""
    console = Console(stderr=True)
    columns = TextColumn(title), BarColumn(), TimeElapsedColumn(), _TimeLeft()
    disable = quiet or not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=disable) as bar:
        task = bar.add_task(title, total=total)
        yield lambda step: bar.update(task, advance=step, elapsed=bar.tasks[0].elapsed)
