"""A file or a folder as takes, each with its labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.cells import each_distinct, quoted, tidy
from leanmargin._evaluation.feedback import warn
from leanmargin._fit.events.finding import Burst, find_events
from leanmargin._fit.events.pieces import MOST_VALUES, Take, activity_of, is_event
from leanmargin.streams._columns import Columns
from leanmargin.streams._cutting import TakePart
from leanmargin.streams._folder import Folder
from leanmargin.streams._label_files import ENDINGS, Mark, label_file_of, read_marks
from leanmargin.tables._reading import Table

POINT_SECONDS = 1.5  # on either side of a label without a length, its event is looked for
NAMELESS = "event"


@dataclass(frozen=True)
class LabelledTakes:
    """Takes as `EventClassifier.fit` has them.

    Attributes:
        samples: By each take's name.
        groups: Each one's subject, if there is such a column.
    """

    samples: dict[str, Array]
    labels: list[Any]
    groups: Array | None


def label_files(path: Path, table: Table) -> dict[str | None, Path]:
    """Return Audacity's files by the names of their recordings, or by None for a lone table."""
    if isinstance(table, Folder):
        found = {files[0].name.as_posix(): label_file_of(files[0].path) for files in table.takes}
        return {name: own for name, own in found.items() if own}
    return {None: own} if (own := label_file_of(path)) else {}


def read_takes(
    parts: Iterable[TakePart],
    columns: Columns,
    files: dict[str | None, Path],
    rate: float,
    name: str,
) -> LabelledTakes:
    """`name` is the lone table's. Label files overrule the column of labels."""
    if columns.target is None and not files:
        raise ValueError(
            f"The events have no labels. Give a folder with a subfolder for each class, name a "
            f"column with --target, or put Audacity's labels beside the recording, as "
            f"NAME{ENDINGS[0]}."
        )
    samples: dict[str, Array] = {}
    labels, groups = [], []
    done: Counter[Path] = Counter()  # the samples of a labelled file's earlier takes
    for _, grouped in groupby(_within_limit(parts), lambda part: part.take):
        own = list(grouped)
        values, first = np.hstack([part.block.samples for part in own]), own[0].cells.iloc[0]
        if values.shape[1] < 2:
            continue
        take = recording = tidy(first[columns.recording]) if columns.recording else name
        if take in samples or own[0].number:
            take += f" from row {own[0].block.rows[0]}"
        if take in samples:  # a line can hold a whole take
            take += f" ({len(samples) + 1})"
        samples[take], label = values, _labels(own, columns.target)
        if file := files.get(None) or files.get(recording.partition("#")[0]):
            usual = label if isinstance(label, str) and is_event(label) else NAMELESS
            marks = [mark._replace(label=mark.label or usual) for mark in read_marks(file)]
            label = _in_samples(marks, values, done[file], rate)
            done[file] += values.shape[1]
        labels.append(label)
        groups.append(tidy(first[columns.group]) if columns.group else "")
    _warn_of_late_marks(done, rate)
    return LabelledTakes(samples, labels, np.array(groups) if len(set(groups)) > 1 else None)


def _within_limit(parts: Iterable[TakePart]) -> Iterator[TakePart]:
    n_values = 0
    for part in parts:
        if (n_values := n_values + part.block.samples.size) > MOST_VALUES:
            raise ValueError(
                f"Events are learned from or scored on at most {MOST_VALUES:,} values. Leave out "
                f"some of the background."
            )
        yield part


def _labels(parts: list[TakePart], target: str | None) -> Any:
    """Return a take's one label, or one for each sample."""
    if target is None:
        return ""
    cells = np.concatenate([each_distinct(part.cells[target], tidy, object) for part in parts])
    return cells[0] if (cells == cells[0]).all() else cells


def _in_samples(
    marks: list[Mark], samples: Array, offset: int, rate: float
) -> list[tuple[int, int, str]]:
    """Return the marks that start in this take. A point stands for the burst around it."""
    n_samples, found = samples.shape[1], []
    times = [-np.inf, *((mark.start + mark.end) / 2 for mark in marks), np.inf]
    activity = activity_of([Take("", samples, ())], rate)
    for before, (start, end, label), after in zip(times, marks, times[2:], strict=False):
        if not 0 <= start * rate - offset < n_samples - 1:
            continue
        is_point = (end - start) * rate < 1
        if is_point:
            start, end = (
                max(start - POINT_SECONDS, (before + start) / 2),
                min(end + POINT_SECONDS, (end + after) / 2),
            )
        first = max(0, round(start * rate) - offset)
        last = int(np.clip(round(end * rate) - offset, first + 1, n_samples))
        span = Burst(0, last - first)
        if is_point:
            span = next(iter(find_events([samples[:, first:last]], activity)[0][0]), span)
        found.append((first + span.start, first + span.end, label))
    return found


def _warn_of_late_marks(n_samples: Counter[Path], rate: float) -> None:
    late = [
        file.name for file, own in n_samples.items() if read_marks(file)[-1].start * rate >= own
    ]
    if late:
        warn(
            f"Some labels in {quoted(late)} lie past the recording's end, and are left out. Check "
            f"that they are its own, and its rate."
        )
