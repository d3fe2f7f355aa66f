"""Training windows as another wearer, speaker or sensor might have given them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from leanmargin._data.arrays import Array
from leanmargin._learner.network import Layer, Parameters
from leanmargin._model.bank import TOP_LEVEL
from leanmargin._model.predictor import Stage
from leanmargin._model.window import Window

ANY_TURN = np.inf
SCALING_WINDOWS = 500
DEEPEST_NOISE = 3  # times its least depth, so that many windows keep their own background
NOISE_TILT, NOISE_RANGE = 12, 10  # in levels: from the middle band to the last, and between frames


@dataclass(frozen=True)
class Variation:
    """The standard deviation of each random change.

    Attributes:
        pace, gain: In logarithms. Each channel's own gain varies by half as much again.
        shift: In time, as a share of the window.
        offset: Of each channel's zero, in its deviations.
        turn: Of each three-axis sensor, in radians about each axis, or `ANY_TURN`.
        pitch: Of bands: how far they slide and stretch, as a share of half their range.
        colour: Of bands: their loudness, in their deviation. Its tilt and bow vary by less.
        noise: Of bands: the least depth of a room's noise below the window's peak, in levels.
    """

    pace: float = 0.0
    shift: float = 0.0
    gain: float = 0.0
    offset: float = 0.0
    turn: float = 0.0
    pitch: float = 0.0
    colour: float = 0.0
    noise: float = 0.0

    def __str__(self) -> str:
        return ", ".join(name for name, size in vars(self).items() if size) or "nothing"


def random_turns(
    rng: np.random.Generator, n_rows: int, n_channels: int, axes: Array, angle: float
) -> Array:
    """Return a matrix for each row that turns all its sensors, S x 3 channels, alike."""
    if angle == ANY_TURN:
        turns = Rotation.from_quat(rng.normal(size=(n_rows, 4)))
    else:
        turns = Rotation.from_rotvec(rng.normal(0, angle, (n_rows, 3)))
    matrices = np.tile(np.eye(n_channels), (n_rows, 1, 1))
    matrices[:, axes[:, :, None], axes[:, None]] = turns.as_matrix()[:, None]
    return matrices


@dataclass(frozen=True)
class Augmentation(Layer):
    """From rows of samples x channels levels to rows of channels x samples, varied in training.

    A window is resampled in time, and each sample then goes through one affine map.

    Attributes:
        axes: S x 3: the channels of each three-axis sensor.
        zeros, steps: A value is zero + step * level.
        deviations: Of each channel's values.
    """

    variation: Variation
    axes: Array
    zeros: Array
    steps: Array
    deviations: Array

    @classmethod
    def of(cls, variation: Variation, window: Window, axes: Array, levels: Array) -> Self:
        steps = np.array([channel.step for channel in window.channels])
        zeros = np.array([channel.zero for channel in window.channels]) + steps / 2
        some = levels[:SCALING_WINDOWS].reshape(-1, len(steps))
        return cls(variation, axes, zeros, steps, steps * some.std(axis=0))

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array:
        """The changes depend on the windows' means, so they are drawn from a seed in `forward`."""
        return np.array(rng.integers(2**63))

    def forward(self, parameters: Parameters, x: Array, noise: Array | None) -> tuple[Array, None]:
        x = x.reshape(len(x), -1, len(self.steps)).astype(np.float32)
        if noise is None:
            return x.mT.reshape(len(x), -1), None
        rng = np.random.default_rng(noise.item())
        if self.variation.pace or self.variation.shift:
            x = self._resampled(x, rng)
        means = np.full(x.shape[1], 1 / x.shape[1], np.float32) @ x
        matrices, offsets = self._affine_maps(self.zeros + self.steps * means, rng)
        offsets = (matrices @ self.zeros + offsets - self.zeros) / self.steps
        matrices *= self.steps / self.steps[:, None]
        x = matrices.astype(np.float32) @ x.mT
        x += offsets.astype(np.float32)[:, :, None]
        if self.variation.noise:
            np.maximum(x, self._room_noise(x, rng), out=x)
        x.clip(np.float32(-TOP_LEVEL), np.float32(TOP_LEVEL), out=x)
        return np.rint(x, out=x).reshape(len(x), -1), None

    def backward(
        self, parameters: Parameters, cache: None, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, None]:
        return {}, None

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        return following

    def _resampled(self, x: Array, rng: np.random.Generator) -> Array:
        """Times past either end are reflected. At an unchanged pace, no sample is interpolated."""
        n_rows, length, n_channels = x.shape
        last, variation = length - 1, self.variation
        paces = np.exp(rng.normal(0, variation.pace, (n_rows, 1)))
        shifts = np.rint(rng.normal(0, variation.shift * length, (n_rows, 1)))
        times = (np.arange(length) - last / 2) * paces + last / 2 + shifts
        times = np.abs(last - np.abs(last - np.abs(times))).clip(0, last)
        before = np.minimum(times.astype(np.intp), last - 1)
        samples, places = x.reshape(-1, n_channels), before + length * np.arange(n_rows)[:, None]
        x, rises = samples.take(places, axis=0), samples.take(places + 1, axis=0)
        rises -= x
        rises *= (times - before).astype(np.float32).repeat(n_channels).reshape(x.shape)
        return np.asarray(np.add(x, rises, out=x))

    def _room_noise(self, x: Array, rng: np.random.Generator) -> Array:
        """Return its levels, shaped like x. In logarithms, a sum is about the larger term."""
        n_bands, length = x.shape[1:]
        peaks = (self.zeros + self.steps * x.max(axis=2)).max(axis=1, keepdims=True)
        depths = self.variation.noise * rng.uniform(1, DEEPEST_NOISE, peaks.shape)
        tilts = rng.normal(0, NOISE_TILT, peaks.shape) * np.linspace(-1, 1, n_bands)
        floors = (peaks - depths + tilts - self.zeros) / self.steps
        flutter = NOISE_RANGE * (rng.random((n_bands, length)) - 0.5) / self.steps[:, None]
        return np.asarray(floors.astype(np.float32)[:, :, None] + flutter.astype(np.float32))

    def _affine_maps(self, means: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return each row's matrix and offsets, in the channels' own units."""
        variation, (n_rows, n_channels) = self.variation, means.shape
        gains = rng.normal(size=(n_rows, 1)) + rng.normal(size=means.shape) / 2
        gains = np.exp(variation.gain * gains)
        offsets = (1 - gains) * means + rng.normal(
            0, variation.offset, means.shape
        ) * self.deviations
        places = np.linspace(-1, 1, n_channels)
        if variation.colour:
            curves = np.array([np.ones(n_channels), places / 2, (2 * places**2 - 1) / 3])
            offsets += (
                rng.normal(0, variation.colour * self.deviations.mean(), (n_rows, 3)) @ curves
            )
        if variation.pitch:
            stretches, slides = rng.normal(0, variation.pitch, (2, n_rows, 1))
            sources = (np.exp(stretches) * places + slides).clip(-1, 1)
            mixes = (1 - np.abs(sources[:, :, None] - places) * (n_channels - 1) / 2).clip(0)
        elif variation.turn and len(self.axes):
            mixes = random_turns(rng, n_rows, n_channels, self.axes, variation.turn)
        else:
            mixes = np.eye(n_channels)
        return mixes * gains[:, None], (mixes @ offsets[:, :, None])[:, :, 0]
