"""Anomalies, learned from normal rows alone."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from leanmargin._data.arrays import Array
from leanmargin._data.cells import from_polars
from leanmargin._data.columns import fit_columns
from leanmargin._estimators.inputs import forget_fit, refuse_dask
from leanmargin._fit.guard import Known, best_size, fit_detector
from leanmargin._model.encoding import table_encoding, unnamed
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor

MAX_VECTORS = 1024  # they are placed on a few thousand rows


class MCMNoveltyDetector(OutlierMixin, BaseEstimator):
    """Tell rows unlike the normal ones by their distance to a handful of vectors.

    X is raw: unscaled, with missing values, or a data frame with text columns.

    Parameters
    ----------
    false_alarms : float, default=0.05
        The share of new normal rows to call anomalies. The limit is set on held-out rows.
    n_vectors : int or "auto", default="auto"
        At most this many. "auto" chooses up to 32 on held-out rows.
    max_bytes, max_ram : int, optional
        The flash and RAM that the exported C may take. The model is then rounded to integers.
    chip : str, default="cortex-m4f"
        The chip that the budgets are for.

    Attributes
    ----------
    vectors_ : ndarray of shape (n_vectors_, n_features_in_)
        In X's units; a category is its code.
    n_vectors_ : int
    offset_ : float
        `score_samples` less this is `decision_function`.
    predictor_ : Predictor
        The fitted model as plain data.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        false_alarms: float = 0.05,
        n_vectors: int | str = "auto",
        *,
        max_bytes: int | None = None,
        max_ram: int | None = None,
        chip: str = "cortex-m4f",
    ) -> None:
        self.false_alarms = false_alarms
        self.n_vectors = n_vectors
        self.max_bytes = max_bytes
        self.max_ram = max_ram
        self.chip = chip

    def fit(self, X: ArrayLike, y: object = None, groups: ArrayLike | None = None) -> Self:
        """Learn from normal rows. Those of one group, such as a recording, are held out whole."""
        self._check_parameters()
        refuse_dask(X, "Fit on a sample")
        forget_fit(self)
        table = self._table(X, reset=True)
        encoding = table_encoding(fit_columns(table, (), ignore_case=True, standardize=False))
        if not encoding.features:
            raise ValueError("No value of any column repeats, so none can be called normal.")
        features = encoding.apply(encoding.raw_rows(table))
        ones = np.ones(len(features))
        known = Known(features, np.zeros(len(ones), int), ones, _groups(groups, len(ones)))
        size = best_size(known) if isinstance(self.n_vectors, str) else self.n_vectors
        guard = fit_detector(known, self.false_alarms, size, np.arange(features.shape[1]))
        self.predictor_ = Predictor((encoding, guard), Head(Output.NOVELTY))

        points = np.tile(features.mean(axis=0), (len(guard.vectors), 1))
        points[:, guard.columns] = guard.vectors
        self.vectors_, self.n_vectors_ = encoding.nearest_rows(points), len(points)
        self.offset_ = -guard.limit
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return 1 for a normal row and -1 for an anomaly."""
        rows = self._rows(X)
        return self.predictor_.answers(rows)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return scores that are below zero for anomalies."""
        rows = self._rows(X)
        return -self.predictor_.scores(rows)[:, 0]

    def score_samples(self, X: ArrayLike) -> Array:
        """Return scores that fall as a row moves away from its nearest vector."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def most_unusual(self, X: ArrayLike) -> Array:
        """Return the name of each row's most unusual column: x0, x1 and so on for an array."""
        rows = self._rows(X)
        names = np.array([entry.name for entry in self.predictor_.encoding.inputs], dtype=object)
        return np.asarray(names[self.predictor_.most_unusual(rows)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        encoding = self.predictor_.encoding
        names = [entry.name for entry in encoding.inputs]
        return encoding.raw_rows(self._table(X, reset=False).set_axis(names, axis=1))

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        X = from_polars(X)
        if isinstance(X, pd.DataFrame) and not X.empty:
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", unnamed(X.shape[1]))
        return pd.DataFrame(X).set_axis(names, axis=1)

    def _check_parameters(self) -> None:
        rate, size = self.false_alarms, self.n_vectors
        if not (isinstance(rate, Real) and 0 < rate < 1):
            raise ValueError(f"false_alarms must be a share above 0 and below 1; got {rate!r}.")
        if size != "auto" and not (isinstance(size, Integral) and 1 <= size <= MAX_VECTORS):
            raise ValueError(
                f'n_vectors must be "auto" or a whole number from 1 to {MAX_VECTORS}; got {size!r}.'
            )


def _groups(groups: ArrayLike | None, n_rows: int) -> Array | None:
    if groups is None:
        return None
    names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if names.shape != (n_rows,):
        raise ValueError(f"groups must have one value for each of {n_rows} rows: {names.shape}.")
    return np.asarray(np.unique(names, return_inverse=True)[1])
