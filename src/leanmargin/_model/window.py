"""The stage that turns a window of a sensor's samples into features."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.numbers import written
from leanmargin._model.bank import (
    BANDS,
    MAX_LENGTH,
    PARTS,
    TOP_LEVEL,
    FeatureBank,
    Kind,
    Values,
    WindowFeature,
    log_level,
)
from leanmargin._model.filters import FilterLayer, main_channels, output_names, part_sums
from leanmargin._model.spectrogram import Spectrogram

BLOCK_VALUES = 2**17  # a block of levels then stays in the cache


@dataclass(frozen=True)
class Channel:
    """One of a sample's values, and its grid of levels from -TOP_LEVEL to TOP_LEVEL.

    A value is count * `scale`, and its level is count / 2**`shift` - `origin`, rounded down.
    """

    name: str
    scale: float = 1.0
    origin: int = 0
    shift: int = 0

    @property
    def step(self) -> float:
        return self.scale * 2.0**self.shift

    @property
    def zero(self) -> float:
        """Return where level 0 starts: between two counts, so that rounding cannot move one."""
        return self.origin * self.step - min(self.scale, self.step) / 2

    @property
    def bounds(self) -> tuple[float, float]:
        """Return the values beyond which the levels saturate."""
        return self.zero - TOP_LEVEL * self.step, self.zero + (TOP_LEVEL + 1) * self.step

    def levels(self, values: Values) -> Values:
        levels = np.floor((values - self.zero) / self.step)
        return np.minimum(np.maximum(levels, -TOP_LEVEL), TOP_LEVEL)


class Sampling(NamedTuple):
    """The samples that a `Window` takes. The fields mean what its own do."""

    channels: tuple[Channel, ...]
    length: int | None
    hop: int
    rate: float | None


@dataclass(frozen=True)
class Window:
    """From windows x channels x samples to features, which are whole numbers that fit 16 bits.

    Attributes:
        length: In samples; None if each recording is one window, of any length.
        hop: Samples from one window's start to the next.
        rate: Samples a second, if known.
        smooth: How many of the latest windows vote on each answer.
        spectrogram: For sound, what comes first. Its bands are then the channels that the other
            fields speak of, and its frames their samples.
        filters: Learned layers. Their features follow the statistics.
    """

    channels: tuple[Channel, ...]
    features: tuple[WindowFeature, ...]
    length: int | None
    hop: int = 1
    rate: float | None = None
    smooth: int = 1
    spectrogram: Spectrogram | None = None
    filters: tuple[FilterLayer, ...] = ()

    @property
    def sampling(self) -> Sampling:
        sound = self.spectrogram
        if sound is None:
            return Sampling(self.channels, self.length, self.hop, self.rate)
        microphone = Channel(sound.name, sound.scale, shift=4)  # that grid spans 16 bits
        length = self.length and sound.n_samples(self.length)
        return Sampling((microphone,), length, self.hop * sound.step, sound.rate)

    @property
    def statistics(self) -> tuple[WindowFeature, ...]:
        return tuple(feature for feature in self.features if feature.kind is not Kind.FILTER)

    @property
    def read_channels(self) -> list[int]:
        """The positions of the channels that some feature reads."""
        if self.filters:
            return list(range(len(self.channels)))
        others = {f.detail for f in self.features if f.kind is Kind.CORRELATION}
        return sorted({f.channel for f in self.features} | others)

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.channels[f.channel].name} {self._describe(f)}" for f in self.statistics]
        return names + output_names(self.filters)

    def with_filters(self, layers: tuple[FilterLayer, ...]) -> "Window":
        channels = enumerate(main_channels(layers, len(self.channels)))
        outputs = (WindowFeature(Kind.FILTER, channel, place) for place, channel in channels)
        return replace(self, features=(*self.statistics, *outputs), filters=layers)

    def _describe(self, feature: WindowFeature) -> str:
        if feature.kind is Kind.CORRELATION:
            return f"correlation {self.channels[feature.detail].name}"
        if feature.kind is Kind.PART:
            return f"part {feature.detail + 1}/{PARTS}"
        if feature.kind is Kind.BAND:
            return band_name(feature.detail, self.rate)
        if feature.kind is Kind.MEAN and feature.detail:
            return "mean beyond drift"
        return feature.kind.value

    def apply(self, X: Matrix) -> Array:
        """Take a three-dimensional array, or a sequence of channels x samples arrays."""
        lengths = np.array([self._checked_length(np.shape(window)) for window in X])
        if self.spectrogram and len(X):
            X = self.spectrogram.apply(X)
            lengths = np.array([bands.shape[1] for bands in X])
        features = np.empty((len(X), len(self.features)))
        for length in np.unique(lengths):
            alike, step = np.flatnonzero(lengths == length), BLOCK_VALUES // length + 1
            for rows in np.split(alike, np.arange(step, len(alike), step)):
                block = np.array([X[row] for row in rows], dtype=np.float64)
                if np.isnan(block).any():
                    raise ValueError("A window has missing samples. `windows` leaves those out.")
                bank = self._bank(block)
                values = self.values(bank)
                if self.filters:
                    values.append(log_level(part_sums(self.filters, np.stack(bank.levels, 1))))
                features[rows] = np.column_stack(values)
        return features

    def values(self, bank: FeatureBank) -> list[Values]:
        return [bank.value(feature) for feature in self.statistics]

    def _bank(self, block: Array) -> FeatureBank:
        levels = [channel.levels(block[:, i]) for i, channel in enumerate(self.channels)]
        return FeatureBank(levels, np.arange(block.shape[2], dtype=np.float64), self.length is None)

    def _checked_length(self, shape: tuple[int, ...]) -> int:
        channels, length, *_ = self.sampling
        shortest, longest = length or 1, length or MAX_LENGTH
        if shape[:-1] != (len(channels),) or not shortest <= shape[-1] <= longest:
            raise ValueError(
                f"The model takes windows of {len(channels)} channels x "
                f"{length or f'up to {MAX_LENGTH:,}'} samples, not of shape {shape}. "
                f"Cut them with leanmargin.streams.windows."
            )
        return shape[-1]


def band_name(place: int, rate: float | None) -> str:
    """Name one of `BANDS` by its frequency or, without a rate, by its cycles in so many samples."""
    cycles, samples = BANDS[place]
    if rate is None:
        return f"band {cycles}/{samples}"
    return f"band {written(rate * cycles / samples, 3).replace(',', '')} Hz"


def vote(answers: Array, stretches: Array, voters: int) -> Array:
    """Return the commonest of each window's latest answers; in a tie, the one given last.

    Only windows of one unbroken stretch of samples vote together.
    """
    earlier = np.arange(len(answers))[:, None] - np.arange(voters)
    may_vote = (earlier >= 0) & (stretches[earlier.clip(0)] == stretches[:, None])
    ballots = pd.factorize(answers)[0][earlier.clip(0)]
    support = [((ballots == ballot[:, None]) & may_vote).sum(axis=1) for ballot in ballots.T]
    winners = (np.transpose(support) * may_vote).argmax(axis=1)
    return np.asarray(answers[np.arange(len(answers)) - winners])
