"""A fitted decision function as plain data."""

from dataclasses import dataclass

import numpy as np

from leanmargin.arrays import Array, Matrix, row_width
from leanmargin.blocks import stack_blocks
from leanmargin.kernels import Kernel


@dataclass(frozen=True)
class Model:
    """scores = phi(x) @ weights.T + intercept, for P problems.

    Attributes:
        weights: P x n without a kernel, where phi(x) = x. Otherwise P x B.
        vectors: B x n. phi(x) holds the kernel's value against each.
    """

    weights: Array
    intercept: Array
    kernel: Kernel | None = None
    vectors: Matrix = None

    def scores(self, X: Matrix) -> Array:
        """Return the M x P scores."""
        if not self.weights.size:
            return np.tile(self.intercept, (X.shape[0], 1))
        phi = self.kernel.against(self.vectors) if self.kernel else lambda rows: rows
        # One memory layout gives one rounding, so a loaded model repeats the scores exactly.
        weights = np.ascontiguousarray(self.weights.T)
        width = max(row_width(X), len(weights) if self.kernel else 0)
        scores = stack_blocks(lambda rows: phi(X[rows]) @ weights, X.shape[0], width)
        return np.asarray(scores + self.intercept)


def winners(scores: Array) -> Array:
    """Return each row's class index, from one score for two classes or one for each class."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
