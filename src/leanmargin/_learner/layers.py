"""Noise, and the linear layers z = W x: a width for each feature, or a projection."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.coordinates import PrincipalAxes, rescaled, widths_of
from leanmargin._learner.network import Examples, Inputs, Layer, Parameters
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import Affine

TOTAL_VARIANCE = 4.0  # of z at the start: a row is then near several vectors, but not all
WIDTH_RATE, PROJECTION_RATE = 0.03, 0.04  # of the typical entry of W, per step
STARTING_ROWS = 3000
FEW_ROWS = 300  # up to here, axes for each fold take milliseconds
LEAST_NOISE_POOL = 2**18


@dataclass(frozen=True)
class GaussianNoise(Layer):
    """Adds noise of this standard deviation to every feature, in training."""

    deviation: float
    n_features: int

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array:
        """Drawing afresh would cost more than the rest of a step, so windows of a pool serve."""
        size = n_rows * self.n_features
        pool = _noise_pool(max(LEAST_NOISE_POOL, 2 << size.bit_length()))
        start = int(rng.random() * (len(pool) - size))
        return np.asarray(float(self.deviation) * pool[start : start + size].reshape(n_rows, -1))

    def forward(self, parameters: Parameters, x: Array, noise: Array | None) -> tuple[Array, None]:
        if noise is None:
            return x, None
        if x.ndim == 2:
            return x + noise, None
        return (x.mT + noise.reshape(-1, len(noise))).mT, None  # in x's order in memory

    def backward(
        self, parameters: Parameters, cache: None, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        return {}, grad_output if to_input else None

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        return following


@cache
def _noise_pool(size: int) -> Array:
    return np.random.default_rng(0).standard_normal(size, np.float32)


@dataclass(frozen=True, kw_only=True)
class LinearLayer(Layer):
    """Its parameter is "matrix".

    Attributes:
        anchoring: The cost of moving a typical row of the matrix by its own length.
    """

    anchoring: float = 0.0
    rate_factor: float = 1.0

    @abstractmethod
    def _unscaled_start(self, x: Array) -> tuple[Array, float]:
        """Return the first matrix, and the total variance of its output."""

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        x = inputs(slice(STARTING_ROWS))
        x = x[0] if x.ndim == 3 else x
        seen = [x]
        if len(x) <= min(FEW_ROWS, 2 * x.shape[1]):  # axes then lean towards each row that they see
            seen = [x[costs[: len(x)] > 0] for costs in examples.costs]
        starts = map(self._unscaled_start, seen)
        matrices = [own * (TOTAL_VARIANCE / (variance or 1)) ** 0.5 for own, variance in starts]
        matrix = np.array(matrices, np.float32)
        return {"matrix": matrix, "first_matrix": matrix}

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        if not self.anchoring:
            return {}
        first = parameters["first_matrix"]
        typical = np.square(first[0]).sum() / len(first[0])
        return {"matrix": 2 * self.anchoring / typical * (parameters["matrix"] - first)}

    def _typical_step(self, parameters: Parameters) -> Array:
        return np.asarray(self.rate_factor * np.sqrt(np.mean(parameters["matrix"] ** 2)))


@dataclass(frozen=True)
class Widths(LinearLayer):
    """A factor on each feature, as an F x n x 1 matrix."""

    def _unscaled_start(self, x: Array) -> tuple[Array, float]:
        return np.ones((x.shape[1], 1)), float(x.var(axis=0, dtype=np.float64).sum())

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        return {"matrix": WIDTH_RATE * self._typical_step(parameters)}

    def forward(self, parameters: Parameters, x: Array, noise: Array | None) -> tuple[Array, Array]:
        by_feature = np.ascontiguousarray(x.mT)
        return (by_feature * parameters["matrix"]).mT, by_feature

    def backward(
        self, parameters: Parameters, cache: Array, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        grad_matrix = np.vecdot(grad_output.mT, cache)[:, :, None]
        return {"matrix": grad_matrix}, grad_output * parameters["matrix"].mT if to_input else None

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        factors = parameters["matrix"][:, 0]
        return [rescaled(following[0], np.where(np.abs(factors) > 1e-6, factors, 1e-6))]


@dataclass(frozen=True)
class Projection(LinearLayer):
    """An F x d x n matrix, which starts at the leading principal axes."""

    dimension: int

    def _unscaled_start(self, x: Array) -> tuple[Array, float]:
        axes = PrincipalAxes.of(x)
        matrix = axes.basis(self.dimension).weights
        # Few rows have few axes, and the other directions start at random.
        others = np.random.default_rng(0).normal(size=(self.dimension - len(matrix), x.shape[1]))
        return np.vstack([matrix, others / x.shape[1]]), axes.variances[: self.dimension].sum()

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        return {"matrix": PROJECTION_RATE * self._typical_step(parameters)}

    def forward(self, parameters: Parameters, x: Array, noise: Array | None) -> tuple[Array, Array]:
        return (parameters["matrix"] @ x.mT).mT, x

    def backward(
        self, parameters: Parameters, cache: Array, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        grad_input = (parameters["matrix"].mT @ grad_output.mT).mT if to_input else None
        return {"matrix": grad_output.mT @ cache}, grad_input

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        """The projection takes over the kernel's widths, so that an export need not store them."""
        stretches = np.sqrt(widths_of(following[0]))
        projection = Affine(parameters["matrix"] * stretches[:, None], np.zeros(len(stretches)))
        return [projection, rescaled(following[0], 1 / stretches)]
