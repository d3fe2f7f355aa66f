"""The automatic regressor predicts the mean, continues trends, and is never behind a line."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV

from leanmargin import AutoMCMRegressor, load, save
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program


def new_score(X, y, n_rows, **settings):
    model = AutoMCMRegressor(**settings).fit(X[:n_rows], y[:n_rows])
    assert model.converged_
    assert model.gap_.max() < 1e-6
    return model, model.score(X[n_rows:], y[n_rows:])


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 1), (20, 2), (60, 10), (80, 200)])
def test_it_is_level_with_ridge_on_a_plane(n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(600, n_columns))
    y = X.sum(axis=1) / n_columns**0.5 + 0.15 * rng.normal(size=600)
    ridge = RidgeCV(np.logspace(-2, 4, 13)).fit(X[:n_rows], y[:n_rows])
    assert new_score(X, y, n_rows)[1] > ridge.score(X[n_rows:], y[n_rows:]) - 0.08


def test_a_linear_model_takes_its_own_form_back_and_saves(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = AutoMCMRegressor().fit(X, X @ [1, 2, 3])
    assert model.n_vectors_ == 0
    again = AutoMCMRegressor(model.n_vectors_, **model.form_).fit(X, X @ [1, 2, 3])
    save(again, tmp_path / "model.json")
    np.testing.assert_allclose(load(tmp_path / "model.json").predict(X), X @ [1, 2, 3], atol=1e-3)
    with pytest.raises(ValueError, match="n_vectors=0"):
        AutoMCMRegressor(0, curves=True).fit(X, X[:, 0])


def test_a_trend_goes_on_beside_an_interaction():
    rng = np.random.default_rng(0)
    X = np.column_stack([1.7e9 + 3600 * np.arange(900), rng.normal(size=(900, 2))])
    y = 0.02 * np.arange(900) + 3 * np.sin(2 * X[:, 1]) * X[:, 2] + 0.3 * rng.normal(size=900)
    model, score = new_score(X, y, 600)
    assert model.n_vectors_ > 0
    assert score > 0.85


def test_two_columns_are_found_among_hundreds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 300))
    assert new_score(X, 2 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=700), 200)[1] > 0.85


@pytest.mark.parametrize("settings", [{}, {"projection": False, "curves": False, "n_vectors": 4}])
def test_predictions_of_a_skewed_target_add_up_to_it(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    means = np.exp(0.5 * X[:, 0])
    y = means * rng.lognormal(-0.5, 1, 1500)
    predicted = AutoMCMRegressor(**settings).fit(X, y).predict(X)
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.005)
    is_high = X[:, 0] > 0.5  # the median would be 39% lower here
    assert predicted[is_high].mean() == pytest.approx(means[is_high].mean(), rel=0.15)


def test_one_wild_target_is_left_out():
    X, y = make_friedman1(800, noise=0.5, random_state=0)
    y[3] = 1e7
    assert new_score(X, y, 400)[1] > 0.9


def test_noise_is_not_fitted():
    rng = np.random.default_rng(0)
    assert new_score(rng.normal(size=(900, 30)), rng.normal(size=900), 150)[1] > -0.1


def test_a_smooth_function_of_many_columns_gets_radial_centres():
    rng = np.random.default_rng(0)
    X, centres = rng.normal(size=(1200, 8)), rng.normal(size=(60, 8))
    y = np.exp(-np.square(X[:, None] - centres).sum(axis=2) / 10) @ rng.normal(size=60)
    model, score = new_score(X, y, 500)
    assert model.form_["projection"] == 0
    assert score > 0.95


def test_the_size_curve_is_held_out_behind_a_projection():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 80))
    y = X[:, :10].sum(axis=1) + 3 * rng.normal(size=1300)
    model, score = new_score(X, y, 300, projection=True, curves=False)
    assert model.size_curve_["r2"].max() < score + 0.15


def test_sparse_rows_with_two_targets():
    rng = np.random.default_rng(0)
    X = sparse.random_array((500, 12), density=0.5, rng=rng, format="csr")
    columns = X.toarray().T
    y = np.column_stack([np.abs(columns[0] - columns[1]), 1e6 * columns[2] + 5e6])
    assert new_score(X, y, 350)[1] > 0.85


def test_each_category_gets_its_own_curve():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hour": rng.integers(24, size=1500), "day": rng.choice([*"ab"], 1500)})
    peaks = np.where(table["day"] == "a", 8, 15)
    y = np.exp(-np.square(table["hour"] - peaks) / 4) + 0.03 * rng.normal(size=1500)
    assert new_score(table, y.to_numpy(), 1000)[1] > 0.95


@pytest.mark.parametrize("max_bytes", [pytest.param(700, marks=pytest.mark.slow), 1600])
def test_a_budget_is_kept_by_pruning_or_by_a_smaller_form(max_bytes):
    X, y = make_friedman1(1200, noise=0.5, random_state=0)
    model, score = new_score(X, y, 800, max_bytes=max_bytes)
    assert footprint(to_program(model.predictor_)).flash <= max_bytes
    assert score > (0.95 if max_bytes > 1000 else 0.6)
