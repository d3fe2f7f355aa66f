"""The linear model that an automatic search compares its vectors with."""

from functools import cache, cached_property

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.driver import Search, Trial
from leanmargin._fit.search.prototypes import OwnedSpace
from leanmargin._learner.coordinates import Coordinates
from leanmargin._learner.ridge import PENALTIES, ridge_path
from leanmargin._model.mixture import Mixture
from leanmargin._model.scoring import Affine

LOGIT_DEVIATION = 2.0  # the held-out loss tries temperatures from a third of it to four times


class LinearCandidate:
    """A ridge regression on the targets, at the penalty that the held-out rows prefer."""

    def __init__(self, context: Context, is_counted: Array | bool = True) -> None:
        self.context, self.sample, self.is_counted = context, context.sample, is_counted

    @property
    def held_out_scores(self) -> Array:
        return self._scores_at(self._best)

    def on_all_rows(self) -> Affine:
        coordinates, path = self._path(self.sample.costs)
        [model], gain = coordinates.undone([path[self._best]]), self._gain(self._best)
        assert isinstance(model, Affine)
        return Affine(gain * model.weights, gain * model.intercept)

    @cached_property
    def _best(self) -> int:
        """The loss is smooth along the path, so every third penalty shows where to look."""
        loss_at, count = cache(lambda i: self.context.loss(self._scores_at(i))), len(PENALTIES)
        rough = min(range(1, count, 3), key=loss_at)
        return min(range(rough - 1, min(count, rough + 2)), key=loss_at)

    def _scores_at(self, index: int) -> Array:
        return np.asarray(self._gain(index) * self._path_scores[index])

    def _gain(self, index: int) -> float:
        """A classifier's scores are stretched to the size of logits."""
        if self.context.config.is_regression:
            return 1.0
        return LOGIT_DEVIATION / (float(self._path_scores[index].std(axis=0).mean()) + 1e-6)

    @cached_property
    def _path_scores(self) -> Array:
        """Penalties x held rows x targets."""
        sample, scores = self.sample, []
        held_by = sample.folds.held_by[sample.held]
        for fold, costs in enumerate(sample.fold_costs):
            coordinates, path = self._path(costs)
            rows = coordinates.X[sample.held[held_by == fold]]
            scores.append([rows @ model.weights.T + model.intercept for model in path])
        in_order = np.argsort(np.argsort(held_by, kind="stable"))
        return np.asarray(np.concatenate(scores, axis=1)[:, in_order])

    def _path(self, costs: Array) -> tuple[Coordinates, list[Affine]]:
        context = self.context
        coordinates = context.rotation(costs) if context.is_rotated else Coordinates(self.sample.X)
        targets = self.sample.task.targets.T
        return coordinates, ridge_path(coordinates.X, targets, costs * self.is_counted)


class LinearClassSpace(OwnedSpace):
    """The linear candidate's scores are a projection, behind which each class has one vector."""

    @cached_property
    def linear(self) -> LinearCandidate:
        return LinearCandidate(self.context)

    def starts(self) -> list[Architecture]:
        return [Architecture(self.n_classes, len(self.sample.task.targets))]

    def train(self, architecture: Architecture, search: Search) -> Trial:
        scores = self.linear.held_out_scores
        if self.n_classes == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return Trial(architecture, scores, self.context.loss(scores))

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        assert trial is not None
        count = self.n_classes
        vectors = np.array([[-0.25], [0.25]]) if count == 2 else np.eye(count) / 2
        mixture = Mixture(vectors, np.zeros(count), np.arange(count), np.ones(vectors.shape[1]))
        return self.solved([self.linear.on_all_rows()], mixture, trial, search)
