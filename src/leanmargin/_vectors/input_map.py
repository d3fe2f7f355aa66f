"""The map z = W g(x) in front of the vectors, while it is being learned, in F replicas.

g is a curve for each feature, and W a width for each feature or a projection. Outputs are float32
arrays of shape F x d x rows.
"""

import math
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._model.curves import Curves
from leanmargin._model.scoring import Affine
from leanmargin._vectors.bends import Bends

TOTAL_VARIANCE = 4.0  # of z at the start: rows then feel several vectors, but not all
WIDTH_RATE, PROJECTION_RATE = 0.03, 0.04  # of the typical entry of W, per step
CURVE_RATE = 0.025  # of a deviation, per step
AXES_ROWS = 3000
KNOT_EFFECT = 0.01  # a knot that moves z by less, in units of the kernel's radius, is dropped
NOISE_POOL = 2**18


@dataclass(frozen=True)
class Features:
    """The rows that a map reads: M x n, in float32, centred and of about unit spread.

    Attributes:
        bends: Present if curves are learned.
        basis: If X holds the task's features in fewer coordinates, the map to them.
    """

    X: Array
    bends: Bends | None = None
    basis: Affine | None = None


class InputMap:
    """Its `parameters` are W, as F x d x n or F x n x 1 widths, and then any curves' values.

    Args:
        dimension: Of the projection; 0 for widths.
        noise: The deviation of what is added to g(x) in training.
    """

    def __init__(
        self,
        features: Features,
        dimension: int,
        noise: float,
        n_replicas: int,
        rng: np.random.Generator,
    ) -> None:
        self.features, self.dimension, self.noise, self.rng = features, dimension, noise, rng
        curves = [features.bends.start[None]] if features.bends else []
        self.parameters = [np.ones(0), *curves]
        start = _first_matrix(self._curved(slice(AXES_ROWS)), dimension)
        self.parameters = [np.repeat(p, n_replicas, axis=0) for p in (start[None], *curves)]
        self.pool: Array = np.zeros(0)

    def rates(self) -> list[Array]:
        size = np.sqrt(np.mean(self.parameters[0] ** 2))
        rates = [size * (PROJECTION_RATE if self.dimension else WIDTH_RATE), CURVE_RATE]
        return [np.array(rate) for rate in rates[: len(self.parameters)]]

    def values(self, rows: Array | slice, noisy: bool = False) -> Array:
        """Return z. With `noisy`, `gradients` can follow."""
        x = self._curved(rows)
        if noisy:
            x = x + self._noise(x) if self.noise else x
            self.last = rows, x
        W = self.parameters[0]
        return np.asarray(x @ W.mT if self.dimension else x * W.mT).mT

    def gradients(self, by_z: Array) -> list[Array]:
        """Chain a loss's derivatives by the last noisy values."""
        (rows, x), W, bends = self.last, self.parameters[0], self.features.bends
        by_W = by_z @ x if self.dimension else np.einsum("...dr,...rd->...d", by_z, x)[:, :, None]
        if bends is None:
            return [by_W]
        if self.dimension:
            by_curved = by_z.mT @ W[:, :, bends.columns]
        else:
            by_curved = (W[:, bends.columns] * by_z[:, bends.columns]).mT
        return [by_W, bends.gradient(self.parameters[1], rows, by_curved)]

    def replica(self, index: int) -> Self:
        single = copy(self)
        single.parameters = [values[index : index + 1].copy() for values in self.parameters]
        return single

    def result(self, vectors: Array, scale: float) -> tuple[list[Curves | Affine], Array, Array]:
        """Return the first replica's stages, and the vectors and widths of what they put out.

        The kernel is exp(-scale * |z - vectors|**2).
        """
        W, vectors = dense(self.parameters[0][0]) * scale**0.5, dense(vectors) * scale**0.5
        stages: list[Curves | Affine] = []
        if bends := self.features.bends:
            effects = np.linalg.norm(W, axis=0 if self.dimension else 1)[bends.columns]
            stages.append(bends.curves(self.parameters[1][0], KNOT_EFFECT / (effects + 1e-9)))
        if not self.dimension:
            widths = np.where(np.abs(W[:, 0]) > 1e-6, W[:, 0], 1e-6)
            return stages, vectors / widths, widths**2
        basis = self.features.basis
        projection = Affine(W, np.zeros(len(W)))
        if basis is not None:
            projection = Affine(W @ basis.weights, W @ basis.intercept)
        return [*stages, projection], vectors, np.ones(len(W))

    def _curved(self, rows: Array | slice) -> Array:
        """Return g(x), as F x rows x n or, without curves, rows x n."""
        X, bends = self.features.X, self.features.bends
        if bends is None:
            return X[rows]
        curved = bends.at(self.parameters[1], rows)
        if len(bends.columns) == X.shape[1]:
            return curved
        whole = np.repeat(X[rows][None], len(curved), axis=0)
        whole[:, :, bends.columns] = curved
        return whole

    def _noise(self, x: Array) -> Array:
        """Drawing afresh would cost more than the rest of a step, so windows of a pool serve."""
        size = math.prod(x.shape[-2:])
        if len(self.pool) < 2 * size:
            count = max(2 * size, min(NOISE_POOL, 16 * size))
            self.pool = self.rng.standard_normal(count, np.float32)
        start = self.rng.integers(len(self.pool) - size)
        return np.float32(self.noise) * self.pool[start : start + size].reshape(x.shape[-2:])


def _first_matrix(x: Array, dimension: int) -> Array:
    """Return equal widths, or the leading principal axes."""
    x = (x[0] if x.ndim == 3 else x).T.astype(np.float64)
    x -= x.mean(axis=1, keepdims=True)
    if dimension:
        variances, axes = np.linalg.eigh(x @ x.T / x.shape[1])
        matrix, total = axes[:, : -dimension - 1 : -1].T, variances[-dimension:].sum()
    else:
        matrix, total = np.ones((len(x), 1)), np.square(x).mean(axis=1).sum()
    return np.ascontiguousarray(matrix * np.sqrt(TOTAL_VARIANCE / (total or 1)), np.float32)
