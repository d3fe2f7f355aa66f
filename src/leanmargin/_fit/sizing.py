"""How many vectors: the fewest whose held-out score is within a tolerance of the best."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from leanmargin._data.arrays import Array
from leanmargin._fit.task import Task
from leanmargin._model.scoring import winners

SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 50, 100, 200, 400, 800)
"""Small sizes are cheap to try and matter most; large ones only double."""
FOLDS = 5  # each replica sees four fifths of the rows, so it wants nearly the final size
ENOUGH_HELD_OUT = 4000  # an accuracy is then known to half a point
CALIBRATION_ROWS = 500  # held out, in classes of one size: a slope is then known to a tenth
VECTOR_PRICE = 4e-5
"""The accuracy that each vector must add: 0.4 points for a hundred, with two classes."""
ERROR_PRICE = 1e-3
"""The share of the squared error that each vector of a regressor must remove."""
NEGLIGIBLE_ERROR = 0.01  # of the targets' variance: gains below it earn no vectors


def final_size(chosen: int) -> int:
    """A large model is limited by its rows for each vector, and the final one has more rows."""
    return chosen if chosen < 50 else chosen * FOLDS // (FOLDS - 1)


def assign_folds(labels: Array, groups: Array, rng: np.random.Generator) -> tuple[Array, int]:
    """Deal whole groups into folds, class by class. Return them, and how many need running."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise ValueError(
            'n_vectors="auto" holds rows out, but all rows are in one group. '
            "Give at least two groups, or set n_vectors to a number."
        )
    order = np.lexsort((rng.random(len(first)), labels[first]))
    fold_of_group = np.empty(len(first), dtype=np.intp)
    fold_of_group[order] = np.arange(len(first)) % FOLDS
    folds = fold_of_group[group_of]
    held_out = np.cumsum(np.bincount(folds))
    return folds, min(len(held_out), 1 + int(np.searchsorted(held_out, ENOUGH_HELD_OUT)))


def calibration_folds(task: Task, rng: np.random.Generator) -> tuple[Array, int]:
    """As `assign_folds`, for probabilities. With one group, no fold can run."""
    if not np.ptp(task.groups):
        return np.zeros(len(task.groups), dtype=np.intp), 0
    folds = assign_folds(task.strata, task.groups, rng)[0]
    wanted = FOLDS * CALIBRATION_ROWS / task.effective_rows
    return folds, int(min(np.ceil(wanted), folds.max() + 1))


@dataclass(frozen=True)
class Trial:
    """One size, its scores on the held-out rows, and the figure to report with its error."""

    size: int
    scores: Array
    figure: float
    error: float
    merit: float


class SizeSearch(ABC):
    """Judges the sizes tried so far, on held-out rows with these labels.

    Figures are reported by the rows' weights. Sizes are ranked by their costs, so that a row of
    low membership has as little say here as in the fit.
    """

    measure: str
    tolerance: float

    def __init__(self, labels: Array, weights: Array, costs: Array) -> None:
        self.labels, self.shares, self.says = labels, weights / weights.sum(), costs / costs.sum()
        self.trials: list[Trial] = []
        self.effective_rows = 1 / (self.shares @ self.shares)

    @abstractmethod
    def judge(self, size: int, scores: Array) -> Trial: ...

    def record(self, size: int, scores: Array) -> Trial:
        self.trials.append(self.judge(size, scores))
        return self.trials[-1]

    @property
    def choice(self) -> Trial:
        enough = max(trial.merit for trial in self.trials) - self.tolerance
        return next(trial for trial in self.trials if trial.merit >= enough)

    @property
    def is_finished(self) -> bool:
        """Small models can sit on a plateau, so they get longer to leave it."""
        size, chosen = self.trials[-1].size, self.choice.size
        patience = 12 if self.effective_rows < 500 else 24
        # Where a few heavy rows decide, they cannot tell large models apart.
        is_enough = size > min(chosen, self.effective_rows)
        return size >= max(patience, 3 * chosen) or (size >= 50 and is_enough)

    def curve(self) -> dict[str, Array]:
        return {
            "n_vectors": np.array([trial.size for trial in self.trials]),
            self.measure: np.array([trial.figure for trial in self.trials]),
            f"{self.measure}_error": np.array([trial.error for trial in self.trials]),
        }


class ClassSearch(SizeSearch):
    measure = "accuracy"

    def __init__(self, labels: Array, weights: Array, costs: Array) -> None:
        super().__init__(labels, weights, costs)
        # Few rows cannot tell small differences apart; a rare class must still count.
        minority = 1 - np.bincount(labels, self.shares).max()
        self.tolerance = min(np.clip(0.1 / self.effective_rows**0.5, 1e-3, 3e-3), 0.05 * minority)
        self.price = VECTOR_PRICE * min(1.0, 10 * minority)

    def judge(self, size: int, scores: Array) -> Trial:
        """Accuracy moves in jumps, so sizes are ranked by its smooth cousin, the Brier score."""
        accuracy = min(1.0, float(self.shares @ (winners(scores) == self.labels)))
        brier = 2 * self.says @ expit(-1.5 * _leads(scores, self.labels)) ** 2
        merit = -brier - self.price * size / scores.shape[1] ** 0.5
        error = np.sqrt(accuracy * (1 - accuracy) / self.effective_rows)
        return Trial(size, scores, accuracy, error, merit)


class LabelSearch(ClassSearch):
    """Each label of each row counts as one answer of yes or no, with its own weight and cost."""

    def __init__(self, labels: Array, weights: Array, costs: Array) -> None:
        super().__init__(labels.ravel().astype(np.intp), weights.ravel(), costs.ravel())
        self.price /= labels.shape[1] ** 0.5
        # Where labels are rare, answering no is nearly always right, and small gains are the gains.
        self.tolerance *= min(1.0, 4 * self.shares @ self.labels)

    def judge(self, size: int, scores: Array) -> Trial:
        return replace(super().judge(size, scores.reshape(-1, 1)), scores=scores)


class TargetSearch(SizeSearch):
    """Sizes are ranked by the logarithm of the squared error, so gains count in proportion."""

    measure = "r2"
    tolerance = 0.02

    def judge(self, size: int, scores: Array) -> Trial:
        targets = self.labels.reshape(scores.shape)
        variances = self.shares @ (targets - self.shares @ targets) ** 2
        each = (scores - targets) ** 2 / np.maximum(variances, 1e-12)
        squares = each.mean(axis=1)
        unexplained = float(self.shares @ squares)
        error = np.sqrt(self.shares @ (squares - unexplained) ** 2 / self.effective_rows)
        price = ERROR_PRICE * size / scores.shape[1] ** 0.5
        merit = -np.log(self.says @ each + NEGLIGIBLE_ERROR).mean() - price
        return Trial(size, scores, 1 - unexplained, error, merit)


def _leads(scores: Array, labels: Array) -> Array:
    """Return the margin by which each row's own class wins: half its lead over the runner-up."""
    if scores.shape[1] == 1:
        return np.asarray(scores[:, 0] * (2 * labels - 1))
    own = labels[:, None] == np.arange(scores.shape[1])
    return np.asarray((scores[own] - np.where(own, -np.inf, scores).max(axis=1)) / 2)
