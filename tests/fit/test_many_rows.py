"""Rows read in passes: in memory, from a mapped file, and on a real cluster."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from leanmargin import (
    LeastSquaresMCMClassifier,
    MCMClassifier,
    MCMClassifierCV,
    MCMFeatureSelector,
    MCMRegressor,
)
from leanmargin._data import blocks, cluster
from leanmargin._fit import passes
from leanmargin._fit.tuning import TUNING

rng = np.random.default_rng(0)
X = rng.normal(size=(30_000, 5))
TARGET = X[:, 0] + 0.5 * X[:, 1] ** 2 + 0.3 * rng.normal(size=len(X))
LABELS = np.where(TARGET > 0.8, "high", "low")
WEIGHTS = rng.choice([0, 1, 2.5], len(X))


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(TUNING, "sample_rows", 4096)


@pytest.fixture
def streamed(monkeypatch):
    return lambda: monkeypatch.setattr(passes, "MANY_ROWS", 1000)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with Client(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


def chunked(values):
    return da.from_array(values, chunks=(7000, *values.shape[1:]))


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"membership": "center", "class_weight": "balanced"}, {"class_weight": {1: 0}}],
)
def test_passes_reach_the_optimum_of_all_rows(options, streamed):
    y = np.digitize(X[:, 0], [0]) + np.digitize(TARGET, [2])
    at_once = MCMClassifier("linear", **options).fit(X, y, WEIGHTS)
    streamed()
    in_passes = MCMClassifier("linear", **options).fit(np.asfortranarray(X), y, WEIGHTS)
    np.testing.assert_array_equal(in_passes.classes_, at_once.classes_)
    np.testing.assert_allclose(in_passes.objective_, at_once.objective_, rtol=1e-7)
    np.testing.assert_allclose(in_passes.membership_, at_once.membership_)
    assert in_passes.converged_


def test_regression_in_passes_matches(streamed):
    at_once = MCMRegressor("linear", epsilon=0.7, alpha=0).fit(X, TARGET, WEIGHTS)
    streamed()
    in_passes = MCMRegressor("linear", epsilon=0.7, alpha=0).fit(X, TARGET, WEIGHTS)
    assert in_passes.objective_ == pytest.approx(at_once.objective_, rel=1e-7)
    np.testing.assert_allclose(in_passes.predict(X), at_once.predict(X), atol=1e-5)


def test_kernel_weights_answer_for_every_row(streamed):
    streamed()
    model = MCMClassifier("laplacian", n_vectors=6).fit(X, LABELS, WEIGHTS)
    margins = (np.where(LABELS == "low", 1, -1) * model.decision_function(X))[WEIGHTS > 0]
    errors = WEIGHTS[WEIGHTS > 0] @ np.maximum(0, 1 - margins)
    penalty = model.alpha_ * np.abs(model.vector_weights_).sum()
    assert model.objective_[0] == pytest.approx(margins.max() + errors + penalty)
    np.testing.assert_array_equal(X[model.support_], model.vectors_)


def test_a_search_scales_the_costs_of_every_row(streamed):
    streamed()
    search = MCMClassifierCV("linear", Cs=[1e-6, 1], cv=2).fit(X, LABELS)
    assert np.diff(search.cv_results_["mean_test_score"]) > 0.1


@pytest.mark.slow
def test_a_mapped_file_is_not_copied(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (600_000, 60))
    np.random.default_rng(0).standard_normal(out=rows, dtype=np.float32)
    y = rows[:, 0] + rows[:, 1] > np.random.default_rng(1).normal(size=len(rows))
    tracemalloc.start()
    with threadpool_limits(2):
        model = MCMClassifier("linear").fit(rows, y)
        accuracy = model.score(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert accuracy > 0.8
    assert peak < 0.75 * rows.nbytes


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ({"X": np.where(np.arange(len(X))[:, None] == 29_000, np.nan, X)}, "X contains NaN"),
        ({"y": TARGET}, "classes"),
        ({"y": LABELS[1:]}, "inconsistent numbers"),
        ({"sample_weight": -WEIGHTS}, "negative"),
        ({"sample_weight": 0 * WEIGHTS}, "zero for every row"),
    ],
)
def test_bad_rows_are_found_wherever_they_are(spoil, message, streamed):
    streamed()
    with pytest.raises(ValueError, match=message):
        MCMClassifier("linear").fit(**{"X": X, "y": LABELS, **spoil})


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() > 8, reason="it starts a process for each core")
def test_parallel_searches_do_not_oversubscribe():
    def score(*_):

        with blocks.shared_cores():
            return blocks._cores.threads

    search = GridSearchCV(MCMClassifier("linear"), {"C": [1]}, scoring=score, n_jobs=-1, cv=2)
    assert search.fit(X[:200], LABELS[:200]).best_score_ == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_the_impossible_is_refused_under_a_memory_cap():
    script = """
import resource, numpy as np, leanmargin
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
X = np.random.default_rng(0).normal(size=(10**6, 10))
leanmargin.MCMClassifier(n_vectors=None, alpha=0).fit(X, X[:, 0] > 0)
"""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert (
        b'at most 5,000 distinct rows, and there are 1,000,000. Use n_vectors="auto"' in run.stderr
    )


@pytest.mark.slow
def test_cluster_linear_fit_equals_the_local_one(client, monkeypatch):
    sizes, fold = [], cluster.DaskRows.fold

    def measured(*args):
        result = fold(*args)
        sizes.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(cluster.DaskRows, "fold", measured)
    model = MCMClassifier("linear", membership="center")
    local = model.fit(X, LABELS, WEIGHTS).objective_
    model.fit(chunked(X).rechunk({1: 2}).persist(), da.from_array(LABELS, 9000), WEIGHTS)
    assert model.objective_ == pytest.approx(local, rel=1e-7)
    assert 0 < max(sizes) < X.nbytes / 3


@pytest.mark.slow
def test_cluster_kernel_fits_and_lazy_answers(client):
    rows = chunked(X).persist()
    model = MCMClassifier(n_vectors=6).fit(rows, chunked(LABELS))
    local = MCMClassifier(n_vectors=6).fit(X, LABELS)
    assert model.score(X, LABELS) == pytest.approx(local.score(X, LABELS), abs=0.003)
    regressor = MCMRegressor(n_vectors=6, membership="center").fit(rows, chunked(TARGET))
    assert regressor.score(X, TARGET) > 0.9
    for method in model.predict, model.predict_proba, model.decision_function, regressor.predict:
        lazy = method(rows)
        assert isinstance(lazy, da.Array)
        assert lazy.shape == method(X).shape
        assert lazy.compute()[-3:].tolist() == method(X[28_000:])[-3:].tolist()


@pytest.mark.slow
def test_a_worker_dies_mid_fit(client, monkeypatch):
    folds, fold = [], cluster.DaskRows.fold
    rows = (chunked(X) + 0).persist()
    victims = client.run(os.getpid)

    def deadly(*args):
        folds.append(None)
        if len(folds) == 6:
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(victims[busiest], getattr(signal, "SIGKILL", signal.SIGTERM))
        return fold(*args)

    monkeypatch.setattr(cluster.DaskRows, "fold", deadly)
    model = MCMClassifier("linear").fit(rows, chunked(LABELS))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(victims.values())
    assert model.objective_ == pytest.approx(MCMClassifier("linear").fit(X, LABELS).objective_)


@pytest.mark.parametrize(
    "estimator",
    [
        MCMClassifier(n_vectors=None),
        MCMClassifier(C=np.inf),
        MCMClassifier(membership="neighbors"),
        MCMRegressor(solver="highs"),
        MCMClassifierCV(),
        MCMFeatureSelector(),
        LeastSquaresMCMClassifier(),
    ],
)
def test_rows_are_never_gathered(estimator):
    def unreadable(block):
        raise AssertionError("a chunk was computed")

    with pytest.raises(ValueError, match=r"Dask array.*X\.compute\(\)"):
        estimator.fit(chunked(X).map_blocks(unreadable, meta=X[:0]), TARGET > 0)


def curved(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, 20))
    a, b, c, d, e, f = rows.T[:6]
    score = np.sin(2 * a) + b * c + 0.5 * (d**2 - 1) + e - abs(f) + 0.8
    return rows, score + 0.5 * rng.standard_normal(n_rows) > 0


@pytest.mark.slow
def test_a_long_table_keeps_a_feature_without_linear_effect(monkeypatch):
    monkeypatch.undo()
    rows, labels = curved(300_000, seed=0)
    model = MCMClassifier(n_vectors=32).fit(rows, labels)
    assert model.gamma_[5] > 5 * model.gamma_[6:].max()
    assert model.score(*curved(10_000, seed=1)) > 0.89


def test_a_scheduler_without_the_package_is_named(client, monkeypatch):
    rows = chunked(X)
    monkeypatch.setitem(sys.modules, "leanmargin", None)  # the scheduler lives in this process
    with pytest.raises(ValueError, match="not installed on the scheduler"):
        MCMClassifier("linear").fit(rows, LABELS)


def test_one_weight_serves_every_row(streamed):
    at_once = MCMClassifier("linear", C=2).fit(X, LABELS)
    streamed()
    weighted = MCMClassifier("linear").fit(X, LABELS, sample_weight=2)
    assert weighted.objective_ == pytest.approx(at_once.objective_)
    on_dask = cluster.DaskRows(chunked(X), LABELS, 2, None)
    assert on_dask.fold(lambda block: block.costs.sum(), sum) == 2 * len(X)


def test_the_selector_reads_every_row(streamed, monkeypatch):
    faint = X @ [1, 0.05, 0.05, 0, 0] + np.random.default_rng(1).normal(size=len(X)) > 0
    at_once = MCMFeatureSelector(3).fit(X, faint)
    streamed()
    monkeypatch.setattr(passes, "LINEAR_SAMPLE_ROWS", 1000)
    in_passes = MCMFeatureSelector(3).fit(X, faint)
    assert in_passes.get_support(indices=True).tolist() == [0, 1, 2]
    np.testing.assert_allclose(in_passes.feature_importances_, at_once.feature_importances_, 0.1)
