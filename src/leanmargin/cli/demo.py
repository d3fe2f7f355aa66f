"""leanmargin demo"""

import timeit
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from leanmargin import MCMClassifier
from leanmargin.cli.messages import say, say_table

TIMED_ROWS = 20_000


def demo() -> None:
    """Train on a real data set, beside scikit-learn's SVC."""
    X, y = load_breast_cancer(return_X_y=True)
    say(f"Breast cancer (Wisconsin): {len(X)} tumours, {X.shape[1]} measurements of each.")
    say("Both models have their default settings and the same 5 folds of cross-validation.\n")
    rows = [_measure("leanmargin", MCMClassifier(), X, y), _measure("SVC", SVC(), X, y)]
    say_table(["", "Accuracy", "Vectors", f"Time to predict {TIMED_ROWS:,} rows"], rows)
    say(f"\nAlways answering the commoner class scores {np.bincount(y).max() / len(y):.1%}.")
    say(
        "Next, your own table: leanmargin train TABLE --target COLUMN -o MODEL --report report.html"
    )


def _measure(name: str, classifier: Any, X: Any, y: Any) -> list[str]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), classifier)
    result = cross_validate(pipeline, X, y, cv=folds, return_estimator=True, error_score="raise")
    many = StandardScaler().fit_transform(np.resize(X, (TIMED_ROWS, X.shape[1])))
    models = [fitted[-1] for fitted in result["estimator"]]
    vectors = [m.n_vectors_ if isinstance(m, MCMClassifier) else len(m.support_) for m in models]
    seconds = [timeit.timeit(partial(model.predict, many), number=1) for model in models]
    accuracy = result["test_score"].mean()
    return [
        name,
        f"{accuracy:.1%}",
        f"{np.mean(vectors):.1f}",
        f"{np.median(seconds) * 1e3:.1f} ms",
    ]
