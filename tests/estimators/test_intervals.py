from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from leanmargin import AutoMCMRegressor, MCMRegressor, load, save
from leanmargin._fit.conformal import error_quantiles

FORCED = {"n_vectors": 4, "projection": False, "curves": False}
KEPT = Path(__file__).parents[1] / "model_files"


def prices(n_rows, seed):
    """Skewed errors, which grow with the price."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, 1000 * np.exp(1.5 * X[:, 0] + rng.normal(0, 0.3, n_rows))


def inside(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage)
    assert low.shape == high.shape == y.shape
    assert (low < model.predict(X)).all()
    assert (model.predict(X) < high).all()
    return (low <= y) & (y <= high)


@pytest.fixture(scope="module")
def fitted():
    return AutoMCMRegressor(**FORCED).fit(*prices(1500, 0))


@pytest.mark.parametrize(("coverage", "slack"), [(0.5, 0.06), (0.9, 0.03), (0.99, 0.009)])
def test_any_coverage_holds_on_new_rows(fitted, coverage, slack):
    assert inside(fitted, *prices(5000, 1), coverage).mean() == pytest.approx(coverage, abs=slack)


def test_intervals_follow_the_errors_up_the_predictions(fitted):
    X, y = prices(5000, 1)
    fifths = np.argsort(fitted.predict(X)).reshape(5, -1)
    assert inside(fitted, X, y)[fifths].mean(axis=1) == pytest.approx(0.9, abs=0.06)
    low, high = fitted.predict_interval(X)
    assert (high - low)[fifths[-1]].mean() > 5 * (high - low)[fifths[0]].mean()
    assert (high - fitted.predict(X)).mean() > (fitted.predict(X) - low).mean()


@pytest.mark.parametrize(
    "model",
    [AutoMCMRegressor(**FORCED), AutoMCMRegressor(n_vectors=4, max_bytes=900), MCMRegressor()],
    ids=["forced", "budget", "plain"],
)
def test_each_target_is_wide_where_its_own_errors_are_large(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 3))
    is_noisy = X[:, 2] > 0
    noise = rng.normal(size=(4000, 2)) * np.column_stack([0.3 + 2 * X[:, 2].clip(0), [0.5] * 4000])
    Y = (X[:, :2] + noise) * [1, 500] + [0, 1e4]
    found = inside(model.fit(X[:900], Y[:900]), X[900:], Y[900:])
    for rows in is_noisy[900:], ~is_noisy[900:]:
        assert found[rows].mean(axis=0) == pytest.approx(0.9, abs=0.05)


def test_rows_count_by_their_weights():
    rng = np.random.default_rng(0)
    X, is_wild = rng.normal(size=(1000, 2)), np.arange(1000) % 2 == 0
    y = X[:, 0] + rng.normal(size=1000) * np.where(is_wild, 5, 0.2)
    model = AutoMCMRegressor(**FORCED).fit(X, y, np.where(is_wild, 0.001, 1))
    assert inside(model, X[~is_wild], y[~is_wild]).mean() == pytest.approx(0.9, abs=0.04)


def test_few_rows_give_wide_intervals():
    models = [AutoMCMRegressor(**FORCED).fit(*prices(8, seed)) for seed in range(24)]
    assert np.mean([inside(model, *prices(500, 99)) for model in models]) > 0.85
    widths = [np.ptp(models[0].predict_interval(np.zeros((1, 3)), c)) for c in (0.9, 0.99, 0.999)]
    assert 0 < 2 * widths[0] < widths[1] < widths[2] / 2 < np.inf


def test_the_kth_of_n_errors_covers_k_in_n_plus_one():
    quantiles = error_quantiles(np.arange(19, 0, -1.0), np.ones(19), 19)
    assert [quantiles.at(c) for c in (0.5, 0.9, 0.95)] == pytest.approx([10, 18, 19])


def test_sparse_rows_and_a_fit_without_time_have_intervals():
    X, y = prices(300, 0)
    for model, rows in (
        (AutoMCMRegressor(**FORCED), sparse.csr_array(X)),
        (
            AutoMCMRegressor(max_time=1e-3),
            X,
        ),
    ):
        assert inside(model.fit(rows, y), rows, y).mean() > 0.85


def test_dask_rows_get_lazy_ends(fitted):
    X = prices(50, 1)[0]
    ends = fitted.predict_interval(pytest.importorskip("dask.array").from_array(X, 20), 0.8)
    np.testing.assert_allclose([end.compute() for end in ends], fitted.predict_interval(X, 0.8))


def test_intervals_are_saved(fitted, tmp_path):
    save(fitted, tmp_path / "model.json")
    X = prices(50, 1)[0]
    ends = load(tmp_path / "model.json").predict_interval(X, 0.8)
    np.testing.assert_array_equal(ends, fitted.predict_interval(X, 0.8))


def test_a_model_without_intervals_says_how_to_get_them():
    X, y = prices(40, 0)
    with pytest.raises(ValueError, match="Train it again"):
        load(KEPT / "format-2" / "regressor.json").predict_interval(X)
    with pytest.raises(ValueError, match="Use AutoMCMRegressor"):
        MCMRegressor("linear").fit(X, y).predict_interval(X)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_a_coverage_must_be_a_share(fitted, coverage):
    with pytest.raises(ValueError, match="coverage must be a share"):
        fitted.predict_interval(np.zeros((1, 3)), coverage)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([2.5] * 4, "y is constant: it is 2.5"),
        ([[1, 0], [2, 0], [3, 0], [4, 0]], "Column 1 of y is constant"),
        ([1, 2, np.inf, 4], "infinity, first at position 2"),
        (np.array([1, None, 3, 4]), "NaN or infinity, first at position 1"),
        (["1", "2", "many", "4"], "not text.*'many'"),
        (pd.Series(list("abab"), dtype="category"), "AutoMCMClassifier"),
        (pd.date_range("2024-01-01", periods=4), "dates"),
    ],
)
def test_a_target_that_is_no_quantity_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        AutoMCMRegressor().fit(np.eye(4), y)
