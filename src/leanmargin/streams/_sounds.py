"""Sound files as a folder of recordings, and cutting them into windows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from glob import escape
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import name_key, quoted
from leanmargin._data.notices import counted, note
from leanmargin._model.bank import MAX_LENGTH
from leanmargin._model.listener import SampleBlock
from leanmargin.streams._columns import SUBJECT, Columns
from leanmargin.streams._cutting import Cutter, Cutting, TakePart, Windows
from leanmargin.streams._folder import SUFFIXES, Folder, added_cell, added_columns, in_order
from leanmargin.streams._places import INFO, Place, find_places
from leanmargin.streams._resampling import ratio_of, tell_resampled
from leanmargin.streams._skipped import MOST_NAMED, NoSamplesError, Skipped
from leanmargin.streams._sound_file import SOUND_SUFFIXES, SoundHeader, read_counts, read_header
from leanmargin.streams._speakers import (
    INDEX_SUFFIXES,
    label_column,
    named_speakers,
    read_index,
    speaker_column,
)
from leanmargin.tables._reading import Hints, Table
from leanmargin.tables._reading.layout import Source

SOUND = "sound"  # the one channel
USUAL_RATE = 8000  # enough for speech, at half the RAM and work of 16 kHz
BATCH_SAMPLES = 2**22
DAMAGED = "with no sound, empty or damaged"


def holds_sound(files: dict[PurePosixPath, Path]) -> bool:
    """Tell whether most files are sound. The rest may be an index, or notes."""
    suffixes = Counter(name.suffix.lower() for name in files)
    sounds = sum(suffixes[suffix] for suffix in SOUND_SUFFIXES)
    return sounds > 0 and sounds >= sum(suffixes[suffix] for suffix in SUFFIXES)


class SoundFolder(Folder):
    """Sound files. Their samples are too many for rows of a table, so `ClipCutter` reads them.

    Attributes:
        headers: Of the files that could be opened.
    """

    def __init__(
        self, path: Path, files: dict[PurePosixPath, Path], hints: Hints, skipped: Skipped
    ) -> None:
        self._root, self._skipped, self._reading = path, skipped, {}
        self.headers: dict[PurePosixPath, SoundHeader] = {}
        names = sorted(files, key=in_order)
        sounds = {name: files[name] for name in names if name.suffix.lower() in SOUND_SUFFIXES}
        infos = {name: files[name] for name in names if name.name == INFO}
        places = find_places(sounds, infos)
        # An index lies in the folder, or beside it under the folder's name.
        beside = sorted(path.resolve().parent.glob(f"{escape(path.resolve().stem)}[._-]*"))
        tables = [files[name] for name in names] + beside * (len(files) > 1)
        index = read_index(places, (t for t in tables if t.suffix.lower() in INDEX_SUFFIXES))
        for name in names:
            if name not in sounds and name not in infos and not (index and files[name] == index[0]):
                skipped.file("of another type", str(name))
        listed = index[1] if index else pd.DataFrame(index=range(len(places)))
        places = self._with_speakers(self._with_labels(places, index), index)
        self.takes = [[place] for place in places if self._can_open(place)]
        if not self.takes:
            raise ValueError(f"Every sound file in {path} is empty or damaged. Save them again.")
        self.added = added_columns(places)
        further = [n for n in listed if name_key(n) not in map(name_key, [SOUND, *self.added])]
        self._listed = {name: dict(zip(sounds, listed[name], strict=True)) for name in further}
        self.added += further
        Table.__init__(self, Source([SOUND, *self.added], lambda _: iter(())), hints)

    def batches(
        self, values: Sequence[str], verbatim: Sequence[str] = (), keep_codes: bool = False
    ) -> Iterator[pd.DataFrame]:
        raise ValueError("Sound is for a model of windows. Train with --window, such as 1s.")

    def explain_labels(self) -> None:
        if self._labels_from:
            note(f"{self._labels_from} To choose otherwise, give --target folder or the like.")
        else:
            super().explain_labels()

    def explain_speakers(self) -> None:
        if self._speakers_from:
            note(f"{self._speakers_from} To choose otherwise, give --group.")

    def cell(self, place: Place, column: str) -> str:
        listed = self._listed.get(column)
        return added_cell(place, column) if listed is None else str(listed[place.name])

    def counts(self, place: Place, own_rate: float, rate: float) -> Iterator[Array]:
        """Yield blocks of a file's counts, up to any damage."""
        try:
            yield from read_counts(place.path, own_rate, rate)
        except NoSamplesError:
            if place.path == self._root:
                raise
            self._skipped.file(DAMAGED, str(place.name))

    def _can_open(self, place: Place) -> bool:
        try:
            self.headers[place.name] = read_header(place.path)
        except NoSamplesError:
            if place.path == self._root:
                raise
            self._skipped.file(DAMAGED, str(place.name))
        return place.name in self.headers

    def _with_labels(
        self, places: list[Place], index: tuple[Path, pd.DataFrame] | None
    ) -> list[Place]:
        """Take the labels from an index, unless the files lie in a folder for each of those."""
        self._labels_from = ""
        if index is None or (column := label_column(index[1].columns)) is None:
            return places
        folders = {place.label for place in places if place.label in place.name.parts[:-1]}
        if len(folders) > 1 and _agree(places, index[1][column]):
            return places
        self._labels_from = f"The column {column!r} of {index[0].name} gives the labels."
        pairs = zip(places, index[1][column], strict=True)
        return [replace(place, label=label) for place, label in pairs]

    def _with_speakers(
        self, places: list[Place], index: tuple[Path, pd.DataFrame] | None
    ) -> list[Place]:
        """Give each place a subject, if most have one. A file with none is its own."""
        self._speakers_from = ""
        if index and (column := speaker_column(index[1].columns)):
            speakers = list(index[1][column])
            self._speakers_from = f"The column {column!r} of {index[0].name} gives the {SUBJECT}."
        elif all(place.subject for place in places) or not (speakers := named_speakers(places)):
            return places
        else:
            speaker, place = next(pair for pair in zip(speakers, places, strict=True) if pair[0])
            self._speakers_from = (
                f"A file's name gives its {SUBJECT}: {speaker!r} for {str(place.name)!r}."
            )
        pairs = zip(places, speakers, strict=True)
        return [replace(place, subject=speaker or str(place.name)) for place, speaker in pairs]


def _agree(places: list[Place], labels: pd.Series) -> bool:
    """Tell whether the index names the folders' classes, in its own words, and no others."""
    pairs = {(place.label, label) for place, label in zip(places, labels, strict=True) if label}
    return len(pairs) == len({own for own, _ in pairs}) == len({label for _, label in pairs})


class ClipWindow(NamedTuple):
    """A window, with its file's place in the folder and its own in the resampled file."""

    take: int
    position: int
    counts: Array


class ClipCutter(Cutter):
    """Windows of sound files, at one rate. A short clip is centred in silence.

    Attributes:
        stride: Samples between the windows that are cut. It may be raised to a multiple of `hop`.
        n_expected: The samples that the files' headers promise, at that rate.
    """

    def __init__(
        self, folder: SoundFolder, columns: Columns, asked: Cutting, carried: Sequence[str]
    ) -> None:
        if list(columns.channels) != [SOUND] or columns.time:
            raise ValueError(f"Sound files have one channel, {SOUND!r}, and no time column.")
        self._folder, self._is_rate_chosen = folder, asked.resample is not None
        self._places = [files[0] for files in folder.takes]
        self._headers = [folder.headers[place.name] for place in self._places]
        self._own_rates = [asked.rate or header.rate for header in self._headers]
        self._carried = list(dict.fromkeys([*columns.names, *carried]))
        self._rate = float(asked.resample or min(USUAL_RATE, max(self._own_rates)))
        self._set_up(columns, asked, self._rate)
        self.stride = self.hop
        self._ratios = np.array([float(ratio_of(own, self._rate)) for own in self._own_rates])
        self._lengths = np.array([header.n_samples for header in self._headers])
        self.n_expected = int(self._lengths @ self._ratios)

    def __iter__(self) -> Iterator[Windows]:
        cut: list[ClipWindow] = []
        n_values = 0
        for take in range(len(self._places)):
            for window in self._cut(take):
                cut.append(window)
                if (n_values := n_values + len(window.counts)) >= BATCH_SAMPLES:
                    yield self._gathered(cut)
                    cut, n_values = [], 0
        if cut:
            yield self._gathered(cut)
        self._tell()

    def parts(self) -> Iterator[TakePart]:
        for take, place in enumerate(self._places):
            cells = {name: [self._folder.cell(place, name)] for name in self._carried}
            frame, position = pd.DataFrame(cells, dtype=object), 0
            for counts in self._folder.counts(place, self._own_rates[take], self._rate):
                ends = np.arange(position + 1, (position := position + len(counts)) + 1)
                rows = np.round(ends / self._ratios[take]).astype(int).clip(1, self._lengths[take])
                yield TakePart(SampleBlock(counts[None], rows, take), take, 0, frame)
            self.n_takes, self.n_samples = self.n_takes + bool(position), self.n_samples + position
        self._tell()

    def _tell(self) -> None:
        if not self.n_takes:
            raise ValueError("Every sound file is empty or damaged. Save them again.")
        others = (own for own in self._own_rates if own != self._rate)
        tell_resampled(others, "file", self._rate, self._is_rate_chosen)
        pairs = zip(self._places, self._headers, strict=True)
        if short := [str(place.name) for place, header in pairs if header.is_cut_short]:
            note(
                f"Read what is left of {counted(len(short), 'file')} with a damaged end: "
                f"{quoted(short, MOST_NAMED)}."
            )

    def _cut(self, take: int) -> Iterator[ClipWindow]:
        place, length = self._places[take], self.length
        waiting, start, position = np.zeros(0, np.int16), 0, 0  # `start` is that of `waiting`
        for block in self._folder.counts(place, self._own_rates[take], self._rate):
            self.n_samples += len(block)
            waiting = np.concatenate([waiting, block])
            if length is None and len(waiting) > MAX_LENGTH:
                raise ValueError(
                    f"A recording taken as one window may have {MAX_LENGTH:,} samples, and "
                    f"{str(place.name)!r} has more. Give the window a length."
                )
            while length and position + length <= start + len(waiting):
                yield ClipWindow(take, position, waiting[position - start :][:length])
                position += self.stride
            done = min(position - start, len(waiting))
            waiting, start = waiting[done:], start + done
        if position == 0 and len(waiting):
            silence = (length or len(waiting)) - len(waiting)
            yield ClipWindow(take, 0, np.pad(waiting, (silence // 2, silence - silence // 2)))
        self.n_takes += bool(position or len(waiting))

    def _gathered(self, cut: list[ClipWindow]) -> Windows:
        """Rows are the file's own samples, from 1, whatever rate they were resampled to."""
        takes, positions = np.array([window[:2] for window in cut]).T
        ends, ratios = positions + [len(window.counts) for window in cut], self._ratios[takes]
        first_rows = 1 + np.round(positions / ratios).astype(int)
        last_rows = np.minimum(np.round(ends / ratios).astype(int), self._lengths[takes])
        cells = {
            name: [self._folder.cell(self._places[take], name) for take in takes]
            for name in self._carried
        }
        rows, target = pd.DataFrame(cells, first_rows, dtype=object), self.columns.target
        places = {"first_row": first_rows, "last_row": last_rows, "take": 0, "stretch": takes}
        places |= {"position": positions}
        places |= {"is_labelled": rows[target].to_numpy() != "" if target else True}
        return Windows([window.counts[None] for window in cut], rows, pd.DataFrame(places))
