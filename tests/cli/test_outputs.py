"""What -o may name, and what predict writes there."""

import csv
import errno
import io
import os
import stat
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from leanmargin import MCMClassifier, save
from leanmargin._evaluation import applying
from leanmargin.cli.writing import write_csv

MODELS = Path(__file__).parents[1] / "model_files" / "format-1"
ROWS = "a,b,c,d\n5.1,3.5,1.4,0.2\n6.3,3.3,6.0,2.5\n"
PREDICT = ("predict", MODELS / "linear.json", "-")

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Needs modes and pipes.")


@posix_only
def test_a_private_file_stays_private(run):
    Path("answers.csv").touch(0o600)
    Path("link.csv").symlink_to("answers.csv")
    run(*PREDICT, "-o", "link.csv", stdin=ROWS)
    assert stat.S_IMODE(Path("answers.csv").stat().st_mode) == 0o600
    assert Path("answers.csv").read_text().startswith("prediction")


@posix_only
def test_pipes_are_written_in_place(run):
    expected = run(*PREDICT, stdin=ROWS).stdout.encode()
    os.mkfifo("named")
    named, (unnamed, inlet) = os.open("named", os.O_RDONLY | os.O_NONBLOCK), os.pipe()
    for path, outlet in [("named", named), (f"/dev/fd/{inlet}", unnamed)]:
        run(*PREDICT, "-o", path, stdin=ROWS)
        assert os.read(outlet, 1000) == expected
        os.close(outlet)
    os.close(inlet)
    assert Path("named").is_fifo()


def test_a_folder_that_cannot_be_written_is_found_before_the_table_is_read(run, monkeypatch):
    def refuse(path, *_):  # modes would not stop root
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "touch", refuse)
    said = run.error("train", "absent.csv", "-o", "model.json")
    assert said == "Error: model.json: Permission denied."


def test_a_full_disk_names_the_users_file_and_keeps_the_old_one(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("answers.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "answers.csv: No space left" in run.error(*PREDICT, "-o", "answers.csv", stdin=ROWS)
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


@pytest.mark.parametrize(("cell", "cause"), [("1e99", "too large"), ("", "missing")])
def test_a_row_without_finite_scores_is_named(run, cell, cause):
    X = np.random.default_rng(0).normal(size=(40, 2))
    save(MCMClassifier("poly", degree=4, n_vectors=4).fit(X, X[:, 0] > 0), "model.json")
    rows = f"a,b\n1,2\n{cell},{cell or 1}\n"
    said = run.error("predict", "model.json", "-", "--json", "--probabilities", stdin=rows)
    assert "row 3" in said
    assert cause in said


def test_memory_does_not_grow_with_rows_times_classes(run, monkeypatch):
    model = MCMClassifier("linear").fit(np.arange(30)[:, None], np.arange(30) // 10)
    model.classes_, model.intercept_ = np.arange(400), np.zeros(400)
    model.coef_ = np.linspace(-1, 1, 400)[:, None]
    save(model, "model.json")
    monkeypatch.setattr(applying, "SCORES_AT_ONCE", 40_000)
    tracemalloc.start()
    run("predict", "model.json", "-", "-o", "answers.csv", stdin="x\n" + "1.5\n" * 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 400 * 8 / 2


def test_a_cell_stays_one_cell():
    row, stream = ["a\r=1+1", 'b;"=2"', "c\n", "d,e"], io.StringIO(newline="")
    write_csv(stream, [row])
    assert list(csv.reader(io.StringIO(stream.getvalue(), newline=""))) == [row]


def test_an_identifier_that_is_also_a_feature_stays_as_typed(run):
    save(MCMClassifier("linear").fit(pd.DataFrame({"a": range(20)}), np.arange(20) > 9), "m.json")
    printed = run("predict", "m.json", "-", "--id", "a", stdin="a\n007\n12\n").stdout
    assert printed.splitlines()[1].startswith("007,")


def test_a_wholly_empty_column_is_warned_of(run, clinic):
    options = ("--target", "outcome", "--id", "record", "--kernel", "linear", "-o", "model.json")
    run("train", "-", *options, stdin=clinic.to_csv(index=False))
    for table, is_warned in [(clinic, False), (clinic.assign(dose=None), True)]:
        said = run("predict", "model.json", "-", stdin=table.to_csv(index=False)).stderr
        assert ("'dose' is empty in every row" in said) == is_warned
