"""Rare classes: how well they are ranked, and how true the chances are. Fills results/rare.md."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    log_loss,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import AutoMCMClassifier, MCMClassifier

PAGE = "results/rare.md"
RARE = ("mammography", "ozone_1h", "abalone19", "wine_white_low")
THINNED = ("adult", "magic")
RATE, MOST_ROWS = 0.02, 15_000
SPLITS, SEEDS = 3, 10
TUNING_ROWS = 1000  # of each class


def prepared(make: Callable, **fixed) -> Callable:
    return lambda **more: make_pipeline(datasets.preparation(), make(**fixed, **more))


METHODS = {
    "AutoMCMClassifier": AutoMCMClassifier,
    "MCMClassifier, RBF": prepared(MCMClassifier),
    "MCMClassifier, linear": prepared(MCMClassifier, kernel="linear"),
    "Logistic regression": prepared(LogisticRegression, max_iter=1000),
    "LightGBM": prepared(LGBMClassifier, verbose=-1),
    "SVC, balanced": prepared(SVC, class_weight="balanced"),
}


def load(folder: Path, name: str, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    if name in RARE:
        frame = pd.read_csv(folder / "rare" / f"{name}.csv.gz")
        return frame.drop(columns="target"), frame["target"].to_numpy()
    X, y = datasets.load(folder, name)
    order = np.random.default_rng(seed).permutation(len(y))
    common = order[y[order] == 0][: round(MOST_ROWS * (1 - RATE))]
    rows = np.r_[common, order[y[order] == 1][: round(len(common) * RATE / (1 - RATE))]]
    return X.iloc[rows], y[rows]


def figures(method: str, X, y, X_test, y_test) -> list[float]:
    """Return AUC, average precision, log loss, and the mean probability over the true rate."""
    model = METHODS[method]().fit(X, y)
    if not hasattr(model, "predict_proba"):
        scores, calibration = model.decision_function(X_test), [np.nan, np.nan]
    else:
        scores = model.predict_proba(X_test)[:, 1]
        calibration = [log_loss(y_test, scores), scores.mean() / y_test.mean()]
    return [roc_auc_score(y_test, scores), average_precision_score(y_test, scores), *calibration]


def on_table(folder: Path, name: str, method: str, seed: int) -> list[float]:
    X, y = load(folder, name, seed)
    hashes = pd.util.hash_pandas_object(X, index=False)
    _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    held = train_test_split(range(len(first)), test_size=0.3, stratify=y[first], random_state=seed)
    test = np.isin(copy_of, held[1])
    return figures(method, X[~test], y[~test], X[test], y[test])


def on_generated(method: str, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(13_000, 2)), columns=["a", "b"])
    y = (rng.random(len(X)) < expit(2.3 * X["a"] - 5.5)).to_numpy(int)
    return figures(method, X[:3000], y[:3000], X[3000:], y[3000:])


def on_shuttle(folder: Path, method: str) -> list[float]:
    """Return balanced accuracy and accuracy, with balanced class weights."""
    X, y = datasets.load(folder, "shuttle")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    if method == "SVC, balanced":
        rows = np.flatnonzero(pd.Series(y).groupby(y).cumcount() < TUNING_ROWS)
        grid = {"svc__C": [1, 10, 100, 1000], "svc__gamma": [0.03, 0.1, 0.3, 1, 3]}
        search = GridSearchCV(METHODS[method](), grid, scoring="balanced_accuracy", cv=3)
        model = search.fit(X.iloc[rows], y[rows]).best_estimator_
    else:
        model = METHODS[method](class_weight="balanced")
    predicted = model.fit(X, y).predict(X_test)
    return [balanced_accuracy_score(y_test, predicted), np.mean(predicted == y_test)]


def shown(values) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.3f}" for value in values]


def main() -> None:
    given = arguments(__doc__)
    warnings.simplefilter("ignore", UserWarning)
    results, folder, names = Results("rare", given.again), given.data, (*RARE, *THINNED)
    header = ["", "AUC", "Average precision", "Log loss", "Mean probability over the rate"]

    def mean(name: str, count: int, run: Callable, *args) -> np.ndarray:
        found = [results.measure(f"{name}/{seed}", run, *args, seed) for seed in range(count)]
        return np.mean(found, axis=0)

    tables = {
        method: [mean(f"{method}/{name}", SPLITS, on_table, folder, name, method) for name in names]
        for method in METHODS
    }
    rows = [[method, *shown(np.mean(found, axis=0))] for method, found in tables.items()]
    publish(PAGE, "tables", table(header, rows))
    rows = [[method, *shown(np.array(found)[:, 0])] for method, found in tables.items()]
    publish(PAGE, "by-set", table(["AUC", *names], rows))
    rows = [[m, *shown(mean(f"{m}/generated", SEEDS, on_generated, m))] for m in METHODS]
    publish(PAGE, "generated", table(header, rows))
    rows = [
        [method, *shown(results.measure(f"{method}/shuttle", on_shuttle, folder, method))]
        for method in METHODS
        if method.startswith(("Auto", "MCMClassifier, RBF", "SVC"))
    ]
    publish(PAGE, "shuttle", table(["", "Balanced accuracy", "Accuracy"], rows))


if __name__ == "__main__":
    main()
