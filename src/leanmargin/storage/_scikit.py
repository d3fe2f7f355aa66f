"""scikit-learn's steps: what is kept of each, and how it is rebuilt through the public API."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

State: TypeAlias = dict[str, Any]


def assigned(step: Any, fitted: State) -> Any:
    vars(step).update(fitted)
    return step


@dataclass(frozen=True)
class Layout:
    """The names that are stored.

    Attributes:
        amend: Adds to the step's parameters and fitted state what `rebuild` needs.
        rebuild: Makes a new step fitted. One with private state is fitted on made-up rows.
    """

    parameters: str
    fitted: str
    amend: Callable[[Any, State, State], None] = lambda step, parameters, fitted: None
    rebuild: Callable[[Any, State], Any] = assigned


def _amend_imputer(imputer: SimpleImputer, parameters: State, fitted: State) -> None:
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
    fitted.update(statistics_=statistics, indicated=indicated)


def _rebuild_imputer(imputer: SimpleImputer, fitted: State) -> SimpleImputer:
    statistics = fitted["statistics_"]
    rows = np.full((2, len(statistics)), 1.0 if imputer.missing_values == 0 else 0.0)
    rows[1, fitted["indicated"]] = imputer.missing_values
    names = fitted.get("feature_names_in_")
    imputer.fit(rows if names is None else pd.DataFrame(rows, columns=names))
    return assigned(imputer, {"statistics_": statistics})


LAYOUTS: dict[type, Layout] = {
    StandardScaler: Layout("with_mean with_std", "mean_ var_ scale_"),
    MinMaxScaler: Layout("feature_range clip", "min_ scale_ data_min_ data_max_ data_range_"),
    MaxAbsScaler: Layout("clip", "scale_ max_abs_"),
    RobustScaler: Layout(
        "with_centering with_scaling quantile_range unit_variance", "center_ scale_"
    ),
    SimpleImputer: Layout(
        "missing_values strategy fill_value add_indicator keep_empty_features",
        "statistics_ indicated",
        _amend_imputer,
        _rebuild_imputer,
    ),
}
