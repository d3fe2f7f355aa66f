"""The automatic estimators, as users meet them."""

import time

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from leanmargin import AutoMCMClassifier, AutoMCMRegressor, MCMClassifier, load, save
from leanmargin._fit import passes
from leanmargin._fit.clock import Clock
from leanmargin._fit.programs import prototypes

QUICK = {"owned": True, "projection": False, "curves": False, "noise": 0.2}
WINE, CULTIVAR = datasets.load_wine(return_X_y=True)


def halves(X, y):
    return (X[::2], y[::2]), (X[1::2], y[1::2])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_digits_match_svc_with_a_fifth_of_its_vectors():
    train, test = halves(*datasets.load_digits(return_X_y=True))
    model, svc = AutoMCMClassifier().fit(*train), SVC().fit(*train)
    assert model.score(*test) > svc.score(*test) - 0.015
    assert model.n_vectors_ < len(svc.support_) / 5
    assert model.converged_
    factors = {feature.factor for feature in model.predictor_.encoding.features}
    assert len(factors - {1.0}) == 1  # the pixels share a scale


def test_curves_find_the_values_that_matter_in_a_spiky_column(rng):
    X = np.column_stack([rng.integers(30, size=8000) ** 2, rng.lognormal(0, 2, 8000)])
    train, test = halves(X, (X[:, 0] ** 0.5 % 3 == 0) & (X[:, 1] > 0.3))
    model = AutoMCMClassifier(8, owned=True, noise=0.1).fit(*train)
    assert model.form_["curves"]
    assert model.score(*test) > 0.97


def test_signed_vectors_win_where_one_class_surrounds_the_other():
    train, test = halves(*datasets.make_hastie_10_2(1200, random_state=0))
    model = AutoMCMClassifier().fit(*train)
    assert not model.form_["owned"]
    assert model.score(*test) > 0.94


@pytest.mark.parametrize("owned", [True, False])
@pytest.mark.parametrize(
    ("projection", "curves"), [(False, False), (3, False), (False, True), (3, True)]
)
def test_each_form_can_be_forced_and_saved(owned, projection, curves, tmp_path):
    train, test = halves(WINE, CULTIVAR)
    form = {"owned": owned, "projection": projection, "curves": curves, "noise": 0.2}
    model = AutoMCMClassifier(6, **form).fit(*train)
    assert model.form_ == form
    assert model.n_vectors_ <= 6
    assert model.score(*test) > 0.88
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(WINE), model.predict_proba(WINE))


@pytest.mark.parametrize("y", [CULTIVAR, CULTIVAR == 1], ids=["three", "two"])
def test_attributes_have_the_shapes_of_mcm_classifiers(y):
    model = AutoMCMClassifier(4, **QUICK | {"curves": True}).fit(WINE, y)
    plain = MCMClassifier(n_vectors=model.n_vectors_).fit(WINE / WINE.std(axis=0), y)
    assert plain.n_vectors_ == model.n_vectors_
    for name in vars(plain):
        if name.endswith("_") and name not in ("size_curve_", "deployment_"):
            assert np.shape(getattr(model, name)) == np.shape(getattr(plain, name)), name
    assert (WINE.min(axis=0) - 1e-3 <= model.vectors_).all()
    assert (model.vectors_ <= WINE.max(axis=0) + 1e-3).all()
    assert set(model.size_curve_) == {"n_vectors", "accuracy", "accuracy_error"}


def test_the_weights_are_the_optimum_of_one_program_for_all_classes(monkeypatch):
    problems, solve = [], prototypes.solve_joint
    monkeypatch.setattr(prototypes, "solve_joint", lambda p, s: problems.append(p) or solve(p, s))
    model = AutoMCMClassifier(9, **QUICK).fit(WINE[:, :3], CULTIVAR)
    rows, owners, m = problems[0].rows, problems[0].form.owners, len(WINE)
    own = rows.X * (owners == rows.y[:, None])
    rivals = [rows.X * (owners == (rows.y[:, None] + shift) % 3) for shift in (1, 2)]
    blocks = [[rival - own, -np.eye(m), np.zeros((m, 1))] for rival in rivals]
    limits = np.block([*blocks, [own, np.zeros((m, m)), -np.ones((m, 1))]])
    costs = np.r_[np.full(9, model.alpha_), rows.weights, 1]
    bounds = [(0, None)] * (9 + m) + [(1, None)]
    best = linprog(costs, limits, np.repeat([-1, -1, 0], m), bounds=bounds)
    np.testing.assert_allclose(model.objective_, best.fun, rtol=1e-6)
    assert (model.gap_ <= 1e-6).all()
    assert model.n_vectors_ == np.count_nonzero(best.x[:9] > 1e-9)


def test_a_frame_with_text_dates_and_gaps(rng):
    table = pd.DataFrame(
        {
            "site": rng.choice(["north", "south", "east", None], 400),
            "day": pd.date_range("2024-01-01", periods=400),
            "dose": np.where(rng.random(400) < 0.1, np.nan, rng.normal(5e6, 1e6, 400)),
        }
    )
    y = np.where((table.site == "south") | (table.dose > 6e6), "ill", "well")
    model = AutoMCMClassifier(6, **QUICK).fit(table[::2], y[::2])
    assert model.score(table[1::2], y[1::2]) > 0.93
    assert model.feature_importances_.argmin() == 1
    assert model.predict(table.assign(site="west", dose=np.nan)[:1]).tolist() == ["well"]


def test_a_rare_class_is_ranked_and_its_probability_believable(rng):
    X = rng.normal(size=(13_000, 2))
    y = rng.random(len(X)) < expit(2.3 * X[:, 0] - 5.5)
    ours, linear = (
        model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
        for model in (AutoMCMClassifier(), LogisticRegression())
    )
    assert roc_auc_score(y[3000:], ours) > roc_auc_score(y[3000:], linear) - 0.01
    assert ours.mean() == pytest.approx(y[:3000].mean(), rel=0.2)


def test_class_weights_move_the_boundary(rng):
    X = rng.normal(size=(2000, 2))
    y = rng.random(len(X)) < expit(2 * X[:, 0] - 4)
    plain, balanced = (
        balanced_accuracy_score(
            y, AutoMCMClassifier(2, class_weight=w, **QUICK).fit(X, y).predict(X)
        )
        for w in (None, "balanced")
    )
    assert balanced > max(0.78, plain + 0.1)


def test_memberships_single_out_flipped_labels(rng):
    X, y = datasets.make_moons(400, noise=0.15, random_state=0)
    flipped = rng.random(400) < 0.2
    model = AutoMCMClassifier(8, membership="auto", **QUICK).fit(X, y ^ flipped)
    assert roc_auc_score(~flipped, model.membership_) > 0.95
    assert model.score(X, y) > 0.95


def test_groups_stay_on_one_side_of_the_hold_out(rng):
    groups = np.arange(40).repeat(10)
    X = rng.normal(size=(40, 6))[groups] + 0.01 * rng.normal(size=(400, 6))
    y = rng.integers(2, size=40)[groups]
    model = AutoMCMClassifier(40, **QUICK)
    assert model.fit(X, y).size_curve_["accuracy"][0] > 0.9
    with pytest.warns(UserWarning, match="no better than chance"):
        assert model.fit(X, y, groups=groups).size_curve_["accuracy"][0] < 0.7


def test_sparse_text_whose_topics_lie_outside_the_principal_axes(rng):
    y, words = rng.integers(3, size=1400), rng.integers(3000, size=(1400, 40))
    words[:, :5] = 100 * y[:, None] + words[:, :5] % 100
    X = sparse.csr_array((np.full(words.size, 0.15), (np.arange(1400).repeat(40), words.ravel())))
    train, test = halves(X, y)
    model = AutoMCMClassifier(3).fit(*train)
    assert model.score(*test) > LogisticRegression(C=10).fit(*train).score(*test) - 0.04
    assert model.vectors_.shape == (3, 3000)


@pytest.mark.parametrize("kind", ["mapped", "dask"])
def test_rows_in_passes(kind, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "MANY_ROWS", 1000)
    X = rng.normal(100, 20, size=(6000, 3))
    y = np.digitize(X[:, 0], [90, 110])
    X[::7, 1] = np.nan
    np.save(tmp_path / "X.npy", X)
    rows = np.load(tmp_path / "X.npy", "r") if kind == "mapped" else da.from_array(X, (1500, 3))
    model = AutoMCMClassifier(3, **QUICK).fit(
        rows, y if kind == "mapped" else da.from_array(y, 1500)
    )
    assert model.converged_
    assert np.mean(np.asarray(model.predict(rows)) == y) > 0.97


@pytest.fixture
def slow_trials(monkeypatch):
    """Make each trial seem to take 100 seconds, and nothing else any time. Return the reports."""
    reports, report, now = [], Clock.report, time.monotonic()
    monkeypatch.setattr(Clock, "report", lambda *a: reports.append(a[2]) or report(*a))
    monkeypatch.setattr(time, "monotonic", lambda: now + 100 * str(reports).count("held-out"))
    return reports


def test_max_time_ends_the_search_with_the_best_model_so_far(slow_trials, capsys):
    model = AutoMCMClassifier(max_time=400, owned=True, verbose=True).fit(WINE, CULTIVAR)
    assert sum("held-out loss" in message for message in slow_trials) == 3  # the first round
    assert model.converged_
    assert model.score(WINE, CULTIVAR) > 0.95
    assert " s left" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", [AutoMCMClassifier, AutoMCMRegressor])
def test_a_program_that_max_time_cuts_short_claims_no_certificate(estimator, slow_trials):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = estimator(max_time=10).fit(WINE, CULTIVAR)
    assert not model.converged_
    assert (model.gap_ == 1).all()
    assert model.score(WINE, CULTIVAR) > 0.8


def test_it_works_in_a_search():
    search = GridSearchCV(AutoMCMClassifier(3, **QUICK), {"noise": [0.2, 30.0]}, cv=2)
    assert search.fit(WINE, CULTIVAR).best_params_ == {"noise": 0.2}


def test_multilabel(rng):
    X = rng.normal(50, 10, size=(300, 3))
    train, test = halves(X, (X[:, :2] > 52).astype(int))
    assert AutoMCMClassifier(4, curves=False).fit(*train).score(*test) > 0.88


def test_the_regressor_gains_from_curves_and_a_projection(rng):
    U = rng.normal(size=(800, 5))
    train, test = halves(np.exp(1.5 * U), np.sin(U[:, :4].sum(axis=1)) + 0.1 * U[:, 4])
    model = AutoMCMRegressor(12).fit(*train)
    plain = AutoMCMRegressor(12, curves=False, projection=False).fit(*train)
    assert model.form_["curves"]
    assert model.form_["projection"]
    assert model.score(*test) > max(0.8, plain.score(*test) + 0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"owned": "yes"}, "owned must be"),
        ({"projection": -1}, "projection must be"),
        ({"noise": np.nan}, "noise must be"),
        ({"max_time": 0}, "max_time must be"),
        ({"n_vectors": None}, "n_vectors must be"),
        ({"chip": "z80"}, "atmega328p"),
        ({"unknown": 5}, "unknown must be"),
        ({"owned": True, "n_vectors": 2}, "Set n_vectors to 3 or more"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    with pytest.raises(ValueError, match=message):
        AutoMCMClassifier(**settings).fit(WINE, CULTIVAR)
