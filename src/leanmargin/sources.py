"""A program's rows, wherever they lie: in memory, in a mapped file, or on a cluster.

Screening sees rows only through `fold`, and keeps nothing for a row between passes. So memory
does not grow with the rows, and a block that is lost with its worker is simply computed again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from scipy import sparse

from leanmargin.arrays import Array, Matrix, dense, row_width
from leanmargin.blocks import fold_blocks
from leanmargin.problem import Problem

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


@dataclass(frozen=True)
class StreamedProblem:
    """A program that is built anew, block by block, on every pass.

    Attributes:
        build: Makes a block's program, with at most two rows for each of the block's.
    """

    rows: Rows
    build: Callable[[Block], Problem]
    n_columns: int
    alpha: float | Array

    @classmethod
    def of(cls, problem: Problem) -> "StreamedProblem":
        rows = Block(problem.features, problem.signs, problem.costs)
        return cls(rows, partial(_as_it_is, problem.alpha), problem.n_columns, problem.alpha)

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @property
    def penalties(self) -> Array:
        return np.broadcast_to(np.asarray(self.alpha, dtype=np.float64), self.n_columns)

    def fold(
        self, task: Callable[[Problem, Array], Part], combine: Callable[[list[Part]], Part]
    ) -> Part:
        """Call `task` with each block's program, and a lasting, rising number for each row."""
        return self.rows.fold(partial(_on_program, self.build, task), combine, self.n_columns)

    def sample(self, stride: int) -> Problem:
        """Return one row in `stride`, each at the cost of those it stands for."""
        sample = self.fold(partial(_one_in, stride), stacked)
        return replace(sample, costs=stride * sample.costs)


def subset(problem: Problem, rows: Array) -> Problem:
    features = dense(problem.features[rows])
    return Problem(features, problem.signs[rows], problem.costs[rows], problem.alpha)


def stacked(problems: list[Problem]) -> Problem:
    return Problem(
        np.vstack([problem.features for problem in problems]),
        np.concatenate([problem.signs for problem in problems]),
        np.concatenate([problem.costs for problem in problems]),
        problems[0].alpha,
    )


def scattered(numbers: Array) -> Array:
    """Map row numbers evenly onto [0, 1), so that no order in a table biases a sample of it."""
    return np.asarray(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


def _rescaled(
    read: Callable[[Block], Block], cost: float, units: tuple[float, float] | None, block: Block
) -> Block:
    rows = read(block)
    assert rows.weights is not None
    return Block(rows.X, (rows.y - units[0]) / units[1] if units else rows.y, cost * rows.weights)


def _as_it_is(alpha: float | Array, block: Block) -> Problem:
    assert block.weights is not None
    return Problem(
        block.X if sparse.issparse(block.X) else dense(block.X), block.y, block.weights, alpha
    )


def _on_program(
    build: Callable[[Block], Problem], task: Callable[[Problem, Array], Part], block: Block
) -> Part:
    problem = build(block)
    return task(problem, 2 * block.start + np.arange(problem.n_rows))


def _one_in(stride: int, problem: Problem, numbers: Array) -> Problem:
    return subset(problem, np.flatnonzero(scattered(numbers) * stride < 1))
