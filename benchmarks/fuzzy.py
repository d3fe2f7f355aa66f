"""Wrong labels, and the fuzzy paper's experiment. Fills results/fuzzy.md."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from benchmarks import datasets, fuzzy_figures
from benchmarks.harness import Results, arguments, publish, table
from leanmargin import AutoMCMClassifier, MCMClassifier
from leanmargin._fit.membership import SCHEMES, class_membership

PAGE = "results/fuzzy.md"
FLIPPED = 0.2
SEEDS = (10, 11, 12)
COSTS = (0.25, 1.0, 4.0)
WIDTHS = (0.25, 1.0)  # times one over the total variance


def marked(name: str) -> str:
    return name + " †" * (name in datasets.DEVELOPMENT)


def mcm(scheme: str | None, estimator: type = MCMClassifier) -> Callable:
    def run(X, y, X_test):
        model = estimator(membership=scheme).fit(X, y)
        return model.predict(X_test), model.membership_, model.n_vectors_

    return run


def svc(X, y, X_test):
    """Default SVC, and cleanlab's label quality from its calibrated out-of-fold probabilities."""
    model = SVC().fit(X, y)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)  # many tables are sorted
    calibrated = CalibratedClassifierCV(SVC(), cv=folds, ensemble=False)
    chances = cross_val_predict(calibrated, X, y, cv=folds, method="predict_proba")
    return model.predict(X_test), get_label_quality_scores(y, chances), len(model.support_)


METHODS = {"SVC": svc, "plain": mcm(None)} | {scheme: mcm(scheme) for scheme in SCHEMES}
METHODS |= {"Auto plain": mcm(None, AutoMCMClassifier), "Auto auto": mcm("auto", AutoMCMClassifier)}
TITLES = {"SVC": "SVC, ranked by cleanlab", "plain": "MCM", "auto": 'MCM, `"auto"`'}
TITLES |= {"Auto plain": "AutoMCM", "Auto auto": 'AutoMCM, `"auto"`'}


def with_flips(folder: Path, name: str, method: str, share: float, seed: int) -> list[float]:
    """Return accuracy, balanced accuracy, the AUC of finding flipped rows, and vectors."""
    rng, outcomes = np.random.default_rng(seed), []
    for X, y, X_test, y_test in datasets.folds(folder, name, seed):
        flipped = rng.permutation(len(y)) < share * len(y)
        predicted, trust, size = METHODS[method](X, y ^ flipped, X_test)
        found = roc_auc_score(flipped, -trust) if share else 0.5
        balanced = balanced_accuracy_score(y_test, predicted)
        outcomes.append([np.mean(predicted == y_test), balanced, found, size])
    return np.mean(outcomes, axis=0).tolist()


def report_flips(results: Results, folder: Path) -> None:
    names = [name for name in datasets.SMALL if datasets.load(folder, name)[1].max() == 1]

    def measured(method: str, share: float, seeds: tuple[int, ...]) -> np.ndarray:
        """Return sets x figures."""
        runs = [
            results.measure(
                f"flips/{share}/{method}/{name}/{seed}",
                with_flips,
                folder,
                name,
                method,
                share,
                seed,
            )
            for name in names
            for seed in seeds
        ]
        return np.reshape(runs, (len(names), len(seeds), -1)).mean(axis=1)

    noisy = {method: measured(method, FLIPPED, SEEDS) for method in METHODS}
    clean = {method: measured(method, 0, SEEDS[:1]) for method in METHODS if method in TITLES}
    rows = []
    for method, figures in noisy.items():
        accuracy, balanced, found, size = figures.mean(axis=0)
        rows.append(
            [
                TITLES.get(method, f'MCM, `"{method}"`'),
                *(f"{accuracy:.2%}", f"{balanced:.2%}"),
                "" if "plain" in method else f"{found:.3f}",
                f"{size:.1f}",
                f"{clean[method][:, 0].mean():.2%}" if method in clean else "",
            ]
        )
    header = ["", "Accuracy", "Balanced", "AUC, flipped rows", "Vectors", "Accuracy, no flips"]
    fresh = np.array([name not in datasets.DEVELOPMENT for name in names])
    publish(PAGE, "flips", table(header, rows))
    rows = []
    for method in (method for method in METHODS if method.endswith("auto")):
        for peer in method.replace("auto", "plain"), "SVC":
            gains = 100 * (noisy[method] - noisy[peer])[:, 0]
            error = gains.std(ddof=1) / len(gains) ** 0.5
            shown = f"{gains.mean():+.2f} ± {error:.2f}", f"{(gains > 0).sum()} of {len(gains)}"
            rows.append(
                [TITLES[method], TITLES[peer].split(",")[0], *shown, f"{gains[fresh].mean():+.2f}"]
            )
    header = ["", "Against", "Points, ± error over sets", "Sets ahead", "Points, sets without †"]
    publish(PAGE, "gains", table(header, rows))
    by_set = [
        [
            marked(name),
            *(f"{noisy[method][i, 0]:.1%}" for method in ("SVC", "plain", "auto")),
            *(f"{noisy[method][i, 2]:.3f}" for method in ("SVC", "auto")),
        ]
        for i, name in enumerate(names)
    ]
    header = ["Set", "SVC", "MCM", '`"auto"`', "AUC, cleanlab", 'AUC, `"auto"`']
    publish(PAGE, "flips-by-set", table(header, by_set))


def fuzzy_fit(method: str, kernel: str, C: float, width: float, X, y):
    """Return the model and its vectors. Both methods get the paper's memberships."""
    gamma = width / X.var(axis=0).sum()
    weights = class_membership("center", X, y, np.ones(len(y)))
    C /= weights.mean()  # with many columns, every row is nearly as far out as the farthest
    if method == "SVM":
        model = SVC(kernel=kernel, C=C, gamma=gamma).fit(X, y, weights)
        return model, len(model.support_)
    model = MCMClassifier(kernel, C=C, gamma=gamma, n_vectors=None, membership="center").fit(X, y)
    return model, model.n_vectors_


def experiment(folder: Path, name: str, method: str, kernel: str) -> list[float]:
    """Return the mean accuracy, its deviation over folds, and the mean number of vectors."""
    settings = [(C, width) for C in COSTS for width in (WIDTHS if kernel == "rbf" else [1.0])]
    outcomes = []
    for X, y, X_test, y_test in datasets.folds(folder, name):
        inner = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
        merits = [
            sum(fuzzy_fit(method, kernel, *s, X[a], y[a])[0].score(X[b], y[b]) for a, b in inner)
            for s in settings
        ]
        model, size = fuzzy_fit(method, kernel, *settings[np.argmax(merits)], X, y)
        outcomes.append([model.score(X_test, y_test), size])
    accuracy, size = np.transpose(outcomes)
    return [accuracy.mean(), accuracy.std(), size.mean()]


def report_experiment(results: Results, folder: Path) -> None:
    columns = [(method, kernel) for kernel in ("linear", "rbf") for method in ("MCM", "SVM")]
    figures = np.array(
        [
            [
                results.measure(f"paper/{m}/{k}/{name}", experiment, folder, name, m, k)
                for m, k in columns
            ]
            for name in datasets.SMALL
        ]
    )
    labels = [datasets.load(folder, name)[1] for name in datasets.SMALL]
    majority = [np.bincount(y).max() / len(y) for y in labels]
    rows = [
        [
            title,
            f"{100 * rate:.1f}",
            *(f"{100 * accuracy:.1f} ± {100 * spread:.1f}" for accuracy, spread, _ in row),
            *(f"{size:.1f}" for size in row[2:, 2]),
        ]
        for title, rate, row in zip(
            [*map(marked, datasets.SMALL), "**Mean**"],
            [*majority, np.mean(majority)],
            [*figures, figures.mean(axis=0)],
            strict=True,
        )
    ]
    header = ["Set", "Majority", "Linear MCM", "Linear SVM", "RBF MCM", "RBF SVM"]
    publish(PAGE, "paper", table([*header, "MCM vectors", "SVM vectors"], rows))


def main() -> None:
    given = arguments(__doc__)
    warnings.simplefilter("ignore", UserWarning)  # rare and masked classes, in the smallest folds
    results = Results("fuzzy", given.again)
    report_flips(results, given.data)
    report_experiment(results, given.data)
    publish(PAGE, "haberman", fuzzy_figures.haberman(given.data))
    fuzzy_figures.draw_outliers()


if __name__ == "__main__":
    main()
