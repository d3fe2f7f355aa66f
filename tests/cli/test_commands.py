"""train, predict, evaluate and demo, as a user calls them."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from leanmargin import MCMClassifier, load, save
from leanmargin.tables._reading import layout

TRAIN = ("train", "clinic.csv", "--target", "outcome", "--id", "record", "--kernel", "linear")


@pytest.fixture(autouse=True)
def _saved_table(run, clinic):
    clinic.to_csv("clinic.csv", index=False)


@pytest.fixture
def model(run):
    run(*TRAIN, "-o", "model.json")
    return "model.json"


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"record": str})


def test_train_prints_scores_beside_guessing_and_the_size(run, clinic):
    printed = run(*TRAIN[:-2], "--n-vectors", 4, "-o", "model.json").stdout
    accuracy = re.search(r"^Accuracy +([\d.]+)%.* ([\d.]+)%$", printed, re.MULTILINE)
    assert float(accuracy[2]) == round(100 * (clinic["outcome"] == "well").mean(), 1)
    assert float(accuracy[1]) > float(accuracy[2]) + 5
    assert "Balanced accuracy" in printed
    vectors, size = load("model.json")[-1].n_vectors_, Path("model.json").stat().st_size
    assert re.search(
        rf"{vectors} vectors?, {size:,} bytes, fitted on all rows in [\d.]+ s", printed
    )


def test_predict_agrees_with_the_loaded_pipeline(run, clinic, model):
    answers = table_of(run("predict", model, "clinic.csv", "--probabilities"))
    assert list(answers) == ["record", "prediction", "probability_ill", "probability_well"]
    assert answers["record"].tolist() == clinic["record"].tolist()
    assert answers["prediction"].tolist() == load(model).predict(clinic).tolist()
    np.testing.assert_allclose(answers.iloc[:, 2:], load(model).predict_proba(clinic))


def test_predict_matches_columns_by_name_and_keeps_row_order(run, clinic, model):
    other = clinic.drop(columns="outcome").iloc[::-1, ::-1].rename(columns=str.upper)
    piped = other.assign(extra=1).to_csv(index=False, sep=";", decimal=",")
    lines = run("predict", model, "-", "--json", stdin=piped).stdout.splitlines()
    expected = zip(clinic["record"], load(model).predict(clinic), strict=True)
    assert [tuple(json.loads(line).values()) for line in lines] == list(expected)[::-1]


def test_predict_copes_with_an_unseen_category(run, clinic, model):
    result = run("predict", model, "-", stdin=clinic[:3].assign(site="Ost").to_csv(index=False))
    assert len(table_of(result)) == 3
    assert "In 3 rows, 'site'" in result.stderr


def test_predict_answers_early_rows_before_it_reads_late_ones(run, clinic, model, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 600)
    broken = pd.concat([clinic] * 5).to_csv(index=False) + "cut,short\n"
    result = run("predict", model, "-", stdin=broken, status=1)
    assert table_of(result)["prediction"].tolist() == load(model).predict(clinic).tolist() * 5
    assert "Row 602" in result.stderr

    Path("answers.csv").write_text("earlier")
    run.error("predict", model, "-", "-o", "answers.csv", stdin=broken)
    assert Path("answers.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))


def test_evaluate_counts_what_predict_answers(run, clinic, model):
    clinic.loc[0, "outcome"] = None
    result = run.json("evaluate", model, "-", stdin=clinic.to_csv(index=False).upper())
    expected = pd.crosstab(clinic["outcome"], load(model).predict(clinic)).to_numpy()
    assert result["scores"]["confusion"] == expected.tolist()
    assert result["scores"]["sensitivity"]["value"] == expected[0, 0] / expected[0].sum()
    assert result["warnings"] == ["Left out 1 row with no 'OUTCOME': row 2."]


def test_evaluate_counts_an_unknown_label_as_an_error(run, clinic, model):
    clinic["outcome"] = ["dead"] * 30 + load(model).predict(clinic)[30:].tolist()
    printed = run("evaluate", model, "-", stdin=clinic.to_csv(index=False))
    assert re.search(r"Accuracy +75.0%", printed.stdout)
    assert "never saw the label 'dead'" in printed.stderr


def test_evaluate_on_one_class_draws_no_conclusion(run, clinic, model):
    well = clinic[clinic["outcome"] == "well"].to_csv(index=False)
    assert "all of one class" in run("evaluate", model, "-", stdin=well).stdout


@pytest.mark.parametrize("as_frame", [True, False])
def test_a_model_saved_from_python_works_on_the_command_line(run, as_frame):
    X, y = load_iris(return_X_y=True, as_frame=as_frame)
    pipeline = make_pipeline(StandardScaler(), MCMClassifier("linear")).fit(X, y)
    save(pipeline, "iris.json")
    table = pd.DataFrame(X).rename(columns=str).assign(kind=y).to_csv(index=False)
    result = run.json("evaluate", "iris.json", "-", "--target", "kind", stdin=table)
    assert result["scores"]["accuracy"]["value"] == pytest.approx(pipeline.score(X, y))


def test_a_pipeline_that_no_export_holds_still_predicts(run):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.iloc[::3, 2] = 0
    steps = MinMaxScaler(clip=True), SimpleImputer(missing_values=0), MCMClassifier("linear")
    pipeline = make_pipeline(*steps).fit(X, y)
    save(pipeline, "iris.json")
    X.assign(kind=y).to_csv("iris.csv", index=False)
    answer = table_of(run("predict", "iris.json", "iris.csv", "--probabilities"))
    assert np.allclose(answer.iloc[:, 1:].astype(float), pipeline.predict_proba(X), atol=1e-3)
    result = run.json("evaluate", "iris.json", "iris.csv", "--target", "kind")
    assert result["scores"]["accuracy"]["value"] == pytest.approx(pipeline.score(X, y))
    assert "clipped" in run.error("export", "iris.json", "-o", "iris.h")


def test_libsvm_rows_may_omit_features_that_the_model_has(run):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y, "iris", zero_based=False)
    run("train", "iris", "--kernel", "linear", "-o", "model.json")
    answer = table_of(run("predict", "model.json", "-", "--probabilities", stdin="0 2:3.5\n"))
    row = pd.DataFrame({"x1": [0], "x2": [3.5], "x3": [0], "x4": [0]})
    np.testing.assert_allclose(answer.iloc[:, 1:], load("model.json").predict_proba(row))


def test_columns_by_position_and_list(run):
    result = run.json(*TRAIN, "--target", "-1", "--drop", "2,INCOME", "--categorical", "dose")
    assert result["target"] == "outcome"
    assert result["columns"] == {"dose": "category", "site": "category"}


def test_the_estimators_options_reach_it(run):
    flags = "--kernel poly --degree 2 -C 3 --alpha 0.5 --gamma 0.1 --n-vectors none --seed 4"
    flags += " --h-weight 2"
    warnings = run.json(*TRAIN, *flags.split(), "-o", "model.json")["warnings"]
    expected = MCMClassifier("poly", degree=2, C=3, alpha=0.5, gamma=0.1, n_vectors=None)
    assert load("model.json")[-1].get_params() == expected.get_params() | {
        "random_state": 4,
        "h_weight": 2,
    }
    assert "real records" in warnings[-1]


def test_rows_without_weight_teach_nothing(run, clinic):
    opposite = clinic["outcome"].map({"ill": "well", "well": "ill"})
    both = pd.concat([clinic.assign(w=0), clinic.assign(w=1, outcome=opposite)])
    both.to_csv("clinic.csv", index=False)
    result = run.json(*TRAIN, "--weight", "w", "-o", "model.json")
    assert result["scores"]["accuracy"]["value"] > 0.8
    assert (load("model.json").predict(clinic) == opposite).mean() > 0.8


def test_identifiers_are_warned_of(run, clinic):
    clinic.assign(name="n" + clinic["record"]).to_csv("clinic.csv", index=False)
    result = run.json("train", "clinic.csv", "--target", "outcome", "--kernel", "linear")
    assert "'record' looks like an identifier" in result["warnings"][0]
    assert "Left out 'name'" in result["warnings"][1]
    assert len(result["warnings"]) == 2


@pytest.mark.slow
def test_letter_case_joins_labels_unless_it_is_kept(run, clinic):
    clinic.loc[:9, "outcome"] = clinic["outcome"].str.upper()
    clinic.to_csv("clinic.csv", index=False)
    assert "--keep-case" in run(*TRAIN).stderr
    assert run.json(*TRAIN)["classes"] == ["ill", "well"]
    assert "WELL" in run.json(*TRAIN, "--keep-case")["classes"]


def test_formulas_and_terminal_codes_stay_text(run, clinic):
    clinic["outcome"] = clinic["outcome"].map({"ill": "=1+1", "well": "[bold]\x1b[2J"})
    clinic["record"] = ["@SUM(A1)", "-5", "+A1", *clinic["record"][3:]]
    clinic.rename(columns={"record": "=A1"}).to_csv("clinic.csv", index=False)
    run(*TRAIN, "--id", "=A1", "-o", "model.json")
    rows = list(csv.reader(io.StringIO(run("predict", "model.json", "clinic.csv").stdout)))
    assert [row[0] for row in rows[:4]] == ["'=A1", "'@SUM(A1)", "-5", "'+A1"]
    assert "'=1+1" in [row[1] for row in rows]
    printed = run("evaluate", "model.json", "clinic.csv").stdout
    assert r"called [bold]\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--target", "result"), "no column 'result'. Its columns are 'record'"),
        (("--target", "9"), "from 1 to 6"),
        (("--target", "dose"), "a quantity"),
        (("--drop", "outcome"), "is the target"),
        (("--drop", "2,3,4,5"), "No column is left"),
        (("--weight", "dose"), "has none in row"),
        (("--order-by", "site"), "a date or a number"),
        (("--positive", "sick"), "one of 'ill', 'well'"),
        (("--target", "site", "--metric", "f1"), "need two classes"),
        (("--sensitivity", "90"), "such as 0.9"),
        (("--kernel", "cubic"), "kernel must be"),
        (("-o", "clinic.csv"), "would replace"),
        (("-o", "absent/model.json"), "does not exist"),
    ],
)
def test_mistakes_get_one_sentence(run, arguments, message):
    assert message in run.error(*TRAIN, *arguments)


def test_a_number_column_with_text_in_it_is_refused(run, clinic):
    clinic["dose"] = ["about 5", *clinic["dose"][1:]]
    clinic.to_csv("clinic.csv", index=False)
    assert re.search("'dose'.*row 2 has 'about 5'.*--categorical", run.error(*TRAIN))


def test_missing_files_and_columns_are_named(run, clinic, model):
    assert "absent.csv: No such file" in run.error("predict", model, "absent.csv")
    without = clinic.drop(columns="site").to_csv(index=False)
    assert "no column 'site'" in run.error("predict", model, "-", stdin=without)


@pytest.mark.slow
def test_demo_shows_fewer_vectors_than_svc(run):
    printed = run("demo").stdout
    ours, svc = re.findall(r"^\S+ +([\d.]+)% +([\d.]+) +[\d.]+ ms$", printed, re.MULTILINE)
    assert float(ours[0]) > 93
    assert float(ours[1]) < float(svc[1]) / 2


@pytest.mark.slow
def test_importing_the_library_loads_no_command_line_or_plotting_package():
    code = "import sys; from leanmargin import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "leanmargin.storage" in loaded
    assert not {"typer", "matplotlib", "duckdb", "jinja2"} & set(loaded)
