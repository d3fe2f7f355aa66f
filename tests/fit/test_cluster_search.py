"""A search's candidates on a real cluster of worker processes."""

import logging
import os
import signal
import time

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from typer.testing import CliRunner

from leanmargin import AutoMCMClassifier, AutoMCMRegressor, MCMNoveltyDetector
from leanmargin._data.cluster import on_workers
from leanmargin._fit.config import Config
from leanmargin._fit.search.driver import Search
from leanmargin._fit.tuning import TUNING
from leanmargin.cli import app
from leanmargin.streams import StreamClassifier

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
PRODUCT, WINDOWS = X[:, 0] * X[:, 1], rng.normal(size=(60, 1, 32))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with Client(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def trials_here(monkeypatch):
    """The workers are other processes, so they do not see this patch."""
    seen, trial_of = [], Search.trial_of
    monkeypatch.setattr(Search, "trial_of", lambda *given: seen.append(1) or trial_of(*given))
    return seen


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (AutoMCMClassifier(verbose=True), X, PRODUCT > 0),
        (AutoMCMClassifier(max_bytes=1200), X, PRODUCT > 0),
        (AutoMCMRegressor(projection=True), X, PRODUCT),
        (MCMNoveltyDetector(), X, None),
        (StreamClassifier(features="filters"), WINDOWS, np.arange(60) % 2),
    ],
)
def test_the_workers_find_the_same_model(client, trials_here, monkeypatch, model, X, y):
    for name in "sample_steps", "filter_trial_steps":
        monkeypatch.setattr(TUNING, name, (30, 30))
    with parallel_config(backend="dask"):
        remote = clone(model).fit(X, y)
    assert not trials_here
    local = clone(model).fit(X, y)
    assert trials_here
    np.testing.assert_allclose(remote.predictor_.scores(X), local.predictor_.scores(X), atol=1e-6)


def test_fits_that_fill_the_workers_do_not_wait_for_them(client):
    with parallel_config(backend="dask"):
        assert cross_val_score(AutoMCMClassifier(), X, PRODUCT > 0, cv=2).min() > 0.7


def test_the_command_line_searches_windows_there(client, trials_here, tmp_path):
    takes = np.arange(20).repeat(64)
    x = (rng.normal(0, 100, len(takes)) * (1 + 3 * (takes % 2))).round()
    frame = pd.DataFrame({"recording": takes, "x": x, "label": np.where(takes % 2, "run", "sit")})
    frame.to_csv(tmp_path / "takes.csv", index=False)
    flags = (
        "--window",
        "32",
        "--features",
        "statistics",
        "--max-time",
        "4",
        "--scheduler",
        client.scheduler.address,
    )
    done = CliRunner().invoke(app, ["train", str(tmp_path / "takes.csv"), *flags])
    assert done.exit_code == 0, done.output
    assert not trials_here


def test_a_time_limit_travels_as_the_time_used(monkeypatch):
    sent = cloudpickle.dumps(Config(started=time.monotonic() - 5))
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    assert cloudpickle.loads(sent).started == pytest.approx(995, abs=1)


def test_what_a_lost_worker_held_is_done_here(client):
    def deadly(home, item):
        if os.getpid() != home:
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    assert on_workers(client, deadly, os.getpid(), [7]) == [7]
