"""What truly happened along a stream, and how a model's answers compare with it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array

MATCH_SECONDS, MATCH_HOPS = 1.0, 3  # after an event's end, whichever is longer
LATE_SECONDS = 0.5
NONE = -1


@dataclass(frozen=True)
class Timeline:
    """Events, and the sections of recordings that hold them, by their samples along one axis.

    Attributes:
        starts, ends, labels: Of each event. A label is the index of a class.
        firsts: Where each section begins. It lasts until the next.
        takes, groups: Each section's, as indices.
        recorded: Its samples, without any pause that was added.
    """

    starts: Array
    ends: Array
    labels: Array
    firsts: Array
    takes: Array
    groups: Array
    recorded: Array

    @classmethod
    def chained(cls, parts: Sequence[Self], offsets: Sequence[int]) -> Self:
        """Return one timeline, in which each part begins at its offset."""
        moved = [
            replace(part, starts=part.starts + at, ends=part.ends + at, firsts=part.firsts + at)
            for part, at in zip(parts, offsets, strict=True)
        ]
        return cls(*(np.concatenate([getattr(p, f.name) for p in moved]) for f in fields(cls)))

    def section_at(self, times: Array) -> Array:
        return np.asarray((self.firsts.searchsorted(times, "right") - 1).clip(0))


@dataclass(frozen=True)
class Outcome:
    """A model's answers along a timeline, in order of time."""

    timeline: Timeline
    times: Array
    classes: Array
    rate: float
    hop: int

    @cached_property
    def answer_of(self) -> Array:
        """For each event, its first answer or `NONE`.

        An answer is for the event whose end is nearest, among those that are at least half over
        and did not end long ago. Any other answer, and any second one, is false.
        """
        line, times = self.timeline, self.times
        found = np.full(len(line.ends), NONE)
        if not len(found):
            return found
        after = line.ends.searchsorted(times)
        near = np.stack([after - 1, after]).clip(0, len(found) - 1)
        reach = max(MATCH_SECONDS * self.rate, MATCH_HOPS * self.hop)
        may_be = (2 * times >= (line.starts + line.ends)[near]) & (times <= line.ends[near] + reach)
        nearer = np.where(may_be, np.abs(times - line.ends[near]), np.inf).argmin(axis=0)
        answers = np.flatnonzero(may_be.any(axis=0))
        events, firsts = np.unique(near[nearer[answers], answers], return_index=True)
        found[events] = answers[firsts]
        return found

    @cached_property
    def called(self) -> Array:
        """The class that each event was given, or `NONE`."""
        return np.append(self.classes, NONE).astype(int)[self.answer_of]

    @property
    def is_found(self) -> Array:
        """Mark the events that were found and rightly named."""
        return np.asarray(self.called == self.timeline.labels)

    @property
    def is_false(self) -> Array:
        return np.asarray(~np.isin(np.arange(len(self.times)), self.answer_of))

    @property
    def delays(self) -> Array:
        """Seconds from each event's end to its answer, or 0 if it was not found."""
        delays = np.append(self.times, 0)[self.answer_of] + 1 - self.timeline.ends
        return np.where(self.is_found, delays / self.rate, 0)
