import logging
import os
import shutil
import signal
import weakref

import duckdb
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from leanmargin import MCMClassifier, load
from leanmargin._data import cluster
from leanmargin._evaluation import spool
from leanmargin._fit import passes

pytestmark = pytest.mark.slow

LINEAR = ("--target", "outcome", "--drop", "risk", "--kernel", "linear")


@pytest.fixture
def visits(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(5, 2, 9000), "site": rng.choice(["N", "S"], 9000)})
    table["risk"] = table["dose"] + 2 * (table["site"] == "S") + rng.normal(0, 0.5, 9000)
    table["outcome"] = np.where(table["risk"] > 7, "ill", "well")
    table["patient"] = [f"p{number // 3}" for number in range(9000)]
    table.round(3).drop(columns="patient").to_csv("visits.csv", index=False)
    return table


@pytest.fixture
def make_long(monkeypatch):
    def lower_limits():
        for module, name, value in [
            (spool, "MANY_ROWS", 2000),
            (spool, "MANY_CELLS", 1),
            (passes, "MANY_ROWS", 5000),
        ]:
            monkeypatch.setattr(module, name, value)
        monkeypatch.setattr("leanmargin.tables._reading.layout.BATCH_CELLS", 4000)

    return lower_limits


@pytest.mark.parametrize("name", ["visits.csv", "visits.parquet"])
def test_the_saved_model_is_the_optimum_of_all_rows(run, visits, make_long, name):
    duckdb.execute("COPY (FROM 'visits.csv') TO 'visits.parquet'")
    run("train", name, *LINEAR, "--alpha", 0, "-o", "whole.json")
    make_long()
    said = run("train", name, *LINEAR, "--alpha", 0, "-o", "long.json")
    assert "of 9,000 rows" in said.stdout
    assert "fitted on all" in said.stderr
    whole, long = load("whole.json"), load("long.json")
    assert long[-1].objective_ == pytest.approx(whole[-1].objective_, rel=1e-5)
    assert np.mean(long.predict(visits) == whole.predict(visits)) > 0.999


def test_rare_labels_weights_and_groups(run, visits, make_long):
    visits.loc[[4001, 4003, 8999], "outcome"] = "Unsure"
    visits.loc[[17, 5000], "outcome"] = None
    visits.assign(weight=np.arange(9000) % 2).to_csv("visits.csv", index=False)
    make_long()
    roles = ("--weight", "weight", "--group", "patient", "--n-vectors", 4, "-o", "model.json")
    said = run.json("train", "visits.csv", *LINEAR[:4], *roles)
    assert said["classes"] == ["Unsure", "ill", "well"]
    assert any("2 rows of the whole table" in warning for warning in said["warnings"])
    assert np.mean(load("model.json").predict(visits) == visits["outcome"]) > 0.9


def test_regression(run, visits, make_long):
    make_long()
    task = ("--task", "regression", "--target", "risk", "--drop", "outcome", "--kernel", "linear")
    assert run.json("train", "visits.csv", *task, "-o", "model.json")["rows"] == 9000
    assert load("model.json").score(visits, visits["risk"]) > 0.94


def test_a_running_cluster_that_loses_a_worker(run, visits, monkeypatch):
    run("train", "visits.csv", *LINEAR, "-o", "local.json")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        passes, fold = [], cluster.DaskRows.fold

        def deadly(*args):
            passes.append(None)
            if len(passes) == 4:
                with Client(running, set_as_default=False) as watcher:
                    busiest = max(watcher.has_what().items(), key=lambda item: len(item[1]))[0]
                    os.kill(watcher.run(os.getpid)[busiest], signal.SIGKILL)
            return fold(*args)

        monkeypatch.setattr(cluster.DaskRows, "fold", deadly)
        remote = ("--scheduler", running.scheduler_address, "-o", "remote.json")
        assert "Sending them again" in run("train", "visits.csv", *LINEAR, *remote).stderr
    local, remote = (load(name)[-1].objective_ for name in ("local.json", "remote.json"))
    assert remote == pytest.approx(local, rel=1e-5)


def test_ctrl_c_closes_mapped_files_before_it_deletes_them(run, visits, make_long, monkeypatch):
    """Windows cannot delete a file that is still mapped."""
    maps, still_open, fit, remove = [], [], MCMClassifier.fit, shutil.rmtree

    def interrupted(self, X, *arguments, **named):
        if isinstance(X, np.memmap):
            maps.append(weakref.ref(X.base))
            raise KeyboardInterrupt
        return fit(self, X, *arguments, **named)

    def watched(*arguments, **named):
        still_open.extend(one() is not None for one in maps)
        remove(*arguments, **named)

    make_long()
    monkeypatch.setattr(MCMClassifier, "fit", interrupted)
    monkeypatch.setattr(shutil, "rmtree", watched)
    run("train", "visits.csv", *LINEAR, status=130)
    assert still_open == [False]
