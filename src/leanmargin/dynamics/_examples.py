"""Two sets in the plane, of the kinds in the paper's figure 1. Its own points are unpublished."""

import numpy as np

from leanmargin._data.arrays import Array

ROWS_PER_CLASS = 20


def separable(seed: int = 0) -> tuple[Array, Array]:
    """Return two squares of uniform points, with a clear strip between them."""
    y = np.repeat([-1, 1], ROWS_PER_CLASS)
    X = np.random.default_rng(seed).uniform(-0.9, 0.9, (len(y), 2))
    return X + np.outer(y, [1.2, 0.7]) + [0.5, 0.3], y


def gaussian(seed: int = 0) -> tuple[Array, Array]:
    """Return two normal clouds that overlap."""
    y = np.repeat([-1, 1], ROWS_PER_CLASS)
    X = np.random.default_rng(seed).normal(size=(len(y), 2))
    return X + np.outer(y, [0.9, 0.6]) + [0.5, 0.3], y
