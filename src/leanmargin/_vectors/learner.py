"""Growing and moving vectors, on a smooth stand-in for the linear program.

The stand-in rounds the loss and the L1 term, leaves h out, and adds the SVM's penalty w K w,
which makes a growing model approach a smooth function rather than fit noise. Its weights serve
only to place the vectors and to judge sizes: the final ones come from the exact program.
"""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import row_blocks
from leanmargin._vectors.adam import descend
from leanmargin._vectors.banks import Bank
from leanmargin._vectors.losses import Loss, rounded_hinge
from leanmargin._vectors.seeding import pick_columns

# Of alpha. Together they restrain about as the program does, but leave every vector some pull.
L1_SHARE, NORM_SHARE = 0.4, 0.8
WEIGHT_RATE = 0.25  # weights of a few units must be reachable in a stage's forty steps
BATCH_ROWS = 1024  # on fewer, a step's time is mostly the interpreter's
HEAVY_COST = 50.0  # times the mean: at most one row in fifty can have it
SEEDING_ROWS = 2000  # enough to rank the candidates


class Learner:
    """F replicas of one model. They differ in their costs, which are zero on rows held out.

    Args:
        targets: P x M, with the rows in random order.
        costs: F x M, about one on average.
    """

    def __init__(
        self,
        bank: Bank,
        targets: Array,
        costs: Array,
        alpha: float,
        rng: np.random.Generator,
        progress: Callable[[str], None],
        loss: Loss = rounded_hinge,
    ) -> None:
        self.bank, self.alpha, self.rng, self.progress = bank, alpha, rng, progress
        self.loss = loss
        self.targets, self.costs = targets.astype(np.float32), costs.astype(np.float32)
        self.weights = np.zeros((len(costs), len(targets), 0), np.float32)
        self.intercept = (self.costs @ self.targets.T / self.costs.sum(axis=1)[:, None])[:, :, None]
        self.batches_taken = 0

    @property
    def size(self) -> int:
        return int(self.weights.shape[2])

    @property
    def largest_size(self) -> int:
        """Each vector starts at a different row."""
        return int(np.count_nonzero(self.costs, axis=1).min())

    def scores(self) -> Array:
        """Return the F x P x M scores."""
        blocks = row_blocks(self.targets.shape[1], len(self.costs) * self.size)
        parts = [self.weights @ self.bank.values(rows) for rows in blocks]
        return np.asarray(np.concatenate(parts, axis=2) + self.intercept)

    def replica(self, index: int, costs: Array) -> Self:
        """Return a copy of one replica, to go on training with other costs."""
        single = copy(self)
        single.bank, single.costs = self.bank.replica(index), costs[None].astype(np.float32)
        single.weights = self.weights[index : index + 1].copy()
        single.intercept = self.intercept[index : index + 1].copy()
        return single

    def grow(self, size: int) -> None:
        """Add vectors at the rows that best explain each replica's errors."""
        count, n_rows = size - self.size, self.targets.shape[1]
        residuals = self.costs[:, None] * self.loss(self.scores(), self.targets)
        rows = np.sort(self.rng.permutation(n_rows)[: max(SEEDING_ROWS, 8 * size)])
        # A tiny class of great weight is seldom in that sample, and would never get a vector.
        share = len(rows) / n_rows
        heavy = self.costs.max(axis=0) > HEAVY_COST
        rows = np.union1d(rows, np.flatnonzero(heavy))
        pulls = residuals[:, :, rows] * np.where(heavy[rows], np.float32(share), np.float32(1))
        added = []
        for replica, held in enumerate(self.bank.values(rows)):
            # Draw candidates in proportion to their errors, and never a row that is held out.
            chances = np.abs(residuals[replica]).sum(axis=0) + 0.01 * self.costs[replica]
            draw = np.argsort(-chances / self.rng.exponential(size=n_rows))
            wanted = max(3 * count, min(128, 16 * count, 32 + n_rows // 8))
            which = draw[: min(wanted, np.count_nonzero(chances))]
            candidates = self.bank.candidates(replica, which, rows)
            added.append(which[pick_columns(held, candidates, pulls[replica], count)])
        self.bank.add(np.stack(added))
        self.weights = np.pad(self.weights, [(0, 0), (0, 0), (0, count)])
        if count == size:
            self._start_weights(rows)

    def train(self, steps: int) -> None:
        """Move vectors, widths and weights together."""
        n_rows = self.targets.shape[1]
        n_batches = max(1, n_rows // BATCH_ROWS)

        def gradients(parameters: list[Array]) -> list[Array]:
            self.weights, self.intercept, *self.bank.parameters = parameters
            batch = self.batches_taken % n_batches
            self.batches_taken += 1
            self.progress(f"moving {self.size} vectors")
            rows = slice(n_rows * batch // n_batches, n_rows * (batch + 1) // n_batches)
            return self._gradients(rows, n_batches)

        rates = [WEIGHT_RATE / self.bank.weight_scales()[:, None], np.array(WEIGHT_RATE / 4)]
        self.weights, self.intercept, *self.bank.parameters = descend(
            [self.weights, self.intercept, *self.bank.parameters],
            rates + self.bank.rates(),
            gradients,
            steps,
        )

    def _gradients(self, rows: slice, n_batches: int) -> list[Array]:
        weights = self.weights
        values, overlaps = self.bank.values(rows), self.bank.overlaps()
        by_scores = self.loss(weights @ values + self.intercept, self.targets[:, rows])
        by_scores *= -n_batches * self.costs[:, None, rows]
        by_weights = by_scores @ values.mT + NORM_SHARE * self.alpha * weights @ overlaps
        by_weights += L1_SHARE * self.alpha * weights / np.sqrt(weights * weights + 0.01)
        by_values = _summed_over_problems(weights, by_scores)
        by_values *= values
        overlaps *= _summed_over_problems(weights, NORM_SHARE * self.alpha * weights)
        by_intercept = by_scores.sum(axis=2, keepdims=True)
        return [by_weights, by_intercept, *self.bank.gradients(rows, by_values, overlaps)]

    def _start_weights(self, rows: Array) -> None:
        """Ridge regression on the targets: vectors without weight would feel no pull."""
        values = self.bank.values(rows).astype(np.float64)
        costs = self.costs[:, None, rows] + 1e-30
        means = (values * costs).sum(axis=2, keepdims=True) / costs.sum(axis=2, keepdims=True)
        values -= means
        gram = (values * costs) @ values.mT
        ridge = 1e-3 * gram.diagonal(axis1=1, axis2=2).mean() + 0.3 * self.alpha + 1e-9
        right = (values * costs) @ self.targets[:, rows].T
        self.weights = np.linalg.solve(gram + ridge * np.eye(self.size), right).mT.astype(
            np.float32
        )
        self.intercept = (self.intercept - self.weights @ means).astype(np.float32)


def _summed_over_problems(weights: Array, other: Array) -> Array:
    """Return weights.mT @ other. NumPy's matmul is slow when the inner dimension is one."""
    return np.asarray(weights.mT * other if weights.shape[1] == 1 else weights.mT @ other)
