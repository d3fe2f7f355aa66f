"""Checks on what users pass, with errors that name the remedy."""

from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.cluster import is_dask
from leanmargin._fit.membership import SCHEMES
from leanmargin._lp import METHODS

KERNELS = ("linear", "rbf", "poly", "laplacian", "precomputed")
MAX_VECTORS = 4096
MAX_LAGS = 2000


def _named(value: object, names: Collection[str]) -> bool:
    return isinstance(value, str) and value in names


def _number(value: Any, least: float = -np.inf) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)) and float(value) >= least)


def _positive(value: Any) -> bool:
    return _number(value) and bool(value > 0)


def _count(value: Any, most: float = np.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= most


def _choices(names: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "kernel": (lambda v: _named(v, KERNELS) or callable(v), f"{_choices(KERNELS)} or a callable"),
    "C": (
        lambda v: _positive(v) or (isinstance(v, float) and v == np.inf),
        'a positive number, or float("inf") for the hard margin',
    ),
    "alpha": (lambda v: _named(v, ["auto"]) or _number(v, 0), '"auto" or a number from 0 up'),
    "epsilon": (lambda v: _named(v, ["auto"]) or _positive(v), '"auto" or a positive number'),
    "max_features": (lambda v: v is None or _count(v), "None or a whole number from 1 up"),
    "lags": (
        lambda v: _named(v, ["auto"]) or _count(v, MAX_LAGS),
        f'"auto" or a whole number from 1 to {MAX_LAGS}',
    ),
    "horizon": (_count, "a whole number from 1 up"),
    "half_life": (
        lambda v: v is None or _named(v, ["auto"]) or _positive(v),
        '"auto", None or a positive number of steps',
    ),
    "gamma": (
        lambda v: _named(v, ["learn", "scale"]) or _positive(v),
        '"learn", "scale" or a positive number',
    ),
    "n_vectors": (
        lambda v: v is None or _named(v, ["auto"]) or _count(v, MAX_VECTORS),
        f'"auto", None or a whole number from 1 to {MAX_VECTORS}',
    ),
    "membership": (
        lambda v: v is None or _named(v, SCHEMES) or callable(v),
        f"None, {_choices(SCHEMES)} or a callable",
    ),
    "solver": (lambda v: _named(v, METHODS), f"one of {_choices(METHODS)}"),
    "class_weight": (
        lambda v: v is None or _named(v, ["balanced"]) or isinstance(v, dict),
        'None, "balanced" or a dict from label to weight',
    ),
    "degree": (_count, "a whole number from 1 up"),
    "coef0": (_number, "a finite number"),
    "tol": (lambda v: v is None or _positive(v), "None or a positive number"),
    "max_iter": (lambda v: v is None or _count(v), "None or a whole number from 1 up"),
}


def check_parameters(parameters: dict[str, Any]) -> None:
    for name, (is_valid, wanted) in _RULES.items():
        if name in parameters and not is_valid(parameters[name]):
            raise ValueError(f"{name} must be {wanted}; got {parameters[name]!r}.")


def forget_fit(estimator: Any) -> None:
    """A fit of another kind may have left attributes that the next one lacks."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def refuse_dask(X: Any, remedy: str = "Use MCMClassifier or MCMRegressor") -> None:
    """scikit-learn's validation would gather every row without a word."""
    if is_dask(X):
        raise ValueError(
            f"This fit needs all rows on one machine, so it cannot take a Dask array. {remedy}, "
            "or pass X.compute() if it fits in memory."
        )


def as_matrix(X: Matrix) -> Matrix:
    """Return validated input as a `Matrix`."""
    if not sparse.issparse(X):
        return X
    rows = sparse.csr_array(X, copy=not X.has_canonical_format)
    rows.sum_duplicates()
    return rows


def per_row(values: Any, name: str, n_rows: int, most: float = np.inf) -> Array:
    """Return one number from 0 to `most` for each row. A single number serves every row."""
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    checked: Array = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if checked.shape != (n_rows,):
        raise ValueError(f"{name} must have one value for each of {n_rows} rows: {checked.shape}.")
    if checked.min() < 0 or checked.max() > most:
        raise ValueError(
            f"{name} must lie from 0 to {most:g}, but runs from {checked.min():g} to "
            f"{checked.max():g}. Use zero to leave a row out."
        )
    if not checked.any():
        raise ValueError(f"{name} is zero for every row. Give some rows a positive weight.")
    return checked


def group_indices(groups: Any, n_rows: int) -> Array | None:
    if groups is None:
        return None
    names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if names.shape != (n_rows,):
        raise ValueError(f"groups must have one value for each of {n_rows} rows: {names.shape}.")
    return np.asarray(np.unique(names, return_inverse=True)[1])


def class_weights(class_weight: Any, classes: Array, labels: Array, weights: Array) -> Array:
    """Return each class's weight. "balanced" evens out the classes' total sample weights."""
    if class_weight == "balanced":
        totals = np.bincount(labels, weights, minlength=len(classes))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1))
    if class_weight is None:
        return np.ones(len(classes))
    found = compute_class_weight(class_weight, classes=classes, y=classes)
    return per_row(found, "class_weight", len(classes))
