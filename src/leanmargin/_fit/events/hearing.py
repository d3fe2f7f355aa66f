"""A fitted model of events on labelled takes, for scoring it or teaching it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.cells import category_key
from leanmargin._fit.events.pieces import ASSUMED_RATE, Take, with_events
from leanmargin._fit.events.timeline import NONE, Outcome, Timeline
from leanmargin._model.events import BACKGROUND
from leanmargin._model.listener import blocks_of, events_in_take
from leanmargin._model.predictor import Predictor

APART_SECONDS = 60  # on the timeline, so that no answer is taken for another take's event


class Hearing(NamedTuple):
    """`classes` are the model's, and then any that only the takes have."""

    outcome: Outcome
    classes: list[str]
    features: Array  # of each answer's window


def hear(predictor: Predictor, takes: Sequence[Take], groups: Array | None = None) -> Hearing:
    """Find the takes' events, and set the model's answers beside them."""
    window = predictor.window
    assert window is not None
    assert predictor.head.classes is not None
    _, length, hop, rate = window.sampling
    rate, classes = rate or ASSUMED_RATE, predictor.head.classes.tolist()
    indices = {category_key(label): index for index, label in enumerate(classes)}
    sizes = np.array([take.samples.shape[1] for take in takes])
    offsets = np.cumsum(sizes + 2 * (length or 0) + round(APART_SECONDS * rate)) - sizes
    truth, answers, features = [], [np.zeros((2, 0), int)], [np.zeros((0, len(window.features)))]
    for take, offset in zip(with_events(takes, rate), offsets, strict=True):
        for start, end, label in take.runs:
            index = indices.setdefault(category_key(label), len(classes))
            if index == len(classes):
                classes.append(label)
            truth.append((offset + start, offset + end, index))
        for found in events_in_take(predictor, blocks_of(take.samples)):
            answers.append(np.array([offset + found.times, found.classes]))
            features.append(found.features)
    starts, ends, labels = np.array(truth, int).reshape(-1, 3).T
    numbers, (times, called) = np.arange(len(takes)), np.hstack(answers)
    groups = numbers if groups is None else groups
    timeline = Timeline(starts, ends, labels, offsets, numbers, groups, sizes)
    return Hearing(Outcome(timeline, times, called, rate, hop), classes, np.vstack(features))


def examples_in(predictor: Predictor, takes: Sequence[Take]) -> tuple[Array, Array]:
    """Return the features and the true label of each answer, as a chip would learn them.

    An answer in a take without any label is an example of the background.
    """
    outcome, classes, features = hear(replace(predictor, adapter=None), takes)
    line, is_answered = outcome.timeline, outcome.answer_of != NONE
    is_background = np.array([not take.runs for take in takes])[line.section_at(outcome.times)]
    labels = np.where(is_background, classes.index(BACKGROUND), NONE)
    labels[outcome.answer_of[is_answered]] = line.labels[is_answered]
    if (labels == NONE).all():
        raise ValueError(
            "The model answers none of the events in these takes. Examples can rename or silence "
            "its answers, but not add any. Train it again, with these takes too."
        )
    return features[labels != NONE], np.array(classes)[labels[labels != NONE]]
