"""A table of samples as the arrays that scikit-learn takes."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import from_polars, match_columns
from leanmargin.streams._columns import Columns
from leanmargin.streams._cutting import Cutter, Windows
from leanmargin.streams._folder import find_columns, open_recordings
from leanmargin.tables._reading import Hints


def windows(
    frame: pd.DataFrame | str | os.PathLike[str],
    window: int | str,
    hop: int | str | None = None,
    *,
    target: str | None = None,
    recording: str | None = None,
    group: str | None = None,
    time: str | None = None,
    channels: Sequence[str] = (),
    rate: float | None = None,
) -> tuple[Array, Array | None, Array]:
    """Cut samples into windows that cross no recording, gap in time or missing sample.

    Parameters
    ----------
    frame : DataFrame or path
        A row for each sample; or a file of those, or a folder with a file for each recording.
    window, hop : int or str
        Samples, or a time such as "2.5s" or "500ms". By default windows do not overlap.
        ``window="recording"`` takes each recording whole.
    target : str, optional
        The column of labels. Windows with two labels, or none, are left out.
    recording, group, time : str, optional
        Columns. By default the recording and the time are found by their usual names.
    channels : list of str, optional
        By default, all the other columns.
    rate : float, optional
        Samples a second, where no time column shows it.

    Returns
    -------
    X : array of windows x channels x samples
        For whole recordings, an array of objects, each channels x samples.
    labels : array, or None if there is no target
    groups : array
        Each window's group or else its recording. Keep them whole in every split, as GroupKFold
        does: windows of one recording are alike, and flatter any model.
    """
    asked = Columns(channels, time, recording, group, target)
    if isinstance(frame, str | os.PathLike):
        with open_recordings(Path(frame), Hints()) as table:
            columns = find_columns(table, asked)
            batches = table.batches(columns.numbers, columns.names)
            parts = list(Cutter(batches, columns, window, hop, rate).labelled())
    else:
        frame = from_polars(frame).rename(columns=str)
        columns = Columns.among(list(frame.columns), _as_spelled(asked, frame.columns))
        parts = list(Cutter([frame], columns, window, hop, rate).labelled())
    samples, rows, places = vars(Windows.joined(parts)).values()
    kept_whole = columns.group or columns.recording
    groups = rows[kept_whole] if kept_whole else places["stretch"]
    X = np.fromiter(samples, object) if window == "recording" else np.array(samples)
    return X, rows[columns.target].to_numpy() if columns.target else None, groups.to_numpy()


def _as_spelled(asked: Columns, names: pd.Index) -> Columns:
    roles = (asked.time, asked.recording, asked.group, asked.target)
    found = (role and names[match_columns([role], names)[0]] for role in roles)
    return Columns(list(names[match_columns(asked.channels, names)]), *found)
