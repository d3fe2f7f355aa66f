"""A program whose rows are read in passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, dense
from leanmargin._data.sources import Block, Part, Rows, scattered
from leanmargin._lp.problem import Problem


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

    def then(self, change: Callable[[Problem], Problem]) -> "StreamedProblem":
        """Change each block's program once it is built."""
        return replace(self, build=partial(_changed, self.build, change))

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


def _as_it_is(alpha: float | Array, block: Block) -> Problem:
    features = (
        sparse.csr_array(block.X, dtype=float) if sparse.issparse(block.X) else dense(block.X)
    )
    return Problem(features, block.y, block.costs, alpha)


def _changed(
    build: Callable[[Block], Problem], change: Callable[[Problem], Problem], block: Block
) -> Problem:
    return change(build(block))


def _on_program(
    build: Callable[[Block], Problem], task: Callable[[Problem, Array], Part], block: Block
) -> Part:
    problem = build(block)
    return task(problem, 2 * block.start + np.arange(problem.n_rows))


def _one_in(stride: int, problem: Problem, numbers: Array) -> Problem:
    return subset(problem, np.flatnonzero(scattered(numbers) * stride < 1))
