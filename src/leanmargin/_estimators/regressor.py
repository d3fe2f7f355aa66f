"""The Minimal Complexity Machine as a scikit-learn regressor."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import shared_cores
from leanmargin._data.cluster import lazy_on_dask
from leanmargin._estimators import diagnostics
from leanmargin._estimators.base import BaseMachine
from leanmargin._estimators.large import is_streamed, prepare_streamed
from leanmargin._estimators.training import Training, prepare_regression
from leanmargin._fit.placement import Placement, Placer, sample_rows
from leanmargin._fit.regression import RegressionTask, piloted_epsilon, suited_epsilon, target_units
from leanmargin._fit.task import Fit
from leanmargin._fit.training_rows import fit_on_training_rows
from leanmargin._lp import Settings
from leanmargin._model.kernels import Kernel, KernelFunction

AUTO_ALPHA = 0.3
PILOT_ROWS = 2000


class MCMRegressor(RegressorMixin, BaseMachine):
    """A regressor trained by the classifier's linear program, with a handful of vectors.

    It separates the targets shifted up by `epsilon` from those shifted down, and predicts the
    separating surface. The target may have any units. X is not rescaled: standardise it first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of errors, which must be finite.
    epsilon : "auto" or float, default="auto"
        The shift, in the target's units. "auto" is a little above the mean absolute error. With
        much less, only the worst rows decide the fit; with much more, the fit is loose.
    alpha : "auto" or float, default="auto"
        The L1 weight, for a standardised target. "auto" is 0.3.
    membership : None, "auto", "neighbors", "center", "kernel_center" or callable, default=None
        Fuzzy memberships, which scale each row's cost. "auto" and "neighbors" fall as a target
        strays from what the other rows predict. The centre schemes fall with a row's distance
        from the mean row. A callable takes ``(X, y)`` and returns a value from 0 to 1 for each row.

    The other parameters are those of `MCMClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of a linear model, in the target's units.
    vector_weights_ : ndarray of shape (1, n_vectors_)
        The weights of a kernel model, in the target's units.
    epsilon_ : float
        The shift used, in the target's units.
    size_curve_ : dict of ndarray
        With ``n_vectors="auto"``: "n_vectors", held-out "r2" and its standard error, "r2_error".

    The other attributes are those of `MCMClassifier` with one problem, less classes and
    probabilities.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> MCMRegressor(n_vectors=5).fit(X, np.sinc(X[:, 0])).score(X, np.sinc(X[:, 0])) > 0.95
    True
    """

    def __init__(
        self,
        kernel: str | KernelFunction = "rbf",
        *,
        C: float = 1.0,
        epsilon: float | str = "auto",
        alpha: float | str = "auto",
        gamma: float | str = "learn",
        n_vectors: int | str | None = "auto",
        membership: str | Callable[[Matrix, Array], Array] | None = None,
        solver: str = "auto",
        degree: int = 3,
        coef0: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.epsilon = epsilon
        self.alpha = alpha
        self.gamma = gamma
        self.n_vectors = n_vectors
        self.membership = membership
        self.solver = solver
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.verbose = verbose
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Rows that share a value of `groups` stay together in internal splits."""
        if np.inf == self.C:
            raise ValueError("C must be finite for regression. A large C gives a close fit.")
        with shared_cores():
            training = self._prepare(X, y, sample_weight, groups)
            task, settings = training.task, self._settings()
            assert isinstance(task, RegressionTask)
            center, scale = target_units(task.labels, task.costs)
            alpha = AUTO_ALPHA if self.alpha == "auto" else task.alpha
            task = replace(task.standardised(center, scale), alpha=alpha)
            placement, epsilon = self._plan(task, training.kernel, scale, settings)
            task = replace(task, epsilon=epsilon)
            fit = _solve(task, training.kernel, placement, settings)
            self._measure_importances(fit.model, task)
        weights, intercept = scale * fit.model.weights, scale * fit.model.intercept + center
        model = replace(fit.model, weights=weights, intercept=intercept)
        self._adopt(replace(fit, model=model), replace(training, task=task))
        self.epsilon_ = epsilon * scale
        if training.kernel is None:
            self.coef_ = weights[0]
        diagnostics.warn_if_unconverged(fit)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the predicted target of each row."""
        return self._scores(X)[:, 0]

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Training:
        if is_streamed(self, X, y):
            return prepare_streamed(self, prepare_regression, X, y, sample_weight, groups)
        X, y = self._validate(X, y, y_numeric=True)
        return prepare_regression(self, X, y.astype(np.float64), sample_weight, groups)

    def _plan(
        self, task: RegressionTask, kernel: Kernel | None, scale: float, settings: Settings
    ) -> tuple[Placement | None, float]:
        """Return the vectors, if they are placed, and epsilon. Both need only a sample of rows."""
        rng, total_cost = self._rng(), float(task.costs.sum())
        given = None if isinstance(self.epsilon, str) else self.epsilon / scale
        if kernel is not None and self.n_vectors is not None:
            placer = Placer(task, kernel, self.gamma == "learn", rng, settings)
            placement = placer.place(self._budget() if len(task.labels) > 1 else 1)
            sample = task.subset(placer.rows)
            return placement, given or suited_epsilon(sample, placement.estimate, total_cost)

        def pilot(sample: RegressionTask) -> Fit:
            return _solve(sample, kernel, None, settings)

        sample = task.subset(sample_rows(task, rng, PILOT_ROWS)[0])
        return None, given or piloted_epsilon(sample, pilot, total_cost)


def _solve(
    task: RegressionTask, kernel: Kernel | None, placement: Placement | None, settings: Settings
) -> Fit:
    if placement is not None:
        return placement.solve(task, settings)
    if kernel is None:
        return Fit.linear(task.solve_all(settings))
    return fit_on_training_rows(task, kernel, settings)
