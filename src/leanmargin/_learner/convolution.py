"""The operations that filters are trained through, each with its backward pass.

A signal is F x channels x time x rows. With the rows last, every copy and sum runs over long,
contiguous stretches, and a convolution is one matrix product.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from leanmargin._data.arrays import Array
from leanmargin._model.filters import FilterShape


def unfolded(x: Array, shape: FilterShape) -> Array:
    """Return F x groups x (a group's inputs x taps) x (outputs x rows): im2col."""
    n_folds, n_inputs, length, n_rows = x.shape
    fold, channel, time, row = x.strides
    taps = as_strided(
        x,
        (n_folds, n_inputs, shape.taps, shape.n_outputs(length) * shape.pool, n_rows),
        (fold, channel, time, time * shape.stride, row),
        writeable=False,
    )
    n_groups = n_inputs if shape.is_depthwise else 1
    return np.ascontiguousarray(taps).reshape(n_folds, n_groups, -1, taps.shape[3] * n_rows)


def convolved(weights: Array, columns: Array) -> Array:
    """Return F x filters x (outputs x rows), for F x filters x inputs x taps weights."""
    grouped = weights.reshape(len(weights), columns.shape[1], -1, columns.shape[2])
    return np.asarray(grouped @ columns).reshape(*weights.shape[:2], -1)


def weights_gradient(grad_output: Array, columns: Array, weights: Array) -> Array:
    grouped = grad_output.reshape(len(weights), columns.shape[1], -1, columns.shape[3])
    return np.asarray(grouped @ columns.mT).reshape(weights.shape)


def input_gradient(
    grad_output: Array, weights: Array, shape: FilterShape, size: tuple[int, ...]
) -> Array:
    """Return the gradient of a signal of this size, one tap at a time."""
    grad_input = np.zeros(size, grad_output.dtype)
    for tap in range(shape.taps):
        own = weights[..., tap]
        term = own * grad_output if shape.is_depthwise else own.mT.copy() @ grad_output
        term = term.reshape(*size[:2], -1, size[3])
        grad_input[:, :, tap :: shape.stride][:, :, : term.shape[2]] += term
    return grad_input


def averaged(x: Array, size: int) -> Array:
    """Return the means of `size` outputs in a row. Those left over, the earliest, go unread."""
    n_folds, n_filters, length, n_rows = x.shape
    read = x[:, :, length % size :].reshape(n_folds, n_filters, -1, size, n_rows)
    return np.asarray(np.full(size, 1 / size, x.dtype) @ read)


class Normalised(NamedTuple):
    """Batch normalisation along the last axis: `centred / deviation` is its output.

    Attributes:
        is_own_mean, is_own_deviation: Whether each is the batch's, and so moves with its values.
    """

    centred: Array
    mean: Array
    deviation: Array
    is_own_mean: bool = False
    is_own_deviation: bool = False

    @classmethod
    def of(cls, x: Array, least_variance: float) -> "Normalised":
        mean = x.mean(axis=-1, keepdims=True)
        centred = x - mean
        variance = np.vecdot(centred, centred)[..., None] / x.shape[-1]
        return cls(centred, mean, np.sqrt(variance + least_variance), True, True)

    def backward(self, grad_output: Array) -> tuple[Array, Array, Array]:
        """Return the gradients of an offset, of a factor, and of the input times its deviation."""
        count = grad_output.shape[-1]
        grad_offset = grad_output.sum(axis=-1, keepdims=True)
        grad_factor = np.vecdot(grad_output, self.centred)[..., None] / self.deviation
        grad_input = grad_output - grad_offset / count if self.is_own_mean else grad_output
        if self.is_own_deviation:
            grad_input -= self.centred * (grad_factor / self.deviation / count)
        return grad_offset, grad_factor, grad_input
