"""`MCMClassifier`'s fitted attributes, for a predictor that has stages in front of its vectors."""

import numpy as np
from sklearn.base import BaseEstimator

from leanmargin._data.arrays import Array
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._fit.task import Task
from leanmargin._model.curves import Curves
from leanmargin._model.importance import importances
from leanmargin._model.landmarks import vector_rows
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import Packed
from leanmargin._model.scoring import Affine, KernelSum


def describe(estimator: BaseEstimator, raw: Task) -> None:
    """Set the attributes that follow from `predictor_` and the rows as they were given."""
    whole = to_predictor(estimator)
    *before, last = whole.stages
    form = {"owned": isinstance(last, Mixture | Packed), "projection": 0, "curves": False}
    gamma = np.zeros(len(whole.encoding.features))
    if isinstance(last, Packed):
        form["projection"] = len(last.weights) * (last.weights.ndim == 2)
        form["curves"] = bool(last.curved.any())
        projection, mixture = last.unpacked()
        gamma[last.columns] = mixture.gamma @ projection.weights**2 * 4.0**last.shifts
        last = mixture
    elif isinstance(last, Mixture | KernelSum):
        gamma = last.gamma if isinstance(last, Mixture) else last.kernel.gamma
    if isinstance(last, Mixture):
        weights = _owned_weights(last)
        estimator.vector_weights_, estimator.intercept_ = weights, np.zeros(len(weights))
    elif isinstance(last, Affine):  # only a budget gives one
        del estimator.coef_  # it would be in the scaled columns' units
        estimator.vector_weights_ = np.zeros((len(last.weights), 0))
    for stage in reversed(before):
        if isinstance(stage, Affine):
            form["projection"], gamma = len(stage.weights), gamma @ stage.weights**2
        elif isinstance(stage, Curves):  # the widths are those along a curve's mean slope
            form["curves"], gamma = True, gamma.copy()
            pairs = zip(stage.knots, stage.values, strict=True)
            gamma[stage.columns] *= [
                (np.ptp(values) / np.ptp(knots)) ** 2 for knots, values in pairs
            ]
    widths, field = np.zeros(len(whole.encoding.inputs)), whole.encoding.arrays
    np.maximum.at(widths, field["column"], gamma * field["factor"] ** 2)
    estimator.vectors_, estimator.gamma_ = vector_rows(whole), widths
    estimator.n_vectors_ = len(estimator.vectors_)
    estimator.form_ = form | {"noise": vars(estimator).pop("noise_")}
    estimator.feature_importances_ = importances(estimator.predictor_, raw.X, raw.weights)


def _owned_weights(mixture: Mixture) -> Array:
    owns = mixture.owners == np.arange(mixture.n_classes)[:, None]
    weights = owns * np.exp(mixture.log_weights)
    return np.asarray(weights[1:] - weights[0] if len(weights) == 2 else weights)
