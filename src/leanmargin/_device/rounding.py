"""Vectors and weights as small integers, with the scores kept as close as they can be."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky

from leanmargin._data.arrays import Array
from leanmargin._device.network import FINEST_STEP, Network
from leanmargin._model.head import Output, decide

WIDTHS = ((8, 8), (8, 16), (16, 16))
"""The bits of a vector's coordinate and of a weight, in the order tried."""
TOLERANCE, VALUE_TOLERANCE = 0.06, 0.01  # root mean square, against `Network.scale_of`
CHANGED = 0.004  # the share of answers that rounding may change
RIDGE = 1e-6


@dataclass(frozen=True)
class Rounded:
    """A network whose vectors are `vectors * step`, and whose weights are `weights * scale`."""

    network: Network
    vectors: Array
    step: float
    weights: Array
    scale: float


def round_closely(network: Network) -> Rounded:
    """Round to 8 bits, or to 16 where 8 would change too many answers."""
    source, t = network.source, network.probes()
    scores = network.scores(t)
    answers, is_value = (
        decide(source.head.output, scores, source.head.cut),
        source.head.output is Output.VALUE,
    )
    tolerance = (VALUE_TOLERANCE if is_value else TOLERANCE) * network.scale_of(scores)
    for bits in WIDTHS:
        rounded = round_network(network, t, *bits)
        moved = rounded.network.scores(t)
        error = np.sqrt(np.mean((moved - scores) ** 2))
        changed = (decide(source.head.output, moved, source.head.cut) != answers).reshape(
            len(t), -1
        )
        is_last = bits == WIDTHS[-1]
        if error <= tolerance and (is_value or is_last or changed.any(axis=1).mean() <= CHANGED):
            return rounded
    warnings.warn(
        f"Rounding this model moves its scores by about {error:.2g}. Export it as float32, or "
        f"train it with a larger alpha.",
        stacklevel=4,
    )
    return rounded


def round_network(network: Network, t: Array, vector_bits: int, weight_bits: int) -> Rounded:
    """Round the vectors, solve for the weights that restore the scores on `t`, and round those."""
    step = network.step if vector_bits == 8 else fine_step(network)
    vectors = np.round(network.vectors / step).astype(f"int{vector_bits}")
    moved = replace(network, vectors=vectors * step)
    if not network.weights.any():
        return Rounded(moved, vectors, step, network.weights.astype(np.int8), 1.0)

    units = moved.units(t)
    lost = (network.units(t) - units) @ network.weights.T
    means = units.mean(axis=0)
    # The largest weights come last, so they are rounded first and the others make up for them.
    order = np.argsort(np.abs(network.weights).max(axis=0), kind="stable")
    centred = (units - means)[:, order]
    gram = centred.T @ centred
    factor = cholesky(gram + (RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram)))
    solved = network.weights[:, order] + cho_solve((factor, False), centred.T @ lost).T

    levels = 2 ** (weight_bits - 1) - 1
    scale = float(np.abs(solved).max()) / levels
    weights = np.empty(solved.shape, f"int{weight_bits}")
    weights[:, order] = _nearest_plane(solved / scale, factor, levels)
    change = lost.mean(axis=0) + (network.weights - weights * scale) @ means
    result = replace(moved, weights=weights * scale, intercept=network.intercept + change)
    return Rounded(result, vectors, step, weights, scale)


def fine_step(network: Network) -> float:
    """Return the spacing of 16-bit values: the 8-bit one over a power of two."""
    most = 4 if network.kind == "poly" else 5
    finest = FINEST_STEP.get(network.kind, network.step)
    return float(network.step / 2 ** min(most, int(np.log2(network.step / finest))))


def _nearest_plane(weights: Array, factor: Array, levels: int) -> Array:
    """Babai's rounding: each weight absorbs the errors of those rounded before it."""
    result, errors = np.zeros_like(weights), np.zeros_like(weights)
    is_largest = np.abs(weights) == np.abs(weights).max()  # stays put, and so keeps the scale
    for i in reversed(range(len(factor))):
        owed = errors[:, i + 1 :] @ factor[i, i + 1 :] / factor[i, i]
        result[:, i] = np.round(weights[:, i] + owed * ~is_largest[:, i]).clip(-levels, levels)
        errors[:, i] = weights[:, i] - result[:, i]
    return result
