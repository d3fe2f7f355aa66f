"""The way in to recordings, for `train`, `predict`, `evaluate`, `export` and `windows`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pandas as pd

from leanmargin._data.notices import each_note_once, note
from leanmargin.streams._columns import AFTER_PAUSE, LABEL, MARKS, RECORDING, Columns
from leanmargin.streams._cutting import Cutter, Cutting
from leanmargin.streams._files import at_rate, open_samples
from leanmargin.streams._folder import Folder, is_zipped_folder, list_files
from leanmargin.streams._label_files import label_file_of
from leanmargin.streams._names import MONITOR_TIME, is_unnamed
from leanmargin.streams._places import place_of
from leanmargin.streams._skipped import Skipped
from leanmargin.streams._sounds import ClipCutter, SoundFolder, holds_sound
from leanmargin.tables._reading import Hints, Table, open_table


def is_folder(path: Path) -> bool:
    return path.is_dir() or is_zipped_folder(path)


def holds_whole_takes(path: Path) -> bool:
    """Tell whether the format itself says that each take is one example, as .ts does."""
    return any(path.glob("*.ts")) if path.is_dir() else path.suffix.lower() == ".ts"


@contextmanager
def open_recordings(path: Path, hints: Hints, are_samples: bool = True) -> Iterator[Table]:
    """Open a file or a folder, and at the end tell what was skipped.

    Unless its rows `are_samples` of a signal, a file is read as any other table is.
    """
    skipped = Skipped()
    with ExitStack() as stack:
        stack.enter_context(each_note_once())
        stack.callback(skipped.tell)
        if is_folder(path):
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            if holds_sound(files := _without_label_files(list_files(path, scratch))):
                yield SoundFolder(path, files, hints, skipped)
            else:
                yield Folder(path, files, hints, are_samples, skipped)
        elif path.is_file() and holds_sound(files := {PurePosixPath(path.name): path}):
            yield SoundFolder(path, files, hints, skipped)
        elif are_samples or path.suffix.lower() == ".json":
            source = stack.enter_context(open_samples(path, path.name, hints, skipped))
            rate = place_of(path).rate
            table = Table(at_rate(source, rate) if rate else source, hints)
            if hints.header_row is None and all(map(is_unnamed, table.names)):
                note(
                    f"The file has no line of names, so its columns are 'column 1' to "
                    f"{table.names[-1]!r}. If it has one, give --header-row."
                )
            yield table
        else:
            yield stack.enter_context(open_table(path, hints))


def _without_label_files(files: dict[PurePosixPath, Path]) -> dict[PurePosixPath, Path]:
    if not any(name.suffix == ".txt" for name in files):
        return files
    label_files = set(map(label_file_of, files.values()))
    return {name: path for name, path in files.items() if path not in label_files}


def training_part(table: Table) -> Table:
    """Return the table without the test part, if it is an export that has one."""
    return (isinstance(table, Folder) and table.part(is_test=False)) or table


def testing_part(table: Table) -> Folder | None:
    return table.part(is_test=True) if isinstance(table, Folder) else None


def find_columns(table: Table, asked: Columns, drop: Sequence[str] = ()) -> Columns:
    """Return the columns as the table spells them. A folder brings its recordings and labels."""
    roles = (asked.time, asked.recording, asked.group, asked.target)
    named = Columns(table.match(asked.channels), *(role and table.find(role) for role in roles))
    dropped = table.find_all(drop)
    if named.target is None and table.has(LABEL):
        label = table.find(LABEL)
        if label not in (*named.names, *named.channels, *dropped):
            named = replace(named, target=label)
    if isinstance(table, Folder):
        if named.recording not in (None, RECORDING):
            raise ValueError("In a folder each file is a recording. Leave out --recording.")
        named = replace(named, recording=RECORDING)
        dropped += [name for name in table.added if name != "subject"]
    stamps = [MONITOR_TIME] if MONITOR_TIME in table.index else []
    return Columns.among([*table.names, *stamps], named, dropped)


def cutter_of(
    table: Table,
    columns: Columns,
    asked: Cutting,
    values: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    are_channels_known: bool = False,
) -> Cutter:
    """Return what cuts the table into windows. Its `columns` are those that it has settled on."""
    if isinstance(table, SoundFolder):
        return ClipCutter(table, columns, asked, [*values, *verbatim])
    frames = _read_samples(table, columns, values, verbatim)
    if not are_channels_known:
        first = next(frames)
        frames, columns = chain([first], frames), columns.judged_by(first)
    return Cutter(frames, columns, asked)


def _read_samples(
    table: Table, columns: Columns, values: Sequence[str], verbatim: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Yield these columns and any further ones, with what the reader knows of each row."""
    marks = list(MARKS)
    if columns.recording and not isinstance(table, Folder):  # the column alone ends a take
        marks.remove(AFTER_PAUSE)
    names = list(dict.fromkeys([*columns.names, *verbatim]))
    return table.batches([*columns.numbers, *values, *marks], names)
