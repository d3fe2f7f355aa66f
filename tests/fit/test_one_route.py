"""What must hold for every estimator, because they all take the same route."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1, make_hastie_10_2
from sklearn.pipeline import make_pipeline

from leanmargin import (
    AutoMCMClassifier,
    AutoMCMRegressor,
    MCMClassifier,
    MCMNoveltyDetector,
    load,
    save,
)
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._fit.tuning import TUNING
from leanmargin.streams import WindowFeatures, windows
from leanmargin.tables import TableEncoder

WINE, CULTIVAR = load_wine(return_X_y=True)
ROWS, TARGET = make_friedman1(200, 6, noise=0.3, random_state=0)
PLAIN = {"projection": False, "curves": False, "noise": 0.1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def few_trials(monkeypatch):
    for name in "quantised_trials", "last_run", "budgeted_trials":
        monkeypatch.setattr(TUNING, name, 2)


def flash(model):
    return footprint(to_program(to_predictor(model))).flash


@pytest.mark.parametrize("model", [AutoMCMClassifier(), MCMClassifier()])
def test_one_group_for_each_class_costs_no_accuracy(model, rng):
    y = np.arange(1200) % 2
    X = rng.normal(size=(1200, 5)) + 1.8 * y[:, None]
    assert model.fit(X[:200], y[:200], groups=y[:200]).score(X[200:], y[200:]) > 0.95


def test_copies_in_other_groups_do_not_flatter_the_curve(rng):
    X, y = np.tile(rng.normal(size=(60, 20)), (2, 1)), np.tile(np.arange(60) % 2, 2)
    with pytest.warns(UserWarning, match="no better than chance"):
        model = MCMClassifier().fit(X, y, groups=rng.permutation(120) // 2)
    assert model.size_curve_["accuracy"].max() < 0.72


def test_a_detector_on_one_recording_keeps_its_rate(rng):
    def cut(count):
        return windows(pd.DataFrame({"a": rng.normal(0, 99, count).round()}), 96, 6)

    X, _, groups = cut(4000)
    model = make_pipeline(WindowFeatures(hop=6), MCMNoveltyDetector())
    model.fit(X, mcmnoveltydetector__groups=groups)
    assert np.mean(model.predict(cut(20_000)[0]) == -1) < 0.15


def test_a_row_that_always_recurs_does_not_blind_a_detector(rng):
    running, idle = rng.normal(size=(600, 3)), np.full((1, 3), -30.0)
    model = MCMNoveltyDetector().fit(np.vstack([running, idle.repeat(300, axis=0)]))
    assert model.predict(np.vstack([idle, idle / 2])).tolist() == [1, -1]


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-4, 1e5])
@pytest.mark.parametrize(
    ("model", "X", "y"),
    [(AutoMCMRegressor(4, **PLAIN), ROWS, TARGET), (AutoMCMClassifier(4), WINE, CULTIVAR)],
    ids=["regressor", "classifier"],
)
def test_the_scale_of_the_weights_changes_nothing(model, X, y, factor, rng):
    for weights in np.ones(len(y)), rng.lognormal(size=len(y)):
        first, second = (clone(model).fit(X, y, weights * scale) for scale in (1, factor))
        np.testing.assert_allclose(first.vector_weights_, second.vector_weights_, atol=1e-3)


@pytest.mark.parametrize("budget", [None, 1000])
@pytest.mark.usefixtures("few_trials")
def test_a_wild_cell_costs_no_accuracy(budget, rng):
    X = rng.normal(50, 10, size=(1200, 3)).round()
    y, train = X[:, 0] - X[:, 1], X[:200].copy()
    train[7, 0] = -9999
    classifier = AutoMCMClassifier(6, max_bytes=budget and 500, **PLAIN).fit(train, y[:200] > 0)
    regressor = AutoMCMRegressor(6, max_bytes=budget, **PLAIN).fit(train, y[:200])
    assert classifier.score(X[200:], y[200:] > 0) > 0.93
    assert regressor.score(X[200:], y[200:]) > 0.95


@pytest.mark.parametrize(
    "forced",
    [{"projection": 3}, {"projection": False}, {"curves": True}, {"curves": False}, {"noise": 0.3}],
    ids=str,
)
@pytest.mark.parametrize("estimator", [AutoMCMClassifier, AutoMCMRegressor])
@pytest.mark.usefixtures("few_trials")
def test_under_a_budget_a_forced_setting_is_obeyed_or_refused_with_its_bytes(estimator, forced):
    y = np.median(TARGET) < TARGET if estimator is AutoMCMClassifier else TARGET
    with pytest.raises(ValueError, match="Allow at least") as refusal:
        estimator(6, max_bytes=50, **forced).fit(ROWS, y)
    least = int(re.search(r"at least ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    model = estimator(6, max_bytes=least, **forced).fit(ROWS, y)
    assert model.form_ | forced == model.form_
    assert flash(model) <= least


def test_curves_that_cannot_be_learned_are_refused():
    with pytest.raises(ValueError, match="Curves need"):
        AutoMCMClassifier(curves=True).fit(WINE.mean(axis=0) < WINE, CULTIVAR)


@pytest.mark.parametrize("projection", [False, 2])
def test_noise_moves_signed_vectors(projection):
    form = {"owned": False, "curves": False, "projection": projection}
    calm, noisy = (AutoMCMClassifier(3, noise=n, **form).fit(WINE, CULTIVAR) for n in (0, 1.0))
    assert np.abs(calm.decision_function(WINE) - noisy.decision_function(WINE)).mean() > 0.02


@pytest.mark.usefixtures("few_trials")
def test_attributes_do_not_depend_on_the_data():
    cases = [make_hastie_10_2(300, random_state=0), (WINE, np.arange(178) < 9)]
    cases.append((WINE, np.column_stack([CULTIVAR == 0, CULTIVAR > 0])))
    models = [AutoMCMClassifier(8).fit(X, y) for X, y in cases]
    models.append(AutoMCMClassifier(max_bytes=600).fit(WINE, CULTIVAR))
    assert {model.form_["owned"] for model in models} == {True, False}
    assert all(vars(model).keys() == vars(models[0]).keys() for model in models)


def test_a_regressors_form_passes_back():
    model = AutoMCMRegressor(4).fit(ROWS, TARGET)
    assert AutoMCMRegressor(4, **model.form_).fit(ROWS, TARGET).form_ == model.form_


@pytest.mark.usefixtures("few_trials")
def test_a_clone_of_a_loaded_budgeted_pipeline_fits_the_same_model(tmp_path, rng):
    table = pd.DataFrame(WINE).add_prefix("x").assign(cellar=rng.choice(["a", "b", "c"], 178))
    estimator = AutoMCMClassifier(max_bytes=700, precision="fixed", input_scale=0.01)
    model = make_pipeline(TableEncoder(standardize=False), estimator).fit(table, CULTIVAR)
    save(model, tmp_path / "model.json")
    again = clone(load(tmp_path / "model.json")).fit(table, CULTIVAR)
    assert to_predictor(again).deployment == to_predictor(model).deployment
    assert to_predictor(again).deployment.precision == "fixed"
    np.testing.assert_array_equal(again.decision_function(table), model.decision_function(table))
    assert flash(again) <= 700
