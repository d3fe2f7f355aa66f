"""The rows that a search works on, in the one set of folds that all its candidates share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix, dense, row_width
from leanmargin._data.blocks import stack_blocks
from leanmargin._data.distinct import row_hashes
from leanmargin._data.folds import N_FOLDS, NEVER, Folds
from leanmargin._fit.config import Config
from leanmargin._fit.task import Task
from leanmargin._fit.tuning import TUNING

HARD_COST = 30.0  # stands in for an infinite one in gradient training


def most_rows(config: Config, width: int) -> int:
    """Return the size of a sample of rows with this many values each."""
    n_values = TUNING.automatic_sample_values if config.is_automatic else TUNING.sample_values
    if config.max_time is not None:
        n_values = int(min(n_values, TUNING.sample_values_a_second * config.max_time))
    return min(TUNING.sample_rows, max(TUNING.least_sample_rows, n_values // width))


def inclusion_probabilities(counts: Array, most: int) -> Array:
    """Return the chance of a row of each class, so that about `most` are drawn, rare ones too."""
    return np.asarray(np.clip(TUNING.rare_rows / counts.clip(1), min(1, most / counts.sum()), 1))


def drawn_rows(strata: Array, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return about `most` rows at most, in random order, and each one's chance of being drawn."""
    inclusion = inclusion_probabilities(np.bincount(strata), most)[strata]
    rows = rng.permutation(np.flatnonzero(rng.random(len(strata)) < inclusion))
    return rows, inclusion[rows]


@dataclass(frozen=True)
class Sample:
    """A shuffled, bounded sample of a task's rows.

    Attributes:
        rows: Its positions in the source.
        folds: As many as it takes to hold out enough rows.
        independent_rows: About how many rows are independent and outside the commonest class.
        has_groups: Whether most rows share their group with others.
    """

    source: Task
    rows: Array
    inclusion: Array
    folds: Folds
    independent_rows: float
    has_groups: bool

    @classmethod
    def of(cls, source: Task, config: Config) -> "Sample":
        rng, X = config.rng(), source.X
        rows, inclusion = drawn_rows(source.strata, most_rows(config, row_width(X)), rng)
        task = source.without_features().subset(rows)
        copies = stack_blocks(lambda block: row_hashes(X[rows[block]]), len(rows), row_width(X))
        folds = task.folds(rng, copies)

        n_groups = np.inf
        if task.groups is not None and not folds.is_cut.all():
            n_groups = len(np.unique(task.groups))
        minority = len(rows) - np.bincount(task.strata).max() or len(rows)
        independent = min(minority, TUNING.rows_of_a_group * n_groups)
        n_folds = int(np.ceil(N_FOLDS * TUNING.enough_held_out / independent))
        if len(rows) > TUNING.small_rows and independent == minority:
            if config.is_automatic and not config.is_regression and not config.budget.is_limited:
                n_folds = int(np.ceil(N_FOLDS * TUNING.enough_for_classes / independent))
            n_folds = min(n_folds, max(2, TUNING.features_of_all_folds // X.shape[1]))
        has_groups = n_groups < len(rows) / 2
        return cls(source, rows, inclusion, folds.first(n_folds), independent, has_groups)

    def in_folds(self, count: int) -> "Sample":
        """Return the sample with only its first folds, for a question that needs fewer rows."""
        return replace(self, folds=self.folds.first(count))

    @cached_property
    def task(self) -> Task:
        """The sample's targets, weights and groups."""
        return self.source.without_features().subset(self.rows)

    @cached_property
    def X(self) -> Matrix:
        """The features in float32, which suits only those that a fit has scaled itself."""
        X, rows = self.source.X, self.rows
        if sparse.issparse(X):
            return X[rows].astype(np.float32)
        return stack_blocks(lambda block: X[rows[block]].astype(np.float32), len(rows), X.shape[1])

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self.task.weights / self.inclusion)

    @cached_property
    def cost_unit(self) -> float:
        return float(self._own_costs.mean())

    @cached_property
    def costs(self) -> Array:
        """Each row's cost, in units of their mean."""
        return np.asarray(self._own_costs / self.cost_unit)

    @cached_property
    def fold_costs(self) -> Array:
        """F x M: the costs, but zero on the rows that each fold does not train on."""
        return np.asarray(self.costs * self.folds.trains)

    @cached_property
    def held(self) -> Array:
        return np.flatnonzero(self.folds.held_by != NEVER)

    def held_out(self, scores: Array) -> Array:
        """From F x P x held rows, take each row's scores by the fold that held it out."""
        return dense(scores[self.folds.held_by[self.held], :, np.arange(len(self.held))])

    @property
    def _own_costs(self) -> Array:
        is_hard = np.isinf(self.task.costs[0])
        return HARD_COST * self.weights if is_hard else self.task.costs / self.inclusion
