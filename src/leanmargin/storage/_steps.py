"""Each kind of step that a model file holds: what is kept of it, and how it is rebuilt.

The names listed here are the format. Add to them freely, but an old file must still load.
"""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from leanmargin._data.columns import CategoryColumn, NumberColumn
from leanmargin._estimators.base import BaseClassifier, BaseMachine
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.forecaster import MCMForecaster
from leanmargin._estimators.inputs import check_parameters
from leanmargin._estimators.least_squares import LeastSquaresMCMClassifier
from leanmargin._estimators.regressor import MCMRegressor
from leanmargin._estimators.selector import MCMFeatureSelector
from leanmargin.storage._values import decode, encode
from leanmargin.tables._encoder import TableEncoder


@dataclass(frozen=True)
class Layout:
    estimator: type
    parameters: str
    fitted: str


_INPUT = "n_features_in_ feature_names_in_"
_KERNEL = "kernel C alpha gamma n_vectors membership degree coef0 random_state"
_SOLVER = "solver verbose tol max_iter"
_MODEL = (
    f"{_INPUT} intercept_ coef_ vectors_ vector_weights_ gamma_ support_ n_vectors_ alpha_ "
    "feature_importances_"
)
_SOLUTION = "n_iter_ converged_ h_ objective_ gap_ size_curve_"
_CLASSES = "classes_ multilabel_ probability_slopes_"
LAYOUTS = {
    "MCMClassifier": Layout(
        MCMClassifier, f"{_KERNEL} {_SOLVER} class_weight", f"{_MODEL} {_CLASSES} {_SOLUTION}"
    ),
    "MCMRegressor": Layout(
        MCMRegressor, f"{_KERNEL} {_SOLVER} epsilon", f"{_MODEL} {_SOLUTION} epsilon_"
    ),
    "LeastSquaresMCMClassifier": Layout(
        LeastSquaresMCMClassifier, f"{_KERNEL} class_weight", f"{_MODEL} {_CLASSES}"
    ),
    "MCMFeatureSelector": Layout(
        MCMFeatureSelector,
        "max_features C alpha membership class_weight",
        f"{_INPUT} feature_importances_ alpha_",
    ),
    "MCMForecaster": Layout(
        MCMForecaster,
        "lags horizon half_life kernel C alpha n_vectors random_state",
        "lags_ log_ difference_ history_ validation_error_",
    ),
    "FixedThresholdClassifier": Layout(
        FixedThresholdClassifier, "threshold pos_label response_method", ""
    ),
    "TableEncoder": Layout(TableEncoder, "categorical ignore_case", ""),
    "StandardScaler": Layout(StandardScaler, "with_mean with_std", f"{_INPUT} mean_ var_ scale_"),
    "MinMaxScaler": Layout(
        MinMaxScaler, "feature_range clip", f"{_INPUT} min_ scale_ data_min_ data_max_ data_range_"
    ),
    "MaxAbsScaler": Layout(MaxAbsScaler, "clip", f"{_INPUT} scale_ max_abs_"),
    "RobustScaler": Layout(
        RobustScaler,
        "with_centering with_scaling quantile_range unit_variance",
        f"{_INPUT} center_ scale_",
    ),
    "SimpleImputer": Layout(
        SimpleImputer,
        "missing_values strategy fill_value add_indicator keep_empty_features",
        f"{_INPUT} statistics_ indicated",
    ),
}


def to_record(step: Any) -> dict[str, Any]:
    """Return a fitted step as JSON data."""
    step = getattr(step, "best_estimator_", step)
    kind = next((kind for kind, layout in LAYOUTS.items() if type(step) is layout.estimator), None)
    if kind is None:
        raise TypeError(
            f"A model file cannot hold {type(step).__name__}. It holds a fitted "
            f"{', '.join(LAYOUTS)}, or a Pipeline of them. Apply other steps before the model."
        )
    layout = LAYOUTS[kind]
    given = step.get_params(deep=False)
    parameters = _storable_settings({k: given[k] for k in layout.parameters.split() if k in given})
    record: dict[str, Any] = {"type": kind}
    if isinstance(step, FixedThresholdClassifier):
        record["estimator"] = to_record(getattr(step, "estimator_", step.estimator))
    else:
        check_is_fitted(step)
    fitted = {name: getattr(step, name) for name in layout.fitted.split() if hasattr(step, name)}

    if isinstance(step, MCMForecaster):
        record["regressor"] = [to_record(part) for part in step.regressor_]
    elif isinstance(step, SimpleImputer):
        parameters, fitted = _imputer_state(step, parameters, fitted)
    elif isinstance(step, TableEncoder):
        parameters["categorical"] = [str(name) for name in step.categorical]
        record["columns"] = [asdict(column) for column in step.columns_]
    record["parameters"] = {name: encode(value) for name, value in parameters.items()}
    record["fitted"] = {name: encode(value) for name, value in fitted.items()}
    return record


def from_record(record: dict[str, Any]) -> Any:
    """Rebuild a step. Only the classes and attributes in LAYOUTS can come out."""
    layout = LAYOUTS[record["type"]]
    parameters = {name: decode(value) for name, value in record["parameters"].items()}
    fitted = {name: decode(value) for name, value in record["fitted"].items()}
    if unknown := set(fitted) - set(layout.fitted.split()):
        raise ValueError(f"{record['type']} has no attribute {min(unknown)!r}")

    if layout.estimator is FixedThresholdClassifier:
        classifier = from_record(record["estimator"])
        return with_threshold(classifier, **parameters)
    if layout.estimator is MaxAbsScaler and not parameters.get("clip"):
        parameters = {}  # older versions of scikit-learn lack the parameter
    step = layout.estimator(**parameters)
    if isinstance(step, SimpleImputer):
        return _refitted_imputer(step, fitted)
    if isinstance(step, TableEncoder):
        step.columns_ = [_column(fields) for fields in record["columns"]]
    for name, value in fitted.items():
        setattr(step, name, value)
    if isinstance(step, MCMForecaster):
        step.regressor_ = make_pipeline(*map(from_record, record["regressor"]))
    if isinstance(step, BaseMachine | MCMFeatureSelector | MCMForecaster):
        _check_shapes(step)
    return step


def with_threshold(classifier: BaseClassifier, **parameters: Any) -> FixedThresholdClassifier:
    """Give a fitted classifier an operating point, without fitting it again."""
    wrapper = FixedThresholdClassifier(classifier, **parameters)
    wrapper.estimator_ = classifier
    return wrapper


def _storable_settings(parameters: dict[str, Any]) -> dict[str, Any]:
    if callable(parameters.get("kernel")):
        raise TypeError(
            "A model file holds no code, so it cannot hold a callable kernel. Use a named kernel, "
            'or kernel="precomputed".'
        )
    # These two steer only the fit, so the scores lose nothing without them.
    if callable(parameters.get("membership")):
        parameters["membership"] = None
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    return parameters


def _imputer_state(
    imputer: SimpleImputer, parameters: dict[str, Any], fitted: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    if callable(imputer.strategy):
        raise TypeError("A model file holds no code. Give SimpleImputer a named strategy.")
    if pd.isna(imputer.missing_values):
        parameters["missing_values"] = np.nan
    statistics = np.array(imputer.statistics_, dtype=np.float64)
    # Ask for the values that it fills in: it rounds them to the type that it was fitted on.
    blank = np.full((1, len(statistics)), parameters["missing_values"], dtype=np.float64)
    kept = ~np.isnan(statistics)
    with warnings.catch_warnings(action="ignore"):
        statistics[kept] = np.asarray(imputer.transform(blank))[0, : kept.sum()]
    indicated = imputer.indicator_.features_ if imputer.add_indicator else np.zeros(0, int)
    return parameters, fitted | {"statistics_": statistics, "indicated": indicated}


def _refitted_imputer(imputer: SimpleImputer, fitted: dict[str, Any]) -> SimpleImputer:
    """An imputer has private state, so fit it on two rows made to give the saved public state."""
    statistics = fitted["statistics_"]
    rows = np.full((2, len(statistics)), 1.0 if imputer.missing_values == 0 else 0.0)
    rows[1, fitted["indicated"]] = imputer.missing_values
    names = fitted.get("feature_names_in_")
    imputer.fit(rows if names is None else pd.DataFrame(rows, columns=names))
    imputer.statistics_ = statistics
    return imputer


def _column(fields: dict[str, Any]) -> NumberColumn | CategoryColumn:
    if fields["kind"] == "category":
        fields["categories"] = tuple(fields["categories"])
        return CategoryColumn(**fields)
    column = NumberColumn(**fields)
    if column.kind not in ("number", "date") or not column.scale > 0:
        raise ValueError(f"column {column.name!r} has no valid kind and scale")
    return column


def _expected_shapes(model: Any) -> dict[str, tuple[int, ...]]:
    if isinstance(model, MCMFeatureSelector):
        return {"feature_importances_": (model.n_features_in_,)}
    if isinstance(model, MCMForecaster):
        return {"history_": (model.lags_,)}
    width, count, n_problems = model.n_features_in_, model.n_vectors_, 1
    if isinstance(model, BaseClassifier) and (len(model.classes_) > 2 or model._is_multilabel()):
        n_problems = len(model.classes_)
    shapes: dict[str, tuple[int, ...]] = {"intercept_": (n_problems,)}
    if model.kernel == "linear":
        return shapes | {"coef_": (n_problems, width) if is_classifier(model) else (width,)}
    shapes["vector_weights_"] = (n_problems, count)
    if model.kernel == "precomputed":
        return shapes | {"support_": (count,)}
    return shapes | {"vectors_": (count, width), "gamma_": (width,)}


def _check_shapes(model: Any) -> None:
    """NumPy would broadcast many wrong shapes into wrong scores without a word."""
    for name, shape in _expected_shapes(model).items():
        array = getattr(model, name)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} should be finite and of shape {shape}")
    check_parameters(model.get_params())
