"""Ranking at any class ratio, probabilities that can be believed, and warnings when neither."""

import warnings

import numpy as np
import pytest
from programs import reference_objective
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from leanmargin import AutoMCMClassifier, MCMClassifier, MCMClassifierCV, MCMRegressor
from leanmargin._fit import passes
from leanmargin._fit.calibration import calibrate
from leanmargin._lp.problem import Problem

rng = np.random.default_rng(0)
X = rng.normal(size=(13_000, 2))
PROBABILITIES = expit(2.3 * X[:, 0] - 5.5)
y = (rng.random(len(X)) < PROBABILITIES).astype(int)
SEEN, NEW = slice(3000), slice(3000, None)


def assert_answers_agree(model, rows):
    np.testing.assert_array_equal(model.predict_proba(rows).argmax(axis=1), model.predict(rows))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(rows)), model.predict_proba(rows))


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("form", [{"kernel": "linear"}, {}, {"n_vectors": 3}])
def test_a_rare_class_is_ranked_and_its_chance_is_right(form, flipped):
    model = MCMClassifier(**form).fit(X[SEEN], y[SEEN] ^ flipped)
    probabilities = model.predict_proba(X[NEW])[:, int(not flipped)]
    assert roc_auc_score(y[NEW], probabilities) > roc_auc_score(y[NEW], PROBABILITIES[NEW]) - 0.02
    assert probabilities.mean() == pytest.approx(y[SEEN].mean(), rel=0.2)
    assert_answers_agree(model, X[NEW])


def test_the_attributes_name_the_program_that_was_solved():
    rows, labels = X[:800], y[:800]
    model = MCMClassifier("linear").fit(rows, labels)
    problem = Problem(rows, 2.0 * labels - 1, model.balance_[labels], model.alpha_)
    own_intercept = (model.intercept_ - model.offset_)[0]
    assert model.offset_[0] < -0.5
    assert model.objective_[0] == pytest.approx(reference_objective(problem), rel=1e-6)
    assert model.objective_[0] == pytest.approx(problem.objective(model.coef_[0], own_intercept))


@pytest.mark.parametrize("form", [{"kernel": "linear", "alpha": 0.75}, {"n_vectors": None}])
def test_a_named_program_is_solved_as_it_is(form):
    labels = np.arange(300) % 30 == 0
    with pytest.warns(UserWarning, match="same score.*balanced"):
        model = MCMClassifier(**form).fit(X[:300], labels)
    assert (model.balance_.tolist(), model.offset_.tolist()) == ([1, 1], [0])
    np.testing.assert_allclose(model.decision_function(X[NEW]), -1)


def test_a_weak_signal_is_ranked_though_no_class_is_rare():
    labels = np.random.default_rng(1).random(len(X)) < expit(0.4 * X[:, 0] - 1)
    model = MCMClassifier("linear").fit(X[:1000], labels[:1000])
    assert roc_auc_score(labels[NEW], model.decision_function(X[NEW])) > 0.59


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_rare_label_and_a_rare_class_among_many(kernel):
    common = X[:, 1] > 0
    tags = np.column_stack([common, y])
    model = MCMClassifier(kernel, n_vectors=6).fit(X[SEEN], tags[SEEN])
    probabilities = model.predict_proba(X[NEW])
    assert roc_auc_score(y[NEW], probabilities[:, 1]) > 0.88
    np.testing.assert_allclose(probabilities.mean(axis=0), tags[SEEN].mean(axis=0), rtol=0.3)
    np.testing.assert_array_equal(probabilities > 0.5, model.predict(X[NEW]))

    classes = np.where(y, 2, common)
    model.fit(X[SEEN], classes[SEEN])
    peer = LogisticRegression().fit(X[SEEN], classes[SEEN])
    ours, theirs = (roc_auc_score(y[NEW], m.predict_proba(X[NEW])[:, 2]) for m in (model, peer))
    assert ours > theirs - 0.02
    assert model.score(X[NEW], classes[NEW]) > 0.94
    assert_answers_agree(model, X[NEW])


def test_the_offset_does_not_undo_class_weights():
    model = MCMClassifier("linear", class_weight={1: 4}).fit(X[SEEN], y[SEEN])
    odds = 4 * PROBABILITIES[NEW] / (1 - PROBABILITIES[NEW])
    assert model.predict_proba(X[NEW])[:, 1].mean() == pytest.approx(
        np.mean(odds / (1 + odds)), 0.2
    )


def test_passes_and_searches_balance_too(monkeypatch):
    search = MCMClassifierCV(Cs=[1, 2], cv=2, n_vectors=2, scoring="roc_auc").fit(X[SEEN], y[SEEN])
    assert search.cv_results_["mean_test_score"].min() > 0.85
    at_once = MCMClassifier("linear").fit(X, y)
    monkeypatch.setattr(passes, "MANY_ROWS", 1000)
    monkeypatch.setattr(passes, "LINEAR_SAMPLE_ROWS", 2000)
    in_passes = MCMClassifier("linear").fit(X, y)
    assert in_passes.objective_ == pytest.approx(at_once.objective_, rel=1e-6)
    assert in_passes.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)


def test_a_number_of_vectors_is_calibrated_on_rows_it_never_saw():
    rows = np.random.default_rng(0).normal(size=(2150, 30))
    labels = np.random.default_rng(1).random(len(rows)) < expit(2 * rows[:, 0])
    model = MCMClassifier(n_vectors=12).fit(rows[:150], labels[:150])
    assert model.score(rows[:150], labels[:150]) > 0.88
    assert log_loss(labels[150:], model.predict_proba(rows[150:])) < 0.56


def test_calibration_recovers_known_offsets():
    scores = np.random.default_rng(0).normal(size=(6000, 3))
    draws = np.random.default_rng(1).random(scores.shape)
    logits, weights = 2 * (scores + np.array([1, 0, -1])), np.ones(len(scores))
    classes = (draws[:, :1] > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)
    for labels in classes, draws < expit(logits):
        found = calibrate(scores, labels, weights)
        np.testing.assert_allclose(found.slopes, 2, atol=0.2)
        np.testing.assert_allclose(found.offsets - found.offsets[1], [1, 0, -1], atol=0.1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_scores_at_chance_warn(kernel):
    with pytest.warns(UserWarning, match="no better than chance|same score"):
        MCMClassifier(kernel).fit(X[:400], np.arange(400) % 2)
    with warnings.catch_warnings(action="error"):
        MCMClassifier(kernel).fit(X[:12], X[:12, 0] > 0)


@pytest.mark.parametrize("estimator", [MCMClassifier("linear"), MCMRegressor("linear")])
def test_a_cell_that_flattens_the_model_is_named(estimator):
    rows = X[:300].copy()
    rows[7, 0] = 99_999
    with pytest.warns(UserWarning, match="99999 in row 7, column 0"):
        estimator.fit(rows, np.sign(rows[:, 0]))


def test_a_regressor_that_wild_targets_have_shrunk_warns():
    targets = np.where(np.arange(300) % 20, X[:300, 0], 1e4)
    with pytest.warns(UserWarning, match="almost constant.*clip or remove"):
        MCMRegressor().fit(X[:300], targets)


def test_a_tiny_class_of_great_weight_gets_vectors():
    rows, classes = X.copy(), (X[:, 0] > 0).astype(int)
    rows[:4, 1], classes[:4] = [-60, -30, 30, 60], 2
    rows[4:8, 1], classes[4:8] = [-75, -45, 45, 75], 3
    model = MCMClassifier(n_vectors=12, class_weight="balanced").fit(rows, classes)
    np.testing.assert_array_equal(model.predict(rows[:8]), classes[:8])


def test_a_few_rare_rows_of_one_kind_get_one_vector_a_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 30))
    y = rng.random(4000) < 1 / (1 + np.exp(5.5 - 2.3 * X[:, 0]))
    assert AutoMCMClassifier().fit(X, y).n_vectors_ == 2
