"""The Minimal Complexity Machine as a scikit-learn classifier."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from leanmargin.arrays import Array, Matrix, dense
from leanmargin.blocks import shared_cores
from leanmargin.estimators import diagnostics
from leanmargin.estimators.inputs import as_matrix, check_parameters
from leanmargin.estimators.training import Training, prepare
from leanmargin.importance import feature_importances
from leanmargin.kernels import Kernel, KernelFunction
from leanmargin.model import Model, winners
from leanmargin.probability import fit_slopes, probabilities
from leanmargin.solvers import Settings, Status
from leanmargin.task import Fit, Task
from leanmargin.vectors.learning import fit_learned
from leanmargin.vectors.pricing import fit_on_training_rows


class MCMClassifier(ClassifierMixin, BaseEstimator):
    """A classifier trained by a linear program, with a handful of vectors.

    For each class against the rest, it minimises ``h + sum(c * q) + alpha * sum(|w|)`` subject to
    ``1 <= y * f(x) + q <= h`` and ``q >= 0``. All classes share one set of vectors. Like SVC, it
    does not rescale X: standardise the columns first.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "laplacian", "precomputed"} or callable, default="rbf"
        A callable takes two matrices of rows and returns their kernel matrix. The vectors of
        "rbf" are learned; those of the other kernels are chosen among the training rows.
    C : float, default=1.0
        The cost of errors. ``float("inf")`` is the hard margin.
    alpha : "auto" or float, default="auto"
        The L1 weight. 0 is the papers' program. "auto" falls as rows and classes grow.
    gamma : "learn", "scale" or float, default="learn"
        The kernel's width. "scale" is one over the columns' total variance. "learn" starts there
        and fits a width for each feature wherever vectors are learned.
    n_vectors : "auto", int or None, default="auto"
        "auto" takes the fewest vectors that hold the accuracy on held-out rows. An integer is the
        most to use, over all classes. None is the papers' form: the global optimum with every
        training row as a candidate. A linear model has no vectors and ignores this.
    membership : None, "center" or callable, default=None
        Fuzzy memberships, which scale each row's cost. "center" falls with the distance from the
        class mean. A callable takes ``(X, y)`` and returns a value from 0 to 1 for each row.
    solver : {"auto", "ipm", "highs", "dynamics"}, default="auto"
        The interior-point method, SciPy's HiGHS as a reference, or the discretised flow.
        "auto" takes the first, or the last for wide sparse data.
    class_weight : None, "balanced" or dict, default=None
        A factor on the cost of each class's errors.
    degree : int, default=3
        Of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    random_state : int, RandomState or None, default=0
        Seeds the internal splits and the search for vectors.
    verbose : bool, default=False
        Print progress to standard error.
    tol : float or None, default=None
        The relative gap to reach. None is 1e-6, or 1e-4 for "dynamics".
    max_iter : int or None, default=None
        The most steps in one run of the solver. None is the solver's own limit.

    Attributes
    ----------
    classes_ : ndarray
        The labels. There are P problems: one for two classes, otherwise one for each class.
    coef_ : ndarray of shape (P, n_features)
        The weights of a linear model.
    vectors_ : ndarray of shape (n_vectors_, n_features)
        The vectors of a kernel model, unless the kernel is precomputed.
    vector_weights_ : ndarray of shape (P, n_vectors_)
    intercept_ : ndarray of shape (P,)
    n_vectors_ : int
        The distinct vectors that prediction reads. 0 for a linear model.
    support_ : ndarray of shape (n_vectors_,)
        The vectors' positions in X, when they are training rows.
    gamma_ : ndarray of shape (n_features,)
        A kernel's width for each feature.
    alpha_ : float
        The L1 weight used.
    membership_ : ndarray of shape (n_samples,)
        Each training row's membership. 0 for a row without weight.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the change in the scores when features move one at a time.
    size_curve_ : dict of ndarray
        With ``n_vectors="auto"``: "n_vectors", held-out "accuracy" and its standard error,
        "accuracy_error", at each size tried.
    probability_slopes_ : ndarray of shape (2,)
        The factors on negative and positive scores that make them log odds.
    h_, objective_, gap_ : ndarray of shape (P,)
        The largest margin, the objective, and a proven bound on its relative distance from the
        optimum. With learned vectors, that is the optimum for those vectors.
    n_iter_ : int
        The solver's steps on the problem that took most.
    converged_ : bool
        Whether every gap is within `tol`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(500, noise=0.1, random_state=0)
    >>> MCMClassifier(n_vectors=4).fit(X, y).score(X, y) > 0.98
    True
    """

    def __init__(
        self,
        kernel: str | KernelFunction = "rbf",
        *,
        C: float = 1.0,
        alpha: float | str = "auto",
        gamma: float | str = "learn",
        n_vectors: int | str | None = "auto",
        membership: str | Callable[[Matrix, Array], Array] | None = None,
        solver: str = "auto",
        class_weight: str | dict[Any, float] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.alpha = alpha
        self.gamma = gamma
        self.n_vectors = n_vectors
        self.membership = membership
        self.solver = solver
        self.class_weight = class_weight
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.verbose = verbose
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Rows that share a value of `groups` stay together in internal splits."""
        with shared_cores():
            training = self._prepare(X, y, sample_weight, groups)
            fit = self._solve(training)
            if self.kernel != "precomputed":
                task = training.task
                self.feature_importances_ = feature_importances(fit.model, task.X, task.weights)
            self._adopt(fit, training)
        diagnostics.warn_if_unconverged(fit)
        if training.kernel is None:
            diagnostics.warn_if_masked(fit, self.classes_)
        elif self.n_vectors is None:
            diagnostics.warn_if_memorised(fit, training.task)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class; for two classes, one score, positive for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the label with the top score."""
        best = winners(self._scores(X))
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability. The largest is always the predicted class's."""
        return probabilities(self._scores(X), self.probability_slopes_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        check_parameters(self.get_params(deep=False))
        return prepare(self, *self._validate(X, y), sample_weight, groups)

    def _validate(self, X: Any, y: Any) -> tuple[Matrix, Array]:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a fit of another kind may have left attributes this one lacks
        X, y = validate_data(self, X, y, **self._accepted_input())
        return as_matrix(X), y

    def _accepted_input(self) -> dict[str, Any]:
        accept_sparse = self.kernel != "precomputed" and "csr"
        return {"accept_sparse": accept_sparse, "dtype": [np.float64, np.float32], "order": "C"}

    def _settings(self) -> Settings:
        progress = diagnostics.progress_printer(self.verbose)
        return Settings(self.solver, self.tol, self.max_iter, progress)

    def _solve(self, training: Training) -> Fit:
        task, kernel, settings = training.task, training.kernel, self._settings()
        if kernel is None:
            return Fit.linear(task.solve_on(task.X, settings))
        if self.n_vectors is None:
            return fit_on_training_rows(task, kernel, settings)
        return fit_learned(
            task, kernel, self._budget(), self.gamma == "learn", self._rng(), settings
        )

    def _budget(self) -> int | None:
        return None if isinstance(self.n_vectors, str) else self.n_vectors

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _adopt(self, fit: Fit, training: Training) -> None:
        model, task, solutions = fit.model, training.task, fit.solutions
        self.classes_ = training.classes
        self.membership_ = training.membership
        self.alpha_ = task.alpha
        self.h_ = np.array([solution.h for solution in solutions])
        self.objective_ = np.array([solution.objective for solution in solutions])
        self.gap_ = np.array([solution.gap for solution in solutions])
        self.n_iter_ = max(1, *(solution.steps for solution in solutions))
        self.converged_ = all(solution.status is Status.OPTIMAL for solution in solutions)
        if model.kernel is None:
            self.coef_, self.n_vectors_ = model.weights, 0
        else:
            self.vector_weights_, self.n_vectors_ = model.weights, model.weights.shape[1]
        if fit.support is not None:
            self.support_ = training.positions[fit.support]
        if fit.size_curve is not None:
            self.size_curve_ = fit.size_curve
        if model.kernel is not None and self.kernel != "precomputed":
            self.vectors_, self.gamma_ = model.vectors, model.kernel.gamma
        rows, scores = fit.held_out or (slice(None), model.scores(task.X))
        self.probability_slopes_ = fit_slopes(scores, task.labels[rows], task.weights[rows])
        self.intercept_ = model.intercept + _tie_breaks(task)

    def _model(self) -> Model:
        if hasattr(self, "coef_"):
            return Model(self.coef_, self.intercept_)
        model = Model(self.vector_weights_, self.intercept_)
        if not hasattr(self, "vectors_"):
            return model
        kernel = Kernel(self.kernel, self.gamma_, self.degree, self.coef0)
        return replace(model, kernel=kernel, vectors=np.ascontiguousarray(self.vectors_))

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = as_matrix(validate_data(self, X, reset=False, **self._accepted_input()))
        if self.kernel == "precomputed":
            X = dense(X[:, self.support_])
        with shared_cores():
            return self._model().scores(X)


def _tie_breaks(task: Task) -> Array:
    """At a vertex, classes can tie at a score of -1. The commoner should win, not rounding."""
    if len(task.signs) == 1:
        return np.zeros(1)
    ranks = np.argsort(np.argsort(np.bincount(task.labels, task.weights), kind="stable"))
    return np.asarray(1e-11 * ranks / len(ranks))
