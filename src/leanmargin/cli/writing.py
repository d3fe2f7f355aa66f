"""Writing rows as CSV that a spreadsheet or a terminal takes as text."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from leanmargin._data.cells import PLAIN_NUMBER
from leanmargin._data.files import atomic_path
from leanmargin._data.notices import printable

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
# The csv module leaves a carriage return bare, and a spreadsheet may split at ; or a tab.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_csv(stream: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    text = "".join(",".join(map(_cell, row)) + "\n" for row in rows)
    stream.write(printable(text) if stream.isatty() else text)


def _cell(value: Any) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if _FORMULA.match(value) and not PLAIN_NUMBER.fullmatch(value):
        value = f"'{value}"
    return '"{}"'.format(value.replace('"', '""')) if _NEEDS_QUOTES.search(value) else value


@contextmanager
def destination(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        yield sys.stdout
    else:
        with atomic_path(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream
