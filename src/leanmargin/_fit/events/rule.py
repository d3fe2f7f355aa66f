"""Choosing the trigger, and on held-out streams the threshold, smoothing and quiet time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

from leanmargin._data.arrays import Array
from leanmargin._fit.events.examples import Framing
from leanmargin._fit.events.pieces import Piece
from leanmargin._fit.events.timeline import LATE_SECONDS, Outcome, Timeline
from leanmargin._model.events import BACKGROUND, MAX_EVIDENCE, MAX_TRIGGER, Events, EventState
from leanmargin._model.listener import level_sums
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.window import Window

AGREEING = (1, 2, 3)  # windows
QUIET = (0.2, 0.35, 0.5, 0.7, 0.9)  # of a window's length
THRESHOLDS = (0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 45, 80, 200)  # sums of log odds
USUAL = 2, 0.5, 4  # of each. Held-out streams must show that another does better
DEPARTURE = 0.002  # in the share of events, for each step away from that
LATE_COST = 0.5  # of a missed event; a false one costs as much as a missed one
MOST_RAISED, RAISED_COST, FEW_OTHERS = 0.07, 2.0, 10
"""Past this share of the other movements or words, each that raises an event costs far more."""

TRIGGER_NOISES = 8  # deviations: noise at rest then hardly ever wakes the model
LEAST_TRIGGER, MOST_TRIGGER, OF_THE_FAINTEST = 0.05, 0.25, 0.6  # of the events' swing
TRIGGER_EVENTS = 400


class Rule(NamedTuple):
    """The last stage in units that carry over from one model to another."""

    n_agreeing: int
    quiet: float
    threshold: float

    def stage(self, predictor: Predictor, trigger: int) -> Events:
        window, head, last = predictor.window, predictor.head, predictor.stages[-1]
        assert window is not None
        assert window.length is not None
        assert head.classes is not None
        assert head.slopes is not None
        assert isinstance(last, QuantisedPrototypes)
        background = head.classes.tolist().index(BACKGROUND)
        slope = head.slopes[int(background == 0)]  # with two classes, that of the event's side
        threshold = int(
            np.clip(self.threshold / (slope * last.unit), self.n_agreeing, MAX_EVIDENCE)
        )
        # Half a window's share more, so that a doubtful window can be made up for.
        most_lead = min(threshold, -int(-threshold // (self.n_agreeing - 0.5)))
        quiet = max(1, round(self.quiet * window.length / window.hop))
        return Events(background, trigger, most_lead, threshold, quiet)


RULES = [Rule(*values) for values in product(AGREEING, QUIET, THRESHOLDS)]


class HeardStream(NamedTuple):
    """The windows of a held-out stream, with their times on the timeline, and their model."""

    predictor: Predictor
    times: Array
    winners: Array
    leads: Array


@dataclass(frozen=True)
class Trials:
    """Every rule's answers on the held-out streams.

    Attributes:
        n_others: For each section of background, how many other movements or words it counts as.
    """

    outcomes: Sequence[Outcome]
    n_others: Array

    @classmethod
    def of(
        cls, streams: Sequence[HeardStream], timeline: Timeline, n_others: Array, framing: Framing
    ) -> "Trials":
        outcomes = []
        for rule in RULES:
            times, classes = [], []
            for stream in streams:
                stage = rule.stage(stream.predictor, 0)
                answered = stage.answered(stream.winners, stream.leads, EventState())
                times.append(stream.times[answered])
                classes.append(stream.winners[answered])
            answers = np.concatenate(times), np.concatenate(classes)
            outcomes.append(Outcome(timeline, *answers, framing.rate, framing.hop))
        return cls(outcomes, n_others)

    def best(self, is_used: Array, false_events: float | None) -> int:
        """Return the position of the best rule on the marked sections.

        Given a number of `false_events` an hour, it is the best that stays under that.
        """
        line, rate = self.outcomes[0].timeline, self.outcomes[0].rate
        counts_event = is_used[line.section_at(line.starts)]
        n_events, n_others = max(1, counts_event.sum()), self.n_others[is_used].sum()
        costs, n_false = np.zeros((2, len(RULES)))
        for index, outcome in enumerate(self.outcomes):
            sections = line.section_at(outcome.times[outcome.is_false])
            sections = sections[is_used[sections]]
            errors = ~outcome.is_found + LATE_COST * (outcome.delays > LATE_SECONDS)
            costs[index] = (errors[counts_event].sum() + len(sections)) / n_events
            n_false[index] = len(sections)
            if n_others >= FEW_OTHERS:
                raised = np.count_nonzero(self.n_others[sections]) / n_others
                costs[index] += RAISED_COST * max(0, raised - MOST_RAISED)
        # Neighbouring thresholds vouch for each other, since a few answers decide between them.
        costs = costs.reshape(len(AGREEING), len(QUIET), len(THRESHOLDS))
        costs = convolve1d(costs, [0.25, 0.5, 0.25], mode="nearest")
        usual = np.array(
            [AGREEING.index(USUAL[0]), QUIET.index(USUAL[1]), THRESHOLDS.index(USUAL[2])]
        )
        steps = np.abs(np.indices(costs.shape) - usual[:, None, None, None]).sum(axis=0)
        costs = (costs + DEPARTURE * steps).ravel()
        if false_events is None:
            return int(costs.argmin())
        allowed = false_events * line.recorded[is_used].sum() / rate / 3600
        return int(np.lexsort((costs, (n_false - allowed).clip(0)))[0])

    def crossed(self, false_events: float | None) -> Outcome:
        """Return the answers in each half of the sections, by the rule that the other chooses."""
        line = self.outcomes[0].timeline
        groups = np.unique(line.groups, return_inverse=True)[1]
        halves = (groups if groups.max() >= 3 else np.arange(len(groups)) // 4) % 2
        times, classes = [], []
        for half in 0, 1:
            outcome = self.outcomes[self.best(halves != half, false_events)]
            is_own = halves[line.section_at(outcome.times)] == half
            times.append(outcome.times[is_own])
            classes.append(outcome.classes[is_own])
        order = np.argsort(np.concatenate(times), kind="stable")
        answers = np.concatenate(times)[order], np.concatenate(classes)[order]
        return Outcome(line, *answers, outcome.rate, outcome.hop)

    def along_thresholds(self, chosen: Rule) -> dict[float, Outcome]:
        return {
            threshold: self.outcomes[RULES.index(chosen._replace(threshold=threshold))]
            for threshold in THRESHOLDS
        }


def trigger_for(window: Window, pieces: Sequence[Piece]) -> int:
    """Return a step that is above the noise at rest, if that leaves it well under every event's."""
    with_events = [piece for piece in pieces if piece.event]
    swings, noises = [], []
    for piece in with_events[:: len(with_events) // TRIGGER_EVENTS + 1]:
        assert piece.event is not None
        frames, (start, end) = piece.samples, piece.event
        if sound := window.spectrogram:
            frames, start, end = sound.apply([frames])[0], start // sound.step, end // sound.step
        sums = level_sums(window, frames)
        swings.append(np.ptp(sums[min(max(0, start - 2), len(sums) - 1) : end + 2]))
        for rest in sums[:start], sums[end:]:
            if len(rest) > 4:  # the median of |a - b| is about a deviation. Frames overlap the next
                noises.append(np.median(np.abs(rest[2:] - rest[:-2])))
    usual = np.median(swings)
    above_noise = max(TRIGGER_NOISES * np.median(noises or [0]), LEAST_TRIGGER * usual)
    under_events = min(MOST_TRIGGER * usual, OF_THE_FAINTEST * np.quantile(swings, 0.01))
    return int(min(above_noise, under_events, MAX_TRIGGER))
