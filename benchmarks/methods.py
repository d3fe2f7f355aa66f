"""leanmargin and its peers: how each is built, tuned, sized and measured."""

import warnings

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from benchmarks.datasets import Split
from benchmarks.harness import timed
from benchmarks.isolation import megabytes, reset_peak
from leanmargin import MCMClassifier

TITLES = {
    "mcm": "**leanmargin**",
    "mcm16": "leanmargin, 16 vectors",
    "svc": "SVC, default",
    "svc_tuned": "SVC, tuned",
    "intelex": "intelex SVC, default",
    "svc_calibrated": "SVC, calibrated",
    "rvm": "fastrvm",
    "nystroem": "Nyström, our size",
    "mlp": "MLP, our size",
    "linear": "logistic regression",
    "boosting": "HistGradientBoosting",
    "majority": "majority",
}
TUNING_ROWS = 8000


class Landmarks(Nystroem):
    """Nyström features on the centres that k-means finds."""

    def fit(self, X, y=None):
        return super().fit(KMeans(self.n_components, random_state=0).fit(X).cluster_centers_)


def tune_svc(split: Split) -> dict[str, float]:
    """Search C and gamma on the training rows. intelex solves the same problem, sooner."""
    X, y = split.X_train, split.y_train
    svc, cv = SVC(), StratifiedKFold(3, shuffle=True, random_state=0)
    if len(y) > TUNING_ROWS:
        from sklearnex.svm import SVC as FastSVC

        svc = FastSVC()
        sizes = {
            "train_size": min(TUNING_ROWS, len(y) * 3 // 4),
            "test_size": min(5000, len(y) // 4),
        }
        cv = StratifiedShuffleSplit(1, **sizes, random_state=0)
    grid = {"C": [1, 10, 100, 1000], "gamma": np.array([0.25, 1, 4, 16]) / X.var() / X.shape[1]}
    return GridSearchCV(svc, grid, cv=cv, refit=False).fit(X, y).best_params_


def build(method: str, tuned: dict[str, float], size: int, n_rows: int):
    match method:
        case "mcm":
            return MCMClassifier()
        case "mcm16":
            return MCMClassifier(n_vectors=16)
        case "svc":
            return SVC()
        case "svc_tuned":
            return SVC(**tuned)
        case "svc_calibrated":
            return CalibratedClassifierCV(SVC(), ensemble=False)
        case "intelex":
            from sklearnex.svm import SVC as FastSVC

            return FastSVC()
        case "rvm":
            from fastrvm import RVC

            return RVC()
        case "nystroem":
            landmarks = Landmarks(gamma=tuned["gamma"], n_components=size, random_state=0)
            return make_pipeline(landmarks, LinearSVC(C=tuned["C"], dual=False, max_iter=30))
        case "mlp":
            patient = {"max_iter": 1000} if n_rows < 5000 else {"early_stopping": True}
            return MLPClassifier((size,), learning_rate_init=0.01, random_state=0, **patient)
        case "linear":
            return LogisticRegression(max_iter=1000)
        case "boosting":
            return HistGradientBoostingClassifier(random_state=0)
    return DummyClassifier()


def size_of(method: str, model, n_features: int, n_classes: int) -> tuple[int, int]:
    """Return the vectors (or hidden units) and the bytes that prediction reads, at 4 a number."""
    outputs = n_classes if n_classes > 2 else 1
    match method:
        case "mcm" | "mcm16":
            vectors = model.n_vectors_
            numbers = vectors * (n_features + outputs) + outputs + n_features
        case "svc" | "svc_tuned" | "intelex" | "svc_calibrated":
            svc = (
                model.calibrated_classifiers_[0].estimator if method == "svc_calibrated" else model
            )
            vectors = len(svc.support_)
            numbers = vectors * (n_features + n_classes - 1) + len(svc.intercept_)
        case "rvm":
            vectors = len(np.unique(model.relevance_))
            numbers = vectors * n_features + model.n_relevance_.sum()
        case "nystroem" | "mlp":
            vectors = model[0].n_components if method == "nystroem" else model.coefs_[0].shape[1]
            numbers = vectors * (n_features + outputs + (method == "mlp")) + outputs
        case "linear":
            vectors, numbers = 0, outputs * (n_features + 1)
        case "boosting":  # a node: its threshold or value, and a word for its feature and child
            vectors, numbers = (
                0,
                2 * sum(len(t.nodes) for trees in model._predictors for t in trees),
            )
        case _:
            vectors, numbers = 0, 1
    return int(vectors), 4 * int(numbers)


def measure(method: str, splits: list[Split], tuned: list[dict], sizes: list[int]) -> list[dict]:
    """Fit and test on each split."""
    warnings.simplefilter("ignore")
    records = []
    for split, settings, size in zip(splits, tuned, sizes, strict=True):
        model = build(method, settings, max(1, size), len(split.y_train))
        records.append(_measure_one(method, model, split, repeat=len(splits) == 1))
    return records


def _measure_one(method: str, model, split: Split, repeat: bool) -> dict:
    X, y, X_test, y_test = split
    before = reset_peak()
    fit_time, _ = timed(lambda: model.fit(X, y), budget=1.0 if repeat else 0)
    peak = megabytes("VmHWM") - before
    predict_time, predicted = timed(lambda: model.predict(X_test), budget=0.3 if repeat else 0.01)
    vectors, size = size_of(method, model, X.shape[1], len(model.classes_))
    record = {
        "accuracy": 100 * np.mean(predicted == y_test),
        "balanced": 100 * balanced_accuracy_score(y_test, predicted),
        "vectors": vectors,
        "bytes": size,
        "fit": fit_time,
        "predict": predict_time,
        "memory": peak,
    }
    if method in ("mcm", "svc_calibrated"):
        record["log_loss"] = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    return record
