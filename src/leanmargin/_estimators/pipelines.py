"""From an estimator or a Pipeline to a `Predictor`. Only this file knows their classes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from leanmargin._data.arrays import Array
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.least_squares import LeastSquaresMCMClassifier
from leanmargin._estimators.regressor import MCMRegressor
from leanmargin._estimators.search import MCMClassifierCV
from leanmargin._estimators.selector import MCMFeatureSelector
from leanmargin._model.encoding import Encoding, Feature, Input, Reading, table_encoding, unnamed
from leanmargin._model.predictor import Predictor
from leanmargin.tables import TableEncoder

ESTIMATORS: tuple[type, ...] = (
    MCMClassifier,
    MCMClassifierCV,
    LeastSquaresMCMClassifier,
    MCMRegressor,
)
MAX_VALUES = 2**24
FARTHEST_CUT = 1e30  # stands for a threshold that no score passes


def to_predictor(model: Any) -> Predictor:
    *steps, last = _steps(model)
    threshold = last if isinstance(last, FixedThresholdClassifier) else None
    if threshold is not None:
        *inner, last = _steps(getattr(threshold, "estimator_", threshold.estimator))
        steps += inner
    if not isinstance(last, ESTIMATORS):
        raise TypeError(
            f"Cannot export {type(last).__name__}. Give a fitted classifier or regressor, or a "
            f"Pipeline that ends in one."
        )
    predictor = _predictor(last, prepare(steps, last))
    if threshold is None:
        return predictor
    return replace(predictor, head=replace(predictor.head, cut=_cut(threshold, predictor)))


def prepare(steps: Sequence[Any], estimator: Any = None) -> Encoding:
    """Merge the steps before an estimator into one formula for each feature."""
    for position, step in enumerate(steps):
        if type(step) not in _APPLY and (position or type(step) is not TableEncoder):
            raise TypeError(
                f"Cannot export a Pipeline with {type(step).__name__}. The steps before the model "
                f"may be {', '.join(kind.__name__ for kind in _APPLY)}. Export the model alone "
                f"and apply that step yourself, or for ONNX use register_skl2onnx."
            )
    for step in filter(lambda step: step is not None, (*steps, estimator)):
        check_is_fitted(step)
    first = steps[0] if steps else estimator
    if isinstance(first, TableEncoder):
        preparation, steps = table_encoding(first.columns_), steps[1:]
    else:
        names = getattr(first, "feature_names_in_", unnamed(first.n_features_in_))
        preparation = Encoding(tuple(map(Input, names)), tuple(map(Feature, range(len(names)))))
    for step in steps:
        preparation = _APPLY[type(step)](step, preparation)
    return preparation


def fitted_steps(model: Any) -> list[Any]:
    """Return the steps that a row passes, without the Pipelines, searches and thresholds."""
    *steps, last = _steps(model)
    if isinstance(last, FixedThresholdClassifier):
        return steps + fitted_steps(getattr(last, "estimator_", last.estimator))
    return [*steps, last]


def final_estimator(model: Any) -> Any:
    return fitted_steps(model)[-1]


def _steps(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [model]
    used = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [inner for step in used for inner in _steps(step)] or [None]


def _predictor(estimator: Any, preparation: Encoding) -> Predictor:
    if callable(estimator.kernel) or estimator.kernel == "precomputed":
        raise TypeError(
            "An export computes its own kernel, so it cannot hold a callable or precomputed one. "
            'Use "rbf", "linear", "poly" or "laplacian".'
        )
    own = estimator.predictor_
    model = own.stages[-1]
    if (size := model.weights.size + np.size(getattr(model, "vectors", ()))) > MAX_VALUES:
        raise ValueError(
            f"The model holds {size:,} numbers, and an export at most {MAX_VALUES:,}. "
            f"Use fewer vectors or features."
        )
    return Predictor((preparation, *own.stages), own.head)


def _cut(wrapper: FixedThresholdClassifier, predictor: Predictor) -> float:
    """Return the score at which the threshold lies."""
    if predictor.head.classes is None or len(predictor.head.classes) != 2:
        raise ValueError("A threshold needs two classes. Export the model without it.")
    if wrapper.threshold == "auto":
        return 0.0
    sign = -1 if wrapper.pos_label == predictor.head.classes[0] else 1
    if wrapper.response_method == "decision_function" or predictor.head.slopes is None:
        return float(sign * wrapper.threshold)
    log_odds = sign * logit(np.clip(wrapper.threshold, 0, 1))
    return float(
        np.clip(log_odds / predictor.head.slopes[int(log_odds > 0)], -FARTHEST_CUT, FARTHEST_CUT)
    )


def _scaled(before: Encoding, origins: Any, scales: Any, bounds: Any = None) -> Encoding:
    """Apply (feature - origin) / scale, then clip to `bounds`. None leaves that part out."""
    count = len(before.features)
    starts: Array = np.zeros(count) if origins is None else origins.astype(np.float64)
    factors: Array = np.ones(count) if scales is None else 1 / scales.astype(np.float64)
    features = []
    for feature, start, factor in zip(before.features, starts, factors, strict=True):
        feature = feature.rescaled(float(start), float(factor))
        feature = replace(feature, is_scaled=feature.is_scaled or scales is not None)
        if bounds is not None and feature.reading is Reading.NUMBER:
            low, high = map(feature.reading_at, bounds)
            fill = None if feature.fill is None else float(np.clip(feature.fill, low, high))
            low, high = np.clip([feature.low, feature.high], low, high).tolist()
            feature = replace(feature, fill=fill, low=low, high=high)
        features.append(feature)
    return replace(before, features=tuple(features))


def _standard(step: StandardScaler, before: Encoding) -> Encoding:
    return _scaled(before, step.mean_ if step.with_mean else None, step.scale_)


def _min_max(step: MinMaxScaler, before: Encoding) -> Encoding:
    scales = 1 / step.scale_.astype(np.float64)
    return _scaled(before, -step.min_ * scales, scales, step.feature_range if step.clip else None)


def _max_abs(step: MaxAbsScaler, before: Encoding) -> Encoding:
    return _scaled(before, None, step.scale_, (-1, 1) if getattr(step, "clip", False) else None)


def _robust(step: RobustScaler, before: Encoding) -> Encoding:
    return _scaled(before, step.center_, step.scale_)


def _imputed(step: SimpleImputer, before: Encoding) -> Encoding:
    marker = np.nan if pd.isna(step.missing_values) else float(step.missing_values)
    is_first = all(feature == Feature(feature.column) for feature in before.features)
    if any(feature.fill is not None for feature in before.features) or not (
        is_first or np.isnan(marker)
    ):
        raise ValueError(
            "An export fills in missing values once, and finds a missing_values other than NaN "
            "only in the raw row. Keep one SimpleImputer, and put it first."
        )
    features = [
        replace(feature, fill=feature.reading_at(fill))
        for feature, fill in zip(before.features, map(float, step.statistics_), strict=True)
        if not np.isnan(fill)  # the imputer drops a column that was always missing
    ]
    indicated = step.indicator_.features_ if step.add_indicator else []
    features += [Feature(before.features[j].column, Reading.ABSENCE) for j in indicated]
    return Encoding(before.inputs, tuple(features), marker)


def _selected(step: MCMFeatureSelector, before: Encoding) -> Encoding:
    return replace(before, features=tuple(compress(before.features, step.get_support())))


_APPLY = {
    StandardScaler: _standard,
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
    RobustScaler: _robust,
    SimpleImputer: _imputed,
    MCMFeatureSelector: _selected,
}
