"""The command line on what windows learn: filters, a quantity, and any orientation."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leanmargin
from leanmargin._evaluation import splits
from leanmargin._fit.tuning import TUNING
from leanmargin.streams._motor import STATES, motors

pytestmark = pytest.mark.slow

NAMED = ("--recording", "take", "--group", "motor", "--window", "32", "-o", "model.json")


@pytest.fixture
def raw(run, monkeypatch):
    monkeypatch.setattr(splits, "N_FOLDS", 2)
    monkeypatch.setattr(TUNING, "sample_steps", (40, 40))
    monkeypatch.setattr(TUNING, "filter_trial_steps", (20, 20))
    frame = motors(STATES, 2, seconds=3, seed=0)
    frame.to_csv("raw.csv", index=False)
    return frame


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_filters_are_reported_and_their_exports_checked(run, raw, task):
    if task == "regression":
        raw.assign(state=raw["state"].factorize()[0] / 2).to_csv("raw.csv", index=False)
    learned = "--task", task, "--features", "filters", "--any-orientation"
    learned += "--report", "report.html"
    assert ": filter (" in run("train", "raw.csv", "--target", "state", *NAMED, *learned).stdout
    assert "What the filters respond to" in Path("report.html").read_text()
    assert leanmargin.load("model.json").any_orientation
    for output in "model.h", "model.onnx":
        assert run.json("export", "model.json", "raw.csv", "-o", output)["agreement"] == 1


def test_a_quantity_may_change_within_a_window(run, raw):
    load = (1 + np.sin(np.arange(len(raw)) / 150) / 2).round(4)
    shake = (300 * load * np.sin(np.arange(len(raw)))).round()
    raw.drop(columns="state").assign(ax=shake, load=load).to_csv("raw.csv", index=False)
    run(
        "train", "raw.csv", "--target", "load", "--task", "regression", *NAMED, "--report", "r.html"
    )
    answers = pd.read_csv(io.StringIO(run("predict", "model.json", "raw.csv").stdout))
    assert np.abs(answers["prediction"] - load[answers["last_row"] - 2]).mean() < 0.06
    assert run.json("evaluate", "model.json", "raw.csv")["scores"]["r2"]["value"] > 0.9
    assert run.json("export", "model.json", "raw.csv", "-o", "model.h")["agreement"] > 0.99
