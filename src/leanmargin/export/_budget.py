"""The most accurate model whose C fits in a number of bytes.

A feature costs a byte in every vector, so features and vectors trade against each other. The
search climbs through sizes while held-out accuracy rises. If the budget stops the climb, it gives
up the least important features for more vectors. A linear model competes too.
"""

import warnings
from bisect import bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from leanmargin._data.arrays import Array
from leanmargin._device.footprint import footprint
from leanmargin._device.program import round_last_stage, to_program
from leanmargin._device.steps import SHORT_LOOP
from leanmargin._estimators.pipelines import prepare, to_predictor
from leanmargin._model.head import Head
from leanmargin._model.kernels import make_kernel
from leanmargin._model.predictor import Predictor
from leanmargin._model.scoring import Affine, KernelSum, Scoring

MOST_VECTORS = 512
ROWS_PER_VECTOR = 300  # at the first size tried
WORTHWHILE = 1.35  # times the vectors, for a further fit
KEPT_SHARE = 0.8  # of the features, from one trial to the next
MANY_VECTORS = 48  # from here on, fits are slow and a few more vectors gain little
NEEDED_IMPORTANCE = 0.8  # the share that such a model's features must keep
CLEAR_LOSS = 0.01
ROUNDING_ROWS = 8000


class Rows(NamedTuple):
    """Rows after the preparing steps."""

    X: Array
    y: Array
    weights: Array | None = None
    groups: Array | None = None

    def take(self, rows: Array) -> "Rows":
        return Rows._make(None if values is None else values[rows] for values in self)


class Shape(NamedTuple):
    n_features: int
    n_vectors: int  # 0 for a linear model


@dataclass(frozen=True)
class Trial:
    shape: Shape
    estimator: Any
    merit: float  # on the held-out rows
    flash: int


class BudgetSearch:
    """Fits are remembered, so that several budgets can share them.

    Args:
        steps: Fitted, and already applied to the rows. Their cost counts too.
        estimator: Its settings are kept. A number of vectors is the most to use.
    """

    def __init__(
        self, steps: Sequence[Any], estimator: Any, train: Rows, held_out: Rows, precision: str
    ) -> None:
        self.steps, self.estimator, self.precision = steps, estimator, precision
        self.train, self.held_out = train, held_out
        self.preparation = prepare(steps)
        self.trials: dict[Shape, Trial] = {}
        limit = estimator.n_vectors if isinstance(estimator.n_vectors, int) else MOST_VECTORS
        self.most_vectors = min(limit, max(2, len(train.y) // 4))
        start = 2 ** int(np.log2(np.clip(len(train.y) / ROWS_PER_VECTOR, 2, 32)))
        self.first_size = 0 if estimator.kernel == "linear" else min(start, self.most_vectors)

    def ranked(self, max_bytes: int) -> list[Trial]:
        """Return the models tried that fit, best first. Of equals, the smaller is better."""
        widest = _most(self.train.X.shape[1], max_bytes, lambda n: self._planned(Shape(n, 0)))
        if not widest:
            widths = range(1, min(self.train.X.shape[1], SHORT_LOOP + 1) + 1)
            least = min(self._planned(Shape(width, 0)) for width in widths)
            raise ValueError(
                f"No model of this table fits in {max_bytes:,} bytes. Allow at least {least:,}."
            )
        trials = self._kernel_trials(max_bytes) if self.first_size else []
        trials += self._core_trials(max_bytes, trials)
        if not trials or max(trial.shape.n_vectors for trial in trials) < MANY_VECTORS:
            trials.append(self._trial(Shape(widest, 0)))
        fitting = [trial for trial in trials if trial.flash <= max_bytes]
        return sorted(fitting, key=lambda trial: (-trial.merit, trial.flash))

    def fit(self, shape: Shape, rows: Rows) -> Any:
        """Fit a model of this shape. It takes every feature, and ignores those left out."""
        width = rows.X.shape[1]
        kept = np.arange(width)
        if shape.n_features < width:
            kept = np.sort(self._ranking[: shape.n_features])
        settings = {"n_vectors": shape.n_vectors} if shape.n_vectors else {"kernel": "linear"}
        fitted = clone(self.estimator).set_params(**settings)
        fitted.fit(rows.X[:, kept], *rows[1:])
        for name in ("coef_", "vectors_", "gamma_", "feature_importances_"):
            if hasattr(fitted, name):
                narrow = getattr(fitted, name)
                wide = np.zeros((*narrow.shape[:-1], width))
                wide[..., kept] = narrow
                setattr(fitted, name, wide)
        fitted.n_features_in_ = width
        return self.rounded(fitted, rows.X)

    def rounded(self, fitted: Any, X: Array) -> Any:
        """Round a model to 8 bits while its rows are at hand. Its export then changes nothing."""
        if self._bits(fitted.kernel) != 8:
            return fitted
        predictor = to_predictor(make_pipeline(*self.steps, fitted))
        stage: Any = round_last_stage(predictor, X[:: 1 + len(X) // ROUNDING_ROWS]).stages[-1]
        result = copy(fitted)
        result.intercept_ = stage.intercept
        if isinstance(stage, Affine):
            result.coef_ = stage.weights
        else:
            result.vectors_, result.vector_weights_ = stage.vectors, stage.weights
        return result

    def flash(self, fitted: Any, precision: str | None = None) -> int:
        predictor = to_predictor(make_pipeline(*self.steps, fitted))
        with warnings.catch_warnings(action="ignore"):
            return footprint(to_program(predictor, precision or self.precision)).flash

    def _kernel_trials(self, max_bytes: int) -> list[Trial]:
        width = self.train.X.shape[1]
        room = self._room(width, max_bytes)
        size, trials = min(self.first_size, room), []
        while size >= 2:
            trials.append(self._trial(Shape(width, size)))
            if _has_peaked(trials):
                return trials
            if size == room:
                break
            size = room if 2 * size * WORTHWHILE > room else 2 * size
        return trials + self._narrower_trials(max_bytes, trials[-1:])

    def _narrower_trials(self, max_bytes: int, trials: list[Trial]) -> list[Trial]:
        """Trade features for vectors, starting from the largest model with all of them, if any."""
        width, room = self.train.X.shape[1], trials[0].shape.n_vectors if trials else 0
        importances = np.cumsum(self._importances[self._ranking])
        while width > 1 and not _has_peaked(trials):
            width = int(width * KEPT_SHARE)
            size, is_roomy = self._room(width, max_bytes), room >= MANY_VECTORS
            if is_roomy and importances[width - 1] < NEEDED_IMPORTANCE:
                break
            if size >= max(2, room * (WORTHWHILE if is_roomy else 1.15)):
                room = size
                trials.append(self._trial(Shape(width, size)))
                if trials[-1].merit < max(trial.merit for trial in trials) - CLEAR_LOSS:
                    break
        return trials

    def _core_trials(self, max_bytes: int, trials: list[Trial]) -> list[Trial]:
        """If a few features hold most of the importance, the others may be only noise."""
        if not trials:
            return []
        shares = np.cumsum(self._importances[self._ranking])
        width = 1 + int(np.searchsorted(shares, NEEDED_IMPORTANCE))
        best = max(trials, key=lambda trial: trial.merit).shape
        size = min(2 * best.n_vectors, self._room(width, max_bytes))
        is_new = width <= best.n_features // 2 and size >= 2
        return [self._trial(Shape(width, size))] if is_new else []

    def _trial(self, shape: Shape) -> Trial:
        if shape not in self.trials:
            with warnings.catch_warnings(action="ignore"):  # the final fit repeats what matters
                fitted = self.fit(shape, self.train)
            self.trials[shape] = Trial(shape, fitted, self._merit(fitted), self.flash(fitted))
        return self.trials[shape]

    def _merit(self, fitted: Any) -> float:
        X, y, weights, _ = self.held_out
        if getattr(fitted, "class_weight", None) == "balanced":
            weights = np.ones(len(y)) if weights is None else weights
            classes = np.unique(y, return_inverse=True)[1]
            weights = weights / np.maximum(np.bincount(classes, weights), 1e-300)[classes]
        return float(fitted.score(X, y, weights))

    @cached_property
    def _importances(self) -> Array:
        size = self.first_size and min(max(self.first_size, 8), self.most_vectors)
        reference = self._trial(Shape(self.train.X.shape[1], size)).estimator
        return np.asarray(reference.feature_importances_)

    @cached_property
    def _ranking(self) -> Array:
        return np.argsort(-self._importances, kind="stable")

    def _room(self, n_features: int, max_bytes: int) -> int:
        return _most(self.most_vectors, max_bytes, lambda n: self._planned(Shape(n_features, n)))

    def _planned(self, shape: Shape) -> int:
        """Return the flash of a stand-in model of this shape."""
        width, n_classes = self.train.X.shape[1], len(np.unique(self.train.y))
        used = np.ones(width)
        if shape.n_features < width:
            used[self._ranking[shape.n_features :]] = 0
        intercept = np.zeros(1 if n_classes == 2 else n_classes)
        model: Scoring = Affine(np.tile(used, (len(intercept), 1)), intercept)
        if shape.n_vectors:
            weights, ones = np.ones((len(intercept), shape.n_vectors)), np.ones((1, width))
            kernel = make_kernel(self.estimator.kernel, used)
            model = KernelSum(weights, intercept, kernel, ones.repeat(shape.n_vectors, axis=0))
        predictor = Predictor((self.preparation, model), Head())
        bits = self._bits(self.estimator.kernel if shape.n_vectors else "linear")
        return footprint(to_program(predictor, self.precision, bits=bits)).flash

    def _bits(self, kind: str) -> int:
        """Vectors that are training rows must stay so, and then their export may need 16 bits."""
        return 32 if self.precision == "float32" else 8 if kind in ("linear", "rbf") else 16


def _has_peaked(trials: list[Trial]) -> bool:
    return len(trials) > 2 and max(t.merit for t in trials[-2:]) <= max(
        t.merit for t in trials[:-2]
    )


def _most(limit: int, max_bytes: int, flash_of: Callable[[int], int]) -> int:
    """Return the largest count that fits. Flash rises with it, but drops where unrolling ends."""
    short = min(limit, SHORT_LOOP)
    if beyond := bisect_right(range(short + 1, limit + 1), max_bytes, key=flash_of):
        return short + beyond
    return bisect_right(range(1, short + 1), max_bytes, key=flash_of)
