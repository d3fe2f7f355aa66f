"""Ridge regression along a whole path of penalties, from one eigendecomposition."""

import numpy as np
from scipy import linalg

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import row_blocks
from leanmargin._model.scoring import Affine

PENALTIES = 10.0 ** np.arange(1, -8, -0.5)  # times the mean eigenvalue


def ridge_path(X: Array, targets: Array, costs: Array) -> list[Affine]:
    """Return a linear model of the M x P targets for each of `PENALTIES`."""
    shares = costs / costs.sum()
    mean, middle = (shares.astype(X.dtype) @ X).astype(np.float64), shares @ targets
    roots = np.sqrt(shares)[:, None]
    residuals = roots * (targets - middle)
    if len(X) < X.shape[1]:
        rows = roots * (X - mean)
        variances, mixes = linalg.eigh(rows @ rows.T, driver="evd")
        axes, along = rows.T @ mixes, mixes.T @ residuals
    else:
        gram, products = np.zeros((len(mean), len(mean))), np.zeros((len(mean), len(middle)))
        for block in row_blocks(*X.shape):
            rows = roots[block] * (X[block] - mean)
            gram += rows.T @ rows
            products += rows.T @ residuals[block]
        variances, axes = linalg.eigh(gram, driver="evd")
        along = axes.T @ products
    ridges = PENALTIES[:, None] * (variances.mean() or 1.0)
    path = axes @ (along / (variances.clip(0) + ridges)[:, :, None])
    return [Affine(weights.T, middle - mean @ weights) for weights in path]
