"""A model with a budget of vectors: place them, then solve the program exactly on them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leanmargin._data.arrays import Array, dense, row_width
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.sizing import (
    SIZES,
    ClassSearch,
    LabelSearch,
    SizeSearch,
    TargetSearch,
    assign_folds,
    calibration_folds,
    final_size,
)
from leanmargin._fit.task import Fit, MultilabelTask, Task
from leanmargin._fit.training import Training
from leanmargin._lp import Settings
from leanmargin._model.kernels import Gaussian, Kernel
from leanmargin._model.scoring import KernelSum
from leanmargin._vectors.banks import PRIOR_ROWS, Bank, GaussianBank, RowBank
from leanmargin._vectors.learner import Learner
from leanmargin._vectors.losses import Loss, emphasised_hinge, relative_huber, rounded_hinge
from leanmargin._vectors.span_bank import Span, SpanBank

SAMPLE_ROWS = 2**17
SAMPLE_VALUES = 2**24
"""Vectors are placed on a sample of at most this many rows and values. Weights use every row."""
LEAST_SAMPLE_ROWS = 4096  # however wide they are: four batches
RARE_ROWS = 200
"""A sample keeps about this many rows of each class, or the whole class."""
STAGE_SHARE = 0.4  # of the last stage's steps, for each stage before it
HARD_COST = 30.0  # stands in for an infinite one while vectors are placed
_CRITERIA: dict[type[Task], tuple[Loss, type[SizeSearch], int]] = {
    Task: (rounded_hinge, ClassSearch, 100),
    MultilabelTask: (rounded_hinge, LabelSearch, 100),
    RegressionTask: (relative_huber, TargetSearch, 400),
}
"""Each task's loss, its judge of sizes, and the fewest steps that place its vectors well."""
FARTHEST_TARGET = 10.0  # a wild target would otherwise decide the first weights, and the size


@dataclass(frozen=True)
class Placement:
    """Vectors, with the estimate of their weights that placing them gave.

    Attributes:
        support: The task's rows that are the vectors, if they are rows.
    """

    estimate: KernelSum
    support: Array | None
    size_curve: dict[str, Array] | None = None
    held_out: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        return len(self.estimate.vectors)

    def solve(self, training: Training, settings: Settings) -> Fit:
        kernel, vectors = self.estimate.kernel, self.estimate.vectors
        solutions = training.solve_all(settings, self.estimate)
        fit = Fit.on_vectors(solutions, kernel, vectors, self.support)
        return replace(fit, size_curve=self.size_curve, held_out=self.held_out)


class Placer:
    """Places vectors on a shuffled, bounded sample of a task's rows."""

    def __init__(
        self,
        task: Task,
        kernel: Kernel,
        learn_widths: bool,
        rng: np.random.Generator,
        settings: Settings,
    ) -> None:
        self.kernel, self.learn_widths, self.rng = kernel, learn_widths, rng
        self.progress = settings.progress
        self.loss, self.search_type, self.least_steps = _CRITERIA[type(task)]
        if np.any(task.emphasis != 1):
            self.loss = partial(emphasised_hinge, task.emphasis.astype(np.float32))
        self.rows, chances = sample_rows(task, rng)
        self.sample = task.subset(self.rows)
        if isinstance(task, RegressionTask):
            tame = self.sample.labels.clip(-FARTHEST_TARGET, FARTHEST_TARGET)
            self.sample = replace(self.sample, labels=tame)
        self.weights = self.sample.weights / chances
        hard = np.isinf(task.costs[0])
        costs = HARD_COST * self.weights if hard else self.sample.costs / chances
        self.costs, self.alpha = costs / costs.mean(), float(task.alpha / costs.mean())
        self.span = Span.of(self.sample.X, kernel) if isinstance(kernel, Gaussian) else None
        self.sampled_share = len(self.rows) / len(task.labels)

    def place(self, budget: int | None) -> Placement:
        if budget is None:
            return self._search()
        learner = self._learner(self.costs[None])
        size = min(budget, learner.largest_size)
        for stage in sorted({size // 8, size // 4, size // 2} - {0, 1}):
            self._grow(learner, stage)
        learner.grow(size)
        return self._finish(learner)

    def adapt(self, ratio: float) -> Placement:
        """Move the vectors last placed a little, to suit this ratio of alpha to the mean cost."""
        learner = self.placed.replica(0, self.costs)
        learner.alpha = ratio * self.sampled_share
        learner.train(int(STAGE_SHARE * self._steps(learner.size)))
        return self._placement(learner)

    def held_out(self, size: int) -> tuple[Array, Array] | None:
        """Return rows of the task, and their scores under this many vectors placed without them."""
        folds, n_replicas = calibration_folds(self.sample, self.rng)
        if not n_replicas:
            return None
        learner = self._learner(self.costs * (folds != np.arange(n_replicas)[:, None]))
        size = min(size, learner.largest_size)
        for stage in sorted({size // 3, size} - {0}):
            self._grow(learner, stage)
        held = np.flatnonzero(folds < n_replicas)
        return self.rows[held], dense(learner.scores()[folds[held], :, held])

    def _search(self) -> Placement:
        folds, n_replicas = assign_folds(self.sample.strata, self.sample.groups, self.rng)
        learner = self._learner(self.costs * (folds != np.arange(n_replicas)[:, None]))
        held = np.flatnonzero(folds < n_replicas)
        labels, weights, costs = self.sample.labels[held], self.weights[held], self.costs[held]
        if isinstance(self.sample, MultilabelTask):
            factors = np.where(labels, *self.sample.emphasis.T[::-1])
            weights, costs = weights[:, None] * factors, costs[:, None] * factors
        search = self.search_type(labels, weights, costs)
        snapshots = {}
        largest = min(learner.largest_size, max(12, len(self.rows) // 3))
        for size in sorted({min(size, largest) for size in SIZES}):
            self._grow(learner, size)
            trial = search.record(size, dense(learner.scores()[folds[held], :, held]))
            self.progress(f"{size} vectors: held-out {search.measure} {trial.figure:.1%}")
            snapshots[size] = learner.replica(0, self.costs)
            if search.is_finished:
                break
        learner = snapshots[search.choice.size]
        if final_size(learner.size) > learner.size:
            learner.grow(final_size(learner.size))
        placement = self._finish(learner)
        held_out = (self.rows[held], search.choice.scores)
        return replace(placement, size_curve=search.curve(), held_out=held_out)

    def _learner(self, costs: Array) -> Learner:
        bank: Bank
        if self.span is not None:
            bank = SpanBank(self.span, self.kernel, len(costs), self.learn_widths)
        elif isinstance(self.kernel, Gaussian):
            bank = GaussianBank(self.sample.X, self.kernel, len(costs), self.learn_widths)
        else:
            bank = RowBank(self.sample.X, self.kernel, len(costs))
        targets = self.sample.targets
        return Learner(bank, targets, costs, self.alpha, self.rng, self.progress, self.loss)

    def _grow(self, learner: Learner, size: int) -> None:
        learner.grow(size)
        learner.train(int(STAGE_SHARE * self._steps(size)))

    def _finish(self, learner: Learner) -> Placement:
        learner.train(self._steps(learner.size))
        self.placed = learner
        return self._placement(learner)

    def _placement(self, learner: Learner) -> Placement:
        kernel, vectors, rows = learner.bank.result()
        weights, intercept = dense(learner.weights[0]), dense(learner.intercept[0, :, 0])
        support = None if rows is None else self.rows[rows]
        return Placement(KernelSum(weights, intercept, kernel, vectors), support)

    def _steps(self, size: int) -> int:
        steps = np.clip(len(self.rows) / 4, self.least_steps, 1000) * max(1, size / 32) ** 0.25
        return int(steps * max(1, len(self.rows) / PRIOR_ROWS))


def sample_rows(
    task: Task, rng: np.random.Generator, most: int = SAMPLE_ROWS
) -> tuple[Array, Array]:
    """Return about `most` rows at most, in random order, and each one's chance of being drawn."""
    strata = task.strata
    most = min(most, max(LEAST_SAMPLE_ROWS, SAMPLE_VALUES // row_width(task.X)))
    chances = np.clip(RARE_ROWS / np.bincount(strata), min(1, most / len(strata)), 1)
    rows = rng.permutation(np.flatnonzero(rng.random(len(strata)) < chances[strata]))
    return rows, chances[strata[rows]]
