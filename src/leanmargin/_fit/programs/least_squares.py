"""The least-squares objective: one linear system in place of the program."""

import numpy as np
from sklearn.linear_model import Ridge

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._fit.config import MAX_VECTORS, Config
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.sample import drawn_rows
from leanmargin._fit.task import Task, check_vector_values
from leanmargin._fit.training_set import TrainingSet
from leanmargin._learner.growth import pick_columns
from leanmargin._model.kernels import Kernel
from leanmargin._model.scoring import Affine, KernelSum

MAX_VALUES = 2**28
"""The most kernel values held, rows times vectors: two gigabytes."""
CANDIDATES = 8  # for each vector; picking takes time as the square of their number
PICKING_ROWS = 2000  # enough to rank the candidates


def least_squares(training: TrainingSet, config: Config) -> Fitted:
    task, kernel = training.task, training.kernel
    if kernel is None:
        return Fitted(training, _ridge(task, task.X), [])
    n_rows = len(task.labels)
    count = min(config.most_vectors or n_rows, n_rows)
    if n_rows * count > MAX_VALUES:
        most = int(np.clip(MAX_VALUES // n_rows, 1, MAX_VECTORS))
        raise ValueError(
            f"{n_rows:,} rows by {count:,} vectors is more than the {MAX_VALUES:,} values that "
            f"least squares holds. Set n_vectors to {most} or fewer."
        )
    check_vector_values(count, task.X.shape[1])
    support = np.arange(n_rows) if count == n_rows else _pick(task, kernel, count, config.rng())
    vectors = task.X[support]
    model = _ridge(task, kernel(task.X, vectors))
    return Fitted(
        training, KernelSum(model.weights, model.intercept, kernel, dense(vectors)), [], support
    )


def _pick(task: Task, kernel: Kernel, count: int, rng: np.random.Generator) -> Array:
    """Return the rows whose kernel columns best explain the labels of a sample."""
    rows = drawn_rows(task.strata, max(PICKING_ROWS, 3 * count), rng)[0]
    which = rows[: min(CANDIDATES * count, count + 1000)]
    roots = np.sqrt(task.costs[rows] / task.costs[rows].mean())
    candidates = kernel(task.X[rows], task.X[which]).T * roots
    targets = task.signs[:, rows] * roots
    [picked] = pick_columns(roots[None, None], candidates[None], targets[None], count)
    return np.asarray(which[picked])


def _ridge(task: Task, features: Matrix) -> Affine:
    """Completing the square leaves a ridge regression on shrunken labels."""
    totals = task.costs + task.weights / task.weights.sum()
    ridge = Ridge(task.alpha, tol=1e-12)
    ridge.fit(features.astype(np.float64, copy=False), (task.signs * task.costs / totals).T, totals)
    return Affine(np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_))
