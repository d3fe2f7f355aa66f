"""The command line on a sensor's raw samples."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leanmargin
from leanmargin._evaluation import recordings, splits
from leanmargin._evaluation.choices import Windowing
from leanmargin._evaluation.roles import Roles
from leanmargin._fit.tuning import TUNING
from leanmargin._model.window import vote
from leanmargin.streams import windows
from leanmargin.streams._motor import STATES, motors
from leanmargin.tables._reading import Hints, layout

QUICK = ("--least-squares", "--kernel", "linear")
NAMED = ("--target", "state", "--recording", "take")
TRAIN = ("train", "raw.csv", *NAMED, "--group", "motor", *QUICK, "-o", "model.json")


@pytest.fixture
def raw(run, monkeypatch):
    monkeypatch.setattr(splits, "N_FOLDS", 2)
    frame = motors(STATES, 2, seconds=3, seed=0)
    frame.to_csv("raw.csv", index=False)
    return frame


def test_train_predict_evaluate_and_report(run, raw):
    spans = ("--window", "0.16s", "--hop", "20", "--features", "deviation,az difference")
    said = run(*TRAIN, *spans, "--smooth", "3", "--report", "report.html").stdout
    assert "Channels at 200 Hz: 'ax', 'ay', 'az'. A window has 32 samples" in said
    assert "keeping each motor on one side" in said
    assert "Held-out recordings" in Path("report.html").read_text()

    answers = pd.read_csv(io.StringIO(run("predict", "model.json", "raw.csv").stdout))
    assert list(answers) == ["take", "first_row", "last_row", "prediction"]
    assert answers.iloc[[1, 29], :3].values.tolist() == [
        ["1-healthy", 22, 53],
        ["1-unbalanced", 602, 633],
    ]
    X, y, takes = windows(raw.drop(columns="motor"), 32, 20, target="state", recording="take")
    alone = leanmargin.load("model.json").predict(X)
    assert answers["prediction"].tolist() == vote(alone, takes, 3).tolist() != alone.tolist()
    accuracy = run.json("evaluate", "model.json", "raw.csv")["scores"]["accuracy"]["value"]
    assert accuracy == pytest.approx((answers["prediction"] == y).mean())
    assert accuracy > 0.7


def test_predict_names_a_missing_channel_and_resamples_another_rate(run, raw):
    run(*TRAIN, "--window", "64", "--features", "deviation")
    tables = {
        "The channel 'ay' is missing": raw.drop(columns="ay"),
        "Time runs backwards": raw[::-1],
        "longer than every recording": raw[:50],
    }
    for message, table in tables.items():
        table.to_csv("new.csv", index=False)
        assert message in run.error("predict", "model.json", "new.csv")
    assert "200 Hz, not 50 Hz" in run.error("predict", "model.json", "raw.csv", "--rate", "50")
    raw[::2].to_csv("new.csv", index=False)
    slower, usual = (run("predict", "model.json", table) for table in ("new.csv", "raw.csv"))
    assert "from 100 Hz to 200 Hz" in slower.stderr
    assert len(slower.stdout.splitlines()) == len(usual.stdout.splitlines())


def test_a_folder_of_gestures(run, raw):
    for number, (_, take) in enumerate(raw.groupby(raw.index // 100)):
        Path("kept", take["state"].iloc[0]).mkdir(parents=True, exist_ok=True)
        path = Path("kept", take["state"].iloc[0], f"{number}.csv")
        take[["time", "ax", "ay", "az"]][: 100 - number].to_csv(path, index=False)
    said = run("train", "kept", "--window", "recording", *QUICK, "-o", "model.json").stdout
    assert "keeping each recording on one side" in said
    lines = run("predict", "model.json", "kept").stdout.splitlines()
    assert (len(lines), lines[1]) == (49, "healthy/0.csv,2,101,healthy")
    assert run("predict", "model.json", "kept/loose/12.csv").stdout.endswith("2,89,loose\n")


@pytest.mark.parametrize("takes", [4, 6, 8])
def test_no_sample_is_both_trained_and_tested_on(raw, takes):
    raw[: 600 * takes].drop(columns="motor").to_csv("some.csv", index=False)
    asked = Windowing("40", "7", recording="take", features="mean")
    data = recordings.read_windows(Path("some.csv"), Hints(), Roles("state"), asked)
    plan, firsts = data.plan(0, False), data.windows.places["first_row"].to_numpy()
    assert ("period" in plan.description) == (takes < 8)
    for train, test in plan.rounds[0]:
        same_take = (firsts[train, None] - 2) // 600 == (firsts[test] - 2) // 600
        assert np.abs(firsts[train, None] - firsts[test])[same_take].min(initial=60) >= 60
        assert same_take.any() == (takes < 8)
        assert takes > 4 or len(set(data.labels[train])) == len(set(data.labels[test])) == 4


def test_long_recordings_are_thinned_evenly(raw, monkeypatch, capsys):
    monkeypatch.setattr(recordings, "KEPT_VALUES", 20_000)
    monkeypatch.setattr(layout, "BATCH_CELLS", 5_000)
    asked = Windowing("40", "10", recording="take", features="mean")
    roles = Roles("state", group="motor")
    data = recordings.read_windows(Path("raw.csv"), Hints(), roles, asked)
    assert "Of 456 windows, one in 4 is used" in capsys.readouterr().err
    X = windows(raw, 40, 10, target="state", recording="take", group="motor")[0]
    assert np.array_equal(data.windows.samples, X[::4])


def test_raw_samples_without_a_window_get_a_hint(run, raw):
    table = raw[["ax", "ay", "az", "state"]][:1200]
    for rows, is_hinted in ((table, True), (table.sample(frac=1, random_state=0), False)):
        rows.sort_values("state", kind="stable").to_csv("rows.csv", index=False)
        said = run("train", "rows.csv", "--target", "state", *QUICK).stderr
        assert ("--window" in said) == is_hinted


def test_a_sorted_table_with_a_rare_label_gets_no_hint(run):
    size = np.sort(np.random.default_rng(0).normal(size=1200))
    table = pd.DataFrame({"length": size, "weight": size**3, "fault": np.arange(1200) % 100 == 7})
    table.to_csv("rows.csv", index=False)
    assert "--window" not in run("train", "rows.csv", "--target", "fault", *QUICK).stderr


def test_anomalies_name_their_channel(run, raw):
    healthy = motors(("healthy",), 1, seconds=30, seed=0)[["time", "ax", "ay", "az"]]
    healthy.to_csv("normal.csv", index=False)
    run("train", "normal.csv", "--task", "anomaly", "--window", "50", "-o", "model.json")
    healthy[:200].assign(ay=0).to_csv("dead.csv", index=False)
    answers = pd.read_csv(io.StringIO(run("predict", "model.json", "dead.csv").stdout))
    assert answers[["prediction", "most_unusual"]].values.tolist() == [["anomaly", "ay"]] * 4


@pytest.mark.slow
def test_the_demo_goes_from_a_simulated_motor_to_firmware(run, monkeypatch):
    monkeypatch.setattr(splits, "N_FOLDS", 2)
    for name in ("quantised_trials", "last_run"):
        monkeypatch.setattr(TUNING, name, 1)
    said = run("demo", "--stream", "-o", "kept").stdout
    assert "SIMULATED" in said
    flash, ram = re.search(r"at most ([\d,]+) of the 6,144 .* and (\d+) of the 512", said).groups()
    assert int(flash.replace(",", "")) <= 6144
    assert int(ram) <= 512
    answers = pd.read_csv("kept/answers.csv")
    truth = answers["take"].str[2:].replace("stopped", "unknown")
    assert (answers["prediction"] == truth).mean() > 0.8
    assert "model_push_raw" in Path("kept/Motor/examples/Predict/Predict.ino").read_text()
