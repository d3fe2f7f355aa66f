"""The fuzzy paper's two illustrations: a formula for Haberman's data, and discounted outliers."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.harness import DOCS, table
from leanmargin import MCMClassifier
from leanmargin._fit.membership import class_membership
from leanmargin.export import to_formula

SPLITS = 20


def haberman(folder: Path) -> str:
    """Return the first split's formula, and the scores of that split and of all."""
    X, y = datasets.load(folder, "haberman")
    y, outcomes, formulas = y + 1, [], []
    for seed in range(SPLITS):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, train_size=0.8, stratify=y, random_state=seed
        )
        fuzzy = MCMClassifier(n_vectors=4, C=4, gamma="scale", membership="center")
        model = make_pipeline(StandardScaler(), fuzzy).fit(X_train, y_train)
        rows = model[0].transform(X_train)
        weights = class_membership("center", rows, y_train, np.ones(len(rows)))
        peer = SVC(C=4).fit(rows, y_train, weights)
        answers = (
            (model.predict(X_test), fuzzy.n_vectors_),
            (peer.predict(model[0].transform(X_test)), len(peer.support_)),
            (np.ones(len(y_test)), 0),
        )
        outcomes.append(
            [[np.mean(p == y_test), balanced_accuracy_score(y_test, p), n] for p, n in answers]
        )
        formulas.append(to_formula(model, digits=4))
    titles = ("Fuzzy MCM", "Fuzzy SVM", 'Always "survived"')
    rows = [
        [title, f"{first[0]:.1%}", f"{mean[0]:.1%}", f"{mean[1]:.1%}", f"{mean[2]:.1f}"]
        for title, first, mean in zip(titles, outcomes[0], np.mean(outcomes, axis=0), strict=True)
    ]
    header = ["", "Accuracy, this split", f"Mean of {SPLITS} splits", "Balanced", "Vectors"]
    return f"```text\n{formulas[0]}```\n\n{table(header, rows)}"


def draw_outliers() -> None:
    y = np.arange(40) % 2
    X = np.random.default_rng(0).uniform(-1, 1, (40, 2)) * [0.6, 1.6] + np.outer(
        3 * y - 1.5, [1, 0]
    )
    wrong, far = [[1.0, 2.6], [-1.0, -2.6]], [[-6.5, 1.5], [7.0, -1.0]]
    X, y = np.vstack([X, wrong, far]), np.append(y, [0, 1, 0, 1])
    panels = {
        "Every row counts in full": [1, 1, 1, 1],
        "Outliers at membership 0.01": [0.01] * 4,
        "Far rows at membership 0": [0.01, 0.01, 0, 0],
    }
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    grid = np.stack(np.meshgrid(np.linspace(-7.5, 8, 200), np.linspace(-3.5, 3.5, 200)))
    for ax, (title, last) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        membership = np.append(np.ones(40), last)
        model = MCMClassifier("linear", C=10, alpha=0, membership=lambda X, y, s=membership: s)
        scores = model.fit(X, y).decision_function(grid.reshape(2, -1).T).reshape(200, 200)
        h = model.h_[0]
        styles = ["dashed", "dotted", "solid", "dotted", "dashed"]
        ax.contour(*grid, scores, [-h, -1, 0, 1, h], colors="0.25", linewidths=1, linestyles=styles)
        colors = np.array(["tab:blue", "tab:orange"])[y]
        ax.scatter(*X.T, s=22, c=np.where(membership == 1, colors, "white"), edgecolors=colors)
        for rows, color in (X[-4:-2], "tab:red"), (X[-2:], "black"):
            ax.scatter(*rows.T, s=170, facecolors="none", edgecolors=color)
        ax.set(title=f"{title}: h = {h:.1f}", xticks=[], yticks=[])
    figure.savefig(DOCS / "images" / "fuzzy-outliers.png", dpi=100)
