"""Fitting within a budget of flash and RAM."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import (
    load_digits,
    load_iris,
    make_classification,
    make_friedman1,
    make_multilabel_classification,
)
from synthetic import call_of
from toolchain import Host, link, needs_chips

from leanmargin import AutoMCMClassifier, AutoMCMRegressor
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._fit.tuning import TUNING
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin.export import to_c
from leanmargin.export._c_header import write_header
from leanmargin.storage import load, save

DIGITS, DIGIT = load_digits(return_X_y=True)
BUDGETS = [(600, "cortex-m4f"), (2200, "atmega328p")]


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    for name, value in {"quantised_trials": 2, "last_run": 6, "budgeted_trials": 4}.items():
        monkeypatch.setattr(TUNING, name, value)


@cache
def digits_in(max_bytes, chip):
    return AutoMCMClassifier(max_bytes=max_bytes, chip=chip).fit(DIGITS[::2], DIGIT[::2])


def taken(model):
    return footprint(to_program(to_predictor(model)))


def least_for(estimator, X, y):
    with pytest.raises(ValueError, match="No useful model") as refusal:
        estimator.fit(X, y)
    return int(re.search(r"at least ([\d,]+)", str(refusal.value))[1].replace(",", ""))


@needs_chips
@pytest.mark.parametrize(("max_bytes", "chip"), BUDGETS)
@pytest.mark.slow
def test_the_saved_scored_and_compiled_model_is_one(max_bytes, chip, tmp_path):
    model, X = digits_in(max_bytes, chip), DIGITS[1::2]
    save(model, tmp_path / "model.json")
    header = to_c(load(tmp_path / "model.json"))
    assert 0.8 * max_bytes < link(header, chip=chip)["flash"] <= max_bytes
    assert (Host(header).predict(X) == model.predict(X)).all()
    assert (Host(to_c(model, precision="fixed"), "int32").predict(X) == model.predict(X)).all()
    assert model.score(X, DIGIT[1::2]) > 0.88
    assert model.converged_
    assert model.vectors_.shape == (model.n_vectors_, 64)
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()


def test_more_bytes_do_better():
    scores = [digits_in(*case).score(DIGITS[1::2], DIGIT[1::2]) for case in BUDGETS]
    assert scores[1] > max(0.96, scores[0])


def test_the_least_that_a_refusal_names_gives_a_useful_model():
    X, y = DIGITS[:400], DIGIT[:400]
    least = least_for(AutoMCMClassifier(max_bytes=100), X, y)
    model = AutoMCMClassifier(max_bytes=least).fit(X, y)
    assert taken(model).flash <= least
    assert model.score(X, y) > 0.6


def test_a_limit_on_ram_holds_too():
    X, y = DIGITS[:400], DIGIT[:400]
    least = least_for(AutoMCMClassifier(max_ram=20), X, y)
    model = AutoMCMClassifier(max_bytes=900, max_ram=least + 12).fit(X, y)
    assert taken(model).ram <= least + 12
    assert model.score(X, y) > 0.8


def test_a_model_that_fits_is_left_as_it_is():
    X, y = load_iris(return_X_y=True)
    settings = {"n_vectors": 3, "owned": True, "noise": 0.1, "projection": False, "curves": False}
    free, limited = (AutoMCMClassifier(max_bytes=n, **settings).fit(X, y) for n in (None, 5000))
    assert (free.decision_function(X) == limited.decision_function(X)).all()


def test_columns_of_noise_are_dropped_from_a_sparse_table(monkeypatch):
    monkeypatch.setattr(TUNING, "quantised_trials", 8)
    X, y = make_classification(
        600, 150, n_informative=3, n_redundant=0, class_sep=1.5, shuffle=False, random_state=0
    )
    X = sparse.csr_array(X * (np.abs(X) > 0.3))
    model = AutoMCMClassifier(max_bytes=480).fit(X[::2], y[::2])
    [stage] = model.predictor_.stages
    assert len(stage.columns) < 60
    assert model.feature_importances_.argmax() < 3
    assert model.score(X[1::2], y[1::2]) > 0.75


@needs_chips
def test_gaps_categories_long_tails_and_far_columns_reach_the_c():
    rng = np.random.default_rng(0)
    z, kind = rng.normal(size=(3, 900)), rng.choice(["a", "b", "c"], 900)
    table = pd.DataFrame({"tail": np.exp(2 * z[0]), "far": 1e5 + z[1], "gappy": z[2] / 1000})
    table = table.assign(kind=kind, gappy=table["gappy"].mask(rng.random(900) < 0.1))
    y = z[0] + z[1] + np.nan_to_num(1000 * table["gappy"]) + 2 * (kind == "b") > 0.5
    model = AutoMCMClassifier(max_bytes=760, curves=True, n_vectors=60).fit(table[::2], y[::2])
    stage, header = model.predictor_.stages[-1], to_c(model)
    assert isinstance(stage, QuantisedPrototypes)
    assert stage.curved.any()
    assert stage.origins.any()
    assert link(header)["flash"] <= 760
    assert model.score(table[1::2], y[1::2]) > 0.92
    rows = model.predictor_.encoding.raw_rows(table)
    assert (Host(header).predict(rows) == model.predict(table)).all()


@needs_chips
def test_a_guard_is_paid_for():
    model = AutoMCMClassifier(max_bytes=2400, unknown=0.05).fit(DIGITS[:500], DIGIT[:500])
    header, X = to_c(model), np.vstack([DIGITS[500:700], 40 + DIGITS[:50]])
    assert link(header)["flash"] <= 2400
    assert (model.predict(X)[200:] == -1).mean() > 0.9
    assert (Host(header).predict(X).clip(-1) == model.predict(X)).all()


@needs_chips
@pytest.mark.parametrize(("max_bytes", "chip"), [(600, "cortex-m4f"), (1000, "cortex-m0")])
def test_a_regressor_keeps_to_its_budget(max_bytes, chip):
    X, y = make_friedman1(500, 20, noise=0.3, random_state=0)
    model = AutoMCMRegressor(8, max_bytes=max_bytes, chip=chip, curves=False, projection=False)
    model.fit(X[:400], y[:400])
    program = to_program(to_predictor(model))
    header, x = write_header(program, "model"), program.inputs(X)
    assert link(header, x.dtype.name, chip, call=call_of(program))["flash"] <= max_bytes
    assert program.precision == ("int8" if chip == "cortex-m4f" else "fixed")
    assert model.score(X[400:], y[400:]) > 0.8
    predicted = Host(header, x.dtype.name).predict(x) * program.score_unit
    assert np.abs(predicted - model.predict(X)).max() < 0.01 * y.std()


def test_labels_keep_to_the_least_budget():
    X, Y = make_multilabel_classification(200, 12, n_classes=3, random_state=0)
    least = least_for(AutoMCMClassifier(4, max_bytes=40, curves=False, projection=False), X, Y)
    model = AutoMCMClassifier(4, max_bytes=least, curves=False, projection=False).fit(X, Y)
    assert taken(model).flash <= least
    assert np.mean(model.predict(X) == Y) > np.mean(Y.mean(axis=0).round() == Y)
