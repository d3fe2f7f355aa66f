"""From a classifier's parameters and its validated input to a `Task`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from leanmargin.arrays import Array, Matrix
from leanmargin.estimators.diagnostics import warn_if_swamped
from leanmargin.estimators.inputs import class_weights, group_indices, per_row
from leanmargin.estimators.rows import distinct_rows
from leanmargin.kernels import Kernel, column_moments, gamma_from_variances
from leanmargin.membership import SCHEMES
from leanmargin.solvers import NotSeparableError
from leanmargin.task import Task

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Training:
    """The task, its kernel (None if linear), and the way back to the rows and labels given.

    Attributes:
        positions: Where each of the task's rows stands in X.
        membership: One for each row of X.
    """

    task: Task
    kernel: Kernel | None
    classes: Array
    positions: Array
    membership: Array


def prepare(estimator: Any, X: Matrix, y: Array, sample_weight: Any, groups: Any) -> Training:
    check_classification_targets(y)
    n_rows = len(y)
    precomputed = estimator.kernel == "precomputed"
    if precomputed and X.shape[1] != n_rows:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
    classes, labels = np.unique(y, return_inverse=True)
    weights = per_row(1 if sample_weight is None else sample_weight, "sample_weight", n_rows)
    by_class = class_weights(estimator.class_weight, classes, labels, weights)
    membership = np.where(weights * by_class[labels] > 0, 1.0, 0.0)
    if callable(estimator.membership):
        membership *= per_row(estimator.membership(X, y), "membership", n_rows, most=1)

    rows = distinct_rows(X, labels, membership > 0, group_indices(groups, n_rows))
    if rows.conflicting and np.isinf(estimator.C):
        raise NotSeparableError(
            "Equal rows have different labels, so the classes cannot be separated without error, "
            "as the hard margin (C=inf) requires. Use a finite C."
        )
    features, labels = rows.take(X), rows.take(labels)
    trusted = rows.add_up(weights * membership) * by_class[labels]
    counts = rows.add_up(weights)
    present, labels = np.unique(labels, return_inverse=True)
    _check_class_count(len(present))
    weights = counts * by_class[present][labels]
    if isinstance(estimator.membership, str):
        if precomputed:
            raise ValueError(
                f'membership="{estimator.membership}" needs the rows, which a precomputed kernel '
                "hides. Pass a callable that returns the memberships."
            )
        found = SCHEMES[estimator.membership](features, labels, counts)
        trusted, membership = trusted * found, rows.spread(found)

    kernel = _kernel(estimator, X, features, counts)
    if precomputed:
        features = rows.first[:, None].astype(np.float64)
    alpha = _alpha(estimator, len(labels), len(present))
    task = Task(features, labels, len(present), weights, estimator.C * trusted, alpha, rows.groups)
    return Training(task, kernel, classes[present], rows.first, membership)


def _alpha(estimator: Any, n_rows: int, n_classes: int) -> float:
    """With more classes, each has fewer rows to pay for its weights.

    On many rows a budget of vectors restrains a model enough, and the L1 term only costs accuracy.
    """
    if estimator.alpha != "auto":
        return float(estimator.alpha)
    on_few_rows = 1.5 / n_classes
    if estimator.kernel == "linear" or estimator.n_vectors is None:
        return on_few_rows
    return max(0.02, on_few_rows * min(1.0, 600 / n_rows) ** 2)


def _check_class_count(count: int) -> None:
    if count < 2:
        raise ValueError(
            f"The rows with positive weight hold only {count} class. A classifier needs two or more."
        )
    if count > MAX_CLASSES:
        raise ValueError(
            f"y has {count} classes, and the limit is {MAX_CLASSES}. If it is a quantity or an "
            "identifier, it is not a class label; otherwise merge the rare classes."
        )


def _kernel(estimator: Any, given: Matrix, features: Matrix, counts: Array) -> Kernel | None:
    if estimator.kernel == "linear":
        return None
    if estimator.kernel == "precomputed":
        # The task's only feature is then each row's position in the matrix.
        def look_up(rows: Array, vectors: Array) -> Array:
            return np.asarray(given[np.ix_(rows[:, 0].astype(int), vectors[:, 0].astype(int))])

        return Kernel(look_up, np.ones(1))
    variances = column_moments(features, counts)[1]
    if estimator.kernel in ("rbf", "laplacian"):
        warn_if_swamped(variances, getattr(estimator, "feature_names_in_", None))
    gamma = estimator.gamma
    if isinstance(gamma, str):
        gamma = gamma_from_variances(variances, estimator.kernel)
    widths = np.full(features.shape[1], float(gamma))
    return Kernel(estimator.kernel, widths, estimator.degree, estimator.coef0)
