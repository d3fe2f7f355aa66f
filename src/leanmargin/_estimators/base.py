"""What the estimators share: one call of the fit, and answers from its `Predictor`."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from leanmargin._data.arrays import Array, Matrix, MatrixLike
from leanmargin._data.blocks import shared_cores
from leanmargin._data.cluster import lazy_on_dask
from leanmargin._estimators import diagnostics
from leanmargin._estimators.attributes import machine_attributes, row_details
from leanmargin._estimators.inputs import accepted_input, as_matrix, dataset_of, forget_fit
from leanmargin._estimators.parameters import (
    CostParameters,
    DeviceParameters,
    SolverParameters,
    config_of,
    parameters,
)
from leanmargin._fit.config import ClassWeight, Config
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.finish import Result
from leanmargin._fit.passes import is_long
from leanmargin._fit.route import fit
from leanmargin._model.head import Head, Output
from leanmargin._model.intervals import end_predictor
from leanmargin._model.kernels import KernelFunction, Precomputed, make_kernel
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum, Scoring


class Estimator(BaseEstimator):
    """An estimator says what its config and its dataset are, and what it shows of the result."""

    def _config(self) -> Config:
        return config_of(self)

    def _dataset(self, config: Config, *given: Any) -> Dataset:
        return dataset_of(self, config, *given)

    def _attributes(self, result: Result, config: Config) -> dict[str, Any]:
        """Return the fitted attributes, without their underscores."""
        return machine_attributes(result, config)

    def _warn(self, result: Result) -> None:
        diagnostics.warn_about(result, getattr(self, "feature_names_in_", None))

    def _fit(self, *given: Any, class_names: ArrayLike | None = None) -> Self:
        """Take X, y, and any sample weights and groups."""
        config = self._config()
        forget_fit(self)
        dataset = self._dataset(config, *given)
        if class_names is not None:
            dataset = replace(dataset, class_names=np.asarray(class_names))
        return self._show(fit(dataset, config), config)

    def _show(self, result: Result, config: Config) -> Self:
        with shared_cores():
            for name, value in self._attributes(result, config).items():
                setattr(self, f"{name}_", value)
        self._warn(result)
        return self


class Predicting(Estimator):
    """An estimator that answers through its `predictor_`."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __sklearn_is_fitted__(self) -> bool:
        return any(name in vars(self) for name in ("intercept_", "predictor_"))

    def _checked_rows(self, X: MatrixLike) -> Matrix:
        """Return the matrix that the predictor's first stage takes."""
        accepted = accepted_input(getattr(self, "kernel", None))
        if is_long(X):  # any type and layout will do, rather than a copy
            accepted |= {"dtype": "numeric", "order": None}
        return as_matrix(validate_data(self, X, reset=False, **accepted))

    def _scores(self, X: MatrixLike) -> Array:
        check_is_fitted(self)
        predictor: Predictor = self.predictor_
        with shared_cores():
            return predictor.scores(self._checked_rows(X))

    def _answers(self, X: MatrixLike) -> Array:
        scores = self._scores(X)
        head: Head = self.predictor_.head
        return head.answers(scores)


class PredictingRegressor(RegressorMixin, Predicting):
    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. Rows that share a value of `groups` are held out together."""
        return self._fit(X, y, sample_weight, groups)

    @lazy_on_dask
    def predict(self, X: MatrixLike) -> Array:
        """Return the predicted target of each row, or a column for each of several targets."""
        return self._answers(X)

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return the low and high ends, shaped as `predict`, that hold this share of new targets.

        They are calibrated on the rows that the fit held out, and are wider where its errors were
        larger. They hold for rows like those trained on, and for each target by itself.
        """
        return self._interval_end(X, coverage, False), self._interval_end(X, coverage, True)

    @lazy_on_dask
    def _interval_end(self, X: MatrixLike, coverage: float, is_high: bool) -> Array:
        predictor = interval_predictor(self, coverage, is_high)
        with shared_cores():
            return predictor.answers(self._checked_rows(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def interval_predictor(estimator: Any, coverage: float, is_high: bool) -> Predictor:
    """Return the predictor of one end of a fitted regressor's intervals."""
    check_is_fitted(estimator)
    if hasattr(estimator, "intervals_"):
        return end_predictor(estimator.predictor_, estimator.intervals_, coverage, is_high)
    if hasattr(estimator, "kernel") and not hasattr(estimator, "size_curve_"):
        raise ValueError(
            "Intervals come from held-out rows, and a fit with a linear kernel or a given number "
            "of vectors holds none out. Use AutoMCMRegressor, or `train` without --kernel."
        )
    raise ValueError("This model was saved by a release without intervals. Train it again.")


class PredictingClassifier(ClassifierMixin, Predicting):
    """A score for each class or label, and the answers that follow from it."""

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        class_names: ArrayLike | None = None,
    ) -> Self:
        """Fit to a label for each row, or to an indicator matrix with a column for each label.

        Rows that share a value of `groups` are held out together. With `class_names`, y holds
        positions among those, or a column for each of them.
        """
        return self._fit(X, y, sample_weight, groups, class_names=class_names)

    @lazy_on_dask
    def decision_function(self, X: MatrixLike) -> Array:
        """Return a score for each class or label; for two classes, one, positive for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: MatrixLike) -> Array:
        """Return the class with the top score or, if multilabel, 1 for each positive score."""
        return self._answers(X)

    @lazy_on_dask
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each class or label. They always agree with `predict`."""
        scores = self._scores(X)
        head: Head = self.predictor_.head
        return head.probabilities(scores)

    @lazy_on_dask
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Return the logarithms of `predict_proba`, which are always finite."""
        return np.asarray(np.log(self.predict_proba(X).clip(np.finfo(np.float64).tiny)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@parameters
class BaseMachine(DeviceParameters, CostParameters, Predicting):
    """An estimator whose fitted attributes are its model: weights on features or on vectors."""

    kernel: str | KernelFunction = field(default="rbf", kw_only=False)
    gamma: float | str = "learn"
    n_vectors: int | str | None = "auto"
    degree: int = 3
    coef0: float = 1.0
    random_state: int | np.random.RandomState | None = 0

    @property
    def predictor_(self) -> Predictor:
        """The fitted model as plain data."""
        check_is_fitted(self)
        return Predictor((self._model(),), self._head(), deployment=self.deployment_)

    def _model(self) -> Scoring:
        if hasattr(self, "coef_"):
            return Affine(np.atleast_2d(self.coef_), self.intercept_)
        if hasattr(self, "vectors_"):
            kernel = make_kernel(self.kernel, self.gamma_, self.degree, self.coef0)
            vectors = np.ascontiguousarray(self.vectors_)
        else:
            kernel, vectors = Precomputed(np.ones(1)), self.support_[:, None]
        return KernelSum(self.vector_weights_, self.intercept_, kernel, vectors)

    def _head(self) -> Head:
        return Head(Output.VALUE)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


@parameters
class SolvedMachine(SolverParameters, BaseMachine):
    """One whose weights come from the linear program."""

    def _attributes(self, result: Result, config: Config) -> dict[str, Any]:
        found = machine_attributes(result, config)
        return found | row_details(result) if self.row_details else found


@parameters
class BaseClassifier(PredictingClassifier, BaseMachine):
    class_weight: ClassWeight = None

    def _head(self) -> Head:
        output = Output.LABELS if self.multilabel_ else Output.CLASS
        return Head(output, self.classes_, slopes=self.probability_slopes_)
