"""Finding events in takes, and matching answers with them."""

import numpy as np
import pytest
from synthetic_events import gesture_takes, spoken

from leanmargin._evaluation.events.scores import EventScores
from leanmargin._fit.events.pieces import pieces_of, take_of, with_events
from leanmargin._fit.events.timeline import Outcome, Timeline
from leanmargin.streams._gestures import GESTURES, performance


def found(takes, labels, rate=50):
    labelled = [
        take_of(f"take {i}", *pair) for i, pair in enumerate(zip(takes, labels, strict=True))
    ]
    return [take.runs for take in with_events(labelled, rate)]


@pytest.mark.parametrize("label", GESTURES)
@pytest.mark.parametrize("pauses", [(0.4, 0.7), (1, 2.5), (0.5, 20)])
def test_each_gesture_of_a_take_is_found_where_it_is(label, pauses):
    samples, marks = performance([label] * 12, 1, 0, pauses)
    [runs] = found([samples], [label])
    assert len(runs) == 12
    assert np.abs(np.subtract([run[:2] for run in runs], [mark[:2] for mark in marks])).max() < 15


def test_units_and_a_channel_of_noise_do_not_matter():
    samples = performance(["punch"] * 8, 1, 0)[0]
    noise = np.random.default_rng(0).normal(0, 1e4, (1, samples.shape[1]))
    assert found([np.vstack([samples / 1e4, noise])], ["punch"]) == found([samples], ["punch"])


def test_a_gesture_in_two_parts_is_one_event():
    tap, rng = 900 * np.hanning(8), np.random.default_rng(0)
    parts = [np.r_[np.zeros(rng.integers(120, 200)), tap, np.zeros(25), tap] for _ in range(9)]
    take = np.hstack([*parts, np.zeros(100)])
    assert len(found([take + rng.normal(0, 5, (1, len(take)))], ["knock"])[0]) == 9


@pytest.mark.parametrize("margin", [0, 25])
def test_a_clip_is_one_event_however_closely_it_was_cut(margin):
    samples, marks = performance(["shake"] * 6, 1, 0)
    clips = [samples[:, start - margin : end + margin] for start, end, _ in marks]
    assert [len(runs) for runs in found(clips, ["shake"] * 6)] == [1] * 6


def test_words_are_found_in_clips_and_in_a_take():
    counts = spoken(["stop"], 2, 5, 0)[0]
    clips = [clip[None] for clip in counts]
    assert [len(runs) for runs in found(clips, ["stop"] * 10, 8000)] == [1] * 10
    paused = np.hstack([np.r_[clip, clip[:400].repeat(10)] for clip in counts])
    assert len(found([paused[None]], ["stop"], 8000)[0]) == 10


def test_labels_on_samples_mark_single_events_or_stretches_of_many():
    samples, marks = performance(["punch", "circle", "punch"], 1, 0)
    column = np.full(samples.shape[1], "Background", object)
    for start, end, label in marks:
        column[start:end] = label
    assert found([samples], [column]) == found([samples], [marks]) == [marks]

    takes, labels, _ = gesture_takes(people=(1,))
    column = np.repeat(labels, [take.shape[1] for take in takes])
    assert [run.label for run in found([np.hstack(takes)], [column])[0]] == [
        *np.repeat(GESTURES, 6)
    ]


def test_a_take_without_an_event_is_named():
    takes, labels, _ = gesture_takes(("punch",))
    takes[1] = np.random.default_rng(0).normal(0, 6, takes[1].shape)
    with pytest.warns(UserWarning, match="no event in 'take 1', so"):
        assert [len(runs) for runs in found(takes, labels)] == [6, 0, 6]


def test_pieces_hold_every_sample_once():
    samples, marks = performance(["punch"] * 9, 1, 0, (0.3, 30))
    pieces = pieces_of([take_of("take", samples, marks)], 96)
    assert np.array_equal(np.hstack([piece.samples for piece in pieces]), samples)
    events = [piece.samples[:, slice(*piece.event)] for piece in pieces if piece.event]
    assert len(pieces) > len(events)
    assert all(
        np.array_equal(one, samples[:, a:b]) for one, (a, b, _) in zip(events, marks, strict=True)
    )


def test_scores_of_a_timeline_worked_out_by_hand():
    starts = np.array([100, 160, 400, 600, 800])
    one = np.zeros(1, int)
    timeline = Timeline(starts, starts + 50, np.array([1, 1, 2, 2, 1]), one, one, one, one + 18_000)
    answers = {154: 1, 219: 1, 230: 1, 450: 1, 610: 2, 854: 1, 5000: 2}
    outcome = Outcome(timeline, np.array([*answers]), np.array([*answers.values()]), 50, 5)
    scores = EventScores(outcome, ["background", "a", "b"])
    assert scores.counts == {"events": 5, "found": 3, "missed": 1, "misnamed": 1, "false": 3}
    assert scores.confusion.tolist() == [[0, 1, 2], [0, 3, 0], [1, 1, 0]]
    values = {name: estimate.value for name, estimate in scores.estimates.items()}
    assert values == pytest.approx(
        {"found": 0.6, "missed": 0.2, "misnamed": 0.2, "false_events_per_hour": 30}
        | {"delay_seconds": 0.4 / 3, "count_error": 0.4}
    )
    rate = scores.estimates["false_events_per_hour"]
    assert (rate.low, rate.high) == pytest.approx((6.187, 87.67), 1e-3)  # Poisson's, for 3 in 0.1 h
