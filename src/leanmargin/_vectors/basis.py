"""Fewer coordinates for wide rows, so that a step on a projection does not grow with the columns.

The basis is orthonormal, so noise added to the coordinates is still the same in every direction.
"""

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import product, transposed_product
from leanmargin._model.scoring import Affine

AXES = 112  # on ten digits, more principal axes added no accuracy
SPANNED_ROWS = 300  # up to this many, the basis spans every row, and nothing is lost
SKETCH_ROWS = 5000
POWER_STEPS = 2
ENOUGH_VARIANCE = 0.6
"""If the axes hold less, as in text, the targets may lie mostly outside them."""
RIDGE_STEPS = 4  # the span of this many gradients holds a good ridge regression


def principal_basis(X: Matrix, rng: np.random.Generator, count: int = AXES) -> tuple[Affine, bool]:
    """Return the map to the leading principal axes, and whether they hold enough variance."""
    X = X[:SKETCH_ROWS]
    n_rows, mean = X.shape[0], np.asarray(X.mean(axis=0), X.dtype)
    spanned = n_rows <= SPANNED_ROWS
    sketch = np.eye(n_rows) if spanned else rng.standard_normal((n_rows, count + 16))
    for _ in range(1 if spanned else 1 + POWER_STEPS):
        axes = _orthonormal(_pulled(X, mean, sketch))
        sketch = product(X, axes) - mean @ axes
    variances, rotation = np.linalg.eigh(dense(sketch.T @ sketch) / n_rows)
    count = n_rows if spanned else count
    squares = X.power(2) if sparse.issparse(X) else np.square(X)
    total = float(squares.sum()) / n_rows - mean @ mean
    axes = dense(axes @ rotation[:, : -count - 1 : -1])
    return Affine(axes.T, -mean @ axes), bool(variances[-count:].sum() >= ENOUGH_VARIANCE * total)


def with_targets(basis: Affine, X: Matrix, targets: Array, costs: Array) -> Affine:
    """Add the directions that a ridge regression on M x P targets would use."""
    mean = transposed_product(X, costs / costs.sum())
    axes, residuals = basis.weights.T, targets - costs @ targets / costs.sum()
    for _ in range(RIDGE_STEPS):
        fresh = _pulled(X, mean, residuals * costs[:, None])
        fresh = _orthonormal(fresh - axes @ (axes.T @ fresh))
        axes, residuals = np.hstack([axes, fresh]), product(X, fresh) - mean @ fresh
    return Affine(axes.T, -mean @ axes)


def _pulled(X: Matrix, mean: Array, left: Array) -> Array:
    """Return (X - mean).T @ left, without making X dense."""
    left = left.astype(X.dtype)
    return np.asarray(X.T @ left - np.outer(mean, left.sum(axis=0)))


def _orthonormal(columns: Array) -> Array:
    """Return a basis of the columns' span. Their Gram matrix is much quicker than a QR."""
    strengths, rotation = np.linalg.eigh(dense(columns).T @ dense(columns))
    kept = strengths >= 1e-9 * strengths[-1]
    return np.asarray(
        columns @ (rotation[:, kept] / np.sqrt(strengths[kept] + 1e-30)), columns.dtype
    )
