"""The space of novelty detectors: the number of vectors under which new rows are likeliest."""

import warnings
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.outliers import LEAST_VARIANCE, PLACING_ROWS, novelty_detector, placed
from leanmargin._fit.search.context import Architecture
from leanmargin._fit.search.driver import Search, Space, Trial
from leanmargin._fit.tuning import TUNING
from leanmargin._model.guard import OutlierDetector


class DetectorSpace(Space):
    def starts(self) -> list[Architecture]:
        if self.config.most_vectors or not np.ptp(self.context.training.task.X, axis=0).any():
            return []
        return [Architecture(size) for size in TUNING.detector_sizes]

    def train(self, architecture: Architecture, search: Search) -> Trial:
        """The loss is the held-out rows' negative log likelihood, up to a constant."""
        task, sample = self.context.training.task, self.context.sample
        columns = np.flatnonzero(np.ptp(task.X, axis=0))
        seen, held = (sample.rows[rows] for rows in next(iter(sample.folds)))
        guard = placed(task, seen, columns, architecture.size)
        distances = guard.apply(task.X[held[:PLACING_ROWS]]) / len(columns)
        spread = np.log(distances + LEAST_VARIANCE).mean() - np.log(guard.gamma).mean()
        loss = spread * len(columns) / 2 + np.log(len(guard.vectors))
        return Trial(architecture, distances, float(loss))

    def rank(self, trial: Trial) -> float:
        return trial.loss

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        size = trial.architecture.size if trial else self.config.most_vectors or 1
        return self._fitted(size, np.arange(self.context.n_features))

    def candidates(self) -> Iterator[Fitted]:
        """Yield the best detector and then, for a budget, rounded ones with ever fewer numbers."""
        training, budget = self.context.training, self.config.budget
        usual = Search(self).run().refit_best()
        if not budget.is_limited:
            yield usual
        if budget.may_be_floats:
            yield replace(
                usual, size_estimator=SizeEstimator.around(training, self.config, "float32")
            )

        whole, is_rounded = usual.model, budget.small_precision != "float32"
        assert isinstance(whole, OutlierDetector)
        sizes = SizeEstimator.around(training, self.config, budget.small_precision)
        # The features in which rows stay closest to their vectors are the last to go.
        ranked = np.argsort(-whole.gamma * training.task.X.var(axis=0), kind="stable")
        shapes = [(size, len(ranked)) for size in range(len(whole.vectors), 1, -1)]
        shapes += [(1, width) for width in range(len(ranked), 0, -1)]

        def may_fit(shape: tuple[int, int]) -> bool:
            guard = _part(whole, shape[0], np.sort(ranked[: shape[1]]))
            return sizes.spare(guard.rounded() if is_rounded else guard) >= 0

        first = min(bisect_left(shapes, True, key=may_fit), len(shapes) - 1)
        for size, width in shapes[first:]:  # a refitted detector can take a few bytes more
            fitted = self._fitted(size, np.sort(ranked[:width]), is_rounded)
            if sizes.spare(fitted.model) >= 0:
                break
        sizes.require(*sizes.taken(fitted.model))
        if width < len(ranked):
            warnings.warn(
                f"The budget has room for {width:,} of {len(ranked):,} features, so an anomaly in "
                f"the others will go unseen. Allow more bytes.",
                stacklevel=5,
            )
        yield replace(fitted, size_estimator=sizes)

    def _fitted(self, size: int, columns: Array, is_rounded: bool = False) -> Fitted:
        training = self.context.training
        detector = novelty_detector(training, self.config, size, columns, is_rounded)
        return Fitted(training, detector, [])


def _part(guard: OutlierDetector, size: int, columns: Array) -> OutlierDetector:
    """Return a part of the detector, which is of use only to be sized."""
    vectors, gamma = guard.vectors[:size, columns], guard.gamma[columns]
    return replace(
        guard, columns=columns, vectors=vectors, gamma=gamma, floors=guard.floors[columns]
    )
