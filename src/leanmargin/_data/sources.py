"""A program's rows, wherever they lie: in memory, in a mapped file, or on a cluster.

Screening sees rows only through `fold`, and keeps nothing for a row between passes. So memory
does not grow with the rows, and a block that is lost with its worker is simply computed again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from leanmargin._data.arrays import Array, Matrix, row_width
from leanmargin._data.blocks import fold_blocks

Part = TypeVar("Part")


class Rows(Protocol):
    """A table that is read in blocks."""

    @property
    def n_rows(self) -> int: ...

    def fold(
        self, task: Callable[["Block"], Part], combine: Callable[[list[Part]], Part], width: int = 0
    ) -> Part:
        """Combine, in order, the results of `task` on each block.

        `combine` must also accept its own results. `width` is the number of values that `task`
        makes of a row, if that is more than the row has.
        """


@dataclass(frozen=True)
class Block:
    """Consecutive rows, the first of which is row `start` of the table. They are `Rows` too."""

    X: Matrix
    y: Array
    weights: Array | None = None
    groups: Array | None = None
    start: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.y)

    def fold(
        self, task: Callable[["Block"], Part], combine: Callable[[list[Part]], Part], width: int = 0
    ) -> Part:
        def on_part(rows: slice) -> Part:
            columns = (self.X, self.y, self.weights, self.groups)
            X, y, weights, groups = (None if values is None else values[rows] for values in columns)
            assert y is not None
            return task(Block(X, y, weights, groups, self.start + rows.start))

        return fold_blocks(on_part, combine, self.n_rows, max(width, row_width(self.X)))


@dataclass(frozen=True)
class Whole:
    """A table, and how to read a block of it as rows that count, with labels and costs."""

    rows: Rows
    read: Callable[[Block], Block]

    def rescaled(self, cost: float = 1.0, units: tuple[float, float] | None = None) -> "Whole":
        """Multiply the costs, and give numeric labels a new centre and scale."""
        return Whole(self.rows, partial(_rescaled, self.read, cost, units))


def scattered(numbers: Array) -> Array:
    """Map row numbers evenly onto [0, 1), so that no order in a table biases a sample of it."""
    return np.asarray(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


def _rescaled(
    read: Callable[[Block], Block], cost: float, units: tuple[float, float] | None, block: Block
) -> Block:
    rows = read(block)
    assert rows.weights is not None
    return Block(rows.X, (rows.y - units[0]) / units[1] if units else rows.y, cost * rows.weights)
