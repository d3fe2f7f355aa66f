"""What a person would call abnormal in a table raises an alarm, in Python and in every export."""

import math

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from toolchain import Host, needs

import leanmargin
from leanmargin import MCMNoveltyDetector
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import to_c, to_formula, to_onnx
from leanmargin.tables import TableEncoder

CHANGES = [
    ("leak", 1),
    ("setpoint", 1501),
    ("setpoint", 1499),
    ("status", "FAULT"),
    ("door", "ajar"),
    ("mode", "purge"),
    ("shift", "weekend"),
    ("heat", np.nan),
    ("leak", np.nan),
    ("mode", None),
    ("door", None),
]


def readings(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "heat": rng.normal(600, 30, count).round(),
            "flow": np.where(rng.random(count) < 0.1, np.nan, rng.normal(0, 90, count).round()),
            "leak": 0.0,
            "setpoint": 1500.0,
            "status": "OK",
            "door": rng.choice(["shut", "open"], count, p=[0.7, 0.3]),
            "mode": rng.choice(["fill", "wash", "spin"], count),
            "shift": rng.choice(["day", "night", None], count),
        }
    )


USUAL = {"heat": 600, "flow": 0, "leak": 0, "setpoint": 1500}
USUAL |= {"status": "OK", "door": "shut", "mode": "wash", "shift": "day"}
NORMAL = [USUAL, USUAL | {"flow": np.nan}, USUAL | {"shift": None}]
RECORDS = NORMAL + [USUAL | {name: value} for name, value in CHANGES]
ROWS, ANSWERS = pd.DataFrame(RECORDS), np.repeat([1, -1], [len(NORMAL), len(CHANGES)])


@pytest.fixture(scope="module", params=["frame", "encoder", "budget"])
def detector(request, tmp_path_factory):
    model = MCMNoveltyDetector(max_bytes=2500 if request.param == "budget" else None)
    if request.param == "encoder":
        model = make_pipeline(TableEncoder(standardize=False, flag_unseen=True), model)
    path = tmp_path_factory.mktemp("detector") / "model.json"
    leanmargin.save(model.fit(readings(600, 4)), path)
    return leanmargin.load(path)


def test_each_change_is_an_anomaly_and_is_named(detector):
    np.testing.assert_array_equal(detector.predict(ROWS), ANSWERS)
    predictor = to_predictor(detector)
    columns = ROWS.columns[predictor.most_unusual(predictor.encoding.raw_rows(ROWS))]
    assert list(columns[len(NORMAL) :]) == [name for name, _ in CHANGES]
    assert (detector.predict(readings(2000, 1)) == -1).mean() == pytest.approx(0.05, abs=0.025)


def test_an_explanation_starts_from_a_normal_row():
    table = readings(300).assign(shift=np.resize([None, "day", None, "night"], 300))
    detector = MCMNoveltyDetector().fit(table)
    assert detector.predict(leanmargin.explain(detector, ROWS[:1]).baseline_rows) == [1]


@pytest.mark.filterwarnings("ignore:The budget has room")
def test_a_column_that_the_budget_dropped_has_no_made_up_baseline():
    X = np.random.default_rng(0).normal(size=(100, 300))
    why = leanmargin.explain(MCMNoveltyDetector(max_bytes=1500).fit(X), X[:1])
    baseline = np.asarray(why.baseline_rows, float)
    assert np.isnan(baseline).any()
    assert np.nanmax(np.abs(baseline)) < 1
    assert np.isfinite(why.contributions).all()


@needs("gcc")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", ["float32", "int8", "fixed"])
def test_the_c_agrees(detector, precision):
    program = to_program(to_predictor(detector), precision)
    rows = program.predictor.encoding.raw_rows(ROWS)
    x, dtype = (program.counts(rows), "int32") if program.fixed else (rows, "float32")
    header = to_c(detector, precision=precision)
    host = Host(header, dtype, "-Wall", "-Wextra", "-Werror")
    np.testing.assert_array_equal(host.predict(x), ANSWERS - 1)
    np.testing.assert_array_equal(program.predict(program.inputs(rows)), ANSWERS - 1)


def test_onnx_and_the_formula_agree(detector):
    rows = to_predictor(detector).encoding.raw_rows(ROWS).astype(np.float32)
    session = onnxruntime.InferenceSession(to_onnx(detector).SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"X": rows})[0], ANSWERS)
    formula = compile(to_formula(detector), "formula", "exec")
    for record, answer in zip(RECORDS, ANSWERS, strict=True):
        variables = vars(math) | record
        exec(formula, variables)
        assert variables["prediction"] == answer, record


@pytest.mark.parametrize("max_bytes", [None, 20_000])
def test_one_column_among_hundreds_is_enough(max_bytes):
    X = np.random.default_rng(0).normal(size=(300, 900))
    X[:, 0] = 0
    detector = MCMNoveltyDetector(n_vectors=1, max_bytes=max_bytes).fit(X)
    rows = np.zeros((3, 900))
    rows[1, 0], rows[2, 1] = 0.01, np.nan
    rounded = detector.predictor_.stages[-1].rounded()
    assert detector.predict(rows).tolist() == [1, -1, -1]
    scores = rounded.apply(detector.predictor_.encoding.apply(rows))
    assert (scores[:, 0] > 0).tolist() == [False, True, True]


@pytest.mark.parametrize("rare", [0.3, np.nan])
def test_false_alarms_hold_where_new_rows_often_touch_an_untouched_column(rare):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(2200, 5)), np.where(rng.random((2200, 200)) < 0.004, rare, 0)])
    detector = MCMNoveltyDetector(n_vectors=1).fit(X[:200])
    assert (detector.predict(X[200:]) == -1).mean() < 0.1


@needs("gcc")
@pytest.mark.parametrize("has_encoder", [False, True])
def test_a_classifier_calls_each_change_unknown(has_encoder):
    table = readings(600, 4)
    model = leanmargin.AutoMCMClassifier(
        2, owned=True, curves=False, projection=False, unknown=0.02
    )
    if has_encoder:
        model = make_pipeline(TableEncoder(standardize=False, flag_unseen=True), model)
    model.fit(table, (table["heat"] > 580) * 1)
    np.testing.assert_array_equal(model.predict(ROWS), ANSWERS)
    rows = to_predictor(model).encoding.raw_rows(ROWS)
    np.testing.assert_array_equal(Host(to_c(model)).predict(rows) < 0, ANSWERS < 0)


def test_a_gap_is_the_median_where_a_classifiers_detector_may_not_read_it():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, gap = (X[:, 0] > 0) * 1, [[1.0, 0.0, np.nan]]
    settings = {"owned": True, "curves": False, "projection": False, "unknown": 0.02}
    assert leanmargin.AutoMCMClassifier(2, **settings).fit(X, y).predict(gap) == [-1]
    assert leanmargin.AutoMCMClassifier(2, max_bytes=2000, **settings).fit(X, y).predict(gap) == [1]
