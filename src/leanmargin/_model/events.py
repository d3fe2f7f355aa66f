"""The last stage of a model of events: from each window's scores to one answer for each event.

It counts in whole numbers, as kernels/events.h does.
"""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array

BACKGROUND = "background"  # the class of what must not trigger
MAX_EVIDENCE = 2**30 - 1
WRAP = 2**16  # the trigger counts in 16 bits, which an 8-bit chip does in far less code
MAX_TRIGGER, MAX_EVENT_WINDOW = WRAP // 2 - 1, WRAP - 1


@dataclass
class EventState:
    """What the stage remembers from one sample or window to the next.

    Attributes:
        anchor: The sum of the levels at the latest movement.
        still: The samples since then.
        candidate, evidence: The class that the latest windows agree on, and the sum of its leads.
        quiet: The windows that are still to be ignored.
    """

    anchor: int = 0
    still: int = 0
    candidate: int = 0
    evidence: int = 0
    quiet: int = 0


@dataclass(frozen=True)
class Events:
    """A trigger before the windows, and a rule after their scores.

    A window's lead is how far its top score is above the background's, in the prototypes' units.
    While one class keeps winning, its leads add up. It is answered when they reach the threshold.

    Attributes:
        background: The index of the class that is never answered.
        trigger: How far the sum of a sample's levels must move to count as movement.
        most_lead: What one window can add. It sets how many must agree.
        quiet: The windows to ignore after an answer.
    """

    background: int
    trigger: int
    most_lead: int
    threshold: int
    quiet: int

    def are_awake(self, sums: Array, length: int, state: EventState) -> Array:
        """Mark the samples that the windows take: all but those after `length` without movement."""
        anchor, moves = state.anchor, []
        for position, value in enumerate(sums.tolist()):
            if (value - anchor + self.trigger) % WRAP > 2 * self.trigger:
                anchor = value
                moves.append(position)
        latest = np.full(len(sums), -state.still)
        latest[moves] = moves
        still = np.arange(len(sums)) - np.maximum.accumulate(latest)
        if len(sums):
            state.anchor, state.still = anchor, min(int(still[-1]) + 1, length)
        return np.asarray(still < length)

    def answered(self, winners: Array, leads: Array, state: EventState) -> list[int]:
        """Return the positions of the windows whose winner is answered."""
        candidate, evidence, quiet, found = state.candidate, state.evidence, state.quiet, []
        capped = np.minimum(leads, self.most_lead).tolist()
        for position, (winner, lead) in enumerate(zip(winners.tolist(), capped, strict=True)):
            if winner != candidate:
                candidate, evidence = winner, 0
            if quiet:
                quiet -= 1
            elif winner >= 0 and winner != self.background:
                evidence += lead
                if evidence >= self.threshold:
                    found.append(position)
                    evidence, quiet = 0, self.quiet
        state.candidate, state.evidence, state.quiet = candidate, evidence, quiet
        return found


def leads_of(scores: Array, background: int, unit: float) -> Array:
    """Return how many units each row's top score lies above the background's."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return np.asarray(np.rint((scores.max(axis=1) - scores[:, background]) / unit), np.int64)
