"""Regression, multilabel, selection, least squares and forecasting. Fills results/family.md."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from benchmarks import datasets
from benchmarks.harness import Results, arguments, publish, table, timed
from leanmargin import (
    AutoMCMRegressor,
    LeastSquaresMCMClassifier,
    MCMClassifier,
    MCMFeatureSelector,
    MCMForecaster,
    MCMRegressor,
)

PAGE = "results/family.md"
REGRESSION = ("abalone", "airfoil", "auto_mpg", "concrete", "yacht")
MULTILABEL = ("emotions", "yeast")
WIDE = ("colon_alon", "leukemia_golub")
SERIES = {"airline_passengers": 12, "sunspots_yearly": 11}  # and the length of each one's season
HORIZON = 6
TUNING_ROWS = 1000


def shuffled_folds(folder: Path, name: str, raw: bool = False) -> list[datasets.Split]:
    frame = pd.read_csv(datasets.find(folder, name))
    targets = [column for column in frame if column == "target" or column.startswith("label_")]
    X, y = frame.drop(columns=targets), frame[targets].to_numpy().squeeze()
    splits = KFold(5, shuffle=True, random_state=0).split(X)
    if raw:
        return [datasets.Split(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in splits]
    return [datasets.prepared(X, y, train, test) for train, test in splits]


def regression(folder: Path, name: str, method: str) -> list[float]:
    outcomes = []
    for X, y, X_test, y_test in shuffled_folds(folder, name, raw=method == "Auto"):
        if method != "SVR":
            model = (AutoMCMRegressor if method == "Auto" else MCMRegressor)().fit(X, y)
            outcomes.append([model.score(X_test, y_test), model.n_vectors_])
            continue
        standard = (y - y.mean()) / y.std()
        widths = np.array([0.3, 1, 3]) / X.var(axis=0).sum()
        grid = {"C": [1, 10, 100], "gamma": widths, "epsilon": [0.03, 0.1, 0.3]}
        rows = np.random.default_rng(0).permutation(len(y))[:TUNING_ROWS]
        search = GridSearchCV(SVR(), grid, cv=3, refit=False).fit(X[rows], standard[rows])
        model = SVR(**search.best_params_).fit(X, standard)
        predicted = model.predict(X_test) * y.std() + y.mean()
        outcomes.append([r2_score(y_test, predicted), len(model.support_)])
    return np.mean(outcomes, axis=0).tolist()


def multilabel(folder: Path, name: str, method: str) -> list[float]:
    outcomes = []
    for X, Y, X_test, Y_test in shuffled_folds(folder, name):
        if method == "MCM":
            model = MCMClassifier().fit(X, Y)
            size = model.n_vectors_
        else:
            model = OneVsRestClassifier(SVC()).fit(X, Y)
            size = len(np.unique(np.concatenate([one.support_ for one in model.estimators_])))
        outcomes.append([f1_score(Y_test, model.predict(X_test), average="micro"), size])
    return np.mean(outcomes, axis=0).tolist()


def selection(folder: Path, name: str, method: str) -> list[float]:
    """Return the mean accuracy, and the mean and largest number of genes."""
    outcomes = []
    for seed in range(4):
        for X, y, X_test, y_test in datasets.folds(folder, name, seed):
            if method == "MCM":
                model = make_pipeline(MCMFeatureSelector(), MCMClassifier("linear")).fit(X, y)
                genes = model[0].get_support().sum()
            else:
                model = LogisticRegressionCV(
                    Cs=[0.1, 1, 10], cv=3, l1_ratios=[1], solver="liblinear", random_state=0
                )
                genes = np.count_nonzero(model.fit(X, y).coef_)
            outcomes.append([model.score(X_test, y_test), genes])
    return [*np.mean(outcomes, axis=0), float(np.max(outcomes, axis=0)[1])]


def selection_time(folder: Path, name: str) -> float:
    X, y = datasets.load(folder, name)
    return timed(lambda: MCMFeatureSelector().fit(X.to_numpy(), y))[0]


CLASSIFIERS = {"Least squares": LeastSquaresMCMClassifier, "MCMClassifier": MCMClassifier}


def small_sets(folder: Path, method: str) -> list[float]:
    outcomes = []
    for name in datasets.SMALL:
        for X, y, X_test, y_test in datasets.folds(folder, name):
            model = CLASSIFIERS[method]().fit(X, y)
            outcomes.append([model.score(X_test, y_test), model.n_vectors_])
    return np.mean(outcomes, axis=0).tolist()


def fit_time(folder: Path, method: str) -> float:
    X, y, *_ = next(datasets.folds(folder, "pima"))
    return timed(lambda: CLASSIFIERS[method]().fit(X, y))[0]


def autoregression(history: np.ndarray, lags: int) -> list[float]:
    windows = sliding_window_view(history, lags + 1)
    model, values = LinearRegression().fit(windows[:, :-1], windows[:, -1]), list(history)
    for _ in range(HORIZON):
        values.append(model.predict([values[-lags:]])[0])
    return values[-HORIZON:]


def forecasts(folder: Path, name: str) -> dict[str, list[float]]:
    """Return each method's mean absolute error one step ahead, and over all steps."""
    series, season = pd.read_csv(datasets.find(folder, name))["target"].to_numpy(), SERIES[name]
    methods = {
        "MCMForecaster": lambda past: MCMForecaster(horizon=HORIZON).fit(past).predict(),
        "Linear autoregression": lambda past: autoregression(past, season + 2),
        "Seasonal naive": lambda past: past[-season:][:HORIZON],
        "Naive": lambda past: past[-1],
    }
    origins = range(2 * len(series) // 3, len(series) - HORIZON + 1)
    errors = {
        title: np.abs([forecast(series[:t]) - series[t : t + HORIZON] for t in origins])
        for title, forecast in methods.items()
    }
    return {title: [found[:, 0].mean(), found.mean()] for title, found in errors.items()}


def compare(results: Results, folder: Path, run, names, methods, measure: str) -> None:
    figures = [
        [results.measure(f"{run.__name__}/{m}/{name}", run, folder, name, m) for m in methods]
        for name in names
    ]
    rows = [
        [name, *(f"{score:.3f}" for score, _ in found), *(f"{size:,.0f}" for _, size in found)]
        for name, found in zip(
            [*names, "**Mean**"], [*figures, np.mean(figures, axis=0)], strict=True
        )
    ]
    header = ["Set", *(f"{m} {what}" for what in (measure, "vectors") for m in methods)]
    publish(PAGE, run.__name__, table(header, rows))


def main() -> None:
    given = arguments(__doc__)
    warnings.simplefilter("ignore", FutureWarning)
    results, folder = Results("family", given.again), given.data
    compare(results, folder, regression, REGRESSION, ("Auto", "MCM", "SVR"), "R²")
    compare(results, folder, multilabel, MULTILABEL, ("MCM", "SVC"), "micro-F1")

    rows = []
    for name in WIDE:
        seconds = results.measure(f"time/selection/{name}", selection_time, folder, name)
        for method in "MCM", "L1 logistic":
            key = f"selection/{method}/{name}"
            accuracy, genes, most = results.measure(key, selection, folder, name, method)
            shown = f"{seconds:.3f} s" if method == "MCM" else ""
            rows.append([name, method, f"{accuracy:.1%}", f"{genes:.1f}", f"{most:.0f}", shown])
    header = ["Set", "Method", "Accuracy", "Genes", "Most in a fold", "Selecting on all rows"]
    publish(PAGE, "selection", table(header, rows))

    rows = []
    for method in CLASSIFIERS:
        accuracy, size = results.measure(f"small/{method}", small_sets, folder, method)
        seconds = results.measure(f"time/pima/{method}", fit_time, folder, method)
        rows.append([method, f"{accuracy:.1%}", f"{size:.1f}", f"{1000 * seconds:.0f} ms"])
    publish(PAGE, "least-squares", table(["", "Accuracy", "Vectors", "A fit on pima"], rows))

    errors = [results.measure(f"series/{name}", forecasts, folder, name) for name in SERIES]
    rows = [[title, *(f"{e:.1f}" for one in errors for e in one[title])] for title in errors[0]]
    header = [f"{name}, {span}" for name in SERIES for span in ("1 step", f"1 to {HORIZON}")]
    publish(PAGE, "forecasts", table(["", *header], rows))


if __name__ == "__main__":
    main()
