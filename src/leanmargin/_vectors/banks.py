"""A set of vectors while it is being learned, in F replicas that train side by side.

Kernel values are float32 arrays of shape F x B x rows: the long axis is last, where NumPy is fast.
"""

from copy import copy
from dataclasses import replace
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._model.kernels import Kernel

RowIndex = slice | Array

VECTOR_RATE = 0.05  # of the kernel's radius, per step
WIDTH_RATE = 0.1  # of a width's logarithm, per step
# Quadratic priors on log widths, in units of one row's cost: on each feature's departure from
# their mean, and on the mean's departure from "scale".
FEATURE_PRIOR = 5.0
MEAN_PRIOR = 3.0
PRIOR_ROWS = 50_000
REOPENED = 0.7  # when vectors are added, no log width stays further below zero
MAX_DENSIFIED_VALUES = 2**24  # 64 MB; dense products are quicker, and dense rows can be centred


class Bank(Protocol):
    parameters: list[Array]
    """What gradient steps move."""

    def values(self, rows: RowIndex) -> Array: ...

    def candidates(self, replica: int, which: Array, rows: Array) -> Array:
        """Return the values on `rows` that the rows `which` would have as vectors."""

    def add(self, which: Array) -> None:
        """Make F x k rows into vectors."""

    def overlaps(self) -> Array:
        """Return the F x B x B kernel values among the vectors."""

    def rates(self) -> list[Array]:
        """Return each parameter's largest step."""

    def gradients(self, rows: RowIndex, by_values: Array, by_overlaps: Array) -> list[Array]:
        """Chain a loss's derivatives by the logarithms of the values and of the overlaps."""

    def weight_scales(self) -> Array:
        """Return the F x B sizes of the values, which weights move in inverse proportion to."""

    def replica(self, index: int) -> Self: ...

    def result(self) -> tuple[Kernel, Array, Array | None]:
        """Return the first replica's kernel, vectors and, if they are rows, their positions."""


class GaussianBank:
    """RBF vectors that move freely and, if asked, a width for each feature.

    The rows are centred and scaled so that the kernel starts as exp(-|x - z|**2).
    """

    def __init__(self, X: Matrix, kernel: Kernel, n_replicas: int, learn_widths: bool) -> None:
        n = X.shape[1]
        self.kernel, self.learn_widths = kernel, learn_widths
        self.scale = np.sqrt(kernel.gamma)
        if sparse.issparse(X) and X.shape[0] * n > MAX_DENSIFIED_VALUES:
            self.origin = np.zeros(n)
            self.X = (X @ sparse.diags_array(self.scale)).astype(np.float32)
        else:
            self.origin = dense(X[:2000]).mean(axis=0)
            centred = np.subtract(dense(X), self.origin, out=np.empty(X.shape, np.float32))
            self.X = np.multiply(centred, self.scale.astype(np.float32), out=centred)
        self.squares = self.X**2
        self.parameters = [
            np.zeros((n_replicas, 0, n), np.float32),
            np.zeros((n_replicas, 1, n), np.float32),
        ]

    def values(self, rows: RowIndex) -> Array:
        vectors, log_widths = self.parameters
        return self._values(vectors, log_widths, rows)

    def candidates(self, replica: int, which: Array, rows: Array) -> Array:
        log_widths = self.parameters[1][replica : replica + 1]
        return np.asarray(self._values(self._as_vectors(which[None]), log_widths, rows)[0])

    def add(self, which: Array) -> None:
        vectors, log_widths = self.parameters
        # A feature that fewer vectors had no use for feels no pull once its width has vanished.
        log_widths = np.maximum(log_widths, -REOPENED)
        self.parameters = [np.concatenate([vectors, self._as_vectors(which)], axis=1), log_widths]

    def overlaps(self) -> Array:
        vectors, log_widths = self.parameters
        products = (vectors * np.exp(log_widths)) @ vectors.mT
        lengths = products.diagonal(axis1=1, axis2=2)
        return _exp(2 * products - lengths[:, :, None] - lengths[:, None, :])

    def rates(self) -> list[Array]:
        vectors, log_widths = self.parameters
        # Beside many rows the priors are faint, and a quick width shuts before the vectors have
        # found its feature's use.
        patience = min(1.0, PRIOR_ROWS / self.X.shape[0]) ** 2.5
        radius = np.exp(-log_widths / 2) / vectors.shape[2] ** 0.5
        return [VECTOR_RATE * radius, np.array(WIDTH_RATE * self.learn_widths * patience)]

    def gradients(self, rows: RowIndex, by_values: Array, by_overlaps: Array) -> list[Array]:
        vectors, log_widths = self.parameters
        widths = np.exp(log_widths)
        pull = _times(by_values, self.X[rows])
        mass = by_values.sum(axis=2, keepdims=True)
        mutual = by_overlaps @ vectors - by_overlaps.sum(axis=2, keepdims=True) * vectors
        offsets = pull - mass * vectors + mutual
        spread = _times(by_values.sum(axis=1, keepdims=True), self.squares[rows])
        spread -= ((pull + offsets) * vectors).sum(axis=1, keepdims=True)
        mean = log_widths.sum(axis=2, keepdims=True) / vectors.shape[2]
        prior = FEATURE_PRIOR * (log_widths - mean) + MEAN_PRIOR / vectors.shape[2] * mean
        return [2 * widths * offsets, prior - widths * spread]

    def weight_scales(self) -> Array:
        return np.ones(self.parameters[0].shape[:2], np.float32)

    def replica(self, index: int) -> Self:
        single = copy(self)
        single.parameters = [values[index : index + 1].copy() for values in self.parameters]
        return single

    def result(self) -> tuple[Kernel, Array, None]:
        vectors, log_widths = (dense(values[0]) for values in self.parameters)
        kernel = replace(self.kernel, gamma=self.kernel.gamma * np.exp(log_widths[0]))
        return kernel, self.origin + vectors / self.scale, None

    def _as_vectors(self, which: Array) -> Array:
        return dense(self.X[which.ravel()]).astype(np.float32).reshape(*which.shape, -1)

    def _values(self, vectors: Array, log_widths: Array, rows: RowIndex) -> Array:
        widths = np.exp(log_widths)
        weighted = vectors * widths
        exponent = _times(2 * weighted, self.X[rows].T)
        exponent -= (weighted * vectors).sum(axis=2, keepdims=True)
        exponent -= _times(widths, self.squares[rows].T)
        return _exp(exponent)


class RowBank:
    """Training rows as vectors, for any kernel. Nothing moves, so the values are kept."""

    def __init__(self, X: Matrix, kernel: Kernel, n_replicas: int) -> None:
        self.X, self.kernel = X, kernel
        self.parameters: list[Array] = []
        self.chosen = np.zeros((n_replicas, 0), dtype=np.intp)
        self.stored = np.zeros((n_replicas, 0, X.shape[0]), np.float32)

    def values(self, rows: RowIndex) -> Array:
        return self.stored[:, :, rows]

    def candidates(self, replica: int, which: Array, rows: Array) -> Array:
        return self.kernel(self.X[rows], self.X[which]).T

    def add(self, which: Array) -> None:
        fresh = self.kernel(self.X, self.X[which.ravel()]).T.reshape(*which.shape, -1)
        if np.abs(fresh).max() > 1e15:
            raise ValueError("Kernel values pass 1e15. Standardise X, or lower gamma or degree.")
        self.stored = np.concatenate([self.stored, fresh], axis=1, dtype=np.float32)
        self.chosen = np.hstack([self.chosen, which])

    def overlaps(self) -> Array:
        return np.take_along_axis(self.stored, self.chosen[:, None, :], axis=2)

    def rates(self) -> list[Array]:
        return []

    def gradients(self, rows: RowIndex, by_values: Array, by_overlaps: Array) -> list[Array]:
        return []

    def weight_scales(self) -> Array:
        return np.asarray(np.maximum(2 * np.sqrt((self.stored**2).mean(axis=2)), 1e-3))

    def replica(self, index: int) -> Self:
        single = copy(self)
        single.chosen = self.chosen[index : index + 1]
        single.stored = self.stored[index : index + 1].copy()
        return single

    def result(self) -> tuple[Kernel, Array, Array]:
        return self.kernel, dense(self.X[self.chosen[0]]), self.chosen[0]


def _times(stack: Array, matrix: Matrix) -> Array:
    """Multiply every replica by one matrix, dense or sparse, in a single call."""
    product = stack.reshape(-1, stack.shape[2]) @ matrix
    return np.asarray(product.reshape(*stack.shape[:2], matrix.shape[1]))


def _exp(exponent: Array) -> Array:
    # Smaller results would turn subnormal in later products, and slow them tenfold.
    return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)
