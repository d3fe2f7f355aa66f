"""Feature selection by the weights that a sparse linear Minimal Complexity Machine keeps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import shared_cores
from leanmargin._estimators import diagnostics
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.inputs import (
    as_matrix,
    check_parameters,
    forget_fit,
    per_row,
    refuse_dask,
)
from leanmargin._fit.task import Fit, Task
from leanmargin._lp import Settings
from leanmargin._model.kernels import column_moments

CHANCE_SHARE = 0.65
"""alpha="auto", as a share of the strongest pull that columns of noise have on the empty model."""
KEPT_SHARE = 0.8  # of the columns in use, in each round of elimination
MAX_HALVINGS = 12


class MCMFeatureSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns that a sparse linear `MCMClassifier` gives a weight.

    It suits data with far more columns than rows. Columns are standardised for the fit, so their
    units do not matter, and `transform` returns them unchanged. y holds classes, or is an
    indicator matrix; a column is kept if any class or label uses it.

    Parameters
    ----------
    max_features : int or None, default=None
        The most columns to keep. While more are in use, the weakest are dropped and the program
        is solved again.
    alpha : "auto" or float, default="auto"
        The L1 weight; more keeps fewer columns. "auto" grows with the rows and the logarithm of
        the columns, as chance correlations do, and is lowered if it would keep none.

    The other parameters are those of `MCMClassifier`.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the absolute standardised weights. Zero for a column left out.
    alpha_ : float
        The L1 weight used.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 2000))
    >>> MCMFeatureSelector(2).fit(X, X[:, 7] > X[:, 1500]).get_support(indices=True).tolist()
    [7, 1500]
    """

    def __init__(
        self,
        max_features: int | None = None,
        *,
        C: float = 1.0,
        alpha: float | str = "auto",
        membership: str | Callable[[Matrix, Array], Array] | None = None,
        class_weight: str | dict[Any, float] | None = None,
    ) -> None:
        self.max_features = max_features
        self.C = C
        self.alpha = alpha
        self.membership = membership
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the columns."""
        settings = self.get_params(deep=False)
        check_parameters(settings)
        refuse_dask(X)
        forget_fit(self)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=True)
        X = as_matrix(X)
        weights = per_row(
            1 if sample_weight is None else sample_weight, "sample_weight", X.shape[0]
        )
        del settings["max_features"]
        if callable(scheme := self.membership):
            settings["membership"] = lambda standardised, labels: scheme(X, labels)
        with shared_cores():
            classifier = MCMClassifier("linear", **settings)
            task = classifier._prepare(_standardised(X, weights), y, weights).task
            if self.alpha == "auto":
                task, fit = _fit_above_chance(task)
            else:
                fit = Fit.linear(task.solve_on(task.X, Settings()))
            strengths, fit = _eliminate(task, fit, self.max_features or X.shape[1])
        diagnostics.warn_if_unconverged(fit)
        self.alpha_ = task.alpha
        self.feature_importances_ = strengths / (strengths.sum() or 1.0)
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "feature_importances_")
        return np.asarray(self.feature_importances_ > 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _standardised(X: Matrix, weights: Array) -> Matrix:
    """The intercept absorbs the means, so sparse columns stay sparse."""
    variances = column_moments(X, weights)[1]
    factors = np.where(variances > 0, variances, np.inf) ** -0.5
    return X @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors


def _fit_above_chance(task: Task) -> tuple[Task, Fit]:
    costs = task.weights if np.isinf(task.costs[0]) else task.costs
    share = float(((task.signs > 0) @ costs).mean() / costs.sum())
    # Under the empty model the smaller class pulls in full, and the larger balances it.
    odds = min(share, 1 - share) / max(share, 1 - share)
    spread = np.sqrt(odds * (costs**2 / task.weights).sum())
    alpha = CHANCE_SHARE * spread * np.sqrt(2 * np.log(1 + task.X.shape[1]))
    for halvings in range(MAX_HALVINGS):
        task = replace(task, alpha=float(alpha / 2**halvings))
        fit = Fit.linear(task.solve_on(task.X, Settings()))
        if fit.model.weights.any():
            break
    return task, fit


def _eliminate(task: Task, fit: Fit, most: int) -> tuple[Array, Fit]:
    """Return each column's strength, with at most `most` above zero, and the last fit."""
    strengths = np.abs(fit.model.weights).sum(axis=0)
    while (used := np.count_nonzero(strengths)) > most:
        kept = np.sort(np.argsort(-strengths, kind="stable")[: max(most, int(KEPT_SHARE * used))])
        fit = Fit.linear(task.solve_on(task.X[:, kept], Settings()))
        # Columns that are useful only together may all lose their weight; the ranking then stands.
        found = np.abs(fit.model.weights).sum(axis=0)
        found = found if found.any() else strengths[kept]
        strengths = np.zeros_like(strengths)
        strengths[kept] = found
    return strengths, fit
