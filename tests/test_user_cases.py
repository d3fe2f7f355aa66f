"""Faults that users have reported of other kernel machines."""

import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning

from leanmargin import MCMClassifier, load, save

FORMS = [{"kernel": "linear"}, {}, {"n_vectors": 6}, {"n_vectors": None}]


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_column_in_huge_units(alpha):
    X, y = make_classification(500, 6, n_redundant=0, flip_y=0.2, random_state=0)
    plain = MCMClassifier("linear", alpha=alpha).fit(X, y)
    scaled = MCMClassifier("linear", alpha=alpha).fit(X * [1e7, 1, 1, 1, 1, 1], y)
    assert scaled.converged_
    assert scaled.n_iter_ <= plain.n_iter_ + 5
    if alpha == 0:
        assert scaled.objective_ == pytest.approx(plain.objective_, rel=1e-9)


@pytest.mark.filterwarnings("ignore:The model")
@pytest.mark.parametrize("n_vectors", ["auto", None])
def test_nearly_equal_rows_with_conflicting_labels(n_vectors):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(6, 2))
        X[1:3] = X[0] + 1e-9 * rng.normal(size=(2, 2))
        model = MCMClassifier("poly", n_vectors=n_vectors, random_state=seed)
        assert model.fit(X, [0, 1, 0, 1, 0, 1]).converged_


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("n_vectors", [None, 2000])
def test_ctrl_c_stops_a_long_fit(tmp_path, n_vectors):
    script = f"""
import signal, numpy as np, leanmargin
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20000, 12))
model = leanmargin.MCMClassifier(n_vectors={n_vectors}, alpha=0.01, gamma=1, verbose=True)
leanmargin.save(model.fit(X, np.arange(20000) % 3), "model.json")
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as fit:
        # Progress arrives twice a second while the fit runs.
        assert all(fit.stderr.readline().startswith("[leanmargin") for _ in range(3))
        fit.send_signal(signal.SIGINT)
        try:
            errors = fit.communicate(timeout=20)[1]
        finally:
            fit.kill()
    assert "KeyboardInterrupt" in errors
    assert errors.count("[leanmargin") <= 4
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", FORMS)
def test_progress_only_when_asked(form, capsys):
    X, y = make_classification(80, 4, random_state=0)
    MCMClassifier(**form).fit(X, y)
    assert capsys.readouterr() == ("", "")
    MCMClassifier(**form, verbose=True).fit(X, y)
    assert capsys.readouterr().err.startswith("[leanmargin")


@pytest.mark.filterwarnings("ignore:No hyperplane sets")
@pytest.mark.parametrize("form", FORMS)
def test_label_score_and_probability_agree(form):
    X, y = make_blobs([16, 9, 5], centers=[[0, 0], [1.5, 0], [0, 1.5]], random_state=0)
    model = MCMClassifier(**form).fit(X, y)
    grid = np.mgrid[-20:20:150j, -20:20:150j].reshape(2, -1).T
    labels = model.predict(grid)
    assert len(set(labels)) > 1
    np.testing.assert_array_equal(model.decision_function(grid).argmax(axis=1), labels)
    np.testing.assert_array_equal(model.predict_proba(grid).argmax(axis=1), labels)


@pytest.mark.parametrize("form", [{"n_vectors": None}, {"kernel": "laplacian", "n_vectors": 5}])
def test_rows_without_weight(form):
    X, y = make_blobs(30, centers=2, cluster_std=2, random_state=0)
    model = MCMClassifier(**form).fit(X, y, sample_weight=np.arange(30) >= 6)
    assert model.n_vectors_ > 0
    np.testing.assert_array_equal(X[model.support_], model.vectors_)
    without = MCMClassifier(**form).fit(X[6:], y[6:])
    np.testing.assert_array_equal(model.decision_function(X), without.decision_function(X))


@pytest.mark.parametrize("form", [*FORMS, {"kernel": "linear", "alpha": 0}])
@pytest.mark.parametrize("constant", [slice(0, 1), slice(None)])
def test_constant_columns(form, constant):
    X, y = make_classification(40, 4, random_state=0)
    X[:, constant] = 0.1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if constant.stop is None:
            warnings.filterwarnings("ignore", "The model gives almost every row the same score")
        model = MCMClassifier(**form, membership="center").fit(X, y)
        assert np.isfinite(model.decision_function(X)).all()
        assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("form", FORMS)
def test_too_few_steps_give_one_warning(form):
    X, y = make_classification(200, 10, n_informative=3, n_redundant=7, n_classes=3, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"gap of [\d.]+.*Raise max_iter") as caught:
        model = MCMClassifier(**form, max_iter=2).fit(X, y)
    assert sum(issubclass(w.category, ConvergenceWarning) for w in caught) == 1
    assert not model.converged_
    assert model.gap_.max() > 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_only_the_intercept_is_left(form, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.permutation(np.arange(60) < 20)
    model = MCMClassifier(**form, alpha=1e3).fit(X, y)
    assert model.n_vectors_ == 0
    assert not model.feature_importances_.any()
    save(model, tmp_path / "model.json")
    assert not load(tmp_path / "model.json").predict(X).any()
