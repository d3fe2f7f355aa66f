"""`train --events`, and the other commands on its model."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from synthetic_events import (
    CHANNELS,
    few_examples,
    gesture_model,
    gesture_takes,
    live,
    talk,
    word_model,
)

import leanmargin
from leanmargin.streams._gestures import GESTURES, performance

pytestmark = pytest.mark.slow

QUICK = "--events", "--features", "statistics"


def write(path, samples, marks=()):
    frame = pd.DataFrame(samples.T, columns=CHANNELS).assign(time=np.arange(samples.shape[1]) / 50)
    for start, end, label in marks:
        frame.loc[start : end - 1, "label"] = label
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)


def audacity(marks, rate=50):
    return "".join(f"{a / rate:.6f}\t{b / rate:.6f}\t{label}\r\n" for a, b, label in marks)


@pytest.fixture(autouse=True)
def quick_fits():
    with few_examples():
        yield


@pytest.fixture
def saved(run):
    leanmargin.save(gesture_model(), "model.json")


def test_from_a_folder_of_takes_to_events(run):
    for take, label, person in zip(*gesture_takes(), strict=True):
        write(f"takes/{label.replace('punch', '<b>punch')}/{person}.csv", take)
    write("takes/shake/forgot.csv", np.random.default_rng(0).normal(0, 6, (3, 900)).round())
    result = run("train", "takes", *QUICK, "-o", "model.json", "--report", "report.html")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["circle/2.csv", "6"] in lines
    assert ["background/1.csv", "background"] in lines
    assert "no event in 'shake/forgot.csv'" in result.stderr
    assert "False events an hour" in result.stdout
    page = Path("report.html").read_text()
    assert all(
        title in page for title in ("A held-out stream", "Found against false", "&lt;b&gt;punch")
    )
    assert "<b>" not in page

    samples, marks = live()
    write("live.csv", samples)
    rows = pd.read_csv(io.StringIO(run("predict", "model.json", "live.csv").stdout))
    wanted = leanmargin.load("model.json").predict_events(samples)
    assert rows["prediction"].str.removeprefix("<b>").tolist() == [label for *_, label in marks]
    assert rows["last_row"].tolist() == (wanted["last_row"] + 2).tolist()  # as a spreadsheet counts
    exported = run.json("export", "model.json", "live.csv", "-o", "model.h")
    assert exported["work_at_rest"] < exported["work"] / 4
    assert exported["agreement"] == 1


def test_a_column_and_a_label_file_train_the_same_model(run):
    samples, marks = performance([*GESTURES, "background"] * 6, 1, 0)
    write("column.csv", samples, marks)
    write("marked/long.csv", samples)
    Path("marked/long.txt").write_text(audacity(marks))
    first = run.json("train", "column.csv", *QUICK, "--false-events", 2, "--window", "2s")
    second = run.json("train", "marked", *QUICK, "--false-events", 2, "--window", "2s")
    assert (first["takes"], first["window"]) == ([{"take": "column.csv", "events": 18}], 100)
    assert (first["scores"], first["classes"]) == (second["scores"], ["background", *GESTURES])
    assert first["scores"]["found"]["low"] < first["scores"]["found"]["value"]
    assert "too short to show 2 false events an hour" in first["warnings"][0]


def test_evaluate_counts_each_kind_of_error(run, saved):
    samples, marks = live()
    marks[0] = (*marks[0][:2], "shake")  # misnamed, then one false and one missed
    marks = [*marks[:2], *marks[3:], (samples.shape[1] - 20, samples.shape[1] - 10, "circle")]
    write("live.csv", samples)
    Path("live.labels.txt").write_text(audacity(marks))
    found = run.json("evaluate", "model.json", "live.csv")
    assert found["counts"] == {"events": 6, "found": 4, "missed": 1, "misnamed": 1, "false": 1}
    assert found["scores"]["false_events_per_hour"]["value"] == pytest.approx(
        180_000 / samples.shape[1]
    )
    assert "4 were found and rightly named" in run("evaluate", "model.json", "live.csv").stdout

    Path("live.labels.txt").write_text(audacity(marks) + "3.5 punch\n")
    assert "Line 7 of live.labels.txt is no label" in run.error(
        "evaluate", "model.json", "live.csv"
    )


def test_points_in_a_label_file_stand_for_the_events_around_them(run, saved):
    samples, marks = live()
    write("live.csv", samples)
    points = [(start + 20, start + 20, label) for start, _, label in marks]
    Path("live.txt").write_text(audacity(points).replace(".", ",") + "\\\t100\t200\n")
    found = run.json("evaluate", "model.json", "live.csv")
    assert found["counts"]["found"] == 6
    assert abs(found["scores"]["delay_seconds"]["value"]) < 0.4


def test_rest_gives_only_a_header_and_clips_are_answered(run, saved):
    samples, marks = live()
    write("rest.csv", np.tile(samples[:, :100], 9))
    header = run("predict", "model.json", "rest.csv", "--probabilities").stdout
    assert header.startswith("first_row,last_row,prediction,probability_background")
    assert header.count("\n") == 1
    for number, (start, end, label) in enumerate(marks):
        write(f"clips/{label}/{number}.csv", samples[:, start - 10 : end + 10])
    rows = pd.read_csv(io.StringIO(run("predict", "model.json", "clips").stdout))
    assert rows["recording"].str.split("/").str[0].tolist() == rows["prediction"].tolist()
    assert run.json("evaluate", "model.json", "clips")["counts"]["found"] == len(rows) == 6


def test_a_sound_file_at_another_rate_with_its_labels(run):
    leanmargin.save(word_model(), "words.json")
    samples, words = talk()
    soundfile.write("talk.wav", samples[0].repeat(2), 16_000)
    Path("talk.txt").write_text(audacity([(1, 2, "yes"), (3, 4, "no"), (6, 7, "Yes")], 1))
    rows = pd.read_csv(io.StringIO(run("predict", "words.json", "talk.wav").stdout))
    assert rows["prediction"].tolist() == words
    assert (np.abs(rows["last_row"] / 16_000 - [2, 4, 7]) < 0.6).all()
    assert run.json("evaluate", "words.json", "talk.wav")["counts"]["found"] == 3


def test_adapt_learns_the_events_of_takes(run, saved):
    write("mine/jab/1.csv", live(["punch"] * 5)[0])
    assert "Learned from 5 events" in run("adapt", "model.json", "mine", "-o", "mine.json").stdout
    assert run.json("evaluate", "mine.json", "mine")["counts"]["found"] == 5


def test_mistakes_are_named(run):
    write("bare.csv", live()[0])
    assert "have no labels" in run.error("train", "bare.csv", "--events")
    assert "needs --events" in run.error("train", "bare.csv", "--false-events", 1)
    for others in ["--smooth", 3], ["--task", "anomaly"], ["--window", "recording"]:
        assert f"Leave out {others[0]}" in run.error("train", "bare.csv", "--events", *others)


def test_the_demo_goes_from_takes_to_firmware(run):
    said = run("demo", "--events", "-o", "kept").stdout
    assert "Found 180 events" in said
    assert "Of 6 events in 0.4 minutes of recordings, 6 were found" in said
    assert "at rest" in said
    assert Path("kept/Gestures/examples/Predict/Predict.ino").exists()
