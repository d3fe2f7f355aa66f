"""Cutting rows of samples into windows, a batch of rows at a time."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import category_key, each_distinct, quoted, tidy
from leanmargin._data.notices import counted, note
from leanmargin._model.bank import MAX_LENGTH
from leanmargin._model.listener import SampleBlock
from leanmargin.streams._columns import Columns
from leanmargin.streams._resampling import at_one_rate
from leanmargin.streams._skipped import MOST_NAMED
from leanmargin.streams._takes import PART, POSITION, STRETCH, TAKE, Takes, changes

WHOLE = "recording"
_SPAN = re.compile(r"(?P<samples>\d+)|(?P<time>\d+\.?\d*|\.\d+) ?(?P<unit>m?s)")


@dataclass(frozen=True)
class Cutting:
    """How to cut windows.

    Attributes:
        rate: The samples' rate, if the user states it.
        resample: The rate that the windows must have.
        may_assume_rate: Whether samples that show no rate are taken to have that one.
        is_quantity: Whether the target may change within a window, whose last sample then counts.
    """

    window: int | str
    hop: int | str | None = None
    rate: float | None = None
    resample: float | None = None
    may_assume_rate: bool = False
    is_quantity: bool = False

    def __post_init__(self) -> None:
        for rate in (self.rate, self.resample):
            if rate is not None and not 0 < rate < np.inf:
                raise ValueError(f"The rate is in samples a second, and above 0; got {rate}.")


@dataclass(frozen=True)
class Windows:
    """Some windows, in the order of their rows.

    Attributes:
        samples: A channels x samples array for each.
        rows: The table's last row in each, indexed by the number of its first.
        places: Its first_row and last_row; which take of its recording it is in, from 0; its
            stretch, which numbers the runs of samples that nothing interrupts; its position in
            that; is_labelled, which says that all its rows have one label; and for a table's,
            middle_label, which is "" if its middle row has none.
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

    def takes(self, recording: str | None) -> Array:
        """Name each window's take: by its recording, with #2, #3 and so on after the first."""
        numbers = self.places["take"].to_numpy()
        if recording is None:
            return np.asarray(numbers)
        names = self.rows[recording].to_numpy()
        if not numbers.any():
            return np.asarray(names)
        pairs = zip(map(tidy, names), numbers, strict=True)
        return np.array([f"{name}#{n + 1}" if n else name for name, n in pairs], object)


class TakePart(NamedTuple):
    """The next samples of a take, uncut.

    Attributes:
        take, number: Which take it is of all, and of its recording, from 0.
        cells: The table's other columns: a row for each sample, or one for them all.
    """

    block: SampleBlock
    take: int
    number: int
    cells: pd.DataFrame


class Cutter:
    """Windows that never cross the end of a take, a gap in time or a missing sample.

    After each of those they start afresh, as they do on a chip. A whole take, as one window,
    simply goes without the samples that are missing.

    Attributes:
        length, hop, rate: As in the `Window` stage.
        n_takes, n_samples: Read so far.
    """

    def __init__(self, frames: Iterable[pd.DataFrame], columns: Columns, asked: Cutting) -> None:
        self._takes = Takes(frames, columns, asked.rate, asked.resample)
        if asked.resample and not (self._takes.rate or asked.may_assume_rate):
            raise ValueError(
                "Resampling needs the samples' own rate. Give it (--rate), or name the time "
                "column (--time)."
            )
        self._set_up(columns, asked, asked.resample or self._takes.rate)
        self._is_rate_chosen = asked.resample is not None

    def _set_up(self, columns: Columns, asked: Cutting, rate: float | None) -> None:
        self.columns, self.rate, window, hop = columns, rate, asked.window, asked.hop
        if window == WHOLE and hop is not None:
            raise ValueError("A whole recording is one window, so it has no hop. Leave it out.")
        self.length = None if window == WHOLE else self.in_samples("window", window, 2)
        self.hop = self.in_samples("hop", hop, 1) if hop is not None else self.length or 1
        self.n_takes = self.n_samples = self._longest = 0
        self._unused: dict[int, str] = {}  # the takes with no window so far, and where they start
        self._labels: dict[str, str] = {}
        self._is_quantity = asked.is_quantity

    def __iter__(self) -> Iterator[Windows]:
        n_windows = 0
        for windows in self._sliding(self.length) if self.length else self._whole():
            n_windows += len(windows.samples)
            if windows.samples:
                yield windows
        breaks = self._described_breaks()
        if not n_windows:
            cut = f", once cut at {breaks}," if breaks else ""
            raise ValueError(
                f"A window of {counted(self.length or 1, 'sample')} is longer than every "
                f"recording: the longest{cut} has {self._longest:,}. Use a shorter window or "
                f"longer recordings, and keep the rows of each recording together."
            )
        if breaks:
            treated = " Windows start afresh after each." if self.length else ""
            warnings.warn(f"Found {breaks}.{treated}", stacklevel=2)
        if places := list(self._unused.values()):
            more = f" and {len(places) - MOST_NAMED:,} more" if len(places) > MOST_NAMED else ""
            note(
                f"Left out {counted(len(places), 'take')} shorter than the window, from "
                f"{', '.join(places[:MOST_NAMED])}{more}."
            )

    def labelled(self, set_aside: Callable[[Windows], None] | None = None) -> Iterator[Windows]:
        """Yield only the windows whose rows all have one label, if there is a target."""
        kept = left_out = 0
        target, with_windows = self.columns.target, set()
        for windows in self:
            usable = windows.places["is_labelled"].to_numpy()
            kept, left_out = kept + usable.sum(), left_out + (~usable).sum()
            if target and not self._is_quantity:
                with_windows |= set(map(category_key, windows.rows[target][usable].unique()))
            if set_aside and not usable.all():
                set_aside(windows.only(~usable))
            if usable.any():
                yield windows.only(usable)
        if not kept:
            raise ValueError(
                f"No window has one {self.columns.target!r} throughout. Check the target, use a "
                f"shorter window, or name the column that tells recordings apart (--recording)."
            )
        if left_out:
            note(f"Left out {counted(int(left_out), 'window')} with two labels or none.")
        if lost := [label for key, label in self._labels.items() if key not in with_windows]:
            warnings.warn(
                f"The class {quoted(lost)} has no window, so it is left out: its takes are all "
                f"shorter than {counted(self.length or 1, 'sample')}. Use a shorter window, or "
                f"--window recording.",
                stacklevel=2,
            )

    def parts(self) -> Iterator[TakePart]:
        """Yield all samples, in parts that nothing interrupts."""
        for batch in self._batches():
            values = np.array([batch[name].to_numpy() for name in self.columns.channels])
            starts = np.flatnonzero(np.diff(batch[STRETCH].to_numpy(), prepend=-1))
            for start, end in pairwise([*starts, len(batch)]):
                rows = batch.iloc[start:end]
                stretch, take, number = (int(rows[name].iloc[0]) for name in (STRETCH, TAKE, PART))
                block = SampleBlock(values[:, start:end], rows.index.to_numpy(), stretch)
                yield TakePart(block, take, number, rows)
        if breaks := self._described_breaks():
            warnings.warn(f"Found {breaks}.", stacklevel=2)

    def _described_breaks(self) -> str:
        found = sorted(self._takes.breaks.items())[::-1]
        return " and ".join(counted(count, what) for what, count in found if count)

    def _batches(self) -> Iterator[pd.DataFrame]:
        """Yield the samples, and keep count of what they hold."""
        latest = -1
        for batch in at_one_rate(self._takes, self.rate, self._is_rate_chosen):
            takes = batch[TAKE].to_numpy()
            firsts = np.flatnonzero(np.diff(takes, prepend=latest))
            if self.length:
                self._unused |= {takes[row]: self._takes.row(batch, int(row)) for row in firsts}
            if (target := self.columns.target) and not self._is_quantity:
                labels = {category_key(cell): tidy(cell) for cell in batch[target].unique()}
                self._labels |= {key: label for key, label in labels.items() if key}
            latest = takes[-1]
            self.n_takes, self.n_samples = self.n_takes + len(firsts), self.n_samples + len(batch)
            self._longest = max(self._longest, int(batch[POSITION].max()) + 1)
            yield batch

    def _sliding(self, length: int) -> Iterator[Windows]:
        tail = None
        for batch in self._batches():
            frame = batch if tail is None else pd.concat([tail, batch])
            begun = frame[POSITION].to_numpy() - (length - 1)
            is_new = np.arange(len(frame)) >= len(frame) - len(batch)
            lasts = np.flatnonzero((begun >= 0) & (begun % self.hop == 0) & is_new)
            for take in np.unique(frame[TAKE].to_numpy()[lasts]):
                self._unused.pop(take, None)
            yield self._windows(frame, lasts - (length - 1), lasts, STRETCH)
            tail = frame.iloc[-length:]

    def _whole(self) -> Iterator[Windows]:
        tail = None
        for batch in chain(self._batches(), [None]):
            if tail is None and batch is None:
                return
            frame = pd.concat([part for part in (tail, batch) if part is not None])
            starts = np.flatnonzero(np.diff(frame[TAKE].to_numpy(), prepend=-1))
            edges = np.append(starts, len(frame))
            if np.diff(edges).max() > MAX_LENGTH:
                raise ValueError(
                    f"A recording taken as one window may have {MAX_LENGTH:,} samples, and the one "
                    f"from row {frame.index[edges[np.diff(edges).argmax()]]} has more. Give the "
                    f"window a length, or name the column that tells recordings apart."
                )
            if batch is not None:  # the last take may go on
                edges = edges[:-1]
            yield self._windows(frame, edges[:-1], edges[1:] - 1, TAKE)
            tail = frame.iloc[edges[-1] :]

    def _windows(self, frame: pd.DataFrame, firsts: Array, lasts: Array, stretch: str) -> Windows:
        target, rows = self.columns.target, frame.iloc[lasts].set_axis(frame.index[firsts])
        runs = changes(frame, [target]).cumsum()
        has_label = each_distinct(rows[target], tidy, object) != "" if target else True
        places = {
            "first_row": frame.index[firsts],
            "last_row": frame.index[lasts],
            "take": rows[PART].to_numpy(),
            "stretch": rows[stretch].to_numpy(),
            "position": frame[POSITION].to_numpy()[firsts],
            "is_labelled": ((runs[firsts] == runs[lasts]) | self._is_quantity) & has_label,
        }
        if target:
            middles = frame[target].iloc[(firsts + lasts) // 2]
            places["middle_label"] = each_distinct(middles, tidy, object)
        values = np.column_stack([frame[name].to_numpy() for name in self.columns.channels])
        samples = [values[first : last + 1].T for first, last in zip(firsts, lasts, strict=True)]
        return Windows(samples, rows, pd.DataFrame(places))

    def in_samples(self, what: str, span: int | str, least: int) -> int:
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
            per_second = 1000 if match["unit"] == "ms" else 1
            samples = round(float(match["time"]) * self.rate / per_second)
            reading = f" {span} at {self.rate:g} Hz, which is"
        if not least <= samples <= MAX_LENGTH:
            raise ValueError(
                f"The {what} must be from {least} to {MAX_LENGTH:,} samples; "
                f"got{reading} {samples}."
            )
        return samples
