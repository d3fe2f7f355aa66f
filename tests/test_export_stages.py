"""Each stage's C against Python, and against its own twin in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from synthetic import synthetic
from toolchain import Host, needs

from leanmargin import AutoMCMClassifier, MCMClassifier
from leanmargin._device.lowering import to_program
from leanmargin._device.prerounding import round_last_stage
from leanmargin._device.program import PRECISIONS
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.curves import Curves
from leanmargin._model.deployment import Deployment
from leanmargin._model.encoding import Encoding, Feature, Input
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine
from leanmargin.export import to_c
from leanmargin.export._c_header import write_header

pytestmark = needs("gcc")
UBSAN = "-O0", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"
SCORES_ONLY = "\n#define model_predict(x) 0\n#define model_predict_raw(x) 0\n"
FORMS = {
    "two owners": ("mixture", 1, Output.CLASS, ""),
    "automatic": ("mixture", 5, Output.CLASS, "curves projection"),
    "logarithmic target": ("rbf", 1, Output.VALUE, "curves projection exp"),
    "several targets": ("linear", 2, Output.VALUE, "curves exp"),
    "l2": ("laplacian", 3, Output.VALUE, "l2"),
    "l1": ("linear", 3, Output.LABELS, "l1 projection"),
    "max": ("rbf", 3, Output.CLASS, "max"),
    "polynomial": ("poly", 3, Output.CLASS, "curves"),
}


def made_up(form):
    rng, (kind, n_scores, output, via) = np.random.default_rng(0), FORMS[form]
    rows = rng.normal(size=(500, 10)).round(2)
    rows[:, 9] = rng.integers(-1, 3, 500)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return synthetic(rng, kind, 8, 12, n_scores, [True] * 5, output, via), rows


def compiled_scores(program, x):
    host = Host(write_header(program, "model") + SCORES_ONLY, x.dtype.name, *UBSAN)
    return host.scores(x, program.last.width)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("form", FORMS)
def test_floats_follow_python(form, precision):
    predictor, rows = made_up(form)
    program, wanted = to_program(predictor, precision), predictor.scores(rows)
    scores = compiled_scores(program, program.inputs(rows))
    np.testing.assert_allclose(scores, program.scores(program.inputs(rows)), atol=1e-4, rtol=1e-4)
    assert (
        np.abs(scores - wanted).mean() < (2e-5 if precision == "float32" else 0.03) * wanted.std()
    )


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_integers_equal_their_twin_on_any_input_and_follow_python(form, raw):
    predictor, rows = made_up(form)
    program = to_program(predictor, "fixed", input_scale=(0.01,) * 9 + (1.0,))
    x, wanted = program.counts(rows) if raw else program.inputs(rows), predictor.scores(rows)
    limits = np.iinfo(x.dtype)
    extremes = [limits.min, limits.min + 1, -1, 0, 1, 20_000, limits.max]
    x = np.vstack([x, np.random.default_rng(0).choice(extremes, x.shape).astype(x.dtype)])
    scores = compiled_scores(program, x)
    np.testing.assert_array_equal(scores, program.scores(x, raw))
    assert np.abs(scores[:500] * program.score_unit - wanted).mean() < 0.03 * wanted.std()


def test_an_automatic_model_keeps_its_labels():
    X, y = load_digits(return_X_y=True)
    settings = {"n_vectors": 20, "owned": True, "projection": 10, "curves": True, "noise": 0.3}
    model = AutoMCMClassifier(**settings).fit(X[:400], y[:400])
    assert any(isinstance(stage, CurvedProjection) for stage in model.predictor_.stages)
    for precision, least in zip(PRECISIONS, (0.999, 0.99, 0.99), strict=True):
        host = Host(
            to_c(model, precision=precision), "int32" if precision == "fixed" else "float32"
        )
        assert np.mean(host.predict(X) == model.predict(X)) >= least


def test_a_model_with_a_budget_is_exported_as_planned():
    X, y = load_wine(return_X_y=True)
    model = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=12)).fit(X, y)
    model[-1].deployment_ = Deployment(precision="int8", max_bytes=900)
    assert "Precision: int8" in to_c(model)
    with pytest.warns(UserWarning, match="over its budget of 900"):
        assert "Precision: float32" in to_c(model, precision="float32")


def test_counts_of_any_size_are_scaled_inside():
    """Columns of a few levels, of 24 bits, far from zero, and with a fractional step."""
    rng = np.random.default_rng(0)
    t = rng.normal(size=(2000, 4))
    counts = np.round(t * [1.5, 2e6, 300, 900] + [4, 0, 1.7e9, 2048]).astype(np.int32)
    scales = np.array([1, 1, 1, 9.81 / 4096])
    X, y = counts * scales, (t[:, 0] * t[:, 1] + t[:, 2] - t[:, 3] > 0).astype(int)
    model = make_pipeline(StandardScaler(), MCMClassifier(n_vectors=8)).fit(X[:400], y[:400])
    host = Host(to_c(model, precision="fixed", input_scale=scales), "int32", *UBSAN)
    assert np.mean(host.predict(counts) == model.predict(X)) >= 0.99
    for wrong in [1, 2], 0, np.nan:
        with pytest.raises(ValueError, match="one for each of the 4 columns"):
            to_c(model, precision="fixed", input_scale=wrong)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_targets_of_very_different_sizes_each_keep_their_digits(precision):
    predictor = synthetic(np.random.default_rng(0), "rbf", 4, 9, 2, output=Output.VALUE)
    encoding, stage = predictor.stages
    sizes, rows = np.array([1e-4, 1e6]), np.random.default_rng(1).normal(size=(200, 6))
    stage = replace(
        stage, weights=stage.weights * sizes[:, None], intercept=stage.intercept * sizes
    )
    predictor = replace(predictor, stages=(encoding, stage))
    program, wanted = to_program(predictor, precision), predictor.scores(rows)
    unit = "MODEL_SCORE_UNIT_1" if precision == "fixed" else "1"
    second = f"""
static double second(const void *x) {{ {"int32_t" if precision == "fixed" else "float"} v[2];
    model_predict(x, v); return v[1] * {unit}; }}
#define model_predict second
"""
    x = program.inputs(rows)
    host = Host(write_header(program, "model") + second, x.dtype.name)
    errors = host.scores(x, 2) * program.score_unit - wanted
    assert (errors.std(axis=0) < 0.02 * wanted.std(axis=0)).all()
    assert np.std(host.predict(x) - wanted[:, 1]) < 0.02 * wanted[:, 1].std()


def one_curve(knots):
    values = np.arange(len(knots)) % 2 * 1.0
    curve = Curves(np.zeros(1, int), (knots,), (values,))
    stages = Encoding((Input("a"),), (Feature(0),)), curve, Affine(np.ones((1, 1)), np.zeros(1))
    return Predictor(stages, Head(Output.VALUE)), knots[:, None], values


@pytest.mark.filterwarnings("ignore:A column's values")
def test_an_outlying_knot_does_not_crowd_the_others():
    predictor, rows, values = one_curve(np.append(np.arange(100.0), 1e9))
    program = to_program(predictor, "fixed")
    found = compiled_scores(program, program.inputs(rows))[:, 0] * program.score_unit
    np.testing.assert_allclose(found[:-1], values[:-1], atol=0.05)


def test_a_curve_beyond_16_bits_takes_floats_or_warns():
    predictor, rows, values = one_curve(np.geomspace(1, 1e12, 30))
    program = to_program(predictor, "int8")
    np.testing.assert_allclose(
        compiled_scores(program, program.inputs(rows))[:, 0], values, atol=0.01
    )
    with pytest.warns(UserWarning, match="orders of magnitude"):
        to_program(predictor, "fixed")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_scaler_after_a_normalizer_still_clips(precision):
    X, y = load_wine(return_X_y=True)
    steps = StandardScaler(), Normalizer(), MinMaxScaler(clip=True), MCMClassifier(n_vectors=5)
    model = make_pipeline(*steps).fit(X[::6], y[::6])
    program = to_program(to_predictor(model), precision)
    scores = compiled_scores(program, program.inputs(X)) * program.score_unit
    np.testing.assert_allclose(scores, model.decision_function(X), atol=0.06)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_rounded_beforehand_is_exported_unchanged(kernel):
    predictor = synthetic(np.random.default_rng(0), kernel, 6, 12, 3)
    rows = np.random.default_rng(1).normal(size=(300, 8))
    rounded = round_last_stage(predictor, predictor.encoding.apply(rows))
    program = to_program(rounded, "int8")
    assert np.abs(rounded.scores(rows) - predictor.scores(rows)).max() > 1e-3
    np.testing.assert_allclose(
        program.scores(program.inputs(rows)), rounded.scores(rows), atol=5e-5
    )
