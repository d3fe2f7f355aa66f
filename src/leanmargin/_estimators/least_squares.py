"""The least-squares Minimal Complexity Machine: one linear system in place of the program."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.linear_model import Ridge

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import shared_cores
from leanmargin._estimators.base import BaseClassifier
from leanmargin._fit.placement import sample_rows
from leanmargin._fit.task import Fit, Task
from leanmargin._model.kernels import Kernel, KernelFunction
from leanmargin._model.scoring import Affine, KernelSum, Scoring
from leanmargin._vectors.seeding import pick_columns

MAX_VALUES = 2**28
"""The most kernel values held, rows times vectors: two gigabytes."""
CANDIDATES = 8  # for each vector
PICKING_ROWS = 2000


class LeastSquaresMCMClassifier(BaseClassifier):
    """The quick variant of `MCMClassifier`, with a closed form and no search.

    For each class or label against the rest, it minimises
    ``mean(f(x)**2) + sum(c * (y - f(x))**2) + alpha * sum(w**2)``. The first term stands for the
    ceiling h. No weight is driven to zero and no vector is moved, so it needs more vectors.

    Parameters
    ----------
    C : float, default=1.0
        The cost of errors, which must be finite.
    alpha : float, default=0.3
        The weight of the squared norm.
    gamma : "scale" or float, default="scale"
        The kernel's width.
    n_vectors : int or None, default=64
        How many training rows to pick as vectors, greedily, over all classes. None takes them all.

    The other parameters are those of `MCMClassifier`.

    Attributes
    ----------
    Those of `MCMClassifier`, less `size_curve_` and the solver's: `h_`, `objective_`, `gap_`,
    `n_iter_` and `converged_`.
    """

    def __init__(
        self,
        kernel: str | KernelFunction = "rbf",
        *,
        C: float = 1.0,
        alpha: float = 0.3,
        gamma: float | str = "scale",
        n_vectors: int | None = 64,
        membership: str | Callable[[Matrix, Array], Array] | None = None,
        class_weight: str | dict[Any, float] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.alpha = alpha
        self.gamma = gamma
        self.n_vectors = n_vectors
        self.membership = membership
        self.class_weight = class_weight
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to labels or an indicator matrix. `groups` matter only to memberships."""
        for name, searched in ("alpha", "auto"), ("n_vectors", "auto"), ("gamma", "learn"):
            if getattr(self, name) == searched:
                raise ValueError(
                    f'{name}="{searched}" needs MCMClassifier. Give least squares a number.'
                )
        if np.inf == self.C:
            raise ValueError("C must be finite for least squares. A large C gives a close fit.")
        with shared_cores():
            training = self._prepare(X, y, sample_weight, groups)
            task, kernel = training.task, training.kernel
            fit = self._fit_kernel(task, kernel) if kernel else Fit(_solve(task, task.X), [])
            self._measure_importances(fit.model, task)
            self._adopt(fit, training)
        return self

    def _fit_kernel(self, task: Task, kernel: Kernel) -> Fit:
        n_rows = len(task.labels)
        count = min(self.n_vectors or n_rows, n_rows)
        if n_rows * count > MAX_VALUES:
            raise ValueError(
                f"{n_rows:,} rows by {count:,} vectors is more than the {MAX_VALUES:,} values that "
                f"least squares holds. Set n_vectors to {max(1, MAX_VALUES // n_rows)} or fewer."
            )
        support = np.arange(n_rows) if count == n_rows else _pick(task, kernel, count, self._rng())
        vectors = task.X[support]
        model = _solve(task, kernel(task.X, vectors))
        return Fit(KernelSum(model.weights, model.intercept, kernel, dense(vectors)), [], support)


def _pick(task: Task, kernel: Kernel, count: int, rng: np.random.Generator) -> Array:
    """Return the rows whose kernel columns best explain the labels of a sample."""
    rows = sample_rows(task, rng, max(PICKING_ROWS, 3 * count))[0]
    which = rows[: min(CANDIDATES * count, count + 1000)]
    roots = np.sqrt(task.costs[rows] / task.costs[rows].mean())
    candidates = kernel(task.X[rows], task.X[which]).T * roots
    return np.asarray(
        which[pick_columns(roots[None], candidates, task.signs[:, rows] * roots, count)]
    )


def _solve(task: Task, features: Matrix) -> Scoring:
    """Completing the square leaves a ridge regression on shrunken labels."""
    totals = task.costs + task.weights / task.weights.sum()
    ridge = Ridge(task.alpha, tol=1e-12)
    ridge.fit(features.astype(np.float64, copy=False), (task.signs * task.costs / totals).T, totals)
    return Affine(np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_))
