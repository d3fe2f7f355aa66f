"""Cutting rows of samples into windows, a batch of rows at a time."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, pairwise

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import as_numbers, each_distinct, quoted, tidy
from leanmargin._data.notices import counted, note
from leanmargin._model.bank import MAX_LENGTH
from leanmargin.streams._clock import Clock, read_times
from leanmargin.streams._columns import Columns

WHOLE = "recording"
_SPAN = re.compile(r"(?P<samples>\d+)|(?P<time>\d+\.?\d*|\.\d+) ?(?P<unit>m?s)")


@dataclass(frozen=True)
class Windows:
    """Some windows, in the order of their rows.

    Attributes:
        samples: A channels x samples array for each.
        rows: The table's last row in each, indexed by the number of its first.
        places: Its first_row and last_row; its stretch, which numbers the runs of samples that
            nothing interrupts; and is_labelled, which says that all its rows have one label.
    """

    samples: list[Array]
    rows: pd.DataFrame
    places: pd.DataFrame

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        rows, places = pd.concat(p.rows for p in parts), pd.concat(p.places for p in parts)
        return cls([window for part in parts for window in part.samples], rows, places)

    def only(self, kept: Array) -> "Windows":
        return Windows(list(compress(self.samples, kept)), self.rows[kept], self.places[kept])


class Cutter:
    """Windows that never cross the end of a recording, a gap in time or a missing sample.

    After each of those they start afresh, as they do on a chip. A whole recording, taken as one
    window, simply goes without the samples that are missing.

    Attributes:
        length, hop, rate: As in the `Window` stage.
    """

    def __init__(
        self,
        frames: Iterable[pd.DataFrame],
        columns: Columns,
        window: int | str,
        hop: int | str | None,
        rate: float | None,
    ) -> None:
        if rate is not None and not 0 < rate < np.inf:
            raise ValueError(f"The rate is in samples a second, and above 0; got {rate}.")
        self.columns, frames = columns, iter(frames)
        first = next(frames)
        self._frames = chain([first], frames)
        self._clock: Clock | None = None
        if columns.time:
            recordings = np.split(read_times(first[columns.time]), self._starts(first).nonzero()[0])
            self._clock = Clock.measure(columns.time, max(recordings, key=len), rate)
        self.rate = self._clock.rate if self._clock else rate
        if window == WHOLE and hop is not None:
            raise ValueError("A whole recording is one window, so it has no hop. Leave it out.")
        self.length = None if window == WHOLE else self._in_samples("window", window, 2)
        self.hop = self._in_samples("hop", hop, 1) if hop is not None else self.length or 1
        self._longest = self._gaps = self._missing = 0

    def __iter__(self) -> Iterator[Windows]:
        n_windows = 0
        for windows in self._sliding(self.length) if self.length else self._whole():
            n_windows += len(windows.samples)
            if windows.samples:
                yield windows
        found = {"time gap": self._gaps, "incomplete sample": self._missing}
        breaks = " and ".join(counted(count, what) for what, count in found.items() if count)
        if not n_windows:
            cut = f", once cut at {breaks}," if breaks else ""
            raise ValueError(
                f"A window of {counted(self.length or 1, 'sample')} is longer than every "
                f"recording: the longest{cut} has {self._longest:,}. Use a shorter window or "
                f"longer recordings, and keep the rows of each recording together."
            )
        if breaks:
            treated = "Windows start afresh after each" if self.length else "They are skipped"
            warnings.warn(f"Found {breaks}. {treated}.", stacklevel=2)

    def labelled(self) -> Iterator[Windows]:
        """Yield only the windows whose rows all have one label, if there is a target."""
        kept = left_out = 0
        for windows in self:
            usable = windows.places["is_labelled"].to_numpy()
            kept, left_out = kept + usable.sum(), left_out + (~usable).sum()
            if usable.any():
                yield windows.only(usable)
        if not kept:
            raise ValueError(
                f"No window has one {self.columns.target!r} throughout. Check the target, use a "
                f"shorter window, or name the column that tells recordings apart (--recording)."
            )
        if left_out:
            note(f"Left out {counted(int(left_out), 'window')} with two labels or none.")

    def _sliding(self, length: int) -> Iterator[Windows]:
        tail, position, stretch = None, 0, 0  # the last two are those of the tail's first row
        for batch in self._frames:
            frame = batch if tail is None else pd.concat([tail, batch])
            old, index = len(frame) - len(batch), np.arange(len(frame))
            values, starts = self._values(frame), self._starts(frame)
            gaps, missing = self._find_gaps(frame, starts), np.isnan(values).sum(axis=1) > 0
            self._gaps += int(gaps[old:].sum())
            self._missing += int(missing[old:].sum())
            starts |= gaps | missing | np.roll(missing, 1)
            starts[0] = False
            positions = index - np.maximum.accumulate(np.where(starts, index, -position))
            stretches = stretch + starts.cumsum()
            self._longest = max(self._longest, int(((positions + 1) * ~missing).max()))
            begun = positions - (length - 1)
            lasts = np.flatnonzero((begun >= 0) & (begun % self.hop == 0) & (index >= old))
            yield self._windows(frame, values, lasts - (length - 1), lasts, stretches[lasts])
            kept = max(0, len(frame) - length)
            tail, position, stretch = frame.iloc[kept:], positions[kept], stretches[kept]

    def _whole(self) -> Iterator[Windows]:
        tail, stretch = None, 0
        for batch in chain(self._frames, [None]):
            if batch is not None:
                is_complete = ~np.isnan(self._values(batch)).any(axis=1)
                self._missing += int((~is_complete).sum())
                batch = batch[is_complete]
            frame = pd.concat([part for part in (tail, batch) if part is not None])
            if not len(frame):
                tail = frame
                continue
            starts = self._starts(frame)
            self._find_gaps(frame, starts)
            edges = np.append(np.flatnonzero(starts), len(frame))
            if np.diff(edges).max() > MAX_LENGTH:
                raise ValueError(
                    f"A recording taken as one window may have {MAX_LENGTH:,} samples, and the one "
                    f"from row {frame.index[edges[np.diff(edges).argmax()]]} has more. Give the "
                    f"window a length."
                )
            if batch is not None:  # the last recording may go on
                edges = edges[:-1]
            numbers = stretch + np.arange(len(edges) - 1)
            yield self._windows(frame, self._values(frame), edges[:-1], edges[1:] - 1, numbers)
            tail, stretch = frame.iloc[edges[-1] :], stretch + len(numbers)

    def _windows(
        self, frame: pd.DataFrame, values: Array, firsts: Array, lasts: Array, stretches: Array
    ) -> Windows:
        target, rows = self.columns.target, frame.iloc[lasts].set_axis(frame.index[firsts])
        runs = _changes(frame, [target]).cumsum()
        has_label = each_distinct(rows[target], tidy, object) != "" if target else True
        places = {
            "first_row": frame.index[firsts],
            "last_row": frame.index[lasts],
            "stretch": stretches,
            "is_labelled": (runs[firsts] == runs[lasts]) & has_label,
        }
        samples = [values[first : last + 1].T for first, last in zip(firsts, lasts, strict=True)]
        return Windows(samples, rows, pd.DataFrame(places))

    def _starts(self, frame: pd.DataFrame) -> Array:
        return _changes(frame, [self.columns.recording, self.columns.group])

    def _values(self, frame: pd.DataFrame) -> Array:
        values = np.column_stack([as_numbers(frame[name]) for name in self.columns.channels])
        for row, channel in np.argwhere(np.isinf(values))[:1]:
            name = self.columns.channels[channel]
            raise ValueError(
                f"The channel {name!r} holds {quoted([frame[name].iloc[row]])} in "
                f"{self._row(frame, row)}, which is not a number. Correct it; or, if the column is "
                f"no channel, name it as the recording, group or time, or drop it."
            )
        return values

    def _find_gaps(self, frame: pd.DataFrame, starts: Array) -> Array:
        """Mark the rows that follow a gap, and refuse a clock that runs wrongly."""
        if self.columns.time is None:
            return np.zeros(len(frame), bool)
        times = read_times(frame[self.columns.time])
        steps = np.diff(times, prepend=times[0]) * ~starts
        for row in np.flatnonzero(steps < 0)[:1]:
            raise ValueError(
                f"Time runs backwards in {self._row(frame, row)}: {self.columns.time!r} goes from "
                f"{' to '.join(map(tidy, frame[self.columns.time].iloc[row - 1 : row + 1]))}. If a "
                f"new recording starts there, name the column that tells recordings apart "
                f"(--recording). Otherwise sort the rows by time."
            )
        if self._clock is None:
            return np.zeros(len(frame), bool)
        for start, end in pairwise([*np.flatnonzero(starts), len(frame)]):
            self._clock.check_rate(steps[start + 1 : end], f" from {self._row(frame, start)}")
        return np.asarray(steps > self._clock.longest_step)

    def _row(self, frame: pd.DataFrame, position: int) -> str:
        name = self.columns.recording
        return f"row {frame.index[position]}" + (
            f" of {tidy(frame[name].iloc[position])!r}" if name else ""
        )

    def _in_samples(self, what: str, span: int | str, least: int) -> int:
        match = _SPAN.fullmatch(str(span).strip())
        if match is None:
            whole = f", or {WHOLE}" if what == "window" else ""
            raise ValueError(
                f"The {what} is a number of samples such as 128, or a time such as 2.5s or 500ms"
                f"{whole}; got {span!r}."
            )
        if match["samples"]:
            samples, reading = int(match["samples"]), ""
        elif self.rate is None:
            raise ValueError(
                f"A {what} of {span} needs the sampling rate. Give it (--rate), or name the time "
                f"column (--time)."
            )
        else:
            samples = round(float(match["time"]) * self.rate / (1, 1000)[match["unit"] == "ms"])
            reading = f" {span} at {self.rate:g} Hz, which is"
        if not least <= samples <= MAX_LENGTH:
            raise ValueError(
                f"The {what} must be from {least} to {MAX_LENGTH:,} samples; "
                f"got{reading} {samples}."
            )
        return samples


def _changes(frame: pd.DataFrame, names: Sequence[str | None]) -> Array:
    """Mark the first row, and each that differs from the one before in one of these columns."""
    changes: Array = np.arange(len(frame)) == 0
    for name in filter(None, names):
        cells = each_distinct(frame[name], tidy, object)
        changes[1:] |= cells[1:] != cells[:-1]
    return changes
