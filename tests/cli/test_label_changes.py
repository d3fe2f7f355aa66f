"""Scores on the windows that span a change of label."""

import numpy as np
import pandas as pd
import pytest

WINDOWS = "--target", "state", "--window", 40, "--hop", 10, "--features", "deviation"


def activities(quiet="still"):
    """Any window with some shaking in it looks like shaking."""
    is_shaking = np.arange(6000) // 100 % 2
    shake = np.random.default_rng(0).normal(0, 1 + 500 * is_shaking).round()
    states = np.where(is_shaking, "shaking", quiet)
    return pd.DataFrame({"take": np.arange(6000) // 1000, "ax": shake, "state": states})


def test_train_and_evaluate_score_the_windows_that_span_a_change(run):
    activities().to_csv("day.csv", index=False)
    trained = run.json("train", "day.csv", *WINDOWS, "--recording", "take", "-o", "model.json")
    for found in trained, run.json("evaluate", "model.json", "day.csv"):
        changes = found["across_changes"]
        assert found["scores"]["accuracy"]["value"] == 1
        assert (changes["windows"], changes["share"]) == (6 * 9 * 3, pytest.approx(27 / 97))
        assert 0.4 < changes["accuracy"] < 0.7
        assert changes["overall_accuracy"] == pytest.approx(1 - 27 / 97 * (1 - changes["accuracy"]))
        assert f"with them its accuracy is {changes['overall_accuracy']:.1%}" in found["verdict"]


def test_pauses_without_a_label_point_to_events(run):
    frame = activities(quiet="")
    frame.loc[frame.index % 400 >= 300, ["ax", "state"]] = frame.assign(
        ax=frame["ax"] / 9, state="b"
    )
    frame.to_csv("day.csv", index=False)
    said = run("train", "day.csv", *WINDOWS, "--recording", "take").stderr
    assert "of the windows have no label" in said
    assert "--events" in said
