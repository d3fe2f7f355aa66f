"""From an estimator's parameters and its validated input to a `Task`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.distinct import DistinctRows, distinct_rows
from leanmargin._estimators.diagnostics import warn_if_swamped
from leanmargin._estimators.inputs import class_weights, group_indices, per_row
from leanmargin._fit.membership import class_membership, label_membership, target_membership
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.task import MultilabelTask, Task
from leanmargin._lp import NotSeparableError
from leanmargin._model.kernels import (
    Custom,
    Kernel,
    column_moments,
    gamma_from_variances,
    make_kernel,
)

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Training:
    """The task, its kernel (None if linear), and the way back to the rows and labels given.

    Attributes:
        classes: Empty for regression.
        positions: Where each of the task's rows stands in X.
        membership: One for each row of X, unless X is on a cluster.
    """

    task: Task
    kernel: Kernel | None
    classes: Array
    positions: Array
    membership: Array | None


def prepare(estimator: Any, X: Matrix, y: Array, sample_weight: Any, groups: Any) -> Training:
    """Return a classifier's training, for one class a row or for an indicator matrix."""
    y = y.toarray() if sparse.issparse(y) else y  # type: ignore[attr-defined]
    weights = _sample_weights(sample_weight, len(y))
    if y.ndim == 2 and y.shape[1] > 1:
        return _prepare_multilabel(estimator, X, y, weights, groups)
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    by_class = class_weights(estimator.class_weight, classes, labels, weights)
    rows = _Rows.merge(estimator, X, y, labels, weights * (by_class[labels] > 0), groups)
    present, labels = np.unique(rows.distinct.take(labels), return_inverse=True)
    check_class_count(len(present))
    training = rows.training(Task, labels, classes[present], class_membership)
    factors, task = by_class[present][labels], training.task
    task = replace(task, weights=task.weights * factors, costs=task.costs * factors)
    if training.kernel is not None and estimator.n_vectors is not None:
        # A hinge gives up on a class that is nowhere a majority, so even the odds part of the way.
        task = replace(task, emphasis=(len(present) - 1) ** 0.5)
    return replace(training, task=task)


def prepare_regression(
    estimator: Any, X: Matrix, y: Array, sample_weight: Any, groups: Any
) -> Training:
    """Return a regressor's training, with the targets still in their own units."""
    codes = np.unique(y, return_inverse=True)[1]
    rows = _Rows.merge(estimator, X, y, codes, _sample_weights(sample_weight, len(y)), groups)
    return rows.training(RegressionTask, rows.distinct.take(y), np.zeros(0), target_membership)


def _prepare_multilabel(
    estimator: Any, X: Matrix, y: Array, weights: Array, groups: Any
) -> Training:
    if type_of_target(y) != "multilabel-indicator" or not np.isin(y, (0, 1)).all():
        raise ValueError(
            "A y with several columns must be an indicator matrix of 0 and 1. For several "
            "targets of many classes each, wrap the classifier in MultiOutputClassifier."
        )
    if estimator.class_weight is not None:
        raise ValueError("class_weight needs one class for each row. Use sample_weight instead.")
    check_class_count(y.shape[1])
    labels = y.astype(bool)
    codes = np.unique(np.packbits(labels, axis=1), axis=0, return_inverse=True)[1].ravel()
    rows = _Rows.merge(estimator, X, y, codes, weights, groups)
    labels = rows.distinct.take(labels)
    return rows.training(MultilabelTask, labels, np.arange(y.shape[1]), label_membership)


@dataclass(frozen=True)
class _Rows:
    """The rows that count. `weights` and `membership` have an entry for each row given."""

    estimator: Any
    X: Matrix
    distinct: DistinctRows
    weights: Array
    membership: Array

    @classmethod
    def merge(
        cls, estimator: Any, X: Matrix, y: Array, codes: Array, weights: Array, groups: Any
    ) -> "_Rows":
        """`codes` are integers that are equal where y is."""
        if estimator.kernel == "precomputed" and X.shape[1] != len(y):
            raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
        membership = np.where(weights > 0, 1.0, 0.0)
        if callable(estimator.membership):
            membership *= per_row(estimator.membership(X, y), "membership", len(y), most=1)
        if not membership.any():
            raise ValueError("No row has both a weight and a membership above zero.")
        distinct = distinct_rows(X, codes, membership > 0, group_indices(groups, len(y)))
        if distinct.conflicting and np.isinf(estimator.C):
            raise NotSeparableError(
                "Equal rows have different labels, so the classes cannot be separated without "
                "error, as the hard margin (C=inf) requires. Use a finite C."
            )
        return cls(estimator, X, distinct, weights, membership)

    def training(
        self, kind: type[Task], labels: Array, classes: Array, schemes: Callable[..., Array]
    ) -> Training:
        """Return the task of the distinct rows, which have these labels."""
        estimator, rows, membership = self.estimator, self.distinct, self.membership
        precomputed = estimator.kernel == "precomputed"
        features = rows.first[:, None].astype(np.float64) if precomputed else rows.take(self.X)
        counts, trusted = rows.add_up(self.weights), rows.add_up(self.weights * membership)
        kernel = _kernel(estimator, self.X, features, counts)
        if isinstance(scheme := estimator.membership, str):
            if precomputed and scheme != "kernel_center":
                raise ValueError(
                    f'membership="{scheme}" needs the rows, which a precomputed kernel hides. Use '
                    '"kernel_center", or a callable that returns the memberships.'
                )
            found = schemes(scheme, features, labels, counts, kernel, rows.groups)
            trusted, membership = trusted * found, rows.spread(found)
        alpha = _alpha(estimator, len(labels), len(classes) if kind is Task else 2)
        costs = estimator.C * trusted
        task = kind(features, labels, len(classes), counts, costs, alpha, rows.groups)
        return Training(task, kernel, classes, rows.first, membership)


def _sample_weights(sample_weight: Any, n_rows: int) -> Array:
    return per_row(1 if sample_weight is None else sample_weight, "sample_weight", n_rows)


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


def check_class_count(count: int) -> None:
    if count < 2:
        raise ValueError(
            f"The rows with positive weight hold only {count} class. A classifier needs at least 2."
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

        return Custom(np.ones(1), look_up)
    variances = column_moments(features, counts)[1]
    if estimator.kernel in ("rbf", "laplacian"):
        warn_if_swamped(variances, getattr(estimator, "feature_names_in_", None))
    gamma = estimator.gamma
    if isinstance(gamma, str):
        gamma = gamma_from_variances(variances, estimator.kernel)
    widths = np.full(features.shape[1], float(gamma))
    return make_kernel(estimator.kernel, widths, estimator.degree, estimator.coef0)
