"""Signed RBF vectors behind curves or a projection, which are learned with them."""

from copy import copy
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._model.curves import Curves
from leanmargin._model.kernels import Gaussian, Kernel
from leanmargin._model.scoring import Affine
from leanmargin._vectors.banks import VECTOR_RATE
from leanmargin._vectors.input_map import TOTAL_VARIANCE, InputMap

SCALE = 1 / TOTAL_VARIANCE  # signed sums need the wider kernel that gamma="scale" gives
MAP_PRIOR = 4.0  # the cost of moving a typical entry of W by its own size, in rows' costs
PACE = 2.0  # a batch here has four times the rows, so the map can move faster


class MappedBank:
    """A `Bank` whose kernel is exp(-SCALE * |z - p|**2), for the z of an `InputMap`."""

    def __init__(self, inputs: InputMap) -> None:
        self.inputs, self.start = inputs, inputs.parameters[0][:1].copy()
        self.vectors = inputs.values(slice(0)).mT

    @property
    def parameters(self) -> list[Array]:
        return [self.vectors, *self.inputs.parameters]

    @parameters.setter
    def parameters(self, values: list[Array]) -> None:
        self.vectors, *self.inputs.parameters = values

    def values(self, rows: slice | Array) -> Array:
        self.z = self.inputs.values(rows, noisy=True)
        return _kernel(self.vectors, self.z)

    def candidates(self, replica: int, which: Array, rows: Array) -> Array:
        return _kernel(self.inputs.values(which)[replica].T, self.inputs.values(rows)[replica])

    def add(self, which: Array) -> None:
        fresh = [self.inputs.values(rows)[replica].T for replica, rows in enumerate(which)]
        self.vectors = np.concatenate([self.vectors, np.stack(fresh)], axis=1)

    def overlaps(self) -> Array:
        return _kernel(self.vectors, self.vectors.mT)

    def rates(self) -> list[Array]:
        radius = (SCALE * self.vectors.shape[2]) ** -0.5
        return [np.array(VECTOR_RATE * radius), *(PACE * rate for rate in self.inputs.rates())]

    def gradients(self, rows: slice | Array, by_values: Array, by_overlaps: Array) -> list[Array]:
        vectors, z = self.vectors, self.z
        mass = by_values.sum(axis=2, keepdims=True) + by_overlaps.sum(axis=2, keepdims=True)
        by_vectors = by_values @ z.mT + by_overlaps @ vectors - mass * vectors
        by_z = vectors.mT @ by_values - by_values.sum(axis=1, keepdims=True) * z
        by_inputs = self.inputs.gradients(2 * SCALE * by_z)
        typical = np.square(self.start).sum() / len(self.start[0])
        by_inputs[0] += 2 * MAP_PRIOR * (self.inputs.parameters[0] - self.start) / typical
        return [2 * SCALE * by_vectors, *by_inputs]

    def weight_scales(self) -> Array:
        return np.ones(self.vectors.shape[:2], np.float32)

    def replica(self, index: int) -> Self:
        single = copy(self)
        single.inputs, single.vectors = self.inputs.replica(index), self.vectors[[index]]
        return single

    def stages(self) -> list[Curves | Affine]:
        """Return what rows go through before the kernel of `result`."""
        return self.inputs.result(self.vectors[0], SCALE)[0]

    def result(self) -> tuple[Kernel, Array, None]:
        _, vectors, gamma = self.inputs.result(self.vectors[0], SCALE)
        return Gaussian(gamma), vectors, None


def _kernel(vectors: Array, z: Array) -> Array:
    exponent = 2 * SCALE * vectors @ z
    exponent -= SCALE * np.square(vectors).sum(axis=-1, keepdims=True)
    exponent -= SCALE * np.square(z).sum(axis=-2, keepdims=True)
    return np.asarray(np.exp(exponent.clip(-30, 0, out=exponent), out=exponent))
