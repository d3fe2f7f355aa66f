"""Ordinary files through `train` and `predict`: the clean file's result, or a message."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from respelling import respelled, visits
from typer.testing import CliRunner

import leanmargin
from leanmargin._evaluation import splits
from leanmargin.cli import app
from leanmargin.tables import TableEncoder

QUICK = ("--kernel", "linear", "-o", "model.json")


@pytest.fixture
def train(run, monkeypatch):
    monkeypatch.setattr(splits, "N_FOLDS", 2)

    def train(table, *options):
        if isinstance(table, pd.DataFrame):
            table.to_csv("table.csv", index=False)
            table = "table.csv"
        return run("train", table, "--target", "kind", *QUICK, *options)

    return train


def labelled(*labels):
    return pd.DataFrame({"x": np.arange(60) / 7, "kind": np.repeat(labels, 60 // len(labels))})


def model():
    return leanmargin.load("model.json")


def test_an_index_is_left_out_but_can_name_rows(run, train):
    labelled("a", "b").rename_axis("patient").sample(frac=0.8, random_state=0).to_parquet("table")
    assert "Left out 'patient': an index" in train("table").stderr
    assert model().feature_names_in_.tolist() == ["x"]
    assert run("predict", "model.json", "table", "--id", "patient").stdout.startswith("patient,")


@pytest.mark.parametrize("labels", [("001", "01"), ("250.0", "250.00"), ("102", "10²")])
def test_labels_that_look_alike_stay_apart(run, train, labels):
    assert "{!r}, {!r} are kept apart".format(*labels) in train(labelled(*labels)).stderr
    assert model().classes_.tolist() == [*labels]
    assert run.json("evaluate", "model.json", "table.csv")["scores"]["accuracy"]["value"] > 0.9


def test_a_label_that_looks_missing_is_shown_with_the_option(run, train):
    assert "--not-missing 'NA'" in train(labelled("NA", "Na", "K")).stderr
    assert model().classes_.tolist() == ["K", "Na"]
    train("table.csv", "--not-missing", "NA", "--keep-case")
    assert model().classes_.tolist() == ["K", "NA", "Na"]
    assert "Left out" not in run("evaluate", "model.json", "table.csv").stderr


def test_missing_words_are_named_once_for_training_and_later(run, train):
    labelled("a", "b").astype(str).replace("1.0", "***").to_csv("table.csv", index=False)
    assert "--missing" in run.error("train", "table.csv", "--target", "kind", *QUICK)
    train("table.csv", "--missing", "***")
    assert len(run("predict", "model.json", "table.csv").stdout.split()) == 61


def test_the_model_remembers_century_and_decimal_mark(run, train):
    born = pd.date_range("1940-01-31", "1999-01-31", periods=60).normalize()
    table = pd.DataFrame({"born": born, "kind": np.repeat(["old", "young"], 30)})
    train(table)
    assert run("predict", "model.json", "-", stdin="born,n\n1/31/55,1\n").stdout.split()[1] == "old"
    labelled("low", "high").to_csv("table.csv", sep=";", decimal=",", index=False)
    train("table.csv")
    assert run("predict", "model.json", "-", stdin='x\n"7,500"\n').stdout.split()[1] == "high"
    assert run("predict", "model.json", "-", stdin="x\n1.500\n").stdout.split()[1] == "low"


def test_arff_row_weights_count(train):
    rows = "".join(f"{i % 2},a, {{9}}\n{i % 2},b\n{i % 2},b\n2,b\n" for i in range(10))
    Path("table").write_text(
        f"@relation r\n@attribute x real\n@attribute kind {{a,b}}\n@data\n{rows}"
    )
    train("table")
    assert model().predict(pd.DataFrame({"x": [0]})).tolist() == ["a"]


def test_declared_values_stay_as_declared(train):
    rows = "".join(f"{gene},{kind}\n" for gene, kind in [("AA", "b"), ("Aa", "B"), ("aa", "NA")])
    Path("table").write_text(
        f"@relation r\n@attribute gene {{AA,Aa,aa}}\n@attribute kind {{b,B,NA}}\n@data\n{rows * 9}"
    )
    assert "count as one" not in train("table").stderr
    genes = pd.DataFrame({"gene": ["AA", "Aa", "aa"]})
    assert model().predict(genes).tolist() == ["b", "B", "NA"]


def test_what_a_multilabel_libsvm_file_omits_is_zero(run, monkeypatch):
    monkeypatch.setattr(splits, "N_FOLDS", 2)
    Path("table").write_text("0,1 1:1 2:1\n1,2 2:1 3:1\n0 1:1\n2 3:1\n" * 9)
    run("train", "table", "--task", "multilabel", "--target", "label_*", *QUICK)
    later = "0,1 1:1 2:1\n0 1:1\n"
    assert run("predict", "model.json", "-", stdin=later).stdout.split()[1:] == ["1,1,0", "1,0,0"]
    assert run.json("evaluate", "model.json", "-", stdin=later)["rows"] == 2


def test_a_sparse_giant_is_refused_before_it_is_expanded(run, monkeypatch):
    monkeypatch.setattr("leanmargin.tables._reading.table.Table.batches", None)
    Path("table").write_text("".join(f"{i % 2} {i}:1\n" for i in range(17_000)))
    assert "cells in memory" in run.error("train", "table")


@pytest.mark.slow
def test_respellings_give_no_silent_difference(train):
    rng = np.random.default_rng(0)
    table = visits(rng)
    features, compared = table.drop(columns="kind"), 0
    for _ in range(4):
        Path("table").write_bytes(respelled(table, rng))
        train("table")
        encoder = model()["table"]
        assert sorted(encoder.feature_names_in_) == sorted(features)
        expected = TableEncoder().fit_transform(features[encoder.feature_names_in_])
        np.testing.assert_allclose(encoder.transform(table), expected, atol=1e-9)
        clean = model().predict_proba(table)
        for _ in range(10):
            rows = rng.permutation(40)[: rng.choice([2, 40])]
            content = respelled(table.iloc[rows], rng)
            result = CliRunner().invoke(app, "predict model.json - --probabilities", content)
            if "--decimal" not in result.stderr and "--dates" not in result.stderr:
                probabilities = pd.read_csv(io.StringIO(result.stdout)).iloc[:, -2:]
                np.testing.assert_allclose(
                    probabilities, clean[rows], atol=1e-9, err_msg=str(content)
                )
                compared += 1
    assert compared > 20  # the rest are mostly files of two rows, which leave much open
