"""Rewrite the files of the current format: those that are named, or else all.

Once a release has published a format, its files are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, OrdinalEncoder, StandardScaler

import leanmargin as lm
from leanmargin.storage._document import FORMAT_VERSION
from leanmargin.streams import (
    EventClassifier,
    StreamClassifier,
    StreamNoveltyDetector,
    StreamRegressor,
    WindowFeatures,
)
from leanmargin.tables import TableEncoder

FOLDER = Path(__file__).parent / f"format-{FORMAT_VERSION}"
X, y = load_iris(return_X_y=True)
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "dose": np.where(rng.random(150) < 0.1, np.nan, X[:, 2]),
        "visit": (19_000 + 10 * X[:, 0]).astype("datetime64[D]").astype(str),
        "site": np.array(["Nord", "Süd", "West"])[np.where(rng.random(150) < 0.7, y, 0)],
        "smoker": rng.choice(["yes", "no"], 150),
    }
)
WINDOWS = (rng.normal(size=(150, 2, 16)) * 100 * (1 + y[:, None, None])).round()
SOUNDS = (90 * np.sin(np.arange(800) * X[:, 2, None, None] / 3)).round()
COLUMNS = make_column_transformer(
    (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["dose"]),
    (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["site"]),
    (OrdinalEncoder(), ["smoker"]),
)


def automatic(**form):
    return lm.AutoMCMClassifier(**{"n_vectors": 4, "owned": True, "noise": 0.1} | form)


MODELS = {
    "owned": (automatic(curves=True, projection=2, unknown=0.05), TABLE, y),
    "signed": (automatic(owned=False, curves=True, projection=False), X, y == 1),
    "packed": (automatic(max_bytes=400), X, y),
    "regressor": (lm.AutoMCMRegressor(n_vectors=3, curves=True), X[:, 1:], X[:, 0]),
    "novelty": (lm.MCMNoveltyDetector(n_vectors=3), TABLE, None),
    "stream": (make_pipeline(WindowFeatures(), automatic(curves=False)), WINDOWS, y),
    "stream-classifier": (StreamClassifier(n_vectors=3, max_bytes=3000), WINDOWS, y),
    "stream-filters": (StreamClassifier(features="filters", max_ram=450), WINDOWS, y),
    "stream-regressor": (StreamRegressor(n_vectors=3), WINDOWS, y + X[:, 3]),
    "stream-detector": (StreamNoveltyDetector(n_vectors=2), WINDOWS, None),
    "sound": (StreamClassifier(rate=4000, n_vectors=3, max_bytes=5000), SOUNDS, y),
    "events": (EventClassifier(window=16, features=["deviation"], n_vectors=4), WINDOWS, y),
    "table": (make_pipeline(TableEncoder(), lm.MCMClassifier(n_vectors=3)), TABLE, y),
    "columns": (make_pipeline(COLUMNS, lm.MCMClassifier("laplacian", n_vectors=3)), TABLE, y),
    "tuned": (
        TunedThresholdClassifierCV(
            make_pipeline(Normalizer(), PCA(2, whiten=True), lm.MCMClassifier("linear")), cv=2
        ),
        X,
        y == 2,
    ),
    "logarithm": (
        TransformedTargetRegressor(lm.MCMRegressor("linear"), func=np.log, inverse_func=np.exp),
        X[:, 1:],
        X[:, 0],
    ),
    "online": (lm.OnlineMCMClassifier(memory=30), X[::5], y[::5]),
    "forecaster": (lm.MCMForecaster(lags=3, n_vectors=2), X[:, 2], None),
}


def answers(model, rows):
    if isinstance(model, lm.MCMForecaster):
        return {"rows": 3, "values": model.predict(3).tolist()}
    plain = json.loads(rows.to_json()) if isinstance(rows, pd.DataFrame) else rows.tolist()
    if not hasattr(model, "decision_function"):
        return {"rows": plain, "values": model.predict(rows).tolist()}
    methods = {"labels": "predict", "scores": "decision_function", "probabilities": "predict_proba"}
    found = {key: getattr(model, name) for key, name in methods.items() if hasattr(model, name)}
    return {"rows": plain} | {key: method(rows).tolist() for key, method in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    record = FOLDER / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name in sys.argv[1:] or MODELS:
        model, rows, target = MODELS[name]
        model = model.fit(rows) if target is None else model.fit(rows, target)
        lm.save(model, FOLDER / f"{name}.json")
        expected[name] = answers(model, rows[::30])
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
