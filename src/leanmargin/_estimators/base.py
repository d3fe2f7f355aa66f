"""What the estimators share: checking input, and keeping a `Scoring` as fitted attributes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import shared_cores
from leanmargin._data.cluster import lazy_on_dask
from leanmargin._estimators import diagnostics
from leanmargin._estimators.inputs import as_matrix, check_parameters, forget_fit, refuse_dask
from leanmargin._estimators.large import is_long
from leanmargin._estimators.training import Training, prepare
from leanmargin._fit.task import Fit, MultilabelTask, Task
from leanmargin._lp import Settings, Status
from leanmargin._model.head import Head, Output
from leanmargin._model.importance import feature_importances
from leanmargin._model.kernels import make_kernel
from leanmargin._model.predictor import Predictor
from leanmargin._model.probability import fit_slopes
from leanmargin._model.scoring import Affine, KernelSum, Scoring


class BaseMachine(BaseEstimator):
    """An estimator whose scores are linear in the features, or in a kernel's values."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _validate(self, X: Any, y: Any, **target_rules: bool) -> tuple[Matrix, Array]:
        check_parameters(self.get_params(deep=False))
        refuse_dask(X)
        forget_fit(self)
        X, y = validate_data(self, X, y, **self._accepted_input(), **target_rules)
        return as_matrix(X), y

    def _accepted_input(self) -> dict[str, Any]:
        accept_sparse = self.kernel != "precomputed" and "csr"
        return {"accept_sparse": accept_sparse, "dtype": [np.float64, np.float32], "order": "C"}

    def _settings(self) -> Settings:
        progress = diagnostics.progress_printer(self.verbose)
        return Settings(self.solver, self.tol, self.max_iter, progress)

    def _budget(self) -> int | None:
        return None if isinstance(self.n_vectors, str) else self.n_vectors

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _adopt(self, fit: Fit, training: Training) -> None:
        model, solutions = fit.model, fit.solutions
        self.membership_ = training.membership
        self.alpha_ = training.task.alpha
        if solutions:
            self.h_ = np.array([solution.h for solution in solutions])
            self.objective_ = np.array([solution.objective for solution in solutions])
            self.gap_ = np.array([solution.gap for solution in solutions])
            self.n_iter_ = max(1, *(solution.steps for solution in solutions))
            self.converged_ = all(solution.status is Status.OPTIMAL for solution in solutions)
        if isinstance(model, Affine):
            self.coef_, self.n_vectors_ = model.weights, 0
        else:
            self.vector_weights_, self.n_vectors_ = model.weights, model.weights.shape[1]
        if fit.support is not None:
            self.support_ = training.positions[fit.support]
        if fit.size_curve is not None:
            self.size_curve_ = fit.size_curve
        if isinstance(model, KernelSum) and self.kernel != "precomputed":
            self.vectors_, self.gamma_ = model.vectors, model.kernel.gamma
        self.intercept_ = model.intercept

    def _measure_importances(self, model: Scoring, task: Task) -> None:
        if self.kernel != "precomputed":
            self.feature_importances_ = feature_importances(model, task.X, task.weights)

    def _model(self) -> Scoring:
        if hasattr(self, "coef_"):
            return Affine(np.atleast_2d(self.coef_), self.intercept_)
        model = Affine(self.vector_weights_, self.intercept_)
        if not hasattr(self, "vectors_"):
            return model
        kernel = make_kernel(self.kernel, self.gamma_, self.degree, self.coef0)
        return KernelSum(
            model.weights, model.intercept, kernel, np.ascontiguousarray(self.vectors_)
        )

    @property
    def predictor_(self) -> Predictor:
        """The fitted model as plain data."""
        return Predictor((self._model(),), self._head())

    def _head(self) -> Head:
        return Head(Output.VALUE)

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        accepted = self._accepted_input()
        if is_long(X):  # any type and layout will do, rather than a copy
            accepted |= {"dtype": "numeric", "order": None}
        X = as_matrix(validate_data(self, X, reset=False, **accepted))
        if self.kernel == "precomputed":
            X = dense(X[:, self.support_])
        with shared_cores():
            return self.predictor_.scores(X)


class BaseClassifier(ClassifierMixin, BaseMachine):
    """A score for each class or label, and the answers that follow from it."""

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Return a score for each class or label; for two classes, one, positive for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the class with the top score or, if multilabel, 1 for each positive score."""
        scores = self._scores(X)
        return self._head().answers(scores)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class or label. They always agree with `predict`."""
        scores = self._scores(X)
        return self._head().probabilities(scores)

    def _head(self) -> Head:
        output = Output.LABELS if self._is_multilabel() else Output.CLASS
        return Head(output, self.classes_, slopes=self.probability_slopes_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _is_multilabel(self) -> bool:
        return bool(getattr(self, "multilabel_", False))

    def _prepare(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        return prepare(self, *self._validate(X, y, multi_output=True), sample_weight, groups)

    def _adopt(self, fit: Fit, training: Training) -> None:
        super()._adopt(fit, training)
        task = training.task
        self.classes_ = training.classes
        self.multilabel_ = isinstance(task, MultilabelTask)
        rows, scores = fit.held_out or (slice(None), fit.model.apply(task.X))
        labels, weights = task.labels[rows], task.weights[rows]
        if self.multilabel_:
            scores, weights = scores.reshape(-1, 1), np.repeat(weights, task.n_classes)
            labels = labels.ravel().astype(np.intp)
        else:
            self.intercept_ = self.intercept_ + _tie_breaks(task)
        self.probability_slopes_ = fit_slopes(scores, labels, weights)


def _tie_breaks(task: Task) -> Array:
    """At a vertex, classes can tie at a score of -1. The commoner should win, not rounding."""
    if len(task.signs) == 1:
        return np.zeros(1)
    ranks = np.argsort(np.argsort(np.bincount(task.labels, task.weights), kind="stable"))
    return np.asarray(1e-11 * ranks / len(ranks))
