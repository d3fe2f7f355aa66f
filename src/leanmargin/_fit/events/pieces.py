"""Takes as pieces, each an event with the pauses around it or a stretch of background."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import category_key, quoted, tidy
from leanmargin._fit.events.finding import Activity, Burst, find_events
from leanmargin._fit.sound import LOWEST_RATE
from leanmargin._model.events import BACKGROUND

ASSUMED_RATE = 50.0  # only sets the scale of lulls, hops and delays, where no rate is known
MOST_NAMED = 10
MOST_VALUES = 2**29  # in all takes: 18 hours of sound, or 10 days of six channels at 100 Hz


class Run(NamedTuple):
    """Some samples of a take that have one label, to before the `end`."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class Take:
    """A recording, as channels x samples, and its labelled runs in order.

    Attributes:
        is_marked: Whether each run is known to be one event.
    """

    name: str
    samples: Array
    runs: Sequence[Run]
    is_marked: bool = False


@dataclass(frozen=True)
class Piece:
    """Part of a take. Background has no `event`."""

    samples: Array
    event: Burst | None
    label: str
    take: int


def take_of(name: str, samples: Array, labels: Any) -> Take:
    """`labels` is one label, one for each sample, or the start, end and label of each event."""
    n_samples, cells = samples.shape[1], np.asarray(labels, object)
    is_marked = cells.ndim == 2 or cells.shape == (0,)
    if is_marked:
        marks = [Run(int(a), int(b), tidy(cell)) for a, b, cell in cells.reshape(-1, 3)]
        if any(not 0 <= start < end <= n_samples for start, end, _ in marks):
            raise ValueError(
                f"A mark of {name} is empty, or lies outside its {n_samples:,} samples. Give each "
                f"event's first sample from 0, the one after its last, and its label."
            )
    elif cells.ndim == 0:
        marks = [Run(0, n_samples, tidy(cells.item()))]
    elif cells.shape == (n_samples,):
        codes = pd.factorize(cells, use_na_sentinel=False)[0]
        edges = [*np.flatnonzero(np.diff(codes, prepend=-1)).tolist(), n_samples]
        marks = [Run(start, end, tidy(cells[start])) for start, end in pairwise(edges)]
    else:
        raise ValueError(
            f"{name} has {n_samples:,} samples and {len(cells):,} labels. Give it one label, or "
            f"one for each sample."
        )
    runs = sorted(run for run in marks if is_event(run.label))
    if samples.dtype.kind == "f" and (is_missing := ~np.isfinite(samples).all(axis=0)).any():
        places, samples = np.r_[0, (~is_missing).cumsum()].tolist(), samples[:, ~is_missing]
        runs = [Run(places[a], places[b], label) for a, b, label in runs if places[a] < places[b]]
    if samples.shape[1] < 2:
        raise ValueError(f"{name} has fewer than two whole samples. Leave it out.")
    return Take(name, samples, runs, is_marked)


def is_event(label: str) -> bool:
    return category_key(label) not in ("", BACKGROUND)


def is_sound(takes: Sequence[Take], rate: float) -> bool:
    return len(takes[0].samples) == 1 and rate >= LOWEST_RATE


def activity_of(takes: Sequence[Take], rate: float) -> Activity:
    labelled = [take for take in takes if take.runs] or takes
    return Activity.of([take.samples for take in labelled], rate, is_sound(takes, rate))


def with_events(takes: Sequence[Take], rate: float) -> list[Take]:
    """Return the takes with a run for each event that their labelled runs hold."""
    labelled: defaultdict[str, list[tuple[int, Run]]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for index, take in enumerate(takes):
        for run in take.runs:
            labelled[spellings.setdefault(category_key(run.label), run.label)].append((index, run))
    events: list[list[Run]] = [[] for _ in takes]
    activity = activity_of(takes, rate)
    for label, runs in labelled.items():
        parts = [takes[index].samples[:, run.start : run.end] for index, run in runs]
        for (index, run), spans, is_clip in zip(runs, *find_events(parts, activity), strict=True):
            is_part = run.end - run.start < takes[index].samples.shape[1]
            if takes[index].is_marked or (is_clip and is_part):
                spans = [Burst(0, run.end - run.start)]
            events[index] += [Run(run.start + a, run.start + b, label) for a, b in spans]
    found = [replace(take, runs=sorted(own)) for take, own in zip(takes, events, strict=True)]
    if empty := [
        take.name for take, own in zip(takes, events, strict=True) if take.runs and not own
    ]:
        warnings.warn(
            f"Found no event in {quoted(empty, MOST_NAMED)}, so that counts as background. An "
            f"event must stand out from the pauses around it. Mark those that do not in a column "
            f"or a file of labels, or record them again.",
            stacklevel=4,
        )
    return found


def pieces_of(takes: Sequence[Take], length: int) -> list[Piece]:
    """Cut halfway between events. What lies a window or more from any event is background."""
    pieces = []
    for index, take in enumerate(takes):
        n_samples, done = take.samples.shape[1], 0
        for number, (start, end, label) in enumerate(take.runs, 1):
            if start - done > 2 * length:
                pieces += _background(take.samples[:, done : start - length], index, length)
                done = start - length
            is_last = number == len(take.runs)
            middle = n_samples if is_last else (end + take.runs[number].start) // 2
            cut = max(end, middle) if middle - end <= 2 * length else end + length
            done = min(done, start)  # marks may overlap
            event = Burst(start - done, end - done)
            pieces.append(Piece(take.samples[:, done:cut], event, label, index))
            done = cut
        if done + 1 < n_samples:
            pieces += _background(take.samples[:, done:], index, length)
    return pieces


def _background(samples: Array, take: int, length: int) -> list[Piece]:
    parts = np.array_split(samples, max(1, samples.shape[1] // (4 * length)), axis=1)
    return [Piece(part, None, BACKGROUND, take) for part in parts]
