"""A model of events: the one fit on windows of joined streams, and a rule from held-out ones."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.folds import make_folds
from leanmargin._data.progress import part_of_progress
from leanmargin._data.sources import Block
from leanmargin._device.chips import chip_named
from leanmargin._device.events import events_take
from leanmargin._fit.adapting import CHIP_COORDINATES
from leanmargin._fit.clock import Clock
from leanmargin._fit.config import Config
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.events.examples import Framing, examples, framing_for
from leanmargin._fit.events.joining import Joined, joined
from leanmargin._fit.events.pieces import (
    ASSUMED_RATE,
    Piece,
    Take,
    activity_of,
    is_sound,
    pieces_of,
    with_events,
)
from leanmargin._fit.events.rule import RULES, USUAL, HeardStream, Rule, Trials, trigger_for
from leanmargin._fit.events.timeline import Outcome, Timeline
from leanmargin._fit.finish import Result
from leanmargin._fit.route import fit
from leanmargin._model.events import BACKGROUND
from leanmargin._model.listener import Listener, blocks_of
from leanmargin._model.predictor import Predictor

N_FOLDS = 3
ENOUGH_HELD_OUT = 600  # events; each further fold costs a fit
FEWEST_EVENTS = N_FOLDS  # of a class
LEAST_VECTORS = 16  # the background alone is rest, parts of events and other movements
FITTING_SHARE = 0.85  # of the time; the held-out streams take the rest
SHOWN_WINDOWS = 40  # the length of the held-out stream that is kept for a picture
CERTAIN = 3.0  # no false event in this many times the time between two shows the rate, at 95%


@dataclass(frozen=True)
class HeldOutEvents:
    """How models fared on streams that were joined from takes that they had not seen.

    Attributes:
        outcome: Each half of the streams is answered by the rule that the other half chose.
        curve: The outcome of each threshold, with the rest of the `rule` that was kept.
        samples: The start of the timeline.
        is_cut: Whether a class's only take or group had to be split in time.
    """

    outcome: Outcome
    rule: Rule
    curve: dict[float, Outcome]
    samples: Array
    is_cut: bool


class EventResult(NamedTuple):
    result: Result
    takes: list[Take]
    held_out: HeldOutEvents


def fit_events(
    takes: Sequence[Take],
    groups: Array | None,
    config: Config,
    length: int | None,
    false_events: float | None,
) -> EventResult:
    settings, budget = config.windows, config.budget
    assert settings is not None
    rate = settings.rate or ASSUMED_RATE
    takes = with_events(takes, rate)
    classes = _checked_classes(takes)
    framing = framing_for(
        takes, rate, is_sound(takes, rate), length, settings.hop, budget.limits[1]
    )
    config = _of_windows(config, framing, len(classes))

    pieces = pieces_of(takes, framing.length)
    piece_takes = np.array([piece.take for piece in pieces])
    piece_groups = piece_takes if groups is None else groups[piece_takes]
    folds, is_cut = _folds(pieces, piece_groups, config.rng(), needs_all=false_events is not None)
    fits = _Fits(pieces, piece_groups, framing, config, n_left=len(folds) + 1)
    streams, heard, offsets, rng = [], [], [0], config.rng()
    for train, test in folds:
        predictor, test = fits.next(train).predictor, rng.permutation(test)
        if groups is not None:  # one wearer's events follow each other, as they do in use
            test = test[np.argsort(piece_groups[test], kind="stable")]
        streams.append(joined([pieces[index] for index in test], framing.length, rate, rng))
        heard.append(_heard(predictor, streams[-1], offsets[-1]))
        offsets.append(offsets[-1] + streams[-1].samples.shape[1])
    timeline = Timeline.chained([_timeline(one, classes, groups) for one in streams], offsets[:-1])
    trials = Trials.of(heard, timeline, _n_others(takes, streams, framing), framing)
    rule = RULES[best := trials.best(np.ones(len(timeline.firsts), bool), false_events)]
    if false_events is not None:
        _warn_unless_shown(false_events, trials.outcomes[best])
    shown = streams[0].samples[:, : SHOWN_WINDOWS * framing.length].copy()
    held_out = HeldOutEvents(
        trials.crossed(false_events), rule, trials.along_thresholds(rule), shown, is_cut
    )
    del streams
    return EventResult(fits.next(np.arange(len(pieces)), rule), takes, held_out)


def _of_windows(config: Config, framing: Framing, n_classes: int) -> Config:
    """Return the config of a model in few bits, which leaves the last stage its room."""
    assert config.windows is not None
    budget, width = config.budget, 0 if config.budget.adaptable is None else CHIP_COORDINATES
    flash, state, stack = events_take(width, chip_named(budget.chip))
    spent = budget.spent[0] + flash, budget.spent[1] + state + stack
    return replace(
        config,
        windows=replace(config.windows, hop=framing.hop),
        budget=replace(budget, is_binding=True, spent=spent),
        n_vectors=config.most_vectors or max(LEAST_VECTORS, 2 * n_classes),
        owned=True,
        has_events=True,
    )


def _checked_classes(takes: Sequence[Take]) -> list[str]:
    counts = Counter(run.label for take in takes for run in take.runs)
    if not counts:
        raise ValueError(
            f"No take holds an event. Label each with its gesture or word, and keep the name "
            f"{BACKGROUND!r} for what must not trigger."
        )
    if rare := [label for label, count in counts.items() if count < FEWEST_EVENTS]:
        raise ValueError(
            f"Found fewer than {FEWEST_EVENTS} events of {quoted(rare)}. Record about twenty of "
            f"each class, with a pause after each one, or check the labels."
        )
    return sorted([*counts, BACKGROUND])


def _folds(
    pieces: Sequence[Piece], groups: Array, rng: np.random.Generator, needs_all: bool
) -> tuple[list[tuple[Array, Array]], bool]:
    labels = np.unique([piece.label for piece in pieces], return_inverse=True)[1]
    folds = make_folds(labels, rng, np.arange(len(pieces)), groups, count=N_FOLDS)
    used, n_held = [], 0
    for train, test in folds.learnable(labels):
        if needs_all or n_held < ENOUGH_HELD_OUT:
            used.append((train, test))
            n_held += sum(pieces[index].event is not None for index in test)
    return used, bool(folds.is_cut.any())


@dataclass
class _Fits:
    """The fits of the folds and then of all pieces, which share the time."""

    pieces: Sequence[Piece]
    groups: Array
    framing: Framing
    config: Config
    n_left: int
    n_done: int = 0

    def next(self, rows: Array, rule: Rule | None = None) -> Result:
        config, pieces = self.config, [self.pieces[row] for row in rows]
        windows, labels, owners = examples(pieces, self.framing, config.rng())
        dataset = Dataset(Block(windows, labels, None, self.groups[rows][owners]))
        if config.max_time is not None:
            seconds = max(Clock(config).until(FITTING_SHARE) / self.n_left, 0.01)
            config = replace(config, max_time=seconds, started=time.monotonic())
        with part_of_progress(self.n_done, self.n_done + self.n_left):
            result = fit(dataset, config)
        self.n_done, self.n_left = self.n_done + 1, self.n_left - 1
        predictor = result.predictor
        assert predictor.window is not None
        stage = (rule or Rule(*USUAL)).stage(predictor, trigger_for(predictor.window, pieces))
        return replace(result, predictor=replace(predictor, events=stage))


def _heard(predictor: Predictor, stream: Joined, offset: int) -> HeardStream:
    listener = Listener(predictor)
    parts = (listener.windows(block.samples) for block in blocks_of(stream.samples))
    ends, _, winners, leads = map(np.concatenate, zip(*parts, strict=True))
    return HeardStream(predictor, offset + ends, winners, leads)


def _timeline(stream: Joined, classes: list[str], groups: Array | None) -> Timeline:
    takes, has_event = np.array([piece.take for piece in stream.pieces]), stream.have_events
    return Timeline(
        stream.starts[has_event],
        stream.ends[has_event],
        np.array([classes.index(piece.label) for piece in stream.pieces if piece.event], int),
        stream.firsts,
        takes,
        takes if groups is None else groups[takes],
        stream.lasts - stream.firsts,
    )


def _n_others(takes: Sequence[Take], streams: Sequence[Joined], framing: Framing) -> Array:
    """Count a movement or word for each window's length of background that has any."""
    activity, counts = activity_of(takes, framing.rate), []
    for piece in (piece for stream in streams for piece in stream.pieces):
        is_other = piece.event is None and activity.has_bursts(piece.samples)
        counts.append(math.ceil(piece.samples.shape[1] / framing.length) if is_other else 0)
    return np.array(counts)


def _warn_unless_shown(false_events: float, outcome: Outcome) -> None:
    line, an_hour = outcome.timeline, 3600 * outcome.rate
    hours = (line.recorded.sum() - (line.ends - line.starts).sum()) / an_hour
    found = outcome.is_false.sum() / (line.recorded.sum() / an_hour)
    if found > false_events:
        warnings.warn(
            f"Even the strictest threshold gives {found:.3g} false events an hour, not "
            f"{false_events:g}. Check that the background holds none of the events, and record "
            f"more of it.",
            stacklevel=4,
        )
    if hours * false_events < CERTAIN:
        warnings.warn(
            f"The background is too short to show {false_events:g} false events an hour: it "
            f"lasts {60 * hours:.3g} minutes with the pauses, and that takes "
            f"{60 * CERTAIN / false_events:,.0f}. Record more of it, or expect more false events.",
            stacklevel=4,
        )
