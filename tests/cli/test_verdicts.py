"""Intervals cover, and the verdict says what a careful reader of the scores would."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

from leanmargin import MCMClassifier
from leanmargin._evaluation import intervals
from leanmargin._evaluation.findings import Findings
from leanmargin._evaluation.measures import Predictions
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.scores import score

TRAIN = ("train", "-", "--target", "y", "--kernel", "linear")


def scored(truth, probabilities, weights=None, units=None):
    weights = np.ones(len(truth)) if weights is None else weights
    units = np.arange(len(truth)) if units is None else units
    both = np.column_stack([1 - probabilities, probabilities])
    return score([Predictions(1 * truth, 1 * (probabilities > 0.5), both, weights, units)], 2, 1)


def test_ranking_scores_match_scikit_learn_with_ties_and_weights():
    rng = np.random.default_rng(0)
    probabilities, weights = rng.random(300).round(1), rng.integers(3, size=300) * 1.0
    truth = rng.random(300) < probabilities**3
    found = scored(truth, probabilities, weights).estimates
    for name in ("roc_auc", "average_precision"):
        expected = getattr(metrics, f"{name}_score")(truth, probabilities, sample_weight=weights)
        own = found[name.removeprefix("roc_")]
        assert own.low < own.value == pytest.approx(expected)
        assert own.value < own.high < 1


def subjects(rng, count):
    """Each has its own number of rows, and most are easy while a few are hard."""
    units = np.repeat(np.arange(count), rng.integers(60, 140, count))
    truth = rng.random(len(units)) < 0.4
    skill = 4 * rng.beta(4, 2, count)[units]
    return truth, expit(skill * (truth - 0.5) + rng.normal(size=len(units))), units


@pytest.mark.parametrize("count", [3, 5, 10])
@pytest.mark.slow
def test_intervals_from_few_groups_cover(count, monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 60)
    monkeypatch.setattr("leanmargin._evaluation.scores.SHUFFLED_ROWS", 0)
    rng = np.random.default_rng(count)
    truth, probabilities, _ = subjects(rng, 2000)
    population = {
        "accuracy": np.mean(truth == (probabilities > 0.5)),
        "sensitivity": np.mean(probabilities[truth] > 0.5),
        "auc": metrics.roc_auc_score(truth, probabilities),
    }
    samples = (subjects(rng, count) for _ in range(150))
    found = [
        scored(truth, probabilities, None, units).estimates
        for truth, probabilities, units in samples
    ]
    for name, value in population.items():
        assert np.mean([one[name].low <= value <= one[name].high for one in found]) >= 0.9
    assert np.median([one["accuracy"].high - one["accuracy"].low for one in found]) < 1.4 / count


def test_each_group_is_scored_and_too_few_are_warned_of(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "who": np.repeat(["Ana", "Bo", "Cy"], 100)})
    table["y"] = (table["x"] > 0) ^ ((table["who"] == "Bo") & (rng.random(300) < 0.25))
    text = table.to_csv(index=False)
    trained = run.json(*TRAIN, "--group", "who", "-o", "model.json", stdin=text)
    assert "Only 3 groups" in trained["warnings"][-1]
    assert trained["scores"]["accuracy"]["low"] < trained["groups"][1]["accuracy"] < 0.85

    right = run("predict", "model.json", "-", stdin=text).stdout.split()[1:] == table["y"].map(str)
    groups = run.json("evaluate", "model.json", "-", "--group", "who", stdin=text)["groups"]
    expected = right.groupby(table["who"]).mean().to_dict()
    assert {one["group"]: one["accuracy"] for one in groups} == pytest.approx(expected)


def test_two_groups_prove_little_and_one_is_scored_by_its_rows():
    truth, probabilities, units = subjects(np.random.default_rng(0), 2)
    probabilities[units == 0] = truth[units == 0]
    assert "too few to show" in Findings(scored(truth, probabilities, None, units)).verdict()
    assert (
        scored(truth, probabilities, None, 0 * units).estimates
        == scored(truth, probabilities).estimates
    )


def test_the_verdict_names_a_better_logistic_regression_and_the_threshold_options():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    truth = rng.random(3000) < expit(2 * x - 6)
    sharp, blurred = (scored(truth, expit(z - 6)) for z in (x, x + rng.normal(size=3000)))
    verdict = Findings(blurred, {"linear": sharp}).verdict()
    assert f"Logistic regression did better in AUC ({sharp.estimates['auc'].value:.3f}" in verdict
    verdict = Findings(sharp, {"linear": blurred}).verdict()
    assert "did better" not in verdict
    assert "finds 0% of the positive rows" in verdict
    assert "--sensitivity" in verdict


def test_a_regression_on_noise_is_no_better_than_guessing():
    truth, noise = np.random.default_rng(0).normal(size=(2, 200))
    for predicted, words in [(0.1 * noise, "is no better"), (truth + 0.5 * noise, "is better")]:
        one = Predictions(truth, predicted, np.zeros((200, 0)), np.ones(200), np.arange(200))
        assert words in Findings(score([one], 0, None, TaskKind.REGRESSION)).verdict()


@pytest.fixture
def separable():
    X = np.random.default_rng(0).normal(size=(300, 2))
    return pd.DataFrame(X, columns=["a", "b"]).assign(y=X[:, 0] > 0)


def test_a_wild_cell_is_named(run, separable):
    separable.loc[7, "a"] = 99999
    warnings = run.json(*TRAIN, stdin=separable.to_csv(index=False))["warnings"]
    assert "'a' has 99999 in row 9" in warnings[0]


def test_the_verdict_is_about_the_model_saved(run, separable, monkeypatch):
    fit = MCMClassifier.fit

    def constant_on_all_rows(self, X, *arguments, **named):
        fit(self, X, *arguments, **named).coef_ *= len(X) < len(separable)
        return self

    monkeypatch.setattr(MCMClassifier, "fit", constant_on_all_rows)
    trained = run.json(*TRAIN, stdin=separable.to_csv(index=False))
    assert trained["scores"]["accuracy"]["value"] > 0.9
    assert not trained["scores"]["better_than_guessing"]
    assert trained["verdict"].startswith("The model of all rows is no better than guessing")
