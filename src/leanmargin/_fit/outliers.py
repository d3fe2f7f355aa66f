"""Fitting an out-of-distribution detector: k-means, then a limit on held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._fit.config import Config
from leanmargin._fit.task import MultilabelTask, Task
from leanmargin._fit.training_set import TrainingSet
from leanmargin._model.guard import LEAST_CHANGE, NO_FLOOR, OutlierDetector
from leanmargin._model.kernels import column_moments

FOLDS = 10  # a fold's guard then differs little from the final one, even on 100 rows
PLACING_ROWS = 3000  # about a hundred for each of the most vectors tried
RECURRENT_SHARE = 0.01  # held out whole, such a row would set the limit all by itself
MAX_COLUMNS = 256  # of a classifier's guard; bounds its size on images and text
SHARED_VECTORS = 8  # few classes get several vectors each, since one mean misses a bent class
LEAST_VARIANCE = 0.03  # of a column's own, so that one that is constant near a vector is not all
DISCOUNT = 0.9  # a column that separates no classes keeps a tenth of its weight
RUNNER_UP = 0.25  # finds an outlier beside one class but far from the rest; more costs elsewhere
WILD = 3  # times the usual range; one glitch beyond it would blind its whole column
FLOOR_SHARES = (0.5, 0.1)  # of the least value seen; the first that inliers seldom fall under


def reads_every_feature(config: Config, n_features: int) -> bool:
    """Tell whether there is a detector that would notice an outlying value in any feature."""
    return bool(config.outlier_rate) and not config.budget.is_limited and n_features <= MAX_COLUMNS


def classifier_detector(
    training: TrainingSet, rate: float, max_columns: int = MAX_COLUMNS, rounded: bool = False
) -> OutlierDetector:
    """Return the detector beside a classifier, which flags about `rate` of held-out rows.

    It reads the `max_columns` features that tell the classes apart best.
    """
    if isinstance(training.task, MultilabelTask):
        raise ValueError("unknown needs one class for each row. Leave it out for multilabel.")
    inliers = replace(training.task, weights=training.counts)
    columns = np.arange(inliers.X.shape[1])
    if len(columns) > max_columns:
        some = inliers.subset(_sample(inliers, np.arange(len(inliers.labels))))
        columns = most_separating(some.X, some.labels, some.weights, max_columns)
    each = max(1, SHARED_VECTORS // inliers.n_classes)

    def place(rows: Array) -> OutlierDetector:
        guard = placed(inliers, rows, columns, each, DISCOUNT)
        return replace(guard, runner_up=RUNNER_UP if each == 1 else 0.0)

    return _limited(inliers, _zeros(training), place, rate, rounded)


def novelty_detector(
    training: TrainingSet, config: Config, size: int, columns: Array, rounded: bool = False
) -> OutlierDetector:
    """Return a detector of at most `size` vectors, for rows that have no classes."""
    assert config.outlier_rate is not None
    place = partial(placed, training.task, columns=columns, each=size)
    least_changes = np.array(config.least_changes)[columns] if config.least_changes else 0.0
    zeros = _zeros(training)
    return _limited(training.task, zeros, place, config.outlier_rate, rounded, least_changes)


def most_separating(X: Matrix, labels: Array, weights: Array, count: int) -> Array:
    """Return, in order, the columns whose class means hold the greatest share of their variance."""
    mean, variance = column_moments(X, weights)
    between = np.zeros(len(mean))
    for own in (labels == label for label in np.unique(labels)):
        between += weights[own].sum() * (column_moments(X[own], weights[own])[0] - mean) ** 2
    worth = between / np.where(variance > 0, variance, np.inf)
    return np.sort(np.argsort(-worth, kind="stable")[:count])


def _zeros(training: TrainingSet) -> Array:
    """Return each feature's value when its column is 0.

    One that always stayed above that, as a moving sensor's deviation does, gets a floor.
    """
    if training.encoding is None:
        return np.zeros(training.task.X.shape[1])
    return np.asarray(-training.encoding.arrays["center"] * training.encoding.arrays["factor"])


def _are_recurrent(weights: Array) -> Array:
    """Mark the rows with so many copies that new data is sure to hold them too."""
    return np.asarray(weights > max(RECURRENT_SHARE * weights.sum(), 4 * np.median(weights)))


def _sample(inliers: Task, rows: Array) -> Array:
    """Return about `PLACING_ROWS` of these rows, with some of every class."""
    if len(rows) <= PLACING_ROWS:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(~_are_recurrent(inliers.weights)[rows], kind="stable")]
    firsts = np.unique(inliers.labels[rows], return_index=True)[1]
    return np.union1d(rows[:PLACING_ROWS], rows[firsts])


def placed(
    inliers: Task, rows: Array, columns: Array, each: int, discount: float = 0.0
) -> OutlierDetector:
    """Cluster each class, and weigh a feature by how close rows stay to their vectors in it."""
    rows = _sample(inliers, rows)
    x, labels, weights = (
        dense(inliers.X[rows][:, columns]),
        inliers.labels[rows],
        inliers.weights[rows],
    )
    low, high = np.quantile(x, [0.01, 0.99], axis=0, weights=weights, method="inverted_cdf")
    room = np.where(high > low, WILD * (high - low), np.inf)
    x = x.clip(low - room, high + room)
    mean, variance = column_moments(x, weights)
    # A rare category is no wild value, so 0/1 features keep their scale.
    is_flag = ((x == 0) | (x == 1)).all(axis=0)
    scale = np.sqrt(np.where(is_flag, 0.25, np.where(variance > 0, variance, 1.0)))
    z, vectors = (x - mean) / scale, []
    for own in (labels == label for label in np.unique(labels)):
        vectors.append(_centres(z[own], weights[own], each))
        z[own] -= vectors[-1][cdist(z[own], vectors[-1]).argmin(axis=1)]
    within = np.average(z**2, axis=0, weights=weights) + LEAST_VARIANCE
    gamma = np.maximum(1 / within - discount, 1 - discount) / scale**2
    return OutlierDetector(
        columns, mean + scale * np.vstack(vectors), gamma, np.full_like(gamma, NO_FLOOR)
    )


def _centres(z: Array, weights: Array, count: int) -> Array:
    count = min(count, len(np.unique(z[: 20 * count], axis=0)) // 2)
    if count < 2:
        return np.asarray(np.average(z, axis=0, weights=weights)[None])
    found = KMeans(count, n_init=1, max_iter=30, random_state=0).fit(z, sample_weight=weights)
    # A vector on one stray row would vouch for others like it.
    members = np.bincount(found.labels_, 1 + (weights > 1.5 * np.median(weights)), count)
    return np.asarray(found.cluster_centers_[members > 1])


def _limited(
    inliers: Task,
    zeros: Array,
    place: Callable[[Array], OutlierDetector],
    rate: float,
    rounded: bool,
    least_changes: Array | float = 0.0,
) -> OutlierDetector:
    """Return the guard of all rows, with floors and a limit that held-out rows have tried."""

    def reach(guard: OutlierDetector, rows: Array) -> float:
        rows = _sample(inliers, rows)
        distances = guard.apply(inliers.X[rows])[:, 0]
        return _quantile(distances, inliers.weights[rows], 1 - rate) + LEAST_VARIANCE

    everyone = np.arange(len(inliers.labels))
    guard = place(everyone)
    own_reach = reach(guard.rounded() if rounded else guard, everyone)
    zeros = zeros[guard.columns]
    heights = dense(inliers.X[:, guard.columns]) - zeros
    positive = np.flatnonzero(heights.min(axis=0) > 0)
    is_recurrent = _are_recurrent(inliers.weights)
    parts = []
    for rows, held in inliers.folds(np.random.default_rng(0), count=FOLDS):
        rows = np.union1d(rows, np.flatnonzero(is_recurrent))
        trial = place(rows).rounded() if rounded else place(rows)
        shares = heights[held][:, positive] / heights[rows][:, positive].min(axis=0)
        lowest = shares.min(axis=1, initial=1)
        # Clusterings differ from fold to fold, so each counts relative to its own training rows.
        distances = trial.apply(inliers.X[held])[:, 0] * own_reach / reach(trial, rows)
        parts.append([distances, lowest, inliers.weights[held]])
    distances, lowest, weights = np.hstack(parts)

    floors = guard.floors.copy()
    for share in FLOOR_SHARES:
        if np.average(lowest < share, weights=weights) <= rate / 2:
            floors[positive] = (zeros + share * heights.min(axis=0))[positive]
            distances[lowest < share] = 0
            rate -= np.average(lowest < share, weights=weights)
            break
    limit = max(_quantile(distances, weights, 1 - rate), own_reach - LEAST_VARIANCE)
    guard = replace(guard, floors=floors, limit=limit)
    guard = _strict_on_constants(guard, heights, inliers.weights, rate, least_changes)
    return guard.rounded() if rounded else guard


def _strict_on_constants(
    guard: OutlierDetector, heights: Array, weights: Array, rate: float, least: Array | float
) -> OutlierDetector:
    """Weigh each feature that never moved so that the least change in it passes the limit."""
    lows, highs = heights.min(axis=0), heights.max(axis=0)
    # Features that moved in just one row tell how often a new row moves one that never did.
    counts = (weights / np.median(weights)).round().clip(1)
    moved_once = (counts @ (heights > lows) == 1) | (counts @ (heights < highs) == 1)
    if moved_once.sum() > max(1, rate / 2 * counts.sum()):
        return guard
    changes = np.maximum(least, LEAST_CHANGE * np.where(lows == 0, 1, np.abs(lows)))
    gamma = 2 * max(guard.limit, 1) / changes**2
    return replace(guard, gamma=np.where(lows == highs, gamma, guard.gamma))


def _quantile(values: Array, weights: Array, share: float) -> float:
    """Return the value that a new one stays under with chance `share`, also when they are few."""
    order = np.argsort(values)
    ranks = np.cumsum(weights[order]) / (weights.sum() + np.median(weights))
    # Rounding must not push copies of the rows that set the limit over it.
    return float(np.interp(share, ranks, values[order]) * (1 + 1e-5) + 1e-9)
