"""What a C header holds: its tables and constants, and its arithmetic repeated in NumPy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import stack_blocks
from leanmargin._device.network import Network
from leanmargin._model.encoding import Reading, gathered
from leanmargin._model.head import decide


@dataclass(frozen=True)
class Program(ABC):
    """The names in `tables` and `constants` are those of the templates."""

    network: Network
    precision: str
    tables: dict[str, Array]
    constants: dict[str, float]

    @abstractmethod
    def inputs(self, rows: Array) -> Array:
        """Return raw rows in the type and units that the C functions take."""

    def scores(self, x: Array) -> Array:
        """Return what the C function gives for these inputs."""
        width = max(x.shape[1], *self.network.weights.shape, len(self.network.features))
        return stack_blocks(lambda rows: self._scores(x[rows]), len(x), width)

    def predict(self, x: Array) -> Array:
        return decide(self.network.source.head.output, self.scores(x), self.constants["cut"])

    @abstractmethod
    def _scores(self, x: Array) -> Array: ...

    def _columns(self, x: Array, reading: Reading) -> Array:
        return x[:, [feature.column for feature in self.network.reading(reading)]]


def routing_tables(network: Network) -> dict[str, Array]:
    """Return which input each feature reads, unless that is its own, and the categories' codes."""
    columns = gathered(network.features, "column")
    tables = {"code": gathered(network.reading(Reading.CATEGORY), "code").astype(np.uint8)}
    if (columns != np.arange(len(columns))).any():
        tables["column"] = columns.astype(np.min_scalar_type(columns.max()))
    return tables
