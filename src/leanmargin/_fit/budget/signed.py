"""The signed model, linear or on vectors, that does best on held-out rows within a budget.

A feature costs a byte in every vector, so the least important features give way to more vectors
for as long as that gains.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._device.program import round_last_stage
from leanmargin._device.steps import SHORT_LOOP
from leanmargin._fit.budget.limits import Frame
from leanmargin._fit.calibration import calibrate
from leanmargin._fit.clock import Clock
from leanmargin._fit.objectives import classify, regress
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.route import Outcome, conclude
from leanmargin._fit.sizing import assign_folds
from leanmargin._fit.task import Fit
from leanmargin._fit.training import Training
from leanmargin._model.importance import importances
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum, Scoring

MOST_VECTORS, ROWS_FOR_A_VECTOR = 256, 12  # the default fit seldom takes more
FIRST_VECTORS = 12  # enough to rank the features
MORE_VECTORS = 1.4  # times as many make a further trial worth its time
MOST_TRIALS = 7  # with the last fit, about twice a default fit's time
TRIAL_ROWS, ROUNDING_ROWS = 20_000, 8000
SEARCH_SHARE = 0.6  # of max_time


class Shape(NamedTuple):
    n_features: int
    n_vectors: int  # 0 for a linear model


class SignedFit:
    """A number of vectors in the recipe is the most to use."""

    def __init__(self, training: Training, recipe: Recipe, clock: Clock, frame: Frame) -> None:
        task = training.sample
        self.training, self.recipe, self.clock, self.frame = training, recipe, clock, frame
        self.width, rng = task.X.shape[1], recipe.rng()
        rows = rng.permutation(len(task.labels))
        groups = task.groups if np.ptp(task.groups) else rows
        is_held = assign_folds(task.strata, groups, rng)[0] == 0 if len(rows) > 1 else rows < 0
        # Every class keeps some rows to learn from.
        is_held &= np.isin(task.strata, task.strata[~is_held])
        firsts = np.flatnonzero(~is_held)[np.unique(task.strata[~is_held], return_index=True)[1]]
        kept = np.union1d(rows[:TRIAL_ROWS], firsts)
        self.learning = kept[~is_held[kept]]
        self.held = kept[is_held[kept]] if is_held[kept].any() else kept
        most = recipe.budget or min(MOST_VECTORS, max(2, len(rows) // ROWS_FOR_A_VECTOR))
        self.most_vectors = 0 if training.kernel is None else most
        self.trials: dict[Shape, tuple[float, Array]] = {}

    @cached_property
    def has_room_for_all_features(self) -> bool:
        taken = self._taken(Shape(self.width, min(2, self.most_vectors)))
        return bool(np.less_equal(taken, self.frame.budget.limits).all())

    def rounded(self, outcome: Outcome) -> Outcome | None:
        """Return a model in 8 bits, which its export will not change. None if it does not fit."""
        model, X = outcome.fit.model, self.training.sample.X
        if self._bits(isinstance(model, KernelSum)) == 8:
            rows = dense(X[:: 1 + X.shape[0] * max(self.width, 512) // (512 * ROUNDING_ROWS)])
            model = round_last_stage(self.frame.holding(model), rows).stages[-1]
        predictor = replace(outcome.predictor, stages=(*self.training.stages, model))
        return self.frame.fitting(
            Outcome(predictor, self.training, replace(outcome.fit, model=model))
        )

    def outcome(self) -> Outcome:
        # The compiler writes out a short loop, so the fewest features need not take the least.
        few = [Shape(n, 0) for n in range(1, min(self.width, SHORT_LOOP + 1) + 1)]
        self.frame.require(*min(self._taken(shape) for shape in few))
        self._search()
        for shape in sorted(self.trials, key=lambda shape: (self.trials[shape][0], shape)):
            fit = self._fitted(shape, self.training)
            fit = replace(fit, held_out=(self.held, self.trials[shape][1]))
            if outcome := self.rounded(conclude(self.training, fit)):
                return outcome
        raise ValueError("No model tried fits once it is rounded. Allow more bytes.")

    def _search(self) -> None:
        self._try(Shape(self._most(self.width, lambda n: Shape(n, 0)), 0))
        width, size, losses = self.width, 1.0, []
        while width and size < self.most_vectors and len(self.trials) < MOST_TRIALS - 1:
            room = self._most(self.most_vectors, partial(Shape, width))
            if room >= min(size * MORE_VECTORS, self.most_vectors):
                size = room
                losses.append(self._try(Shape(width, room)))
                if min(losses[-2:]) > min(losses):
                    break
            width = int(width * 0.8)
        # Fewer vectors can be better, and so can the few features that hold most importance.
        best = min(self.trials, key=lambda shape: self.trials[shape][0])
        if best.n_vectors >= FIRST_VECTORS:
            self._try(Shape(best.n_features, best.n_vectors // 3))
        core = 1 + int(np.searchsorted(np.cumsum(self._shares[self._ranking]), 0.8))
        if best.n_vectors and 2 * core <= best.n_features:
            self._try(Shape(core, self._most(self.most_vectors, partial(Shape, core))))

    def _try(self, shape: Shape) -> float:
        if self.trials and self.clock.until(SEARCH_SHARE) < 0:
            return np.inf
        task = self.training.sample.subset(self.held)
        scores = self._fitted(shape, self._part).model.apply(task.X)
        if isinstance(task, RegressionTask):
            errors = (scores - task.targets.T) / (task.targets.std(axis=1) + 1e-100)
            loss = float(np.square(errors).mean(axis=1) @ task.costs)
        else:
            loss = calibrate(scores, task.labels, task.costs).loss
        self.trials[shape] = loss, scores
        done = len(self.trials) / (MOST_TRIALS + 3)
        self.clock.report(done, f"{shape.n_vectors} vectors of {shape.n_features} features")
        return self.trials[shape][0]

    def _fitted(self, shape: Shape, training: Training) -> Fit:
        """Fit a model of this shape. It takes every feature, and ignores those left out."""
        kept, kernel = self._kept(shape), training.kernel if shape.n_vectors else None
        if kernel is not None:
            kernel = replace(kernel, gamma=kernel.gamma[kept] * self.width / len(kept))
        recipe = replace(self.recipe, n_vectors=shape.n_vectors or "auto")
        recipe = recipe if shape.n_vectors else replace(recipe, kernel="linear")
        objective = regress if isinstance(training.sample, RegressionTask) else classify
        fit = objective(replace(training.through(Kept(kept)), kernel=kernel), recipe)
        return replace(fit, model=self._widened(fit.scoring, kept))

    def _widened(self, model: Scoring, kept: Array) -> Scoring:
        def wide(values: Array) -> Array:
            result = np.zeros((*values.shape[:-1], self.width))
            result[..., kept] = values
            return result

        if isinstance(model, Affine):
            return replace(model, weights=wide(model.weights))
        kernel = replace(model.kernel, gamma=wide(model.kernel.gamma))
        return replace(model, kernel=kernel, vectors=wide(model.vectors))

    @cached_property
    def _part(self) -> Training:
        training, rows = self.training, self.learning
        counts, positions = training.counts[rows], training.positions[rows]
        sample = training.sample.subset(rows)
        return replace(training, sample=sample, whole=None, counts=counts, positions=positions)

    @cached_property
    def _shares(self) -> Array:
        task = self._part.sample
        model = self._fitted(
            Shape(self.width, min(FIRST_VECTORS, self.most_vectors)), self._part
        ).model
        return importances(Predictor((model,), self.frame.rest.head), task.X, task.weights)

    @cached_property
    def _ranking(self) -> Array:
        return np.argsort(-self._shares, kind="stable")

    def _kept(self, shape: Shape) -> Array:
        if shape.n_features == self.width:
            return np.arange(self.width)
        return np.sort(self._ranking[: shape.n_features])

    def _most(self, limit: int, shape_of: Callable[[int], Shape]) -> int:
        """Return the largest count that fits. Flash rises with it, but for unrolled loops."""

        def is_too_large(count: int) -> bool:
            taken = self._taken(shape_of(count))
            return bool(np.greater(taken, self.frame.budget.limits).any())

        short = min(limit, SHORT_LOOP)
        if beyond := bisect_left(range(short + 1, limit + 1), True, key=is_too_large):
            return short + beyond
        return max((n for n in range(1, short + 1) if not is_too_large(n)), default=0)

    def _taken(self, shape: Shape) -> tuple[int, int]:
        """Return the flash and RAM of a stand-in of this shape, with no two numbers alike."""
        kept, rng = self._kept(shape), np.random.default_rng(0)
        intercept = rng.random(len(self.training.sample.targets))
        model: Scoring = Affine(1 + rng.random((len(intercept), len(kept))), intercept)
        if shape.n_vectors:
            assert self.training.kernel is not None
            kernel = replace(self.training.kernel, gamma=(1 + rng.random(len(kept))) / len(kept))
            weights = rng.normal(size=(len(intercept), shape.n_vectors))
            vectors = rng.normal(size=(shape.n_vectors, len(kept)))
            model = KernelSum(weights, intercept, kernel, vectors)
        return self.frame.taken(self._widened(model, kept), bits=self._bits(shape.n_vectors > 0))

    def _bits(self, has_vectors: bool) -> int:
        """Vectors that are training rows must stay so, and then their export may need 16 bits."""
        if self.frame.rest.deployment.precision == "float32":
            return 32
        return 16 if has_vectors and self.recipe.kernel != "rbf" else 8


@dataclass(frozen=True)
class Kept:
    """The stage that leaves only some features."""

    positions: Array

    def apply(self, X: Matrix) -> Matrix:
        return X[:, self.positions]
