"""Finding the table in a grid of cells: below any title, with or without a header."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from leanmargin._data.cells import MISSING_NUMBER, name_key, quoted, tidy
from leanmargin._data.notices import counted, note
from leanmargin.tables._reading.hints import Hints

BATCH_CELLS = 500_000
HEAD_ROWS = 200

Row: TypeAlias = tuple[int, Sequence[Any]]
"""A row's number, as a spreadsheet would show it, and its cells."""

_NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,:/ eE+-]*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean")


@dataclass
class Batch:
    row_numbers: Sequence[int]
    columns: dict[str, Any]


@dataclass
class Source:
    names: list[str]
    batches: Iterator[Batch]
    categorical: list[str] = field(default_factory=list)  # columns that the file declares so
    sparse: bool = False  # the label comes first, and a column that is absent is zero
    semicolons: bool = False  # which suggests a country where 1.234 may be a whole number


def find_table(grid: Iterable[Row], hints: Hints, delimited: bool = False) -> Source:
    rows = _without_empty(grid)
    if hints.header_row:
        rows = itertools.dropwhile(lambda row: row[0] < (hints.header_row or 0), rows)
    head = list(itertools.islice(rows, HEAD_ROWS))
    if not head:
        raise ValueError("The table is empty. Check that the right file was saved in full.")

    if hints.header_row is None:
        head, has_header = _below_title(head)
    else:
        has_header = hints.header_row > 0
    if delimited and hints.separator is None:
        _refuse_second_separator(head)
    first = head[0][1]
    least = _filled_width(first) if has_header else len(first)
    # Spreadsheets pad a table with empty columns, on either side.
    used = [i for i in range(len(first)) if any(tidy(c[i]) for _, c in head if i < len(c))]
    if len(head) == HEAD_ROWS or not has_header:
        used = list(range(used[0] if has_header else 0, len(first)))
    names = [(has_header and tidy(first[i])) or f"column {n}" for n, i in enumerate(used, start=1)]
    if doubled := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"Row {head[0][0]} names more than one column {quoted(doubled)}. Rename all but one, "
            f"or give the row of names with --header-row (0 if there is none)."
        )
    body = _aligned(itertools.chain(head[has_header:], rows), least, len(first), head[0][0])
    if len(used) < len(first):
        body = ((number, [cells[i] for i in used]) for number, cells in body)
    return Source(names, in_batches(body, names))


def in_batches(rows: Iterable[Row], names: list[str]) -> Iterator[Batch]:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, max(1, BATCH_CELLS // len(names)))):
        columns = zip(*(cells for _, cells in batch), strict=True)
        yield Batch([number for number, _ in batch], dict(zip(names, columns, strict=True)))


def _without_empty(rows: Iterable[Row]) -> Iterator[Row]:
    skipped, pending, started = 0, 0, False
    for row in rows:
        if any(map(tidy, row[1])):
            skipped += pending if started else 0
            pending, started = 0, True
            yield row
        else:
            pending += 1
    if skipped:
        note(f"Skipped {counted(skipped, 'empty row')}.")


def _below_title(head: list[Row]) -> tuple[list[Row], bool]:
    """Return the rows from the table's first, and whether that one holds the column names."""
    # A header often leaves its corner empty, above the row labels.
    filled = [1 + sum(1 for cell in cells[1:] if tidy(cell)) for _, cells in head]
    full = np.quantile(filled, 0.9, method="lower")
    start = next(i for i, count in enumerate(filled) if count > full * 2 / 3)
    has_header = _is_header(head[start][1], [cells for _, cells in head[start + 1 :]])
    if not has_header:
        # With no header to mark the start, a thin row with numbers in it is data.
        start = next((i for i in range(start) if any(map(_is_numeral, head[i][1]))), start)
        note(
            f"Row {head[start][0]} looks like data, so the columns are named 'column 1', "
            f"'column 2' and so on. If it holds their names, use --header-row {head[start][0]}."
        )
    if start:
        note(
            f"Skipped {counted(start, 'row')} of title above row {head[start][0]}. "
            f"If the table starts elsewhere, use --header-row."
        )
    return head[start:], has_header


def _is_header(first: Sequence[Any], below: list[Sequence[Any]]) -> bool:
    names = [name_key(cell) for cell in first]
    if len(names) > 2 and names == [str(i) for i in range(len(names))]:
        return True  # a data frame's default names
    recurring = 0
    words = [i for i, name in enumerate(names) if name not in MISSING_NUMBER]
    words = [i for i in words if not _is_numeral(names[i])]
    has_numbers = any(map(_is_numeral, names))
    for i in words:
        column = [name_key(cells[i]) for cells in below if i < len(cells)]
        if names[i] in column:
            recurring += 1
            continue
        over_numbers = 2 * sum(map(_is_numeral, column)) > len(column)
        if over_numbers or (len(column) > 10 and len(set(column)) <= 3 and i == len(names) - 1):
            return True
    return not has_numbers and 2 * recurring <= len(words)


def _is_numeral(cell: Any) -> bool:
    return bool(_NUMERAL.fullmatch(tidy(cell)))


def _filled_width(cells: Sequence[Any]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if tidy(cell)), default=0)


def _refuse_second_separator(head: list[Row]) -> None:
    """Commas split "1,5;2,5" as evenly as semicolons do, and into nonsense."""
    for mark, name in ((";", "';'"), ("\t", "tab")):
        if all(any(mark in str(cell).strip() for cell in cells) for _, cells in head):
            raise ValueError(
                f"Every row holds {name} as well as another separator. Say which one splits the "
                f"columns, as in --separator {name}."
            )


def _aligned(rows: Iterable[Row], least: int, width: int, first_row: int) -> Iterator[Row]:
    """Yield rows of equal width. One of another width would put values in the wrong columns."""
    last: Row = (0, [])
    previous: Row = last
    for number, cells in rows:
        if len(cells) != width:
            if len(cells) < least or _filled_width(cells) > width:
                raise ValueError(
                    f"Row {number} has {counted(len(cells), 'cell')} where row {first_row} has "
                    f"{width}; it starts with {quoted(cells[:1])}. Correct or delete it, and check "
                    f"its quotes. If the whole file is misread, use --separator or --header-row."
                )
            cells = [*cells, *[""] * width][:width]
        previous, last = last, (number, cells)
        yield last
    _refuse_totals(last, previous)


def _refuse_totals(last: Row, previous: Row) -> None:
    label = next((tidy(cell) for cell in last[1] if tidy(cell)), "")
    gaps, usual_gaps = (sum(not tidy(cell) for cell in row[1]) for row in (last, previous))
    if _TOTAL.fullmatch(label.casefold()) and (gaps > usual_gaps or "total" in label.casefold()):
        raise ValueError(f"Row {last[0]} is a summary ({label!r}), not a record. Delete it.")
