"""A model of events over one unbroken stream, a block of samples at a time, as on a chip."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leanmargin._data.arrays import Array
from leanmargin._model.adapter import UNKNOWN
from leanmargin._model.events import EventState, leads_of
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import winners
from leanmargin._model.window import Window

BLOCK_SAMPLES = 2**17
CLIP_WINDOWS = 2  # a stream of fewer windows' length is a clip, and gets rest on both sides


class SampleBlock(NamedTuple):
    """The next channels x samples of a take.

    Attributes:
        rows: What each sample is numbered in its file.
        stretch: It changes after a gap or a missing sample, where a chip starts afresh.
    """

    samples: Array
    rows: Array
    stretch: int


class Found(NamedTuple):
    """Some events, each with the window that was answered.

    Attributes:
        times: The position of its last sample among those of the take, from 0.
    """

    classes: Array
    times: Array
    first_rows: Array
    last_rows: Array
    features: Array


class Heard(NamedTuple):
    """Some windows of a stream, in order.

    Attributes:
        ends: The position of each one's last sample in the stream, from 0.
        features: A row for each.
        classes: The index of the class that wins, or `UNKNOWN`.
    """

    ends: Array
    features: Array
    classes: Array
    leads: Array

    def only(self, kept: Array | list[int]) -> "Heard":
        return Heard(*(values[kept] for values in self))


class Listener:
    """It keeps less than a window of samples, however long the stream is."""

    def __init__(self, predictor: Predictor) -> None:
        window, last = predictor.window, predictor.stages[-1]
        assert predictor.events is not None
        assert window is not None
        assert window.length is not None
        assert isinstance(last, QuantisedPrototypes)
        self._events, self._unit = predictor.events, last.unit
        self._model = predictor.without_window()
        self._sound, self._length = window.spectrogram, window.length
        self._window, self._state = replace(window, spectrogram=None), EventState()
        self._samples = np.zeros((1, 0), np.int16)  # of sound, that no frame has used up
        self._n_frames = 0  # so far, at rest too; without sound, a frame is a sample
        self._frames = np.zeros((len(window.channels), 0))  # that a later window may hold
        self._until_end = window.length  # how many more frames the next window needs

    def windows(self, samples: Array) -> Heard:
        """Take the next channels x samples, and return the windows that they end."""
        frames = self._framed(samples)
        sums = level_sums(self._window, frames)
        awake = np.flatnonzero(self._events.are_awake(sums, self._length, self._state))
        lasts = np.arange(self._until_end - 1, len(awake), self._window.hop)
        n_held, ends = self._frames.shape[1], self._n_frames + awake[lasts]
        kept = np.hstack([self._frames, frames[:, awake]])
        self._n_frames += frames.shape[1]
        self._until_end += len(lasts) * self._window.hop - len(awake)
        self._frames = kept[:, -self._length :]
        if not len(lasts):
            return Heard(ends, np.zeros((0, len(self._window.features))), ends, ends)
        every = sliding_window_view(kept, self._length, axis=1).transpose(1, 0, 2)
        features = self._window.apply(
            every[n_held + lasts[0] + 1 - self._length :: self._window.hop]
        )
        scores, detector = self._model.own_scores(features), self._model.detector
        classes = winners(scores)
        if detector:
            classes = np.where(detector.scores(features)[:, 0] > 0, UNKNOWN, classes)
        if self._sound:
            ends = self._sound.skip + self._sound.size - 1 + ends * self._sound.step
        return Heard(ends, features, classes, leads_of(scores, self._events.background, self._unit))

    def events(self, samples: Array) -> Heard:
        """Return only the windows that are answered. Any examples then have their say."""
        heard = self.windows(samples)
        heard = heard.only(self._events.answered(heard.classes, heard.leads, self._state))
        if not self._model.is_taught or not len(heard.ends):
            return heard
        classes = winners(self._model.scores(heard.features))
        return heard._replace(classes=classes).only(classes != self._events.background)

    def _framed(self, samples: Array) -> Array:
        if (sound := self._sound) is None:
            return samples
        samples = np.hstack([self._samples, samples])
        if samples.shape[1] < sound.n_samples(1):
            self._samples = samples
            return self._frames[:, :0]
        bands: Array = sound.apply([samples])[0]
        self._samples = samples[:, bands.shape[1] * sound.step :]
        return bands


def level_sums(window: Window, frames: Array) -> Array:
    """Return what the trigger watches: the sum of the levels of the channels that are read."""
    levels = (window.channels[c].levels(frames[c].astype(np.float64)) for c in window.read_channels)
    return np.asarray(sum(levels), np.int64)


def blocks_of(samples: Array) -> Iterator[SampleBlock]:
    """Cut a take that is held in memory, and leave out its missing samples."""
    n_missing = 0
    for start in range(0, samples.shape[1], BLOCK_SAMPLES):
        part = samples[:, start : start + BLOCK_SAMPLES]
        is_missing = np.isnan(part).any(axis=0)
        rows, stretches = np.flatnonzero(~is_missing), n_missing + is_missing.cumsum()
        for own in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
            if len(own):
                yield SampleBlock(
                    part[:, own[0] : own[-1] + 1], start + own, int(stretches[own[0]])
                )
        n_missing = int(stretches[-1])


def events_in_take(predictor: Predictor, blocks: Iterable[SampleBlock]) -> Iterator[Found]:
    """Yield what `events_in_stream` does, but give a short clip rest on both sides."""
    length, blocks, first = _length_of(predictor), iter(blocks), []
    for block in blocks:
        first.append(block)
        is_broken = block.stretch != first[0].stretch
        if is_broken or sum(len(one.rows) for one in first) >= CLIP_WINDOWS * length:
            yield from events_in_stream(predictor, chain(first, blocks))
            return
    if first:
        samples = np.pad(np.hstack([one.samples for one in first]), [(0,), (length,)], "edge")
        rows = np.pad(np.concatenate([one.rows for one in first]), length, "edge")
        for found in events_in_stream(predictor, [SampleBlock(samples, rows, 0)]):
            yield found._replace(times=found.times - length)


def events_in_stream(predictor: Predictor, blocks: Iterable[SampleBlock]) -> Iterator[Found]:
    """Yield each block's events, as soon as it has come."""
    length, n_done = _length_of(predictor), 0
    for _, unbroken in groupby(blocks, lambda block: block.stretch):
        listener, start, rows = Listener(predictor), n_done, np.zeros(0, np.int64)
        for block in unbroken:
            heard, rows = listener.events(block.samples), np.r_[rows[-length:], block.rows]
            n_done += len(block.rows)
            lasts = start + heard.ends - n_done + len(rows)
            firsts = rows[lasts + 1 - length]
            yield Found(heard.classes, start + heard.ends, firsts, rows[lasts], heard.features)


def _length_of(predictor: Predictor) -> int:
    assert predictor.window is not None
    assert predictor.window.sampling.length is not None
    return predictor.window.sampling.length
