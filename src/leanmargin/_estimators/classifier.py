"""The Minimal Complexity Machine as a scikit-learn classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import shared_cores
from leanmargin._estimators import diagnostics
from leanmargin._estimators.base import BaseClassifier
from leanmargin._estimators.large import is_streamed, prepare_streamed
from leanmargin._estimators.training import Training, prepare
from leanmargin._fit.placement import fit_learned
from leanmargin._fit.task import Fit
from leanmargin._fit.training_rows import fit_on_training_rows
from leanmargin._model.kernels import KernelFunction


class MCMClassifier(BaseClassifier):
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
    membership : None, "auto", "neighbors", "center", "kernel_center" or callable, default=None
        Fuzzy memberships, which scale each row's cost. "auto" falls as models fitted without a
        row doubt its label, and "neighbors" as its nearest rows do. "center" falls with the
        distance from the class mean, and "kernel_center" with that distance in the kernel's space.
        A callable takes ``(X, y)`` and returns a value from 0 to 1 for each row.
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
    multilabel_ : bool
        Whether y was an indicator matrix. Then `classes_` numbers its columns, each a problem.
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
        Each training row's membership. 0 for a row without weight. None for a Dask array.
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
        """Fit to a label for each row, or to an indicator matrix with a column for each label.

        Rows that share a value of `groups` stay together in internal splits.
        """
        with shared_cores():
            training = self._prepare(X, y, sample_weight, groups)
            fit = self._solve(training)
            self._measure_importances(fit.model, training.task)
            self._adopt(fit, training)
        diagnostics.warn_if_unconverged(fit)
        if training.kernel is None and not self.multilabel_:
            diagnostics.warn_if_masked(fit, self.classes_)
        elif training.kernel is not None and self.n_vectors is None:
            diagnostics.warn_if_memorised(fit, training.task)
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        if is_streamed(self, X, y):
            return prepare_streamed(self, prepare, X, y, sample_weight, groups)
        return super()._prepare(X, y, sample_weight, groups)

    def _solve(self, training: Training) -> Fit:
        task, kernel, settings = training.task, training.kernel, self._settings()
        if kernel is None:
            return Fit.linear(task.solve_all(settings))
        if self.n_vectors is None:
            return fit_on_training_rows(task, kernel, settings)
        return fit_learned(
            task, kernel, self._budget(), self.gamma == "learn", self._rng(), settings
        )
