"""The transformer in front of every model that the command line trains."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from leanmargin._data.arrays import Array
from leanmargin._data.cells import match_columns
from leanmargin._data.columns import CategoryColumn, Column, NumberColumn, infer_kind


class TableEncoder(TransformerMixin, BaseEstimator):
    """Standardise a data frame's numbers and dates, and turn its text into 0/1 features.

    A missing number becomes the column's median, and a missing category is a category of its own.
    `transform` finds columns by name, in any order and letter case, and ignores the others.

    Parameters
    ----------
    categorical : names of columns to take as categories even if they hold numbers
    ignore_case : whether "Red" and "red" are one category

    Attributes
    ----------
    columns_ : one record of plain data for each column, in the order of the features
    """

    def __init__(self, categorical: Sequence[str] = (), ignore_case: bool = True) -> None:
        self.categorical = categorical
        self.ignore_case = ignore_case

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        names = [str(name) for name in _checked(X).columns]
        categorical = set(match_columns(self.categorical, names))
        self.columns_: list[Column] = []
        for position, (name, (_, column)) in enumerate(zip(names, X.items(), strict=True)):
            kind = "category" if position in categorical else infer_kind(column)
            self.columns_.append(
                CategoryColumn.fit(name, column, self.ignore_case)
                if kind == "category"
                else NumberColumn.fit(name, kind, column)
            )
        return self

    def transform(self, X: pd.DataFrame) -> Array:
        check_is_fitted(self)
        positions = match_columns(self.feature_names_in_, _checked(X).columns)
        slices = self.feature_slices()
        features = np.zeros((len(X), slices[-1].stop))
        for column, position, own in zip(self.columns_, positions, slices, strict=True):
            column.encode(X.iloc[:, position], features[:, own])
        return features

    def inverse_transform(self, X: Array) -> pd.DataFrame:
        """Return points, such as a model's vectors, in the table's own units and categories."""
        pairs = zip(self.columns_, self.feature_slices(), strict=True)
        return pd.DataFrame({col.name: col.decode(np.asarray(X)[:, own]) for col, own in pairs})

    def feature_slices(self) -> list[slice]:
        """Return where each column's features lie in the transformed matrix."""
        widths = [len(column.feature_names) for column in self.columns_]
        ends = np.cumsum(widths).tolist()
        return [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([name for col in self.columns_ for name in col.feature_names], dtype=object)

    @property
    def feature_names_in_(self) -> Array:
        return np.array([column.name for column in self.columns_], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)


def _checked(table: Any) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"This model finds its columns by name, so it takes a pandas DataFrame, not "
            f"{type(table).__name__}."
        )
    return table
