"""Filters with their pooling, and the normalisation of the features that they give."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.convolution import (
    Normalised,
    averaged,
    convolved,
    input_gradient,
    unfolded,
    weights_gradient,
)
from leanmargin._learner.network import Examples, FakeQuantiser, Inputs, Layer, Parameters
from leanmargin._model.bank import FeatureBank, Kind, WindowFeature
from leanmargin._model.filters import (
    FLOOR,
    TOP_GAIN,
    TOP_OUTPUT,
    TOP_WEIGHT,
    FilterLayer,
    FilterShape,
)
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import Affine
from leanmargin._model.window import Window

WEIGHT_GRID = FakeQuantiser(-TOP_WEIGHT - 1.0, 1.0, 2 * TOP_WEIGHT + 2)
WEIGHT_SPREAD = 2.8  # in steps of that grid: it rounds a normal distribution about best
ONE = 32.0  # a normalised sum's deviation, in output levels. They saturate at eight of those
NORM_RATE = 0.015
WEIGHT_RATE, ROUNDED_WEIGHT_RATE = 0.25, 0.05
"""Free weights grow, which slows them by itself. Rounded ones are held to their spread."""
DEPTHWISE_OFFSET = 1.0  # its ReLU starts nearly open, since the next layer mixes and rectifies
LEAST_SPREAD = 4.0  # features are whole numbers on a chip, so less is mostly their rounding
LEAST_SUM_SPREAD = 16.0
"""A layer's gains share one shift. Behind a dead filter, normalising would ask for so large a
gain that all the others rounded to zero."""
MEASURING_ROWS = 256
BLOCK_VALUES = 2**17  # of the windows that are scored at once, whose signals then stay in the cache
SQUARED = (Kind.DEVIATION, Kind.CORRELATION)  # their sums cancel, and need doubles
IN_TRAINING = np.zeros(0)
"""The noise of a layer that draws none, but normalises by its batch only in training."""


class _Pass(NamedTuple):
    """What one convolution's backward pass needs."""

    input_size: tuple[int, ...]
    columns: Array
    normalised: Normalised
    is_active: Array
    output_size: tuple[int, ...]
    slopes: Array | None


@dataclass(frozen=True)
class Filters(Layer):
    """From rows of channels x samples levels to the features of a `Window` with these filters.

    Each convolution is followed by batch normalisation, a ReLU and any average pooling. A feature
    is the logarithm of a filter's sum over a part of the window. The window's statistics come
    first, and have nothing to learn. Layer i has the parameters "weights i", which count in steps
    of their grid, "factors i" and "offsets i", and the measured "means i" and "deviations i".
    """

    window: Window
    shapes: tuple[FilterShape, ...]
    seed: int = 0
    weight_rate: float = WEIGHT_RATE

    @property
    def grids(self) -> dict[str, FakeQuantiser]:
        return {f"weights {i}": WEIGHT_GRID for i in range(len(self.shapes))}

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        rng, width, found = np.random.default_rng(self.seed), len(self.window.channels), {}
        for i, shape in enumerate(self.shapes):
            n_filters, taps, n_inputs = shape.weights_shape(width)
            found[f"weights {i}"] = rng.normal(0, WEIGHT_SPREAD, (1, n_filters, n_inputs, taps))
            found[f"factors {i}"] = np.ones((1, n_filters, 1))
            found[f"offsets {i}"] = np.full(
                (1, n_filters, 1), DEPTHWISE_OFFSET * shape.is_depthwise
            )
            width = n_filters
        found = {name: values.astype(np.float32) for name, values in found.items()}
        return found | self.measured(found, inputs(slice(MEASURING_ROWS)))

    def measured(self, parameters: Parameters, x: Array) -> Parameters:
        """Return the means and deviations of these rows, which predictions normalise by."""
        found = {}
        for i, one in enumerate(self._filtered(parameters, x, IN_TRAINING)[1]):
            found[f"means {i}"], found[f"deviations {i}"] = one.normalised[1:3]
        return found

    def respread(self, parameters: Parameters) -> Parameters:
        """Scale each filter's weights to suit the grid. Normalisation undoes that."""
        found = dict(parameters)
        for name in self.grids:
            spreads = np.sqrt(np.square(parameters[name]).mean(axis=(2, 3), keepdims=True))
            found[name] = parameters[name] * (WEIGHT_SPREAD / spreads)
        return found

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        rates = {"weights": self.weight_rate, "factors": NORM_RATE, "offsets": NORM_RATE}
        layers = range(len(self.shapes))
        return {f"{name} {i}": np.array(rate) for name, rate in rates.items() for i in layers}

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array:
        return IN_TRAINING

    def forward(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[Array, list[_Pass]]:
        block = 1 + BLOCK_VALUES // x.shape[1]
        if noise is None and len(x) > block:
            parts = np.split(x, range(block, len(x), block))
            return np.hstack([self.forward(parameters, part, None)[0] for part in parts]), []
        pooled, passes = self._filtered(parameters, x, noise)
        statistics = self._statistics(x.reshape(len(x), len(self.window.channels), -1))
        shared = statistics[None].repeat(len(pooled[0]) if pooled else 1, axis=0)
        return np.concatenate([shared, *pooled], axis=1).mT, passes

    def backward(
        self, parameters: Parameters, cache: list[_Pass], grad_output: Array, to_input: bool
    ) -> tuple[Parameters, None]:
        found, end, grad = {}, grad_output.shape[2], None
        for i, shape in reversed(list(enumerate(self.shapes))):
            own, weights = cache[i], parameters[f"weights {i}"]
            n_folds, n_filters, length, n_rows = own.output_size
            if grad is None:
                grad = np.zeros(own.output_size, own.columns.dtype)
            if own.slopes is not None:
                start = end - shape.parts * n_filters
                features = grad_output.mT[:, start:end].reshape(n_folds, -1, n_filters, n_rows)
                grad_parts = features.transpose(0, 2, 1, 3) * own.slopes
                grad[:, :, length % shape.parts :] += grad_parts.repeat(length // shape.parts, 2)
                end = start
            if shape.pool > 1:
                grad = grad.repeat(shape.pool, axis=2)
            grad = grad.reshape(own.is_active.shape)
            grad *= own.is_active
            grad_offsets, grad_factors, grad = own.normalised.backward(grad)
            found[f"offsets {i}"] = ONE / shape.pool * grad_offsets
            found[f"factors {i}"] = ONE / shape.pool * grad_factors
            # The factor on each filter's gradient is cheaper to apply to the weights.
            scales = ONE / shape.pool * parameters[f"factors {i}"] / own.normalised.deviation
            found[f"weights {i}"] = scales[..., None] * weights_gradient(grad, own.columns, weights)
            if i:
                grad = input_gradient(grad, scales[..., None] * weights, shape, own.input_size)
        return found, None

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        """Normalisation folds into each filter's gain and bias."""
        layers = []
        for i, shape in enumerate(self.shapes):
            weights = WEIGHT_GRID.rounded(parameters[f"weights {i}"]).astype(np.int64)
            scales = ONE * (parameters[f"factors {i}"] / parameters[f"deviations {i}"])[:, 0]
            layers.append(
                _in_integers(
                    shape,
                    weights.transpose(0, 2, 1),
                    scales,
                    parameters[f"means {i}"][:, 0],
                    ONE * parameters[f"offsets {i}"][:, 0],
                )
            )
        return [self.window.with_filters(tuple(layers)), *following]

    def _filtered(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[list[Array], list[_Pass]]:
        """Return the F x features x rows of each layer that gives some, and all their passes."""
        n_rows, pooled, passes = len(x), [], []
        signal = np.ascontiguousarray(x.T).reshape(1, len(self.window.channels), -1, n_rows)
        for i, shape in enumerate(self.shapes):
            input_size, columns = signal.shape, unfolded(signal, shape)
            sums = convolved(parameters[f"weights {i}"], columns)
            if noise is None:
                mean = parameters[f"means {i}"]
                normalised = Normalised(sums - mean, mean, parameters[f"deviations {i}"])
            else:
                normalised = Normalised.of(sums, LEAST_SUM_SPREAD**2)
            sums = normalised.centred * (ONE * parameters[f"factors {i}"] / normalised.deviation)
            sums += ONE * parameters[f"offsets {i}"]
            signal = sums.clip(np.float32(0), np.float32(TOP_OUTPUT))
            is_active, slopes = signal == sums, None
            signal = signal.reshape(*signal.shape[:2], -1, n_rows)
            if shape.pool > 1:
                signal = averaged(signal, shape.pool)
            if shape.parts:
                size = signal.shape[2] // shape.parts
                means = averaged(signal[:, :, signal.shape[2] % shape.parts :], size)
                logarithms, slopes = _logarithm(size * (means + FLOOR))
                pooled.append(logarithms.transpose(0, 2, 1, 3).reshape(len(signal), -1, n_rows))
            passes.append(_Pass(input_size, columns, normalised, is_active, signal.shape, slopes))
        return pooled, passes

    def _statistics(self, levels: Array) -> Array:
        """Return statistics x rows. The channels that share a formula go through it together."""
        n_rows, _, length = levels.shape
        found = np.empty((len(self.window.features), n_rows), levels.dtype)
        for formula, (columns, *channels) in self._formulas.items():
            dtype = np.float64 if formula.kind in SQUARED else levels.dtype
            stacks = [
                levels.take(own, 1).reshape(-1, length).astype(dtype, copy=False)
                for own in channels
            ]
            values = FeatureBank(stacks, np.arange(length, dtype=dtype), False).value(formula)
            found[columns] = values.reshape(n_rows, -1).T
        return found

    @cached_property
    def _formulas(self) -> dict[WindowFeature, Array]:
        """Each formula's columns, their channels, and for a correlation their other channels."""
        alike = defaultdict(list)
        for column, feature in enumerate(self.window.features):
            if feature.kind is Kind.CORRELATION:
                formula = WindowFeature(Kind.CORRELATION, 0, 1)
                alike[formula].append([column, feature.channel, feature.detail])
            else:
                alike[replace(feature, channel=0)].append([column, feature.channel])
        return {formula: np.transpose(places) for formula, places in alike.items()}


def _logarithm(sums: Array) -> tuple[Array, Array]:
    """Return the bank's logarithm without its rounding, and its slope."""
    fraction, exponent = np.frexp(1 + sums)
    return 256 * (exponent.astype(sums.dtype) - 2 + 2 * fraction), 512 * fraction / (1 + sums)


def _in_integers(
    shape: FilterShape, weights: Array, scales: Array, means: Array, offsets: Array
) -> FilterLayer:
    """Return the layer nearest to scales * (sums - means) + offsets."""
    weights = np.where(scales[:, None, None] < 0, np.minimum(-weights, TOP_WEIGHT), weights)
    means, scales = np.sign(scales) * means, np.abs(scales)
    shift = int(np.clip(np.floor(np.log2(TOP_GAIN / (scales.max() + 1e-9))), 0, 24))
    gains = np.rint(scales * 2**shift).clip(0, TOP_GAIN)
    biases = np.rint(offsets - gains * means / 2**shift + 0.5).clip(-(2**15), 2**15 - 1)
    return FilterLayer(shape, weights, gains.astype(np.int64), shift, biases.astype(np.int64))


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Centres and scales each feature: by its batch in training, and else as last measured.

    Attributes:
        scales: If set, they divide the features instead, as a chip's shifts will.
    """

    scales: Array | None = None

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        return self.measured({}, inputs(slice(MEASURING_ROWS)))

    def measured(self, parameters: Parameters, x: Array) -> Parameters:
        found = self._normalised(x)
        return {"feature_means": found.mean.mT, "feature_scales": found.deviation.mT}

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array:
        return IN_TRAINING

    def forward(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[Array, Normalised]:
        if noise is None:
            mean, deviation = parameters["feature_means"].mT, parameters["feature_scales"].mT
            found = Normalised(x.mT - mean, mean, deviation)
        else:
            found = self._normalised(x)
        return (found.centred / found.deviation).mT, found

    def backward(
        self, parameters: Parameters, cache: Normalised, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        return {}, (cache.backward(grad_output.mT)[2] / cache.deviation).mT

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        factors = 1 / parameters["feature_scales"][0]
        return [Affine(np.diag(factors), -factors * parameters["feature_means"][0]), *following]

    def _normalised(self, x: Array) -> Normalised:
        found = Normalised.of(x.mT, LEAST_SPREAD**2)
        if self.scales is None:
            return found
        scales = np.broadcast_to(self.scales[:, None], found.mean.shape).astype(x.dtype)
        return found._replace(deviation=scales, is_own_deviation=False)
