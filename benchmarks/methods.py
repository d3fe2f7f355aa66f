"""leanmargin and its peers: how each is built, tuned, sized and scored."""

import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from benchmarks.datasets import Division, Split
from leanmargin import AutoMCMClassifier, MCMClassifier

TITLES = {
    "auto": "**AutoMCMClassifier**",
    "mcm": "MCMClassifier",
    "svc": "SVC, default",
    "svc_tuned": "SVC, tuned",
    "svc_calibrated": "SVC, calibrated",
    "lightgbm": "LightGBM",
    "rvm": "fastrvm",
    "nystroem": "Nyström, our size",
    "mlp": "MLP, our size",
    "linear": "logistic regression",
    "majority": "majority",
}
TUNING_ROWS = 8000
COSTS, WIDTHS = (1, 10, 100, 1000), (0.25, 1, 4, 16)


class Landmarks(Nystroem):
    """Nyström features on the centres that k-means finds."""

    def fit(self, X, y=None):
        return super().fit(KMeans(self.n_components, random_state=0).fit(X).cluster_centers_)


def tune_svc(split: Split) -> dict[str, float]:
    """Search C and gamma on the training rows, working out each kernel matrix once."""
    X, y = split.X_train, split.y_train
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    if len(y) > TUNING_ROWS:
        sizes = min(TUNING_ROWS, len(y) * 3 // 4), min(5000, len(y) // 4)
        cv = StratifiedShuffleSplit(1, train_size=sizes[0], test_size=sizes[1], random_state=0)
    gammas, hits = np.array(WIDTHS) / X.var() / X.shape[1], np.zeros((len(COSTS), len(WIDTHS)))
    for train, test in cv.split(X, y):
        squares = euclidean_distances(X[np.append(train, test)], X[train], squared=True)
        for column, gamma in enumerate(gammas):
            own, other = np.split(np.exp(-gamma * squares), [len(train)])
            for row, C in enumerate(COSTS):
                svc = SVC(C=C, kernel="precomputed").fit(own, y[train])
                hits[row, column] += svc.score(other, y[test])
    row, column = np.unravel_index(hits.argmax(), hits.shape)
    return {"C": float(COSTS[row]), "gamma": float(gammas[column])}


def build(method: str, tuned: dict[str, float], size: int = 1, n_rows: int = 0):
    match method:
        case "auto":
            return AutoMCMClassifier()
        case "mcm":
            return MCMClassifier()
        case "svc":
            return SVC()
        case "svc_tuned":
            return SVC(**tuned)
        case "svc_calibrated":
            return CalibratedClassifierCV(SVC(), ensemble=False)
        case "intelex":
            from sklearnex.svm import SVC as FastSVC

            return FastSVC(**tuned)
        case "lightgbm":
            return LGBMClassifier(random_state=0, verbose=-1)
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
    return DummyClassifier()


def numbers_in(value) -> int:
    """Count the numbers in a stage's arrays: its vectors, weights, projection or curves."""
    if isinstance(value, np.ndarray):
        return value.size
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return sum(map(numbers_in, parts))


def size_of(method: str, model, n_features: int) -> tuple[int, int]:
    """Return the vectors (or hidden units) and the bytes that prediction reads, at 4 a number."""
    n_classes = len(model.classes_)
    outputs = n_classes if n_classes > 2 else 1
    match method:
        case "auto":  # no method's scaler is counted
            vectors, numbers = model.n_vectors_, numbers_in(model.predictor_.stages[1:])
        case "mcm":
            vectors, numbers = model.n_vectors_, numbers_in(model.predictor_.stages)
        case "svc" | "svc_tuned" | "intelex" | "svc_calibrated":
            is_wrapped = method == "svc_calibrated"
            svc = model.calibrated_classifiers_[0].estimator if is_wrapped else model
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
        case "lightgbm":  # a node: its threshold or value, and a word for its feature and child
            trees = model.booster_.dump_model()["tree_info"]
            vectors, numbers = 0, 2 * sum(2 * tree["num_leaves"] - 1 for tree in trees)
        case _:
            vectors, numbers = 0, 1
    return int(vectors), 4 * int(numbers)


def rows_for(method: str, division: Division) -> Split:
    return division.raw if method == "auto" else division.prepared()


def score(method: str, model, split: Split) -> dict:
    """Fit and test on one split."""
    X, y, X_test, y_test = split
    with warnings.catch_warnings(action="ignore"):
        predicted = model.fit(X, y).predict(X_test)
    vectors, size = size_of(method, model, X.shape[1])
    record = {
        "accuracy": 100 * np.mean(predicted == y_test),
        "balanced": 100 * balanced_accuracy_score(y_test, predicted),
        "vectors": vectors,
        "bytes": size,
    }
    if method in ("auto", "mcm", "svc_calibrated"):
        record["log_loss"] = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    if method == "auto":
        record["form"] = model.form_
    return record
