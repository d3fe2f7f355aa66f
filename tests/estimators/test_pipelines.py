"""Pipelines as people build them: one predictor, saved, loaded and exported."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from test_export import evaluate, run_onnx
from toolchain import Host, needs

from leanmargin import AutoMCMClassifier, MCMClassifier, MCMRegressor, load, save
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import to_c, to_formula, to_onnx

pytestmark = [needs("gcc"), pytest.mark.filterwarnings("ignore:Found unknown categories")]
rng = np.random.default_rng(0)
COUNT = 400
TABLE = pd.DataFrame(
    {
        "age": rng.normal(40, 10, COUNT),
        "note": [f"row {number}" for number in range(COUNT)],
        "job": rng.choice(["a", "A", "NA", "?", "rare"], COUNT, p=[0.4, 0.3, 0.15, 0.13, 0.02]),
        "pay": rng.lognormal(10, 0.5, COUNT).round(),
        "floor": rng.choice([1, 3, 2024], COUNT),
        "sex": rng.choice(["f", "m"], COUNT),
    }
)
SCORE = (TABLE.age - 40) / 10 + (TABLE.job == "A") - (TABLE.floor == 3) + np.log(TABLE.pay) - 10
LABELS = np.where(SCORE + rng.normal(0, 0.3, COUNT) > 0, "yes", "no")
GAPPED = TABLE.mask((rng.random(TABLE.shape) < 0.1) & [True, False, True, False, False, True])
NUMBERS, TEXT = ["age", "pay"], ["job", "sex"]


def quick(curves):
    return AutoMCMClassifier(n_vectors=4, owned=True, projection=False, curves=curves, noise=0.1)


def assert_survives(model, table, tmp_path):
    """The loaded model, its predictor, C, ONNX and the formula all answer as the model does."""
    save(model, tmp_path / "model.json")
    loaded, wanted = load(tmp_path / "model.json"), model.predict(table)
    predictor = to_predictor(loaded)
    rows = predictor.encoding.raw_rows(table)
    frame = pd.DataFrame(table).set_axis([x.name for x in predictor.encoding.inputs], axis=1)
    formula = [row["prediction"] for row in evaluate(to_formula(loaded), frame.to_dict("records"))]
    exact = loaded.predict(table), predictor.answers(rows)
    in_c = Host(to_c(loaded), "float32").predict(rows)
    in_c = in_c if wanted.dtype.kind == "f" else model.classes_[in_c.astype(int)]
    rounded = in_c, run_onnx(to_onnx(loaded), rows)[0], np.array(formula)
    if wanted.dtype.kind == "f":
        for found, tolerance in zip(
            (*exact, *rounded), (1e-12, 1e-9, 1e-3, 1e-3, 1e-3), strict=True
        ):
            np.testing.assert_allclose(found, wanted, atol=tolerance * np.abs(wanted).max())
        return loaded
    assert len(set(wanted)) > 1
    assert all((found == wanted).all() for found in exact)
    assert all(np.mean(found == wanted) >= 0.995 for found in rounded)
    if hasattr(model, "decision_function"):
        scores = model.decision_function(table)
        np.testing.assert_allclose(loaded.decision_function(table), scores, atol=1e-12)
        np.testing.assert_allclose(predictor.scores(rows)[:, 0], scores, atol=1e-9)
    return loaded


@pytest.mark.parametrize(
    "text",
    [
        [OneHotEncoder(handle_unknown="ignore")],
        [SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")],
        [
            SimpleImputer(strategy="constant", fill_value="none"),
            OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False),
            StandardScaler(),
        ],
        [OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=45, drop="if_binary")],
        [OneHotEncoder(handle_unknown="ignore", max_categories=3)],
        [
            SimpleImputer(strategy="most_frequent", add_indicator=True),
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            PCA(4),
            RobustScaler(),
        ],
        [
            SimpleImputer(strategy="most_frequent"),
            SimpleImputer(missing_values="?", strategy="most_frequent"),
            OneHotEncoder(handle_unknown="ignore"),
        ],
        [OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), SimpleImputer()],
        [
            SimpleImputer(strategy="most_frequent"),
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9, min_frequency=20),
            MinMaxScaler(clip=True),
        ],
    ],
)
@pytest.mark.slow
def test_a_column_transformer_on_a_raw_frame(text, tmp_path):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), NUMBERS),
        (make_pipeline(*text), TEXT),
        (OneHotEncoder(), ["floor"]),
    )
    model = make_pipeline(columns, MCMClassifier(n_vectors=4)).fit(GAPPED, LABELS)
    loaded = assert_survives(model, GAPPED.replace({"job": {"NA": "new"}}), tmp_path)
    assert list(loaded[0].get_feature_names_out()) == list(model[0].get_feature_names_out())
    assert loaded[0].output_indices_ == model[0].output_indices_
    clone(loaded).set_params(mcmclassifier__kernel="linear").fit(GAPPED, LABELS)


@pytest.mark.parametrize(
    "columns",
    [
        make_column_transformer(
            (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
            remainder=RobustScaler(),
        ),
        make_column_transformer(
            (OrdinalEncoder(categories=[["rare", "?", "NA", "a", "A"]]), [1]),
            ("drop", slice("floor", "sex")),
            (StandardScaler(), np.array([False, False, True, False, False])),
            (StandardScaler(), []),
            remainder="passthrough",
        ),
        make_column_transformer(
            ("passthrough", ["age"]), (OneHotEncoder(sparse_output=False), TEXT)
        )
        .set_params(transformer_weights={"passthrough": 0.1})
        .set_output(transform="pandas"),
    ],
)
def test_every_way_to_select_columns(columns, tmp_path):
    table = TABLE.drop(columns="note")
    model = make_pipeline(columns, MCMClassifier("linear")).fit(table, LABELS)
    assert_survives(model, table, tmp_path)


def test_whole_number_categories_go_in_as_they_are(tmp_path):
    rows = TABLE[["age", "floor"]].to_numpy()
    columns = make_column_transformer((StandardScaler(), [0]), (OneHotEncoder(), [1]))
    model = make_pipeline(columns, MCMClassifier("linear")).fit(rows, LABELS)
    assert_survives(model, rows, tmp_path)
    assert (run_onnx(to_onnx(model), rows)[0] == model.predict(rows)).all()
    as_in_a_file = pd.DataFrame({"x0": "40", "x1": ["2024", "", "5"]})
    codes = to_predictor(model).encoding.raw_rows(as_in_a_file)[:, 1]
    np.testing.assert_array_equal(codes, [2024, np.nan, -1])


@pytest.mark.parametrize(
    "steps",
    [
        [make_pipeline(StandardScaler(), PCA(2, whiten=True)), MCMClassifier(n_vectors=4)],
        [RobustScaler(), PCA(), StandardScaler(), MCMClassifier("linear")],
        [StandardScaler(), Normalizer(), MinMaxScaler(clip=True), MCMClassifier(n_vectors=4)],
        [StandardScaler(), PCA(2), Normalizer("l1"), MCMClassifier("linear")],
        [StandardScaler(), Normalizer("max"), quick(curves=False)],
        [StandardScaler(), PCA(), quick(curves=True)],
    ],
)
def test_steps_that_mix_columns(steps, tmp_path):
    table = TABLE[[*NUMBERS, "floor"]]
    assert_survives(make_pipeline(*steps).fit(table, LABELS), table, tmp_path)


def test_an_automatic_model_shares_one_encoding_with_the_steps_before_it(tmp_path):
    columns = make_column_transformer(
        (MinMaxScaler(), NUMBERS), (SimpleImputer(strategy="most_frequent"), ["sex"]),
        ("passthrough", ["job"]),
    ).set_output(transform="pandas")  # fmt: skip
    table = GAPPED.replace({"job": {"NA": "b", "?": "c", "A": "d"}})
    model = make_pipeline(columns, quick(curves=False)).fit(table, LABELS)
    assert_survives(model, table, tmp_path)
    assert len(to_predictor(model).stages) == len(model[-1].predictor_.stages)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: FixedThresholdClassifier(model, threshold=0.8),
        lambda model: TunedThresholdClassifierCV(model, cv=0.5, random_state=0),
        lambda model: TunedThresholdClassifierCV(
            model,
            scoring=make_scorer(f1_score, pos_label="no"),
            response_method="decision_function",
            cv=2,
        ),
    ],
)
def test_a_threshold_around_a_pipeline(wrap, tmp_path):
    model = wrap(make_pipeline(StandardScaler(), MCMClassifier("linear")))
    model.fit(TABLE[NUMBERS], LABELS)
    assert (model.predict(TABLE[NUMBERS]) != model.estimator_.predict(TABLE[NUMBERS])).any()
    assert_survives(model, TABLE[NUMBERS], tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"transformer": MinMaxScaler()},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.log10, "inverse_func": lambda x: 10**x},
        {"transformer": make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler())},
    ],
)
def test_a_transformed_target(change, tmp_path):
    inner = make_pipeline(StandardScaler(), MCMRegressor(n_vectors=3))
    model = TransformedTargetRegressor(inner, **change).fit(TABLE[NUMBERS], 50 * np.exp(SCORE))
    assert_survives(model, TABLE[NUMBERS], tmp_path)


@pytest.mark.parametrize("step", [KNNImputer(), FunctionTransformer(np.sqrt)])
def test_an_unsupported_step_is_named_with_the_way_round(step, tmp_path):
    model = make_pipeline(make_column_transformer((step, NUMBERS)), MCMClassifier("linear"))
    model.fit(TABLE, LABELS)
    for refuse in (to_onnx, lambda model: save(model, tmp_path / "model.json")):
        with pytest.raises(TypeError, match=f"{type(step).__name__}.* Apply"):
            refuse(model)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_several_targets(kernel, count, tmp_path):
    targets, table = np.column_stack([SCORE, 100 * SCORE**2])[:, :count], TABLE[NUMBERS]
    inner = make_pipeline(StandardScaler(), MCMRegressor(kernel, n_vectors=3))
    model = TransformedTargetRegressor(inner, transformer=RobustScaler()).fit(table, targets)
    save(model, tmp_path / "model.json")
    loaded, wanted = load(tmp_path / "model.json"), model.predict(table)
    np.testing.assert_array_equal(loaded.predict(table), wanted, strict=True)
    formula = [row["prediction"] for row in evaluate(to_formula(loaded), table.to_dict("records"))]
    source = to_c(loaded) + "#define model_predict(x) 0\n"  # the host calls it for one value
    in_c = Host(source, "float32").scores(table.to_numpy(), count)
    for found in formula, run_onnx(to_onnx(loaded), table.to_numpy())[0], in_c:
        np.testing.assert_allclose(np.reshape(found, wanted.shape), wanted, rtol=1e-3, atol=1e-3)
