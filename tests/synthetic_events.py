"""Takes of simulated gestures and words, and models of them that several tests share."""

from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np

from leanmargin._fit.events import examples
from leanmargin.streams import EventClassifier
from leanmargin.streams._gestures import GESTURE_RATE, GESTURES, performance
from leanmargin.streams._voices import SOUND_RATE, clips

CHANNELS = ["ax", "ay", "az"]
SCRIPT = ["circle", "background", "punch", "punch", "shake", "background", "circle", "shake"]


def gesture_takes(labels=(*GESTURES, "background"), people=(1, 2, 3), count=6):
    pairs = list(product(labels, people))
    takes = [
        performance([label] * count, person, seed)[0] for seed, (label, person) in enumerate(pairs)
    ]
    return takes, *map(list, zip(*pairs, strict=True))


def live(labels=SCRIPT, **pauses):
    """Return the samples of a person that no model has met, and the marks of their events."""
    samples, marks = performance(labels, 9, 0, **pauses)
    return samples, [mark for mark in marks if mark[2] != "background"]


def few_examples():
    """These events are easy, and each is cut a dozen times by default."""
    return patch.object(examples, "MOST_PASSES", 5)


@cache
def gesture_model(labels=(*GESTURES, "background"), **settings):
    settings = {"channels": CHANNELS} | settings
    with few_examples():
        return EventClassifier(rate=GESTURE_RATE, **settings).fit(*gesture_takes(labels))


def spoken(words, n_speakers, n_takes, seed):
    labels, speakers, counts = zip(*clips(words, n_speakers, n_takes, seed), strict=True)
    return counts, [label.replace("quiet", "background") for label in labels], speakers


@cache
def word_model():
    model = EventClassifier(rate=SOUND_RATE, features="statistics", max_bytes=12288, max_ram=4096)
    with few_examples():
        return model.fit(*spoken(["yes", "no", "quiet"], 6, 2, 0))


def talk():
    counts, labels, _ = spoken(["yes", "quiet", "no", "quiet", "quiet", "yes"], 1, 1, 5)
    return np.hstack([counts[1], *counts, counts[1]])[None], [
        one for one in labels if one != "background"
    ]
