"""`EventClassifier`: one answer for each event, and none between."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from synthetic_events import few_examples, gesture_model, gesture_takes, live, talk, word_model

import leanmargin
from leanmargin._model import listener
from leanmargin.streams import EventClassifier, StreamClassifier

pytestmark = pytest.mark.slow


def test_each_gesture_is_answered_once_and_soon():
    model, (samples, marks) = gesture_model(), live()
    assert isinstance(model, StreamClassifier)
    assert model.n_events_.tolist() == [6] * 9 + [0] * 3
    events = model.predict_events(samples)
    assert events["prediction"].tolist() == [label for *_, label in marks]
    assert (np.abs(events["last_row"] - [end for _, end, _ in marks]) < 25).all()
    windows = [samples[:, first : last + 1] for first, last in events.iloc[:, 1:].to_numpy()]
    assert model.predict(windows).tolist() == events["prediction"].tolist()


def test_quick_repeats_count_as_two():
    samples, marks = live(["punch", "punch", "shake", "shake", "shake"], pauses=(0.3, 0.4))
    assert gesture_model().predict_events(samples)["prediction"].tolist() == [m[2] for m in marks]


def test_words_are_answered_once_and_a_clip_too():
    samples, words = talk()
    assert word_model().predict_events(samples)["prediction"].tolist() == words
    [[word, first, last]] = word_model().predict_events(samples[0, 8000:16000]).to_numpy()
    assert (word, 0 <= first < last < 8000) == ("yes", True)


def test_the_model_sleeps_through_an_hour_of_rest_in_any_pose():
    rest = np.random.default_rng(0).normal([[700], [-700], [0]], 6, (3, 180_000))
    events = gesture_model().predict_events(rest)
    assert (len(events), list(events)) == (0, ["prediction", "first_row", "last_row"])
    assert len(listener.Listener(gesture_model().predictor_).windows(rest).ends) == 1


@pytest.mark.parametrize("size", [7, 1000])
def test_the_size_of_the_blocks_does_not_matter(size, monkeypatch):
    cases = [(gesture_model(), live(pauses=(1, 6))[0], size), (word_model(), talk()[0], 13 * size)]
    for model, samples, own_size in cases:
        whole = model.predict_events(samples)
        with monkeypatch.context() as patch:
            patch.setattr(listener, "BLOCK_SAMPLES", own_size)
            assert model.predict_events(samples).equals(whole)


def test_a_longer_stream_takes_no_more_memory():
    samples, peaks = live()[0], []
    for count in 10, 100:
        blocks = (
            listener.SampleBlock(samples, np.arange(samples.shape[1]), 0) for _ in range(count)
        )
        tracemalloc.start()
        found = listener.events_in_take(gesture_model().predictor_, blocks)
        assert sum(len(some.times) for some in found) == 6 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_saved_model_gives_the_same_events(tmp_path):
    leanmargin.save(gesture_model(), tmp_path / "model.json")
    loaded, samples = leanmargin.load(tmp_path / "model.json"), live()[0]
    assert loaded.predict_events(samples).equals(gesture_model().predict_events(samples))
    assert clone(loaded).rate == 50


@few_examples()
def test_false_events_are_traded_for_missed_ones_and_a_short_background_is_named():
    """Some of this background is the gesture itself, a little weaker."""
    takes, labels, people = gesture_takes(("punch", "background"), count=8)
    means = [take.mean(axis=1, keepdims=True) for take in takes[:3]]
    takes += [mean + 0.75 * (take - mean) for take, mean in zip(takes, means, strict=False)]
    given = takes, labels + labels[3:], people + people[:3]
    model = EventClassifier(rate=50, features="statistics")
    with pytest.warns(UserWarning, match="background is too short to show 1 false events"):
        strict = clone(model).set_params(false_events=1).fit(*given).held_out_
    lax = model.set_params(false_events=1e4).fit(*given).held_out_
    strict, lax = (one.curve[one.rule.threshold] for one in (strict, lax))
    assert strict.is_false.sum() == 0 < lax.is_false.sum()
    assert strict.is_found.sum() < lax.is_found.sum()


def test_examples_from_takes_rename_events():
    samples = live(["punch"] * 5)[0]
    adapted = leanmargin.adapt(gesture_model(), [samples], ["jab"])
    assert adapted.predict_events(samples)["prediction"].tolist() == ["jab"] * 5
    assert gesture_model().predict_events(samples)["prediction"].tolist() == ["punch"] * 5


TAKES, LABELS, _ = gesture_takes(("punch",))


@pytest.mark.parametrize(
    ("settings", "takes", "y", "message"),
    [
        ({}, [take.T for take in TAKES], LABELS, "transpose"),
        ({}, TAKES, LABELS[:2], "3 takes and 2 entries"),
        ({}, TAKES, ["background"] * 3, "No take holds an event"),
        ({}, TAKES, ["a", "b", ["c"] * 5], "samples and 5 labels"),
        ({}, TAKES, ["a", "a", [(5, 10**6, "a")]], "lies outside"),
        ({}, TAKES, ["a", "a", [(100, 150, "b")]], "fewer than 3 events of 'b'"),
        ({"false_events": 2}, TAKES, LABELS, "needs the rate"),
        ({"false_events": -1}, TAKES, LABELS, "above 0"),
        ({"smooth": 3}, TAKES, LABELS, "Leave out smooth"),
        ({"hop": 0}, TAKES, LABELS, "hop must be"),
        ({"rate": -5}, TAKES, LABELS, "rate must be"),
        ({"max_bytes": 500}, TAKES, LABELS, "Allow"),
    ],
)
def test_mistakes_are_named(settings, takes, y, message):
    with pytest.raises(ValueError, match=message):
        EventClassifier(**settings).fit(takes, y)
