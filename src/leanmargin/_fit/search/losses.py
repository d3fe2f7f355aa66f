"""The one held-out loss of each kind of task, which ranks every trial."""

from abc import ABC, abstractmethod

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import row_blocks
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.sample import Sample
from leanmargin._fit.task import MultilabelTask
from leanmargin._fit.tuning import TUNING

TEMPERATURES = np.float32(2) ** np.arange(-1.5, 2.1, 0.25, dtype=np.float32)
LEAST_LOGIT = np.float32(-30)


class HeldOutLoss(ABC):
    """Judges scores on the held-out rows.

    Attributes:
        weights: What each row counts for in a reported figure. They add up to one.
        costs: The same in the loss, where a row of low membership has as little say as in training.
    """

    measure: str

    def __init__(self, targets: Array, weights: Array, costs: Array) -> None:
        self.targets, self.weights, self.costs = (
            targets,
            weights / weights.sum(),
            costs / costs.sum(),
        )
        self.effective_rows = float(1 / (self.weights @ self.weights))

    @abstractmethod
    def __call__(self, scores: Array) -> float: ...

    @abstractmethod
    def figure(self, scores: Array) -> tuple[float, float]:
        """Return the `measure` that users see, and its standard error."""


class ClassLoss(HeldOutLoss):
    """The log loss, blended with the Brier score unless all but one class are rare.

    The first follows the ranking and the second the accuracy. Both are taken at the best
    temperature, since neither a hinge nor a model trained with noise gives calibrated scores.

    Attributes:
        guessed: The share of each forecast that is replaced by the classes' priors.
    """

    measure = "accuracy"

    def __init__(self, targets: Array, weights: Array, costs: Array, guessed: float) -> None:
        super().__init__(targets, weights, costs)
        self.priors, self.guessed = np.bincount(targets, self.costs), guessed
        self.minority = float(1 - self.priors.max())

    def __call__(self, scores: Array) -> float:
        return float(self.row_losses(scores) @ self.costs) + 1e-6

    def row_losses(self, scores: Array) -> Array:
        scores = self._for_each_class(scores)
        blocks = row_blocks(len(scores), len(TEMPERATURES) * scores.shape[1])
        losses = np.hstack([self._by_temperature(scores[b], self.targets[b]) for b in blocks])
        return np.asarray(losses[np.argmin(losses @ self.costs)], np.float64)

    def _by_temperature(self, scores: Array, targets: Array) -> Array:
        logits = np.ascontiguousarray(scores.T)
        leads = (logits - logits.max(axis=0)).astype(np.float32)
        probabilities = np.exp((TEMPERATURES[:, None, None] * leads).clip(LEAST_LOGIT, 0))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        own, blend = probabilities[:, targets, np.arange(len(targets))], min(0.5, self.minority)
        guesses = (self.guessed * self.priors[targets]).astype(np.float32)
        log_loss = -np.log((1 - self.guessed) * own + guesses)
        brier = np.square(probabilities).sum(axis=1) - 2 * own + 1
        return np.asarray((1 - blend) * log_loss + blend * TUNING.brier_unit * brier)

    def figure(self, scores: Array) -> tuple[float, float]:
        is_right = self._for_each_class(scores).argmax(axis=1) == self.targets
        accuracy = min(1.0, float(self.weights @ is_right))
        return accuracy, (accuracy * (1 - accuracy) / self.effective_rows) ** 0.5

    def lead(self, scores: Array, rival: Array) -> float:
        """Return how much lower the loss is than a rival's, in standard errors."""
        gains = (self.row_losses(rival) - self.row_losses(scores)) * self.costs
        return float(gains.sum() / (np.linalg.norm(gains - gains.mean()) + 1e-12))

    def _for_each_class(self, scores: Array) -> Array:
        """One score stands for two classes. So does each of a row's several labels."""
        scores = scores.reshape(len(self.targets), -1)
        return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


class ValueLoss(HeldOutLoss):
    """The share of the variance left unexplained; of several targets, its geometric mean."""

    measure = "r2"

    def __call__(self, scores: Array) -> float:
        errors = self.costs @ self._errors(scores) + TUNING.negligible_error
        return float(np.exp(np.log(errors).mean()))

    def figure(self, scores: Array) -> tuple[float, float]:
        errors = self._errors(scores).mean(axis=1)
        unexplained = float(self.weights @ errors)
        variance = self.weights @ (errors - unexplained) ** 2 / self.effective_rows
        return 1 - unexplained, float(variance**0.5)

    def _errors(self, scores: Array) -> Array:
        variances = self.weights @ (self.targets - self.weights @ self.targets) ** 2
        return np.asarray((scores - self.targets) ** 2 / np.maximum(variances, 1e-12))


def held_out_loss(sample: Sample, label_noise_floor: float) -> HeldOutLoss:
    task, held = sample.task, sample.held
    weights, costs = sample.weights[held], sample.costs[held]
    guessed = max(TUNING.guessed_share, label_noise_floor)
    if isinstance(task, RegressionTask):
        targets = task.targets.T[held].clip(-TUNING.farthest_target, TUNING.farthest_target)
        return ValueLoss(targets, weights, costs)
    labels = task.labels[held]
    if isinstance(task, MultilabelTask):
        factors = np.where(labels, task.emphasis[:, 1], task.emphasis[:, 0])
        weights, costs = (weights[:, None] * factors).ravel(), (costs[:, None] * factors).ravel()
    return ClassLoss(labels.ravel().astype(np.intp), weights, costs, guessed)
