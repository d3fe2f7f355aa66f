"""Fuzzy memberships: how much each row's error should count, from 0 to 1."""

import numpy as np
from scipy import sparse

from leanmargin.arrays import Array, Matrix
from leanmargin.blocks import stack_blocks, transposed_product

RADIUS_SLACK = 0.01
"""Lin and Wang's delta as a share of the class radius. It keeps the farthest row above zero."""


def center_membership(X: Matrix, labels: Array, weights: Array) -> Array:
    """Return 1 - distance / (radius + delta), measured from the weighted mean of a row's class."""
    membership = np.ones(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        members = X[rows]
        center = transposed_product(members, weights[rows] / weights[rows].sum())
        distances = _distances(members, center)
        if distances.max() > 1e-12 * np.linalg.norm(center):
            membership[rows] = 1 - distances / (distances.max() * (1 + RADIUS_SLACK))
    return membership


def _distances(X: Matrix, point: Array) -> Array:
    if sparse.issparse(X):
        squares = X.astype(np.float64).power(2).sum(axis=1) - 2 * (X @ point) + point @ point
        return np.asarray(np.sqrt(np.maximum(squares, 0)))
    return stack_blocks(lambda rows: np.linalg.norm(X[rows] - point, axis=1), *X.shape)


SCHEMES = {"center": center_membership}
