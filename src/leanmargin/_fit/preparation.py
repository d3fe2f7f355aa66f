"""From rows and a recipe to a `Training`, whatever the target and wherever the rows lie."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.cluster import DaskRows, is_dask
from leanmargin._data.distinct import distinct_rows
from leanmargin._data.sources import Block, Rows
from leanmargin._data.weights import class_weights, group_indices, per_row, sample_weights
from leanmargin._fit import passes
from leanmargin._fit.membership import class_membership, label_membership, target_membership
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.task import MultilabelTask, Task, check_class_count
from leanmargin._fit.training import Training
from leanmargin._lp import NotSeparableError
from leanmargin._model.kernels import Custom, column_moments, gamma_from_variances, make_kernel
from leanmargin._model.predictor import Stage

Inputs = Callable[[Training], Sequence[Stage]]
"""Sees the rows as they were given, and returns the stages to put them through."""

MAX_KERNEL_COLUMNS = 2**21  # twice what HashingVectorizer makes: 16 MB a vector
FARTHEST_ROWS = 1e7  # in kernel widths: beyond it, a squared gradient overflows float32
_SCHEMES: dict[type[Task], Callable[..., Array]] = {
    Task: class_membership,
    MultilabelTask: label_membership,
    RegressionTask: target_membership,
}


def as_rows(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Rows:
    """Put the arguments of `fit` behind one interface, without copying X or reading its values."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if is_dask(X):
        return DaskRows(X, y, sample_weight, groups)
    if not sparse.issparse(X):
        X = check_array(X, dtype="numeric", ensure_all_finite=False)
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if not passes.is_long(X):
        weights = None if sample_weight is None else sample_weights(sample_weight, len(y))
        return Block(X, y, weights, group_indices(groups, len(y)))
    if isinstance(sample_weight, Real):
        sample_weight = np.broadcast_to(float(sample_weight), len(y))
    weights, groups = (None if v is None else np.asarray(v) for v in (sample_weight, groups))
    check_consistent_length(X, y, weights, groups)
    return Block(X, y, weights, groups)


def prepare(rows: Rows, recipe: Recipe, inputs: Inputs | None = None) -> Training:
    """Merge or sample the rows, put them through the input stages, and set costs and a kernel."""
    if isinstance(rows, Block) and not passes.are_wanted(recipe, rows.X, rows.y):
        given = rows
        training = _merged(given, recipe)
    else:
        given, positions, whole, totals = passes.survey(rows, recipe)
        training = _merged(given, recipe)
        counted = passes.weights_of(whole)
        training = replace(
            training,
            whole=whole,
            merged=None,
            totals=totals,
            positions=positions[training.positions],
            membership=None if counted is None else np.sign(counted),
        )
    if inputs is not None:
        training = training.through(*inputs(training))
    training = _with_kernel(training, recipe, given.X)
    if recipe.scheme:
        training = _with_memberships(training, recipe)
    task = training.sample
    n_classes = 2 if isinstance(task, MultilabelTask) else task.n_classes
    return training.rescaled(recipe.C).changed(alpha=recipe.l1_weight(len(task.labels), n_classes))


def _merged(rows: Block, recipe: Recipe) -> Training:
    """Return the distinct rows that count, with costs at C = 1."""
    X, y, n_rows = rows.X, rows.y, rows.n_rows
    if recipe.kernel == "precomputed" and X.shape[1] != n_rows:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
    weights = sample_weights(rows.weights, n_rows)
    factors: Array = np.ones(n_rows)
    kind: type[Task]
    classes: Array
    y = y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)
    if recipe.regression:
        kind, classes, labels = RegressionTask, np.zeros(0), dense(y)
        codes = np.unique(labels, axis=0 if y.ndim > 1 else None, return_inverse=True)[1].ravel()
    elif y.ndim > 1:
        kind, classes, labels = MultilabelTask, np.arange(y.shape[1]), _indicators(y, recipe)
        codes = np.unique(np.packbits(labels, axis=1), axis=0, return_inverse=True)[1].ravel()
    else:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        kind, labels = Task, codes
        factors = class_weights(recipe.class_weight, classes, codes, weights)[codes]

    membership = np.where(weights * factors > 0, 1.0, 0.0)
    if recipe.membership is not None and not recipe.scheme:
        given = recipe.membership(X, y) if callable(recipe.membership) else recipe.membership
        membership *= per_row(given, "membership", n_rows, most=1)
    if not membership.any():
        raise ValueError("No row has both a weight and a membership above zero.")
    distinct = distinct_rows(X, codes, membership > 0, group_indices(rows.groups, n_rows))
    if distinct.conflicting and np.isinf(recipe.C):
        raise NotSeparableError(
            "Equal rows have different labels, so the classes cannot be separated without "
            "error, as the hard margin (C=inf) requires. Use a finite C."
        )
    labels, factors = distinct.take(labels), distinct.take(factors)
    if kind is Task:
        present, labels = np.unique(labels, return_inverse=True)
        classes = classes[present]
    if not recipe.regression:
        check_class_count(len(classes))
    # With a precomputed kernel, a row's only feature is its position in the matrix.
    X = dense(distinct.first[:, None]) if recipe.kernel == "precomputed" else distinct.take(X)
    counts, costs = distinct.add_up(weights), distinct.add_up(weights * membership) * factors
    task = kind(X, labels, len(classes), counts * factors, costs, 0.0, distinct.groups)
    totals = np.bincount(labels, task.weights) if kind is Task else np.zeros(0)
    own = weights * membership
    merged = distinct, own / np.where(own, distinct.spread(distinct.add_up(own)), 1)
    return Training(task, None, classes, counts, totals, distinct.first, membership, merged)


def _indicators(y: Array, recipe: Recipe) -> Array:
    if type_of_target(y) != "multilabel-indicator" or not np.isin(y, (0, 1)).all():
        raise ValueError(
            "A y with several columns must be an indicator matrix of 0 and 1. For several "
            "targets of many classes each, wrap the classifier in MultiOutputClassifier."
        )
    if recipe.class_weight is not None:
        raise ValueError("class_weight needs one class for each row. Use sample_weight instead.")
    return y.astype(bool)


def _with_kernel(training: Training, recipe: Recipe, given: Matrix) -> Training:
    if recipe.kernel == "linear":
        return training
    if recipe.kernel == "precomputed":

        def look_up(rows: Array, vectors: Array) -> Array:
            return np.asarray(given[np.ix_(rows[:, 0].astype(int), vectors[:, 0].astype(int))])

        return replace(training, kernel=Custom(np.ones(1), look_up))
    if (width := training.sample.X.shape[1]) > MAX_KERNEL_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, and vectors, which are dense, take {MAX_KERNEL_COLUMNS:,} "
            'at most. Use MCMClassifier or MCMRegressor with kernel="linear", or put '
            "VarianceThreshold or TruncatedSVD first."
        )
    variances, gamma = column_moments(training.sample.X, training.counts)[1], recipe.gamma
    if isinstance(gamma, str):
        gamma = gamma_from_variances(variances, recipe.kernel)
    elif recipe.places_vectors and gamma * variances.sum() > FARTHEST_ROWS**2:
        raise ValueError(
            f"With gamma={gamma:g} no row is near another, so vectors cannot be placed. Lower it, "
            "or standardise X."
        )
    widths = np.full(len(variances), float(gamma))
    kernel = make_kernel(recipe.kernel, widths, recipe.degree, recipe.coef0)
    return replace(training, kernel=kernel, variances=variances)


def _with_memberships(training: Training, recipe: Recipe) -> Training:
    task, scheme = training.sample, recipe.scheme
    if recipe.kernel == "precomputed" and scheme != "kernel_center":
        raise ValueError(
            f'membership="{scheme}" needs the rows, which a precomputed kernel hides. Use '
            '"kernel_center", or a callable that returns the memberships.'
        )
    work_out = _SCHEMES[type(task)]
    found = work_out(scheme, task.X, task.labels, training.counts, training.kernel, task.groups)
    training = training.changed(costs=task.costs * found)
    if training.whole is None:
        assert training.merged is not None
        return replace(training, membership=training.merged[0].spread(found))
    whole, memberships = passes.centred(training.whole, max(1, task.n_classes))
    return replace(training, whole=whole, membership=passes.weights_of(memberships))
