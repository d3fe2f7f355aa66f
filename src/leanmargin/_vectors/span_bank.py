"""Vectors for wide rows, placed along the principal axes so that a step ignores the columns.

A row keeps its coordinates and, last, its distance from the axes' span. A vector stays in the span,
so its distance to every row is exact. The price is one learned width for all features.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._model.kernels import Gaussian, Kernel
from leanmargin._vectors.banks import GaussianBank, RowIndex

WIDE_COLUMNS, MANY_VALUES = 500, 2**19  # below either, a width for each feature takes seconds
SPANNED_ROWS = 2000  # their Gram matrix takes a second to diagonalise; of more, half as many serve
KEPT_VARIANCE = 0.9  # digits and text were then as accurate as with every column
LEAST_VARIANCE = 0.75  # over all rows, where only some have made the axes
LEAST_SAVING = 4  # times fewer coordinates than columns


@dataclass(frozen=True)
class Span:
    """Orthonormal axes `mixes.T @ anchors`, in units of the kernel's widths and from `origin`."""

    origin: Array
    anchors: Matrix
    mixes: Array
    coordinates: Array

    @classmethod
    def of(cls, X: Matrix, kernel: Kernel) -> "Span | None":
        """Return the span of the leading axes, if it holds the rows in far fewer coordinates."""
        n_rows, n = X.shape
        if n < WIDE_COLUMNS or n_rows * n < MANY_VALUES:
            return None
        if sparse.issparse(X):
            origin, X = np.zeros(n), X @ sparse.diags_array(kernel.stretches)
        else:
            origin = X.mean(axis=0, dtype=np.float64)
            X = (X - origin) * kernel.stretches
        anchors = X[: n_rows if n_rows <= SPANNED_ROWS else SPANNED_ROWS // 2]
        variances, axes = linalg.eigh(-dense(anchors @ anchors.T), driver="evd")
        count = 1 + int(np.searchsorted(np.cumsum(-variances), -KEPT_VARIANCE * variances.sum()))
        if LEAST_SAVING * count > n or not variances[0] < 0:
            return None
        mixes = axes[:, :count] / np.sqrt(-variances[:count])
        inside = dense(X @ anchors.T) @ mixes
        lengths = (X * X).sum(axis=1)
        outside = np.maximum(0, lengths - np.square(inside).sum(axis=1))
        if outside.sum() > (1 - LEAST_VARIANCE) * lengths.sum():
            return None
        return cls(origin, anchors, mixes, np.column_stack([inside, np.sqrt(outside)]))


class SpanBank(GaussianBank):
    def __init__(self, span: Span, kernel: Kernel, n_replicas: int, learn_widths: bool) -> None:
        n = span.coordinates.shape[1]
        super().__init__(span.coordinates, Gaussian(np.ones(n)), n_replicas, learn_widths)
        self.span, self.full_kernel = span, kernel
        self.moves = (np.arange(n) < n - 1).astype(np.float32)

    def rates(self) -> list[Array]:
        vectors, widths = super().rates()
        return [vectors * self.moves, widths]

    def gradients(self, rows: RowIndex, by_values: Array, by_overlaps: Array) -> list[Array]:
        vectors, widths = super().gradients(rows, by_values, by_overlaps)
        return [vectors, np.broadcast_to(widths.sum(axis=2, keepdims=True), widths.shape)]

    def result(self) -> tuple[Kernel, Array, None]:
        (narrow, inside, _), span, kernel = super().result(), self.span, self.full_kernel
        offsets = dense((inside[:, :-1] @ span.mixes.T) @ span.anchors)
        vectors = span.origin + offsets / np.where(kernel.gamma > 0, kernel.stretches, np.inf)
        return replace(kernel, gamma=kernel.gamma * narrow.gamma[0]), vectors, None

    def _as_vectors(self, which: Array) -> Array:
        vectors = super()._as_vectors(which)
        vectors[..., -1] = -self.origin[-1]
        return vectors
