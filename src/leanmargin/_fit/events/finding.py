"""Finding the events in labelled takes, as bursts of movement or of sound."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from leanmargin._data.arrays import Array

MOVEMENT_SECONDS, SOUND_SECONDS = 0.24, 0.04  # over which a deviation is taken
STEPS = 4  # of the activity, in that time
FLOOR, PEAK = 0.1, 0.99  # quantiles of the activity
CONTRAST = 2.5  # of peak to floor; steady noise stays well under it
EDGE, CORE = 0.15, 0.25  # of the way from floor to peak: where a burst ends, and what it must reach
INNER_GAP = 0.35  # of the usual burst's length: a shorter lull is part of the event
LONGEST = 1.5  # times the usual burst's length: a longer one may be two events
VALLEY = 0.4  # of the lower of the peaks on its sides, at which it is then parted
SHORTEST = 0.4  # of the usual length
LEAST_ENERGY = 0.35  # of the usual burst's; less is a twitch, or the hand going back
LONGEST_CLIP = 2.5  # times the usual take, in a class whose takes each hold one event
CLIP_SECONDS = 3.0  # too short for several events and their pauses
CLIP_BURSTS = 4  # the most that one event is taken to have, without pauses to compare
TAIL = 0.02  # of a movement's squared activity
FAINT = 0.25  # of the usual peak of its class


class Burst(NamedTuple):
    """Some samples of a take, to before the `end`."""

    start: int
    end: int


@dataclass(frozen=True)
class Activity:
    """How much a signal moves: the deviations of its channels around each moment, as one number.

    Attributes:
        step: The samples for each value.
        weights: Of the channels. Those that hardly tell movement from rest have none.
        power: Below one for sound, whose faint parts belong to a word as its loud ones do.
    """

    rate: float
    step: int
    weights: Array
    power: float

    @classmethod
    def of(cls, takes: Sequence[Array], rate: float, is_sound: bool) -> "Activity":
        step = max(1, round((SOUND_SECONDS if is_sound else MOVEMENT_SECONDS) * rate / STEPS))
        some = takes[:: len(takes) // 200 + 1]
        deviations = np.hstack([_deviations(take, step) for take in some])
        floors, peaks = np.quantile(deviations, [FLOOR, PEAK], axis=1)
        is_telling = peaks > CONTRAST * floors
        if not is_telling.any():
            is_telling = peaks > 0
        weights = is_telling / np.where(peaks > 0, peaks, 1)
        return cls(rate, step, weights, 0.5 if is_sound else 1.0)

    def along(self, samples: Array) -> Array:
        deviations = self.weights[:, None] * _deviations(samples, self.step)
        return np.asarray(np.linalg.norm(deviations, axis=0) ** self.power)

    def has_bursts(self, samples: Array) -> bool:
        return bool(_bursts(self.along(samples), self.power))


def _deviations(samples: Array, step: int) -> Array:
    starts = np.arange(0, samples.shape[1], step)
    sizes = np.diff(starts, append=samples.shape[1])
    centred = samples - samples.mean(axis=1, keepdims=True)
    means, squares = (
        uniform_filter1d(np.add.reduceat(values, starts, axis=1) / sizes, STEPS + 1, mode="nearest")
        for values in (centred, np.square(centred))
    )
    return np.asarray(np.sqrt((squares - np.square(means)).clip(0)))


def find_events(takes: Sequence[Array], activity: Activity) -> tuple[list[list[Burst]], Array]:
    """Return the events in each of one class's takes, and which takes are clips of just one.

    The events are expected to be alike, so that the usual burst shows what is one event.
    """
    curves = [activity.along(take) for take in takes]
    bursts = [_bursts(curve, activity.power) for curve in curves]
    lull = _regular_lull(bursts)
    bursts = [_joined(own, lull, np.inf) for own in bursts]
    usual = _usual_length(curves, bursts)
    for index, curve in enumerate(curves):
        parted = [part for burst in bursts[index] for part in _parted(curve, burst, usual)]
        whole = _joined(parted, INNER_GAP * usual, LONGEST * usual)
        bursts[index] = _strong(curve, whole, usual, LEAST_ENERGY * activity.power)

    sizes = np.array([take.shape[1] for take in takes])
    counts = np.median([[len(own), len(_joined(own, usual / 2, np.inf))] for own in bursts], axis=0)
    is_short = np.median(sizes) <= CLIP_SECONDS * activity.rate
    is_single = counts[0] <= CLIP_BURSTS and 0 < counts[1] <= 1
    are_clips = (is_short or is_single) & (sizes <= LONGEST_CLIP * np.median(sizes))
    faint = FAINT * np.median([curve.max() for curve in curves])
    found, step = [], activity.step
    for curve, own, size, is_clip in zip(curves, bursts, sizes.tolist(), are_clips, strict=True):
        if is_clip and own:
            own = _joined(own, np.inf if counts[0] > 1 else usual / 2, np.inf)
            own = [own[int(_energies(curve, own).argmax())]]
        elif is_clip and curve.max() > faint:  # it was cut too close to show a pause
            own = [Burst(0, len(curve))]
        own = [_trimmed(curve, burst) for burst in own] if activity.power == 1 else own
        found.append([Burst(start * step, min(end * step, size)) for start, end in own])
    return found, are_clips


def _bursts(curve: Array, power: float) -> list[Burst]:
    floor, peak = np.quantile(curve, FLOOR), _peak(curve)
    if peak <= CONTRAST**power * floor or peak < 1e-4:
        return []
    edges = np.flatnonzero(np.diff(curve > floor + EDGE * (peak - floor), prepend=0, append=0))
    core = floor + CORE * (peak - floor)
    return [Burst(a, b) for a, b in edges.reshape(-1, 2).tolist() if curve[a:b].max() > core]


def _peak(curve: Array) -> float:
    """A knock must not set the scale, and rare events in a long take must."""
    return float(max(np.quantile(curve, PEAK), 0.3 * curve.max()))


def _trimmed(curve: Array, burst: Burst) -> Burst:
    """Leave out the faint ends of a movement, which differ most from one time to the next."""
    sums = np.square(curve[burst.start : burst.end]).cumsum()
    start, end = sums.searchsorted(sums[-1] * np.array([TAIL, 1 - TAIL]))
    return Burst(burst.start + int(start), burst.start + int(end) + 1)


def _energies(curve: Array, bursts: list[Burst]) -> Array:
    floor = np.quantile(curve, FLOOR)
    return np.array([(curve[start:end] - floor).sum() for start, end in bursts])


def _usual_length(curves: list[Array], bursts: list[list[Burst]]) -> float:
    lengths = [end - start for own in bursts for start, end in own]
    if not lengths:
        return 0
    energies = np.concatenate(list(map(_energies, curves, bursts))).clip(1e-12)
    return float(np.quantile(lengths, 0.5, weights=energies, method="inverted_cdf"))


def _regular_lull(bursts: list[list[Burst]]) -> float:
    """Return a length between the lulls within events and the pauses, if events come in parts.

    Then many gaps are short, the others are far longer, and hardly any lies between.
    """
    gaps = np.array([after.start - one.end for own in bursts for one, after in pairwise(own)])
    if len(gaps) < 3:
        return 0
    lull = np.quantile(gaps, 0.85, method="higher") / 3
    are_between = (gaps >= lull) & (gaps < 1.5 * lull)
    return float(lull) if np.mean(gaps < lull) >= 0.45 and are_between.mean() < 0.05 else 0


def _parted(curve: Array, burst: Burst, usual: float) -> Iterator[Burst]:
    """Part a burst that is too long for one event at its deepest valleys."""
    waiting, margin = [burst], round(usual / 2)
    while waiting:
        start, end = waiting.pop()
        if end - start > max(LONGEST * usual, 2 * margin + 1) and margin:
            cut = start + margin + int(curve[start + margin : end - margin].argmin())
            if curve[cut] < VALLEY * min(curve[start:cut].max(), curve[cut:end].max()):
                waiting += [Burst(cut, end), Burst(start, cut)]
                continue
        yield Burst(start, end)


def _joined(bursts: list[Burst], gap: float, longest: float) -> list[Burst]:
    joined = bursts[:1]
    for burst in bursts[1:]:
        if burst.start - joined[-1].end < gap and burst.end - joined[-1].start <= longest:
            joined[-1] = Burst(joined[-1].start, burst.end)
        else:
            joined.append(burst)
    return joined


def _strong(curve: Array, bursts: list[Burst], usual: float, least_share: float) -> list[Burst]:
    if not bursts:
        return []
    energies = _energies(curve, bursts).clip(1e-12)
    least = least_share * np.quantile(energies, 0.5, weights=energies, method="inverted_cdf")
    pairs = zip(bursts, energies, strict=True)
    return [one for one, own in pairs if own > least and one.end - one.start > SHORTEST * usual]
