"""The regressor, multilabel, least squares and the selector, run as C, ONNX and formulas."""

import numpy as np
import pytest
import skl2onnx
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_export import as_records, assert_every_export_agrees, evaluate, run_onnx
from test_export_c import needs, program_of
from toolchain import Host

from leanmargin import LeastSquaresMCMClassifier, MCMClassifier, MCMFeatureSelector, MCMRegressor
from leanmargin.export import register_skl2onnx, to_c, to_formula, to_onnx

pytestmark = needs("gcc")
X, y = make_friedman1(500, 8, noise=0.5, random_state=0)
X = X * np.geomspace(0.01, 1000, 8) + 3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_regressor_predicts_in_the_targets_units(kernel, unit):
    model = make_pipeline(StandardScaler(), MCMRegressor(kernel, n_vectors=6)).fit(X, unit * y)
    wanted = model.predict(X)
    register_skl2onnx()
    converted = skl2onnx.to_onnx(model, X[:1].astype(np.float32))
    for found in (
        Host(to_c(model), "float32").predict(X.astype(np.float32)),
        run_onnx(to_onnx(model), X)[0],
        run_onnx(converted, X)[0].ravel(),
        [result["prediction"] for result in evaluate(to_formula(model), as_records(X))],
    ):
        np.testing.assert_allclose(found, wanted, atol=2e-3 * wanted.std())
    for precision in "int8", "fixed":
        program = program_of(model, precision)
        x = program.inputs(X)
        found = Host(to_c(model, precision=precision), x.dtype.name).predict(x)
        found = found * getattr(program, "score_unit", 1)
        np.testing.assert_allclose(found, wanted, atol=0.15 * wanted.std())


def test_multilabel_switches_each_label_on():
    labels = np.column_stack([y > 14, X[:, 1] > np.median(X[:, 1])])
    model = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=5)).fit(X, labels)
    results = evaluate(to_formula(model), as_records(X))
    as_bits = """
static int bits(const float *x) { uint8_t on[2]; model_predict(x, on); return on[0] + 2 * on[1]; }
#define model_predict bits
"""
    bits = Host(to_c(model) + as_bits).predict(X).astype(int)
    for found in (
        np.column_stack([bits % 2, bits // 2]),
        run_onnx(to_onnx(model), X)[0],
        [[label in result["prediction"] for label in (0, 1)] for result in results],
    ):
        assert np.mean(found == model.predict(X)) > 0.998


def test_least_squares_after_a_selector_takes_whole_rows():
    steps = MCMFeatureSelector(3), StandardScaler(), LeastSquaresMCMClassifier(n_vectors=10)
    assert_every_export_agrees(make_pipeline(*steps).fit(X, y > 14), X)
