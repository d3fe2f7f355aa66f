"""Tables 1 and 2 of the neurodynamical paper by nested validation, and an ablation."""

import warnings
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from benchmarks.datasets import SMALL, STARRED, folds
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import MCMClassifier, MCMClassifierCV

PAGE = "results/papers.md"
INNER = StratifiedKFold(5, shuffle=True, random_state=0)
COSTS = [0.1, 1.0, 10.0, 100.0]
WIDTHS = [0.25, 1.0, 4.0]  # times "scale"

PRINTED_LINEAR = {  # the MCM's accuracy, and the SVM's
    "hayes_roth": (76.11, 73.56),
    "hepatitis": (69.35, 60.64),
    "ta_evaluation": (69.52, 64.94),
    "promoters": (68.92, 67.78),
    "voting": (95.97, 94.48),
    "australian": (85.79, 84.49),
    "bands": (72.58, 71.69),
    "fertility": (86.00, 86.00),
    "spect": (91.46, 91.99),
    "haberman": (72.01, 72.56),
    "planning_relax": (72.41, 71.42),
}
PRINTED_RBF = {  # the MCM's accuracy and vectors, and the SVM's
    "spect": (91.99, 49.6, 84.21, 50.2),
    "ta_evaluation": (80.86, 26.6, 68.88, 86.0),
    "fertility": (88.00, 9.8, 88.00, 38.2),
    "hayes_roth": (81.45, 33.23, 79.57, 84.2),
    "hepatitis": (79.35, 20.0, 82.57, 72.2),
    "promoters": (69.87, 84.8, 66.45, 94.0),
    "bands": (77.88, 341.2, 75.69, 427.6),
    "planning_relax": (78.57, 116.8, 71.42, 145.6),
    "haberman": (76.45, 71.0, 72.89, 137.4),
    "australian": (76.95, 152.0, 66.23, 244.8),
}
ABLATIONS = {
    "the defaults": {},
    "h weighted 0.001": {"h_weight": 0.001},
    "h weighted 10": {"h_weight": 10},
    "no L1 term (`alpha=0`)": {"alpha": 0},
    'one fixed width (`gamma="scale"`)': {"gamma": "scale"},
    "training rows as vectors (`n_vectors=None`)": {"n_vectors": None},
}


def fitted(column: str, kernel: str, X: np.ndarray, y: np.ndarray):
    gammas = [width / X.var(axis=0).sum() for width in WIDTHS] if kernel == "rbf" else ["scale"]
    if column == "majority":
        return DummyClassifier().fit(X, y)
    if column == "svc":
        grid = {"C": COSTS, "gamma": gammas}
        return GridSearchCV(SVC(kernel=kernel), grid, cv=INNER).fit(X, y).best_estimator_
    if column == "program":
        # A kernel of full rank makes no error at any C, so only its width is searched.
        costs = COSTS if kernel == "linear" else [1.0]
        search = MCMClassifierCV(kernel, Cs=costs, alphas=[0], gammas=gammas, n_vectors=None)
        return search.set_params(cv=INNER).fit(X, y).best_estimator_
    search = MCMClassifierCV(kernel, Cs=COSTS, cv=INNER).fit(X, y)
    return clone(search.best_estimator_).set_params(solver="dynamics").fit(X, y)


def nested(folder: Path, name: str, kernel: str, column: str) -> dict:
    records = []
    for X, y, X_test, y_test in folds(folder, name):
        model = fitted(column, kernel, X, y)
        vectors = len(model.support_) if column == "svc" else getattr(model, "n_vectors_", 0)
        converged = getattr(model, "converged_", True)
        memorised = column == "program" and converged and vectors >= len(np.unique(X, axis=0)) / 2
        records.append((100 * model.score(X_test, y_test), vectors, not converged, memorised))
    accuracy, vectors, uncertified, memorised = np.array(records).T
    return {
        "accuracy": accuracy.mean(),
        "deviation": accuracy.std(),
        "vectors": vectors.mean(),
        "uncertified": int(uncertified.sum()),
        "memorised": int(memorised.sum()),
    }


def ablation(folder: Path, name: str, change: dict) -> list[float]:
    records = []
    for X, y, X_test, y_test in folds(folder, name):
        model = MCMClassifier(**change)
        records.append((100 * model.fit(X, y).score(X_test, y_test), model.n_vectors_))
    return np.mean(records, axis=0).tolist()


def cell(found: dict, with_vectors: bool) -> str:
    text = f"{found['accuracy']:.1f} ± {found['deviation']:.1f}"
    if with_vectors:
        text += f" ({found['vectors']:.0f})"
    failures = [f"{key} {found[key]}/5" for key in ("uncertified", "memorised") if found[key]]
    return f"{text} **{', '.join(failures)}**" if failures else text


def report_table(results: Results, folder: Path, kernel: str, printed: dict) -> dict:
    columns, rbf = ("program", "ours", "svc", "majority"), kernel == "rbf"
    found = {
        name: {
            column: results.measure(
                f"{kernel}/{name}/{column}", nested, folder, name, kernel, column
            )
            for column in columns
        }
        for name in STARRED
        if name in printed
    }
    pattern = ("{0:.1f} ({1:.0f})", "{2:.1f} ({3:.0f})") if rbf else ("{0:.1f}", "{1:.1f}")
    rows = [
        [name, *(part.format(*printed[name]) for part in pattern)]
        + [cell(cells[column], rbf) for column in columns[:3]]
        + [f"{cells['majority']['accuracy']:.1f}"]
        for name, cells in found.items()
    ]
    means = [np.mean([cells[column]["accuracy"] for cells in found.values()]) for column in columns]
    as_printed = np.mean(list(printed.values()), axis=0)
    rows.append(["mean", *(p.format(*as_printed) for p in pattern), *(f"{m:.1f}" for m in means)])
    header = ["set", "printed MCM", "printed SVM", "printed program", "ours", "SVC", "majority"]
    publish(PAGE, kernel, table(header, rows))
    return found


def report_savings(found: dict) -> None:
    savings = {"as printed": [1 - row[1] / row[3] for row in PRINTED_RBF.values()]}
    for title, column in ("printed program", "program"), ("ours", "ours"):
        savings[title] = [1 - c[column]["vectors"] / c["svc"]["vectors"] for c in found.values()]
    rows = [
        [title, *(f"{summary(values):.1%}" for summary in (max, np.median, min))]
        for title, values in savings.items()
    ]
    publish(PAGE, "savings", table(["fewer vectors than the SVM", "best", "median", "worst"], rows))


def report_ablation(results: Results, folder: Path) -> None:
    rows = []
    for title, change in ABLATIONS.items():
        key = ",".join(f"{name}={value}" for name, value in change.items()) or "default"
        found = [results.measure(f"ablation/{key}/{n}", ablation, folder, n, change) for n in SMALL]
        accuracy, vectors = np.transpose(found)
        rows.append([title, f"{accuracy.mean():.2f}", f"{np.median(vectors):.1f}"])
    publish(PAGE, "ablation", table(["model", "mean accuracy", "median vectors"], rows))


def main() -> None:
    options = arguments(__doc__)
    warnings.simplefilter("ignore")  # failures are counted from the fitted models
    results = Results("papers", options.again)
    report_table(results, options.data, "linear", PRINTED_LINEAR)
    report_savings(report_table(results, options.data, "rbf", PRINTED_RBF))
    report_ablation(results, options.data)


if __name__ == "__main__":
    main()
