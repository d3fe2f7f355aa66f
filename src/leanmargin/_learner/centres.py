"""The heads of shared centres: every score has a signed weight on every vector.

Their penalty stands in for the linear program's. It rounds the L1 term, leaves h out, and adds the
SVM's w K w, which makes a growing model approach a smooth function rather than fit noise.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._learner.network import Examples, HeadLayer, Inputs, Parameters
from leanmargin._model.kernels import Gaussian, Kernel
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import KernelSum

L1_SHARE, NORM_SHARE = 0.4, 0.8
"""Of alpha. Together they restrain about as the program does, yet leave every vector a gradient."""

WEIGHT_RATE = 0.25  # weights of a few units must be reachable in forty steps
VECTOR_RATE = 0.05  # of the kernel's radius, per step
WIDTH_RATE = 0.1  # of a width's logarithm, per step
FEATURE_PRIOR, MEAN_PRIOR = 5.0, 3.0
"""Quadratic penalties on log widths: on each one's departure from their mean, and on that mean."""

# Smaller results would turn subnormal in later products, and slow them tenfold.
EXPONENTS = np.float32(-30), np.float32(0)
PRIOR_ROWS = 50_000  # beside more rows than this, those penalties are faint
REOPENED = 0.7  # when vectors are added, no log width stays further below zero


@dataclass(frozen=True)
class SharedCentres(HeadLayer):
    """Scores are "weights" @ kernel values + "intercept". It starts with no "vectors"."""

    alpha: float

    batch_rows = 1280  # on fewer, a step's time is mostly the interpreter's

    @abstractmethod
    def values(self, parameters: Parameters, x: Matrix) -> Array:
        """Return the F x B x rows kernel values."""

    @abstractmethod
    def values_of(self, candidates: Matrix, parameters: Parameters, x: Matrix) -> Array:
        """Return the candidates x rows values that they would have as one fold's vectors."""

    @abstractmethod
    def with_vectors(self, parameters: Parameters, added: Array) -> Parameters:
        """Return the parameters with F x k inputs as further vectors, but not yet their weights."""

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        costs, width = examples.costs, inputs(slice(1)).shape[-1]
        means = costs @ examples.targets.T / costs.sum(axis=1, keepdims=True)
        return {
            "vectors": np.zeros((1, 0, width), examples.X.dtype),
            "weights": np.zeros((1, len(examples.targets), 0), np.float32),
            "intercept": means[:, :, None],
        }

    def rates(self, parameters: Parameters, x: Matrix) -> Parameters:
        return {"weights": np.array(WEIGHT_RATE), "intercept": np.array(WEIGHT_RATE / 4)}

    def forward(
        self, parameters: Parameters, x: Matrix, noise: Array | None
    ) -> tuple[Array, tuple[Matrix, ...]]:
        values = self.values(parameters, x)
        return parameters["weights"] @ values + parameters["intercept"], (x, values)

    def backward(
        self,
        parameters: Parameters,
        cache: tuple[Matrix, ...],
        grad_output: Array,
        to_input: bool,
    ) -> tuple[Parameters, Array | None]:
        grad_intercept = grad_output.sum(axis=2, keepdims=True)
        return {"weights": grad_output @ cache[1].mT, "intercept": grad_intercept}, None

    def _weight_penalty(self, weights: Array, overlaps: Array) -> Parameters:
        """`overlaps` are the F x B x B kernel values among the vectors."""
        by_norm = NORM_SHARE * self.alpha * weights @ overlaps
        by_size = L1_SHARE * self.alpha * weights / np.sqrt(weights * weights + 0.01)
        return {"weights": by_norm + by_size}


@dataclass(frozen=True)
class RadialCentres(SharedCentres):
    """Vectors that move freely, under the kernel exp(-sum(width * exp("log_widths") * (z - p)**2)).

    Attributes:
        width_rate: The factor on the rate of the log widths. Zero keeps them as they are.
        is_in_span: Whether the input is that of `Span`, whose features share one width and whose
            last one no vector has.
    """

    width: float = 1.0
    width_rate: float = 1.0
    is_in_span: bool = False

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        parameters = super().init(inputs, examples)
        n_widths = 1 if self.is_in_span else parameters["vectors"].shape[2]
        return parameters | {"log_widths": np.zeros((1, 1, n_widths), np.float32)}

    def values(self, parameters: Parameters, x: Matrix) -> Array:
        return _radial(parameters["vectors"], self._widths(parameters), x, x**2)

    def forward(
        self, parameters: Parameters, x: Matrix, noise: Array | None
    ) -> tuple[Array, tuple[Matrix, ...]]:
        widths, squares = self._widths(parameters), x**2
        values = _radial(parameters["vectors"], widths, x, squares)
        scores = parameters["weights"] @ values + parameters["intercept"]
        return scores, (x, values, squares, widths)

    def values_of(self, candidates: Matrix, parameters: Parameters, x: Matrix) -> Array:
        vectors = self._as_vectors(dense(candidates)[None])
        return np.asarray(self.values(parameters | {"vectors": vectors}, x)[0])

    def with_vectors(self, parameters: Parameters, added: Array) -> Parameters:
        vectors = np.concatenate([parameters["vectors"], self._as_vectors(added)], axis=1)
        # A feature that fewer vectors had no use for has no gradient once its width has vanished.
        log_widths = np.maximum(parameters["log_widths"], -REOPENED)
        return parameters | {"vectors": vectors, "log_widths": log_widths}

    def rates(self, parameters: Parameters, x: Matrix) -> Parameters:
        vector_rates = VECTOR_RATE / np.sqrt(self._widths(parameters) * x.shape[-1])
        if self.is_in_span:
            vector_rates[:, :, -1] = 0
        own = {"vectors": vector_rates, "log_widths": np.array(WIDTH_RATE * self.width_rate)}
        return super().rates(parameters, x) | own

    def backward(
        self,
        parameters: Parameters,
        cache: tuple[Matrix, ...],
        grad_output: Array,
        to_input: bool,
    ) -> tuple[Parameters, Array | None]:
        (x, values, squares, widths), vectors = cache, parameters["vectors"]
        found = super().backward(parameters, cache, grad_output, False)[0]
        weights = parameters["weights"]
        grad_exponents = _summed_over_scores(weights, grad_output)
        grad_exponents *= values
        by_row = grad_exponents.sum(axis=1, keepdims=True)
        by_vector = np.vecdot(weights.mT, found["weights"].mT)  # their sum over the rows
        sums = _times(grad_exponents, x)
        offsets = sums - by_vector[:, :, None] * vectors
        sums += offsets
        spreads = np.vecdot(sums.mT, vectors.mT)[:, None] - _times(by_row, squares)
        found["vectors"] = (widths + widths) * offsets
        found["log_widths"] = self._by_width(widths * spreads)
        if not to_input:
            return found, None
        return found, 2 * widths * (grad_exponents.mT @ vectors - by_row.mT * x)

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        weights, vectors = parameters["weights"], parameters["vectors"]
        log_widths, widths = parameters["log_widths"], self._widths(parameters)
        products = (vectors * widths) @ vectors.mT
        lengths = products.diagonal(axis1=1, axis2=2)
        overlaps = _exp(2 * products - lengths[:, :, None] - lengths[:, None, :])
        found = self._weight_penalty(weights, overlaps)
        overlaps *= _summed_over_scores(weights, NORM_SHARE * self.alpha * weights)
        offsets = widths * (overlaps @ vectors - overlaps.sum(axis=2, keepdims=True) * vectors)
        count = log_widths.shape[2]
        mean = log_widths.sum(axis=2, keepdims=True) / count
        prior = FEATURE_PRIOR * (log_widths - mean) + MEAN_PRIOR / count * mean
        by_overlaps = self._by_width((offsets * vectors).sum(axis=1, keepdims=True))
        return found | {"vectors": 2 * offsets, "log_widths": prior + by_overlaps}

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        kernel, intercept = Gaussian(self._widths(parameters)[0]), parameters["intercept"][:, 0]
        return [KernelSum(parameters["weights"], intercept, kernel, parameters["vectors"])]

    def _widths(self, parameters: Parameters) -> Array:
        widths: Array = self.width * np.exp(parameters["log_widths"])
        if self.is_in_span:
            return widths.repeat(parameters["vectors"].shape[-1], axis=-1)
        return widths

    def _by_width(self, by_feature: Array) -> Array:
        return by_feature.sum(axis=2, keepdims=True) if self.is_in_span else by_feature

    def _as_vectors(self, rows: Array) -> Array:
        vectors = rows.astype(np.float32)
        if self.is_in_span:
            vectors[..., -1] = 0
        return vectors


@dataclass(frozen=True)
class RowCentres(SharedCentres):
    """Rows of X as vectors, for any kernel. An input, like a vector, is a position in X.

    Nothing moves, so "kernel_values" keeps the F x B x M values of all rows.
    """

    kernel: Kernel
    X: Matrix

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        no_values = np.zeros((1, 0, self.X.shape[0]), np.float32)
        return super().init(inputs, examples) | {"kernel_values": no_values}

    def values(self, parameters: Parameters, x: Array) -> Array:
        return parameters["kernel_values"].take(x[:, 0], axis=2)

    def values_of(self, candidates: Array, parameters: Parameters, x: Array) -> Array:
        return self.kernel(self.X[x[:, 0]], self.X[candidates[:, 0]]).T

    def with_vectors(self, parameters: Parameters, added: Array) -> Parameters:
        rows = added.astype(np.intp)
        values = self.kernel(self.X, self.X[rows.ravel()]).T.reshape(*rows.shape[:2], -1)
        if np.abs(values).max() > 1e15:
            raise ValueError("Kernel values pass 1e15. Standardise X, or lower gamma or degree.")
        values = np.concatenate([parameters["kernel_values"], values], axis=1, dtype=np.float32)
        vectors = np.concatenate([parameters["vectors"], rows], axis=1)
        return parameters | {"vectors": vectors, "kernel_values": values}

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        """A weight moves in inverse proportion to the size of its kernel values."""
        sizes = np.maximum(2 * np.sqrt((parameters["kernel_values"] ** 2).mean(axis=2)), 1e-3)
        return super().rates(parameters, x) | {"weights": WEIGHT_RATE / sizes[:, None]}

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        overlaps = np.take_along_axis(parameters["kernel_values"], parameters["vectors"].mT, axis=2)
        return self._weight_penalty(parameters["weights"], overlaps)

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        vectors = dense(self.X[parameters["vectors"][:, 0].astype(np.intp)])
        intercept = parameters["intercept"][:, 0]
        return [KernelSum(parameters["weights"], intercept, self.kernel, vectors)]


def _radial(vectors: Array, widths: Array, x: Matrix, squares: Matrix) -> Array:
    weighted = vectors * widths
    exponent = _times(weighted + weighted, _transposed(x))
    exponent -= np.vecdot(weighted, vectors)[:, :, None]
    exponent -= _times(widths, _transposed(squares))
    return _exp(exponent)


def _transposed(x: Matrix) -> Matrix:
    return x.T if x.ndim == 2 else x.mT


def _times(stack: Array, matrix: Matrix) -> Array:
    """Multiply each fold by its own matrix, or all by one, dense or sparse, in a single call."""
    if matrix.ndim == 3:
        return np.asarray(stack @ matrix)
    product = stack.reshape(-1, stack.shape[2]) @ matrix
    return np.asarray(product.reshape(*stack.shape[:2], matrix.shape[1]))


def _summed_over_scores(weights: Array, other: Array) -> Array:
    """Return weights.mT @ other. NumPy's matmul is slow when the inner dimension is one."""
    return np.asarray(weights.mT * other if weights.shape[1] == 1 else weights.mT @ other)


def _exp(exponent: Array) -> Array:
    return np.exp(exponent.clip(*EXPONENTS, out=exponent), out=exponent)
