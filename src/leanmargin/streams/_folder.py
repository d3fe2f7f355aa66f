"""A folder with a file for each recording, read as one table."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from leanmargin._data.cells import name_key
from leanmargin.streams._columns import RECORDING, Columns
from leanmargin.tables._reading import Hints, Table, open_table
from leanmargin.tables._reading.layout import BATCH_CELLS, Batch, Source

LABEL = "label"
ADDED = (RECORDING, LABEL, "folder", "prefix")
"""The columns that a file's place gives. The label is its folder, or else its name's prefix."""
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".gz", ".json", ".parquet", ".xlsx")
_NO_LABEL = ("", "training", "testing", "train", "test")  # as Edge Impulse exports them
_NOTES = re.compile(r"\.|(readme|license|notes|info)\b", re.IGNORECASE)
_PREFIX = re.compile(r"(.+?)(\.|[ _-]+\(?\d|\d*$)")


class Folder(Table):
    def __init__(self, path: Path, hints: Hints) -> None:
        self._root, self._file_hints = path, hints
        found = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        usable = (file for file in found if not any(map(_NOTES.match, file.parts)))
        self._files = sorted((f for f in usable if f.suffix.lower() in SUFFIXES), key=_in_order)
        if not self._files:
            raise ValueError(
                f"{path} holds no recordings: files that end in {', '.join(SUFFIXES)}. From Edge "
                f"Impulse, export CSV or JSON rather than CBOR."
            )
        with self._opened(self._files[0]) as first:
            own = [name for name in first.names if name_key(name) != RECORDING]
        self.added = [name for name in ADDED if name not in map(name_key, own)]
        super().__init__(Source([*own, *self.added], lambda _: iter(())), hints)

    def batches(
        self, values: Sequence[str], verbatim: Sequence[str] = (), keep_codes: bool = False
    ) -> Iterator[pd.DataFrame]:
        frames, n_cells = [], 0
        for file in self._files:
            for frame in self._read(file, values, verbatim):
                frames.append(frame)
                n_cells += frame.size
                if n_cells >= BATCH_CELLS:
                    yield pd.concat(frames)
                    frames, n_cells = [], 0
        if frames:
            yield pd.concat(frames)

    def _read(
        self, file: Path, values: Sequence[str], verbatim: Sequence[str]
    ) -> Iterator[pd.DataFrame]:
        folder, prefix = file.parent.name, _PREFIX.split(file.stem.removesuffix(".csv"))[1]
        label = prefix if folder.lower() in _NO_LABEL else folder
        place = dict(zip(ADDED, (file.as_posix(), label, folder, prefix), strict=True))
        added = {name: place[name] for name in verbatim if name in self.added}
        own = [name for name in verbatim if name not in added]
        with self._opened(file) as table:
            numbers, names = table.match(values), table.match(own)
            spelled = dict(zip([*numbers, *names], [*values, *own], strict=True))
            for frame in table.batches(numbers, names):
                yield frame.rename(columns=spelled).assign(**added)

    @contextmanager
    def _opened(self, file: Path) -> Iterator[Table]:
        try:
            with open_recordings(self._root / file, self._file_hints) as table:
                yield table
        except ValueError as error:
            raise ValueError(f"In {self._root / file}: {error}") from error


@contextmanager
def open_recordings(path: Path, hints: Hints) -> Iterator[Table]:
    """Open a table, a folder of them, or a recording in Edge Impulse's JSON."""
    if path.is_dir():
        yield Folder(path, hints)
    elif path.suffix.lower() == ".json":
        yield Table(_edge_impulse(path), hints)
    else:
        with open_table(path, hints) as table:
            yield table


def find_columns(table: Table, asked: Columns, drop: Sequence[str] = ()) -> Columns:
    """Return the columns as the table spells them. A folder brings its recordings and labels."""
    roles = (asked.time, asked.recording, asked.group, asked.target)
    named = Columns(table.match(asked.channels), *(role and table.find(role) for role in roles))
    if isinstance(table, Folder):
        if named.recording not in (None, RECORDING):
            raise ValueError("In a folder each file is a recording. Leave out --recording.")
        named = replace(named, recording=RECORDING, target=named.target or table.find(LABEL))
        drop = [*drop, *table.added]
    return Columns.among(table.names, named, table.find_all(drop))


def _edge_impulse(path: Path) -> Source:
    try:
        payload = json.loads(path.read_bytes())["payload"]
        names = [str(sensor["name"]) for sensor in payload["sensors"]]
        values = np.array(payload["values"], dtype=np.float64).reshape(-1, len(names))
        interval = float(payload["interval_ms"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(
            "This JSON is not a recording in Edge Impulse's data acquisition format. Move it out "
            "of the folder, or save it as CSV."
        ) from error
    time = "timestamp" if interval >= 1 else "time_ms"  # as its CSV has it, if that shows the unit
    columns = {time: np.arange(len(values)) * interval, **dict(zip(names, values.T, strict=True))}
    return Source(list(columns), lambda _: iter([Batch(range(1, len(values) + 1), columns)]))


def _in_order(file: Path) -> list[str]:
    """Sort take_9 before take_10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(file))]
