"""train's default model, and the options that steer it."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from leanmargin import (
    AutoMCMClassifier,
    AutoMCMRegressor,
    MCMClassifier,
    MCMRegressor,
    explain,
    load,
)
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation import schedule, splits
from leanmargin._evaluation.roles import TaskKind
from leanmargin.cli import train
from leanmargin.cli.options.train import ModelOptions
from leanmargin.cli.train_settings import estimator_of

TRAIN = ("train", "clinic.csv", "--target", "outcome", "--id", "record", "-o", "model.json")
GIVEN_FORM = ("--n-vectors", 4, "--owned", "--noise", 0.1)


@pytest.fixture(autouse=True)
def _saved_table(run, clinic, monkeypatch):
    monkeypatch.setattr(splits, "HOLD_OUT_ABOVE_ROWS", 0)
    monkeypatch.setattr(splits, "RARE_CLASS_ROWS", 0)
    clinic.to_csv("clinic.csv", index=False)


@pytest.mark.parametrize(
    ("given", "is_automatic"),
    [
        ({}, True),
        ({"n_vectors": "8", "membership": "auto"}, True),
        ({"n_vectors": "none"}, False),
        ({"kernel": "rbf"}, False),
        ({"cost": 2.0}, False),
    ],
)
def test_an_option_of_its_own_chooses_the_plain_estimator(given, is_automatic):
    tasks = TaskKind.CLASSIFICATION, TaskKind.REGRESSION
    kinds = [type(estimator_of(ModelOptions(**given), task)) for task in tasks]
    automatic, plain = [AutoMCMClassifier, AutoMCMRegressor], [MCMClassifier, MCMRegressor]
    assert kinds == (automatic if is_automatic else plain)


def test_a_forced_form_is_fitted_counted_and_drawn(run, clinic):
    flags = (*GIVEN_FORM, "--curves", "--projection", "--report", "report.html")
    trained = run.json(*TRAIN, *flags)
    model = load("model.json")
    assert list(model.named_steps) == ["table", "mcm"]
    assert trained["form"]["projection"] == model[-1].form_["projection"] > 0
    assert trained["form"]["numbers"] > 2 * trained["form"]["knots"] > 0
    assert model[0].transform(clinic)[:, 2].tolist() == clinic["income"].tolist()
    page = Path("report.html").read_text(encoding="utf-8")
    assert re.search(r"Model file: \d curves? of \d+ knots in all, a projection to", page)
    assert "<h2>The curves" in page
    assert "Leave one of them out" in run.error(*TRAIN, "--curves", "--kernel", "linear")


def test_a_stranger_is_unknown_even_among_numbered_classes(run, clinic):
    clinic["outcome"] = (clinic["outcome"] == "ill").astype(int)
    clinic.to_csv("clinic.csv", index=False)
    run(*TRAIN, *GIVEN_FORM, "--no-curves", "--no-projection", "--unknown", 0.05)
    clinic.loc[:9, "dose"] = 500
    table = clinic.to_csv(index=False)
    answers = pd.read_csv(io.StringIO(run("predict", "model.json", "-", stdin=table).stdout))
    is_unknown = answers["prediction"] == "unknown"
    assert is_unknown[:10].all()
    assert is_unknown[10:].mean() < 0.15
    scores = run.json("evaluate", "model.json", "-", stdin=table)["scores"]
    assert scores["unknown"]["value"] == pytest.approx(is_unknown.mean())
    assert np.sum(scores["confusion"]) == (~is_unknown).sum()


@pytest.mark.parametrize("model", [GIVEN_FORM, ("--kernel", "linear")])
def test_the_model_remembers_its_device(run, model):
    flags = ("--drop", "site,visit", "--chip", "atmega328p", "--input-scale", "0.01,10")
    trained = run.json(*TRAIN, *model, *flags)
    deployment = to_predictor(load("model.json")).deployment
    assert (deployment.chip, deployment.input_scale) == ("atmega328p", (0.01, 10))
    exported = run.json("export", "model.json", "-o", "model.h")
    assert trained["device"]["flash_bytes"] == exported["flash_bytes"]


def test_max_time_drops_splits_and_leaves_the_last_fit_its_share(run, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    clock, limits, fit = Clock(), [], AutoMCMClassifier.fit

    def slow(self, *arguments, **named):
        clock.now += 20
        limits.append(self.max_time)
        return fit(self, *arguments, **named)

    monkeypatch.setattr(splits, "HOLD_OUT_ABOVE_ROWS", 1000)
    monkeypatch.setattr(AutoMCMClassifier, "fit", slow)
    monkeypatch.setattr(schedule, "time", clock)
    monkeypatch.setattr(train, "time", clock)
    trained = run.json(*TRAIN, *GIVEN_FORM, "--no-curves", "--no-projection", "--max-time", 100)
    assert "2 of its 5 fits" in trained["validation"]
    assert clock.now <= 100
    assert limits[0] == limits[1] <= 10 < 40 < limits[2] <= 60


@pytest.mark.parametrize("target", ["outcome", "site"])
def test_explain_writes_the_shares_of_the_predicted_class(run, clinic, target):
    run(*TRAIN, *GIVEN_FORM, "--no-curves", "--no-projection", "--target", target)
    said = run("predict", "model.json", "clinic.csv", "--explain", "--json")
    assert "typical row: visit = " in said.stderr
    table, why = (
        pd.read_json(io.StringIO(said.stdout), lines=True),
        explain(load("model.json"), clinic),
    )
    shares = table[[f"share_{name}" for name in why.columns]]
    np.testing.assert_allclose(shares.sum(axis=1), table["score"] - table["baseline"], atol=1e-8)
    expected = why.contributions
    if target == "site":
        assert table["score_of"].tolist() == table["prediction"].tolist()
        expected = expected[np.arange(120), :, why.scores.argmax(axis=1)]
    np.testing.assert_allclose(shares, expected, atol=1e-8)
    np.testing.assert_allclose(table["vector_dose"], why.nearest_vectors["dose"], rtol=1e-6)
