"""What every export shares: the same answers from raw rows, whatever the steps and labels."""

import ctypes
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA, KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC
from test_export_c import KERNELS, LEAST_AGREEMENT, fitted, needs, program_of
from toolchain import Host

from leanmargin import MCMClassifier, MCMClassifierCV
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import register_skl2onnx, to_c, to_formula, to_onnx
from leanmargin.tables import TableEncoder

pytestmark = needs("gcc")
X, y = make_blobs(900, 3, centers=2, cluster_std=5, random_state=3)


def run_onnx(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"X": rows.astype(np.float32)})


def evaluate(formula, records):
    code = compile(formula, "formula", "exec")
    results = [{"exp": math.exp, "isnan": math.isnan} | record for record in records]
    for variables in results:
        exec(code, variables)
    return results


def as_records(rows):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in rows.tolist()]


def assert_every_export_agrees(model, table, records=None):
    wanted, rows = model.predict(table), to_predictor(model).encoding.raw_rows(table)
    for precision, least in LEAST_AGREEMENT.items():
        x = program_of(model, precision).inputs(rows)
        indices = Host(to_c(model, precision=precision), x.dtype.name).predict(x).astype(int)
        assert np.mean(model.classes_[indices] == wanted) >= least, precision
    assert np.mean(run_onnx(to_onnx(model), rows)[0] == wanted) >= 0.999
    results = evaluate(to_formula(model), records or as_records(rows))
    # Its six digits can flip a row that lies on the boundary.
    assert np.sum([result["prediction"] for result in results] != wanted) <= 1


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_onnx_and_the_formula_give_pythons_outputs(kernel, n_classes):
    model, rows = fitted(kernel, n_classes)
    graph, wanted = to_onnx(model), model.decision_function(rows)
    labels, scores, chances = run_onnx(graph, rows)
    assert {node.domain for node in graph.graph.node} == {""}
    assert np.mean(labels == model.predict(rows)) >= 0.999
    assert scores.shape == wanted.shape
    np.testing.assert_allclose(scores, wanted, atol=2e-3)
    np.testing.assert_allclose(chances, model.predict_proba(rows), atol=2e-3)

    results = evaluate(to_formula(model, digits=9), as_records(rows[:50]))
    scores = [r["score"] if n_classes == 2 else [*map(r["scores"].get, range(4))] for r in results]
    np.testing.assert_allclose(scores, wanted[:50], atol=1e-5)


@pytest.mark.parametrize(
    ("steps", "gap"),
    [
        ([], None),
        ([MaxAbsScaler(), "passthrough", StandardScaler(with_mean=False)], None),
        ([SimpleImputer(add_indicator=True), RobustScaler()], np.nan),
        (
            [MinMaxScaler((-2, 2), clip=True), SimpleImputer(strategy="constant", fill_value=3)],
            np.nan,
        ),
        ([SimpleImputer(missing_values=-999, add_indicator=True), MinMaxScaler(clip=True)], -999),
    ],
)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_preprocessing_is_inside(steps, gap, kernel):
    rows = X.copy()
    rows[300:] *= 1.5  # beyond what a scaler saw
    if gap is not None:
        rows[np.random.default_rng(0).random(X.shape) < 0.05 + 0.2 * y[:, None]] = gap
    model = make_pipeline(*steps, MCMClassifier(kernel, n_vectors=6)).fit(rows[:300], y[:300])
    assert_every_export_agrees(model, rows[300:])


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold": 0.8},
        {"threshold": 0.9, "pos_label": 0},
        {"threshold": 0.7, "pos_label": 0, "response_method": "decision_function"},
    ],
)
def test_a_threshold_is_inside(settings):
    inner = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=4))
    model = FixedThresholdClassifier(inner, **settings).fit(X, y)
    assert np.mean(model.predict(X) != model.estimator_.predict(X)) > 0.02
    assert_every_export_agrees(model, X)


@pytest.mark.parametrize("kernel", KERNELS)
def test_categories_dates_and_gaps(kernel):
    rng = np.random.default_rng(0)
    site = np.where(
        rng.random(900) < 0.5, np.array(["a'b", 'c"*/'])[y], rng.choice(["e", None], 900)
    )
    days = (18_000 + 50 * X[:, 1]).round()
    dose = np.where(rng.random(900) < 0.1, np.nan, X[:, 0])
    table = pd.DataFrame({"site": site, "2nd dose": dose, "if": days.astype("datetime64[D]")})
    model = make_pipeline(TableEncoder(), MCMClassifier(kernel, n_vectors=6))
    model.fit(table[:300], y[:300])
    site[-50:] = "new"
    table["site"] = site
    columns = zip(site, dose.tolist(), days.tolist(), strict=True)
    records = [dict(zip(["site", "x_2nd_dose", "if_2"], row, strict=True)) for row in columns]
    assert_every_export_agrees(model, table[300:], records[300:])


@pytest.mark.parametrize(
    "labels", [[3, 7, 42], ['crème "brûlée"', "a\\b */ ??/", "line\nbreak'); 1/0 #"]]
)
def test_the_original_labels_come_back(labels):
    rows, classes = load_iris(return_X_y=True)
    model = MCMClassifier(n_vectors=4).fit(rows, np.array(labels)[classes])
    assert_every_export_agrees(model, rows)
    source = to_c(model) + "const char *label(int i) { return model_label(i); }"
    label = Host(
        source, "float32", "-std=c99", "-Wall", "-Werror", "-Wno-pointer-arith"
    ).library.label
    label.restype = ctypes.c_char_p
    assert [label(i).decode() for i in range(3)] == list(map(str, model.classes_))


def test_column_names_stay_text():
    names = ["*/ #error\n", "größe\\", "GROßE"]
    table = pd.DataFrame(X, columns=names)
    model = MCMClassifier(n_vectors=4).fit(table, y)
    records = [dict(zip(["error", "groe", "GROE"], row, strict=True)) for row in X.tolist()]
    assert_every_export_agrees(model, table, records)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("counts", [(20, 40), (15, 30, 15)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_of_only_an_intercept(kernel, counts):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(counts)), counts))
    model = MCMClassifier(kernel, alpha=1e3, n_vectors=4).fit(X[:60], labels)
    assert not model.predictor_.stages[-1].weights.any()
    assert_every_export_agrees(model, X)


@pytest.mark.filterwarnings("error")
def test_columns_far_from_zero_warn_or_stay_within_tolerance():
    near = MCMClassifier(n_vectors=4).fit(X / 5 + 1e3, y)
    scores = Host(to_c(near)).scores(X / 5 + 1e3, 1)[:, 0]
    np.testing.assert_allclose(scores, near.decision_function(X / 5 + 1e3), atol=0.01)
    far = MCMClassifier(n_vectors=4).fit(X / 5 + 1e6, y)
    for export in (to_c, to_onnx):
        with pytest.warns(UserWarning, match="far from zero"):
            export(far)
    results = evaluate(to_formula(far), as_records(X / 5 + 1e6))
    wanted = far.decision_function(X / 5 + 1e6)
    np.testing.assert_allclose([result["score"] for result in results], wanted, atol=1e-3)


@pytest.mark.parametrize("labels", [y, np.array(["no", "yes", "maybe"])[y + (X[:, 0] > 6)]])
@pytest.mark.parametrize(
    "last", [MCMClassifier(n_vectors=4), MCMClassifierCV(n_vectors=4, Cs=[1], cv=2)]
)
def test_estimators_convert_inside_skl2onnx_pipelines(last, labels):
    register_skl2onnx()
    rows = X.astype(np.float32)
    model = make_pipeline(StandardScaler(), PCA(2), last).fit(rows, labels)
    answers, chances = run_onnx(skl2onnx.to_onnx(model, rows[:1]), rows)
    assert np.mean(answers == model.predict(rows)) >= 0.998
    chances = [[row[label] for label in model.classes_] for row in chances]
    np.testing.assert_allclose(chances, model.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize("export", [to_c, to_onnx, to_formula])
def test_refusals_name_the_cause(export):
    small = MCMClassifier(n_vectors=2)
    with pytest.raises(NotFittedError):
        export(small)
    with pytest.raises(TypeError, match=r"KernelPCA.*StandardScaler"):
        export(make_pipeline(KernelPCA(2), small).fit(X, y))
    with pytest.raises(TypeError, match="Cannot export SVC"):
        export(SVC().fit(X, y))
    with pytest.raises(TypeError, match="callable"):
        export(MCMClassifier(lambda a, b: a @ b.T, n_vectors=2).fit(X, y))


def test_bad_arguments():
    model, rows = fitted("linear", 2)
    with pytest.raises(ValueError, match="C identifier"):
        to_c(model, "my model")
    with pytest.raises(ValueError, match="float32, int8, fixed"):
        to_c(model, precision="int4")
    with pytest.raises(ValueError, match="6 columns"):
        to_c(model, self_test=rows[:, :2])
    with pytest.raises(ValueError, match="digits"):
        to_formula(model, digits=0)


def test_importing_loads_no_optional_package():
    code = "import sys, leanmargin.export; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"onnx", "skl2onnx", "matplotlib", "typer", "duckdb"} & set(loaded.stdout.split())


def test_the_c_example_in_the_docs_compiles(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "export.md").read_text(encoding="utf-8")
    (tmp_path / "wine.h").write_text(to_c(fitted("linear", 2)[0], name="wine"))
    [source] = re.findall(r"```c\n(.*?)```", page, re.DOTALL)
    Host(f"{source}#define model_predict wine_predict\n", "float32", f"-I{tmp_path}")
