"""What firmware hands to a header: counts, gaps and truth values, under any compiler's options."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from stages import holding
from synthetic import synthetic
from toolchain import Host, command, needs, needs_chips

from leanmargin import AutoMCMClassifier, MCMClassifier, MCMNoveltyDetector, load, save
from leanmargin._device.lowering import to_program
from leanmargin._device.program import PRECISIONS
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import to_c
from leanmargin.export._c_header import write_header
from leanmargin.streams import WindowFeatures
from leanmargin.tables import TableEncoder

pytestmark = needs("gcc")
QUICK = {"n_vectors": 3, "owned": True, "curves": False, "projection": False, "noise": 0.1}
IRIS, SPECIES = load_iris(return_X_y=True)


def count_values(header):
    return np.array(re.findall(r"#define MODEL_COUNT_\w+ (\S+)", header), float)


def calling(header, function, dtype="float32"):
    raw = "_raw" if dtype == "int32" else ""
    return Host(f"{header}\n#define model_predict{raw} {function}\n", dtype)


@pytest.mark.parametrize(
    "model",
    [
        AutoMCMClassifier(**QUICK),
        AutoMCMClassifier(**QUICK, max_bytes=500, precision="fixed"),
        make_pipeline(StandardScaler(), MCMClassifier("linear")),
        make_pipeline(MinMaxScaler(), MCMClassifier(n_vectors=4)),
    ],
)
def test_fractions_get_a_scale_that_keeps_the_answers_and_whole_numbers_keep_one(model, tmp_path):
    X = IRIS * [0.01, 10, 0.1, 1] + [0, 0, 0, 5000]
    X[:, 1] = X[:, 1].round()
    save(model.fit(X, SPECIES), tmp_path / "model.json")
    header = to_c(load(tmp_path / "model.json"), precision="fixed")
    scales = count_values(header)
    assert (scales == 1).tolist() == [False, True, False, False]
    assert np.mean(Host(header, "int32").predict((X / scales).round()) == model.predict(X)) > 0.98


def test_a_scale_that_loses_the_answers_is_kept_with_a_warning():
    model = AutoMCMClassifier(**QUICK, input_scale=1).fit(IRIS / 10, SPECIES)
    with pytest.warns(UserWarning, match="finer input scale"):
        assert (count_values(to_c(model, precision="fixed")) == 1).all()
    with warnings.catch_warnings(action="error"):
        to_c(model, precision="fixed", input_scale=0.01)


def test_a_linear_model_without_a_scaler_knows_its_ranges():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1200, 3))
    X, y = z * [0.002, 30, 1] + [0.5, 9000, -400], z.sum(axis=1) + rng.normal(size=1200) / 3 > 0
    model = MCMClassifier("linear", C=100).fit(X[:200], y[:200])
    program = to_program(to_predictor(model), "fixed")
    assert not program.saturates(X).any()
    assert np.mean(program.predict(program.inputs(X))) == pytest.approx(0.5, abs=0.1)
    assert np.mean(program.predict(program.inputs(X)) == model.predict(X)) > 0.998


@pytest.mark.parametrize("words", [("False", "True"), ("no", "Yes"), ("OFF", "ON")])
@pytest.mark.parametrize(("share", "has_gaps"), [(0.2, False), (0.8, False), (0.5, True)])
def test_a_bool_means_what_it_says(words, share, has_gaps):
    rng = np.random.default_rng(0)
    is_on, level = rng.random(200) < share, rng.normal(size=200)
    table = pd.DataFrame({"alarm": np.array(words, object)[is_on * 1], "level": level})
    table.loc[:19, "alarm"] = None if has_gaps else table["alarm"]
    model = make_pipeline(TableEncoder(), MCMClassifier("linear")).fit(table, is_on)
    header, x = (
        to_c(model),
        np.column_stack([np.where(table["alarm"].isna(), np.nan, is_on), level]),
    )
    assert f"#define MODEL_IS_ALARM_{words[1].upper()} 1 " in header
    assert (Host(header).predict(x) == model.predict(table)).all()


@pytest.mark.parametrize(
    "model",
    [
        AutoMCMClassifier(**QUICK),
        AutoMCMClassifier(**QUICK, unknown=0.05),
        AutoMCMClassifier(**QUICK, max_bytes=450),
        make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), MCMClassifier("linear")),
    ],
)
def test_gaps_that_training_never_saw_are_filled_even_under_fast_math(model):
    rng, X = np.random.default_rng(0), IRIS.copy()
    X[0, 0] = np.nan if hasattr(model, "steps") else X[0, 0]
    new = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    header = to_c(model.fit(X, SPECIES))
    assert "a missing value as NaN" in header
    answers = Host(header, "float32", "-O3", "-ffinite-math-only").predict(new).clip(-1)
    assert np.mean(answers == model.predict(new)) > 0.99


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [AutoMCMClassifier(**QUICK), MCMClassifier(n_vectors=5)])
def test_confidence_is_predict_probas(model, n_classes, precision):
    y = (SPECIES == 1) * 1 if n_classes == 2 else SPECIES
    header, X = to_c(model.fit(IRIS, y), precision=precision), IRIS
    if precision == "fixed":
        host, X = calling(header, "model_confidence_raw", "int32"), IRIS / count_values(header)
        X = X.round()
    else:
        host = calling(header, "model_confidence")
    wanted = model.predict_proba(IRIS).max(axis=1)
    assert wanted.min() < 0.8
    np.testing.assert_allclose(host.predict(X) / 255, wanted, atol=0.02)


def test_a_few_bit_models_confidence_is_exact_to_its_last_digit():
    model = AutoMCMClassifier(max_bytes=600).fit(IRIS, SPECIES)
    confidence = calling(to_c(model), "model_confidence").predict(IRIS)
    np.testing.assert_allclose(confidence, 255 * model.predict_proba(IRIS).max(axis=1), atol=0.6)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_an_anomaly_score_is_above_zero_for_an_anomaly(precision):
    model = MCMNoveltyDetector().fit(IRIS[:100])
    scores = calling(to_c(model, precision=precision), "model_anomaly_score").predict(IRIS)
    wanted = -model.decision_function(IRIS)
    assert np.mean((scores > 0) == (wanted > 0)) > 0.98
    np.testing.assert_allclose(scores[:100], wanted[:100], atol=0.1 * wanted[:100].std() * 3)


def test_a_channel_beyond_a_floats_digits_is_warned_of():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = (rng.normal(size=(60, 1, 32)) * 8 * (1 + y)[:, None, None] + 488_566_100).round()
    model = make_pipeline(WindowFeatures(["deviation"]), AutoMCMClassifier(**QUICK)).fit(X, y)
    with pytest.warns(UserWarning, match="model_push_raw, which is exact"):
        to_c(model)


@needs_chips
def test_tables_that_an_avr_cannot_reach_do_not_compile(tmp_path):
    predictor = synthetic(np.random.default_rng(0), "rbf", 20, 390, 21)
    (tmp_path / "model.h").write_text(to_c(holding(predictor), self_test=True))
    command("gcc", "-S", "-xc", "model.h", folder=tmp_path)
    with pytest.raises(RuntimeError, match="first 64 kB"):
        command("avr-gcc", "-mmcu=atmega2560", "-S", "-xc", "model.h", folder=tmp_path)


def test_an_esp8266_keeps_its_tables_in_flash(tmp_path):
    """Its core's pgmspace.h is stood in for by one that counts each read."""
    (tmp_path / "pgmspace.h").write_text(
        '#define PROGMEM __attribute__((section(".irom")))\nstatic int reads;\n'
        + "".join(
            f"#define pgm_read_{k}(p) (reads++, *(p))\n" for k in ("byte", "word", "dword", "float")
        )
    )
    predictor = synthetic(np.random.default_rng(0), "rbf", 4, 9, 3)
    header = write_header(to_program(predictor, "int8"), "model", True)
    (tmp_path / "main.c").write_text(
        f"{header}int main(void) {{ return model_self_test() || !reads; }}"
    )
    command("gcc", "-DESP8266", "-I.", "main.c", "-o", "main", folder=tmp_path)
    command(tmp_path / "main", folder=tmp_path)
    tables = [
        line
        for line in command("objdump", "-t", "main", folder=tmp_path).splitlines()
        if "_table" in line
    ]
    assert len(tables) > 3
    assert all(".irom" in line for line in tables)


def test_headers_of_two_versions_do_not_mix(tmp_path):
    program = to_program(synthetic(np.random.default_rng(0), "linear", 4, 9, 3))
    other = re.sub(r"(LM_KERNELS (!= )?)0x", r"\g<1>0x1", write_header(program, "other"))
    (tmp_path / "main.c").write_text(write_header(program, "model") + other)
    with pytest.raises(RuntimeError, match="two versions"):
        command("gcc", "-E", "main.c", folder=tmp_path)
