"""The windows that a model of events learns from, and their length."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.events.joining import Joined, joined
from leanmargin._fit.events.pieces import Piece, Take
from leanmargin._fit.sound import usual_hop
from leanmargin._model.bank import MAX_LENGTH
from leanmargin._model.events import BACKGROUND, MAX_EVENT_WINDOW

LONG_EVENT = 0.9  # the quantile of the events' lengths that a window is made for
ROOM, ROOM_SECONDS = 1.25, 0.3  # a window that shows the rest before an event gained 5 points
LONGEST_HOP_SECONDS, FEWEST_OPEN, MOST_OPEN = 0.3, 8, 16
OPEN_WINDOW_RAM = 160  # bytes, for the sums of the usual filters and moments
POOLED_LENGTH = 32  # filters pool a window to about so many outputs, in steps that divide the hop

WHOLE_ENOUGH, INCOMPLETE = 0.9, 0.6
"""A window that holds the first share of an event is an example of it. One that holds less than
the second is background, since half of one gesture is often like another."""
LATEST_SECONDS, STALE_SECONDS = 0.4, 0.9
"""The same for the time since its end. An old event is background, so that a repeat is new."""
LEAST_EXAMPLES, MOST_EXAMPLES = 1000, 8000  # of events; a few are each joined and cut many times
SOUND_EXAMPLES, MOST_PASSES = 5000, 12
OTHERS, PAUSES = 1.0, 0.8  # windows of background and around events, for each example


class Framing(NamedTuple):
    """A window's samples, those from one to the next, and those in a second."""

    length: int
    hop: int
    rate: float
    is_sound: bool


def framing_for(
    takes: Sequence[Take],
    rate: float,
    is_sound: bool,
    length: int | None,
    hop: int | None,
    ram: int,
) -> Framing:
    """Choose what was not given. Short hops answer soon, and take RAM for each open window."""
    sizes = [run.end - run.start for take in takes for run in take.runs]
    wanted = length or round(ROOM * np.quantile(sizes, LONG_EVENT) + ROOM_SECONDS * rate)
    if hop is None and is_sound:
        hop = usual_hop(wanted, rate)
    elif hop is None:
        n_open = np.clip(wanted / (LONGEST_HOP_SECONDS * rate), FEWEST_OPEN, MOST_OPEN)
        n_open = min(n_open, max(FEWEST_OPEN / 2, ram / OPEN_WINDOW_RAM - 2))
        period = 2 ** max(0, round(math.log2(wanted / POOLED_LENGTH)))
        hop = period * max(1, round(wanted / n_open / period))
    length = length or hop * max(2, round(wanted / hop))
    if length > (most := MAX_LENGTH if is_sound else MAX_EVENT_WINDOW):
        raise ValueError(
            f"A window for events holds at most {most:,} samples, and these need {length:,}. "
            "For lasting activities, train with a window and without events."
        )
    return Framing(length, hop, rate, is_sound)


def examples(
    pieces: Sequence[Piece], framing: Framing, rng: np.random.Generator
) -> tuple[list[Array], Array, Array]:
    """Return windows, their labels and the piece of each, in the order of the pieces."""
    n_events = sum(piece.event is not None for piece in pieces)
    least = SOUND_EXAMPLES if framing.is_sound else LEAST_EXAMPLES
    windows: list[Array] = []
    labels: list[str] = []
    owners: list[int] = []
    for _ in range(min(MOST_PASSES, math.ceil(least / n_events))):
        order = rng.permutation(len(pieces))
        order = order[: math.ceil(len(order) * MOST_EXAMPLES / n_events)]
        stream = joined([pieces[index] for index in order], framing.length, framing.rate, rng)
        ends = _ends_of_examples(stream, framing, rng)
        background = _ends_of_background(stream, framing, len(ends), rng)
        labels += [piece.label for piece in stream.pieces if piece.event]
        labels += [BACKGROUND] * len(background)
        owners += order[stream.have_events].tolist() + order[stream.piece_at(background)].tolist()
        windows += [stream.samples[:, end - framing.length : end] for end in (*ends, *background)]
    order = np.argsort(owners, kind="stable")
    return [windows[index] for index in order], np.array(labels)[order], np.array(owners)[order]


def _latest(framing: Framing) -> float:
    return min(max(LATEST_SECONDS * framing.rate, framing.hop), framing.length / 2)


def _ends_of_examples(stream: Joined, framing: Framing, rng: np.random.Generator) -> Array:
    starts, ends = stream.starts[stream.have_events], stream.ends[stream.have_events]
    earliest = starts + WHOLE_ENOUGH * (ends - starts)
    return np.asarray(rng.uniform(earliest, ends + _latest(framing)), int)


def _ends_of_background(
    stream: Joined, framing: Framing, n_examples: int, rng: np.random.Generator
) -> Array:
    starts, ends = stream.starts[stream.have_events], stream.ends[stream.have_events]
    sizes, latest = ends - starts, _latest(framing)
    unclear_from = starts + INCOMPLETE * sizes
    stale = ends + latest * STALE_SECONDS / LATEST_SECONDS
    unclear_to = np.minimum(stale, ends + framing.length - INCOMPLETE * sizes).clip(ends + latest)
    every = np.arange(framing.length, stream.samples.shape[1], max(1, framing.hop // 2))
    n_begun, n_ended = (np.sort(one).searchsorted(every) for one in (unclear_from, unclear_to))
    every = every[n_begun == n_ended]

    own = stream.piece_at(every)
    is_inside = (every > stream.firsts[own] + framing.length / 2) & (
        every < stream.lasts[own] + latest
    )
    is_other = is_inside & ~stream.have_events[own]
    others = rng.permutation(every[is_other])[: int(OTHERS * n_examples)]
    pauses = rng.permutation(every[~is_other])[: math.ceil(PAUSES * n_examples)]
    return np.concatenate([others, pauses])
