"""A model in training: layers, a head and a loss.

F fold models train side by side, so every parameter is a float32 array whose first axis is the
fold. A layer's input and output are F x rows x features, or rows x features while all folds share
them. A head's output is F x scores x rows, which puts the long axis where NumPy is fast. For the
same reason, layers return transposed views of arrays whose rows are adjacent in memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._model.predictor import Stage

Parameters: TypeAlias = dict[str, Array]
"""Those of all layers, each under a name of its own."""

Inputs: TypeAlias = Callable[[Array | slice], Matrix]
"""From positions among the examples to what a layer reads of those rows."""


@dataclass(frozen=True)
class Examples:
    """Rows in random order.

    Attributes:
        targets: M class indices, or P x M values for the scores to aim at.
        costs: F x M, about one on average, and zero where a fold holds a row out.
    """

    X: Matrix
    targets: Array
    costs: Array

    def rows(self, positions: Array | slice) -> Matrix:
        if isinstance(self.X, np.ndarray) and not isinstance(positions, slice):
            return self.X.take(positions, axis=-2)  # three times as fast as an index
        return self.X[:, positions] if self.X.ndim == 3 else self.X[positions]


class Layer(ABC):
    """A differentiable map. It holds settings only: parameters and noise are passed in."""

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        """Return the layer's first parameters, for one fold or for each."""
        return {}

    def rates(self, parameters: Parameters, x: Matrix) -> Parameters:
        """Return the learning rate of each parameter that is trained, given some input."""
        return {}

    def draw_noise(self, rng: np.random.Generator, n_rows: int) -> Array | None:
        """Return what `forward` needs of chance in one step."""
        return None

    @abstractmethod
    def forward(self, parameters: Parameters, x: Matrix, noise: Array | None) -> tuple[Array, Any]:
        """Return the output, and a cache for `backward`. Predictions have no noise."""

    @abstractmethod
    def backward(
        self, parameters: Parameters, cache: Any, grad_output: Array, to_input: bool
    ) -> tuple[Parameters, Array | None]:
        """Return the gradients of the layer's parameters and, if asked, that of its input."""

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        """Return the gradients of the layer's regulariser, whose unit is one row's cost."""
        return {}

    @abstractmethod
    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        """Return the stages from this layer on, given one fold's parameters in float64."""


class HeadLayer(Layer):
    """The last layer, which holds the vectors."""

    batch_rows: ClassVar[int]

    def scores(self, output: Array) -> Array:
        """Turn the output that the loss reads into scores."""
        return output


class Loss(Protocol):
    def gradient(self, output: Array, targets: Array) -> Array:
        """Return the derivative of each row's loss by the head's output."""


@dataclass(frozen=True)
class FakeQuantiser:
    """A fake quantiser: the `levels` values that lie `step` apart from `lowest` on."""

    lowest: Array | float
    step: float
    levels: int

    def codes(self, values: Array) -> Array:
        return np.asarray(np.rint((values - self.lowest) / self.step).clip(0, self.levels - 1))

    def rounded(self, values: Array) -> Array:
        return np.asarray(self.lowest + self.step * self.codes(values))

    def clipped(self, values: Array) -> Array:
        """A value that stays within reach of the grid can come back from its end at once."""
        highest = self.lowest + self.step * (self.levels - 1)
        return values.clip(self.lowest - self.step / 2, highest + self.step / 2)


@dataclass(frozen=True)
class Network:
    """Layers, a head and a loss.

    Attributes:
        grids: The parameters that the forward pass sees rounded, by name.
        batch_rows: If not the head's own number.
    """

    layers: Sequence[Layer]
    head: HeadLayer
    loss: Loss
    grids: Mapping[str, FakeQuantiser] = field(default_factory=dict)
    batch_rows: int | None = None

    @property
    def parts(self) -> list[Layer]:
        return [*self.layers, self.head]

    def inputs_of(self, depth: int, parameters: Parameters, x: Matrix) -> Matrix:
        """Return what the part at this depth reads, without noise."""
        for layer in self.layers[:depth]:
            x = layer.forward(parameters, x, None)[0]
        return x

    def rounded(self, parameters: Parameters) -> Parameters:
        on_grids = {name: grid.rounded(parameters[name]) for name, grid in self.grids.items()}
        return parameters | on_grids
