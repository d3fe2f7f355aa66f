"""`MCMClassifier`'s fitted attributes, for a predictor that has stages in front of its vectors."""

import numpy as np
from sklearn.base import BaseEstimator

from leanmargin._data.arrays import Array
from leanmargin._fit.task import Task
from leanmargin._model.curves import Curves
from leanmargin._model.encoding import Encoding
from leanmargin._model.importance import importances
from leanmargin._model.mixture import Mixture
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum


def describe(estimator: BaseEstimator, raw: Task) -> None:
    """Set the attributes that follow from `predictor_` and the rows as they were given."""
    predictor: Predictor = estimator.predictor_
    *before, last = predictor.stages
    if isinstance(last, Mixture):
        points, gamma, weights = last.vectors, last.gamma, _owned_weights(last)
        estimator.vector_weights_, estimator.intercept_ = weights, np.zeros(len(weights))
    else:
        assert isinstance(last, KernelSum)
        points, gamma = last.vectors, last.kernel.gamma
    form = {"owned": isinstance(last, Mixture), "projection": 0, "curves": False}
    for stage in reversed(before):
        if isinstance(stage, Affine):
            form["projection"] = len(stage.weights)
            points, gamma = _before_projection(stage, points), gamma @ stage.weights**2
        elif isinstance(stage, Curves):
            form["curves"] = True
            points, gamma = _before_curves(stage, points, gamma)
        elif isinstance(stage, Encoding):
            widths, field = np.zeros(len(stage.inputs)), stage.arrays
            np.maximum.at(widths, field["column"], gamma * field["factor"] ** 2)
            points, gamma = stage.nearest_rows(points), widths
    estimator.vectors_, estimator.n_vectors_, estimator.gamma_ = points, len(points), gamma
    estimator.form_ = form | {"noise": vars(estimator).pop("noise_")}
    estimator.feature_importances_ = importances(predictor, raw.X, raw.weights)


def _owned_weights(mixture: Mixture) -> Array:
    owns = mixture.owners == np.arange(mixture.n_classes)[:, None]
    weights = owns * np.exp(mixture.log_weights)
    return np.asarray(weights[1:] - weights[0] if len(weights) == 2 else weights)


def _before_projection(stage: Affine, points: Array) -> Array:
    """Of all points with the same projection, return the nearest to the origin."""
    gram = stage.weights @ stage.weights.T
    return np.asarray((points - stage.intercept) @ np.linalg.pinv(gram, 1e-6) @ stage.weights)


def _before_curves(stage: Curves, points: Array, gamma: Array) -> tuple[Array, Array]:
    """Return where each curve comes nearest to the points, and the widths along its mean slope."""
    points, gamma = points.copy(), gamma.copy()
    for column, knots, values in zip(stage.columns, stage.knots, stage.values, strict=True):
        rises, wanted = np.diff(values), points[:, column, None] - values[:-1]
        shares = (wanted * rises / (rises**2 + 1e-300)).clip(0, 1)
        piece = np.abs(shares * rises - wanted).round(9).argmin(axis=1)
        points[:, column] = (
            knots[piece] + shares[np.arange(len(piece)), piece] * np.diff(knots)[piece]
        )
        gamma[column] *= (np.ptp(values) / np.ptp(knots)) ** 2
    return points, gamma
