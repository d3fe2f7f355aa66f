"""An open table: its column names at once, and its rows in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from leanmargin._data.cells import match_columns, name_key
from leanmargin.tables._reading.formats import open_source
from leanmargin.tables._reading.hints import Hints
from leanmargin.tables._reading.layout import Source
from leanmargin.tables._reading.spelling import Spelling

MAX_CELLS = 250_000_000
"""The most that a table held in memory may have, before or after encoding: 2 GB of numbers."""


class Table:
    def __init__(self, source: Source, hints: Hints) -> None:
        self.names = source.names
        self.categorical = source.categorical
        self.sparse = source.sparse
        self._batches = source.batches
        self._spelling = Spelling(hints, source.semicolons)

    def find(self, column: str) -> str:
        """Return the name that the user means, by a name or a position: 1 is first, -1 last."""
        named = any(name_key(name) == name_key(column) for name in self.names)
        if named or not column.removeprefix("-").isdecimal():
            return self.match([column])[0]
        position = int(column)
        if not 1 <= abs(position) <= len(self.names):
            raise ValueError(
                f"There is no column {position}. They count from 1 to {len(self.names)}."
            )
        return self.names[position - 1 if position > 0 else position]

    def find_all(self, columns: Sequence[str]) -> list[str]:
        """Find the columns of a repeated option, each of which may be a list with commas."""
        keys = {name_key(name) for name in self.names}
        parts = [[text] if name_key(text) in keys else text.split(",") for text in columns]
        return [self.find(part.strip()) for listed in parts for part in listed]

    def match(self, names: Sequence[str]) -> list[str]:
        """Return this table's spelling of each name."""
        if self.sparse:
            present = set(self.names)
            self.names += [name for name in names if name not in present and name[1:].isdecimal()]
        return [self.names[position] for position in match_columns(names, self.names)]

    def batches(
        self, values: Sequence[str], verbatim: Sequence[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """Yield frames indexed by row number. Numbers and dates are read only in `values`."""
        empty = True
        for batch in self._batches:
            zeros = np.zeros(len(batch.row_numbers))
            columns = {name: _as_array(batch.columns.get(name, zeros)) for name in verbatim}
            columns |= self._spelling.read(
                {name: batch.columns.get(name, zeros) for name in values}
            )
            empty = False
            yield pd.DataFrame(columns, index=pd.Index(batch.row_numbers))
        if empty:
            raise ValueError(
                "The table has column names but no rows. Check that it was saved in full."
            )

    def read(self, values: Sequence[str], verbatim: Sequence[str] = ()) -> pd.DataFrame:
        frames, n_cells = [], 0
        for frame in self.batches(values, verbatim):
            frames.append(frame)
            n_cells += frame.size
            check_size(n_cells)
        return pd.concat(frames)


@contextmanager
def open_table(path: Path, hints: Hints) -> Iterator[Table]:
    with open_source(path, hints) as source:
        yield Table(source, hints)


def check_size(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"The table needs more than {MAX_CELLS:,} cells in memory, which is the limit. "
            f"Use a sample of its rows, or leave columns out with --drop."
        )


def _as_array(cells: Sequence[object]) -> object:
    return cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object, len(cells))
