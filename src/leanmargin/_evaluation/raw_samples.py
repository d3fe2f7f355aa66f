"""Raw samples outside training on windows: running a saved model over them, and spotting them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import name_key, quoted
from leanmargin._data.notices import note
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.ranges import SaturationCheck
from leanmargin._model.encoding import unnamed
from leanmargin._model.listener import Found, SampleBlock, events_in_take
from leanmargin._model.predictor import Predictor
from leanmargin._model.window import Window, vote
from leanmargin.streams._columns import Columns
from leanmargin.streams._cutting import WHOLE, Cutter, Cutting, TakePart
from leanmargin.streams._folder import Folder
from leanmargin.streams._names import is_time_name
from leanmargin.streams._reader import cutter_of, find_columns
from leanmargin.streams._sounds import SOUND, SoundFolder
from leanmargin.tables._reading import Table

FEWEST_SAMPLES, SHORTEST_RUN, LOOKED_AT = 500, 30, 50_000
FOLLOWING = 0.5  # the correlation of neighbouring rows, beyond what their label explains


@dataclass
class Voter:
    """The vote among the latest `n_voters` windows of a stretch."""

    n_voters: int
    _answers: Array = field(default_factory=lambda: np.zeros(0, object))
    _stretches: Array = field(default_factory=lambda: np.zeros(0, int))

    def smoothed(self, rows: pd.DataFrame, answers: Array) -> Array:
        """Return the votes on the next windows' answers. It remembers those before them."""
        voters = self.n_voters
        if voters == 1:
            return answers
        ballots = np.concatenate([self._answers, answers], dtype=object)
        stretches = np.concatenate([self._stretches, rows["stretch"]])
        self._answers, self._stretches = ballots[-voters:], stretches[-voters:]
        return np.asarray(vote(ballots, stretches, voters)[-len(answers) :], answers.dtype)


@dataclass
class Stream:
    """A table of samples as a saved model's window stage reads it."""

    stage: Window
    table: Table
    columns: Columns
    rate: float | None = None
    is_quantity: bool = False

    @classmethod
    def of(
        cls,
        stage: Window,
        table: Table,
        trained: Mapping[str, Any],
        recording: str | None = None,
        time: str | None = None,
        rate: float | None = None,
    ) -> "Stream":
        """Find the columns: those given, else those `trained` on, else by their usual names."""
        present = set(map(name_key, table.names))
        known = {role: name for role, name in trained.items() if name_key(str(name)) in present}
        channels = [channel.name for channel in stage.sampling.channels]
        if isinstance(table, SoundFolder) and len(channels) == 1:
            channels = [SOUND]
        if absent := [name for name in channels if name_key(name) not in present]:
            if channels != unnamed(len(channels)):
                raise ValueError(
                    f"The channel {quoted(absent)} is missing: the model reads {quoted(channels)}, "
                    f"and the table has {quoted(table.names, 20)}."
                )
            channels = []
        recording = recording or (None if isinstance(table, Folder) else known.get("recording"))
        named = Columns(channels, time or known.get("time"), recording, known.get("group"))
        columns = find_columns(table, named)
        if trained.get("recording") and not columns.recording:
            note(f"The table has no column {trained['recording']!r}, so it is one recording.")
        return cls(stage, table, columns, rate)

    @property
    def leading(self) -> list[str]:
        """Return the columns that say which window a prediction is for."""
        return [*filter(None, [self.columns.recording]), "first_row", "last_row"]

    def batches(
        self, verbatim: Sequence[str] = (), values: Sequence[str] = (), target: str | None = None
    ) -> Iterator[tuple[pd.DataFrame, Array]]:
        """Yield each window's row, with its place and the columns named, and its features."""
        for rows, samples in self.windows(verbatim, values, target):
            yield rows, self.stage.apply(samples)

    def windows(
        self, verbatim: Sequence[str] = (), values: Sequence[str] = (), target: str | None = None
    ) -> Iterator[tuple[pd.DataFrame, list[Array]]]:
        """Yield the same rows, with the windows' samples."""
        taken = self.stage.sampling
        hop = taken.hop if taken.length else None
        asked = Cutting(taken.length or WHOLE, hop, self.rate, taken.rate, may_assume_rate=True)
        asked = replace(asked, is_quantity=self.is_quantity)
        saturation = SaturationCheck(taken.channels)
        for windows in self._cutter(asked, verbatim, values, target):
            samples = self._checked(windows.samples, saturation)
            places = windows.places.drop(columns=["take", "position"])
            rows = windows.rows.assign(**places.set_axis(windows.rows.index))
            yield rows, samples
        saturation.warn()
        saturation.warn_if_still()

    def parts(self, verbatim: Sequence[str] = ()) -> Iterator[TakePart]:
        """Yield the samples uncut."""
        taken = self.stage.sampling
        asked = Cutting(WHOLE, None, self.rate, taken.rate, may_assume_rate=True)
        saturation = SaturationCheck(taken.channels)
        for part in self._cutter(asked, verbatim, (), self.columns.target).parts():
            [samples] = self._checked([part.block.samples], saturation)
            yield part._replace(block=part.block._replace(samples=samples))
        saturation.warn()

    def events(
        self, predictor: Predictor, verbatim: Sequence[str] = ()
    ) -> Iterator[tuple[pd.DataFrame, Array]]:
        """Yield what `batches` does, for the windows that answer an event."""
        names = [*filter(None, [self.columns.recording]), *verbatim]
        latest: list[pd.DataFrame] = []

        def blocks(parts: Iterable[TakePart]) -> Iterator[SampleBlock]:
            for part in parts:
                latest[:] = [*latest[-1:], part.cells]
                yield part.block

        for _, parts in groupby(self.parts(verbatim), lambda part: part.take):
            latest.clear()
            for found in events_in_take(predictor, blocks(parts)):
                if len(found.times):
                    cells = pd.concat(latest)[list(dict.fromkeys(names))]
                    at = cells.index.searchsorted(found.last_rows).clip(max=len(cells) - 1)
                    yield (
                        cells.iloc[at].reset_index(drop=True).join(event_rows(found)),
                        found.features,
                    )

    def _cutter(
        self, asked: Cutting, verbatim: Sequence[str], values: Sequence[str], target: str | None
    ) -> Cutter:
        carried = [name for name in verbatim if name not in self.leading]
        channels = [name for name in self.columns.channels if name not in (*carried, *values)]
        if len(channels) != (count := len(self.stage.sampling.channels)):
            raise ValueError(
                f"The model was fitted on {count} unnamed channels, and the table has "
                f"{quoted(channels)}. Give it just those channels, in their order."
            )
        columns = replace(self.columns, channels=channels, target=target)
        return cutter_of(self.table, columns, asked, values, carried, are_channels_known=True)

    def _checked(self, samples: list[Array], saturation: SaturationCheck) -> list[Array]:
        """Return the samples in the model's units."""
        sound = self.stage.spectrogram
        if not (sound and isinstance(self.table, SoundFolder)):
            saturation.add(samples)
        elif sound.scale != 1:  # it was fitted in Python, on values that are no counts
            return [counts * sound.scale for counts in samples]
        return samples


def event_rows(found: Found) -> pd.DataFrame:
    return pd.DataFrame({"first_row": found.first_rows, "last_row": found.last_rows})


def hint_at_windows(features: pd.DataFrame, labels: Array) -> None:
    """Warn if rows follow one another as a sensor's samples do, in long runs of one label."""
    numbers, labels = features[:LOOKED_AT].select_dtypes("number"), labels[:LOOKED_AT]
    if labels.ndim != 1 or len(labels) < FEWEST_SAMPLES:
        return
    runs = np.cumsum(np.append(True, labels[1:] != labels[:-1]))
    # A rare label's lone rows part long runs of the common one, so the shorter runs decide.
    if np.quantile(np.bincount(runs)[1:], 0.25, method="higher") < SHORTEST_RUN:
        return
    sensors = numbers[[name for name in numbers if not is_time_name(str(name))]]
    left = (sensors - sensors.groupby(runs).transform("mean")).fillna(0).to_numpy()
    left = left[:, left.any(axis=0)]
    # A vibration may reverse between samples, or be a quarter of a turn on.
    alike = [np.abs((left[lag:] * left[:-lag]).sum(axis=0)) for lag in (1, 2)]
    following = np.max(alike, axis=0) / np.square(left).sum(axis=0)
    if len(following) and np.median(following) > FOLLOWING:
        warn(
            "These rows look like a sensor's raw samples: each resembles the one before, in long "
            "runs of one label. One sample says little, and neighbours on both sides of a split "
            "flatter the scores. Add --window, such as --window 128 --hop 64, with --recording "
            "and --group if the table has such columns."
        )
