"""Pieces joined into a stream as a device might meet it: with pauses, and in quick succession."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.events.pieces import Piece

QUICK_SHARE = 0.2  # of the events follow another at once
QUICK_SECONDS = 0.1, 0.3  # the pause that each of the two then keeps
PAUSE_WINDOWS = 0.1, 1.2
SILENT_SHARE = 0.15  # of the pauses have no noise at all
NOISE_SAMPLES = 16  # at least, in a piece's stillest stretch


@dataclass(frozen=True)
class Joined:
    """A stream, and where its pieces lie. Background has an event of no samples, at its end.

    Attributes:
        firsts, lasts: Each piece's own first sample, and the one after its last.
        starts, ends: The same of its event.
    """

    samples: Array
    pieces: Sequence[Piece]
    firsts: Array
    lasts: Array
    starts: Array
    ends: Array

    @property
    def have_events(self) -> Array:
        return np.asarray(self.ends > self.starts)

    def piece_at(self, times: Array) -> Array:
        """A pause belongs to the piece before it."""
        return np.asarray((self.firsts.searchsorted(times) - 1).clip(0))


def joined(pieces: Sequence[Piece], length: int, rate: float, rng: np.random.Generator) -> Joined:
    """Join them in order, after a window's `length` of rest and before another."""
    have_events = np.array([piece.event is not None for piece in pieces])
    is_quick = have_events[:-1] & have_events[1:] & (rng.random(len(pieces) - 1) < QUICK_SHARE)
    is_quick = np.r_[False, is_quick, False]  # of the join before each piece, and after the last
    parts, places, position = [], [], 0
    before = pieces[0].samples[:, ::-1]
    for index, piece in enumerate(pieces):
        samples, (start, end) = piece.samples, piece.event or (piece.samples.shape[1],) * 2
        margins = (rng.uniform(*QUICK_SECONDS, 2) * rate).astype(int)
        first = max(0, start - margins[0]) if is_quick[index] else 0
        samples = samples[:, first : end + margins[1] if is_quick[index + 1] else None]
        if is_quick[index]:
            n_added = max(2, margins.sum() - start)
        else:
            n_added = int(length * rng.uniform(*PAUSE_WINDOWS)) if index else length
        parts += [_pause(before, samples, n_added, rng), samples]
        position += n_added
        places.append(position + np.array([0, samples.shape[1], start - first, end - first]))
        position, before = position + samples.shape[1], samples
    parts.append(_pause(before, before[:, ::-1], length, rng))
    return Joined(np.hstack(parts), pieces, *np.transpose(places))


def _pause(before: Array, after: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """Return rest, in which the sensor moves slowly or suddenly from one pose to the next."""
    (left, noise), (right, _) = _edge(before[:, ::-1]), _edge(after)
    moving = max(1, n_samples * min(1, rng.uniform(0, 1.5)))
    shares = ((np.arange(n_samples) - rng.uniform(0, max(0, n_samples - moving))) / moving).clip(
        0, 1
    )
    loudness = 0 if rng.random() < SILENT_SHARE else np.exp(rng.uniform(-1.5, 0.7))
    pause = left + (right - left) * shares
    pause += loudness * noise * rng.standard_normal(pause.shape, np.float32)
    if before.dtype.kind == "f":
        return np.asarray(pause, before.dtype)
    limits = np.iinfo(before.dtype)
    return np.asarray(pause.round().clip(limits.min, limits.max), before.dtype)


def _edge(samples: Array) -> tuple[Array, Array]:
    """Return each channel's value at the start, and its noise where the samples are stillest."""
    size = min(samples.shape[1], max(NOISE_SAMPLES, samples.shape[1] // 25))
    blocks = samples[:, : samples.shape[1] // size * size].reshape(len(samples), -1, size)
    noise = np.diff(blocks.astype(np.float32), prepend=blocks[:, :, :1]).std(axis=2).min(axis=1)
    value = samples[:, : max(1, samples.shape[1] // 50)].mean(axis=1)
    return value[:, None], noise[:, None] / np.sqrt(2)
