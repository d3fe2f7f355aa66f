"""The one description of a fitted model, which estimators, the model file and writers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import stack_blocks
from leanmargin._model.adapter import UNKNOWN, Adapter, promoted
from leanmargin._model.baseline import Baseline
from leanmargin._model.deployment import Deployment
from leanmargin._model.encoding import Encoding
from leanmargin._model.events import Events
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Head, Output, decide
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.scoring import Affine
from leanmargin._model.window import Window


class Stage(Protocol):
    """A frozen dataclass of plain data that maps rows of numbers to rows of numbers."""

    def apply(self, X: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class Predictor:
    """Stages that turn a row into scores, and a head that turns scores into answers.

    A writer's predictor starts with an `Encoding`, which names the columns. An estimator's may
    have none, and then takes a matrix, which can be sparse.

    Attributes:
        guard: Tells which rows are unlike any that were trained on.
        guard_at: The guard reads what `stages[guard_at]` reads, before curves or a projection
            can hide an outlier. It is negative, so that stages can be put in front.
        adapter: What `adapt` needs, and what it has learned. New classes end the head's, and the
            stages have no scores for them.
        events: What makes one answer of the windows that hold an event.
    """

    stages: tuple[Stage, ...]
    head: Head
    guard: OutlierDetector | None = None
    guard_at: int = -1
    deployment: Deployment = field(default_factory=Deployment)
    adapter: Adapter | Baseline | None = None
    events: Events | None = None

    @property
    def encoding(self) -> Encoding:
        """The encoding of a table's columns, or of a window's features."""
        first = self.without_window().stages[0]
        assert isinstance(first, Encoding)
        return first

    @property
    def window(self) -> Window | None:
        first = self.stages[0]
        return first if isinstance(first, Window) else None

    def without_window(self) -> "Predictor":
        return self if self.window is None else replace(self, stages=self.stages[1:])

    @property
    def is_taught(self) -> bool:
        """Whether examples can overrule the stages. A detector's are part of its last stage."""
        return isinstance(self.adapter, Adapter) and self.adapter.is_taught

    def embedding(self, X: Matrix) -> Matrix:
        """Return the rows in the space that holds the last stage's vectors."""
        *before, last = self.stages
        z = apply_stages(before, X)
        return (
            last.places(last.inputs(z[:, last.columns]))
            if isinstance(last, QuantisedPrototypes)
            else z
        )

    def scores(self, X: Matrix) -> Array:
        """Return the M x P scores of rows of numbers, such as `Encoding.raw_rows` gives."""
        scores = self.own_scores(X)
        if not self.is_taught:
            return scores
        assert self.head.classes is not None
        return promoted(scores, self.head.cut, self._adapted(X, scores), len(self.head.classes))

    def own_scores(self, X: Matrix) -> Array:
        """Return the scores that the stages give, whatever examples say."""
        first = self.stages[0]
        if not isinstance(first, Encoding):
            return np.asarray(apply_stages(self.stages, X))
        # A block passes through every stage, so the features of all rows are never held at once.
        width = max(len(first.inputs), len(first.features))
        return stack_blocks(lambda rows: apply_stages(self.stages, X[rows]), X.shape[0], width)

    @property
    def detector(self) -> "Predictor | None":
        """The predictor whose last stage is this one's guard: for a novelty detector, itself."""
        if self.guard is None:
            return self if self.head.output is Output.NOVELTY else None
        stages = (*self.stages[: self.guard_at], self.guard)
        return Predictor(stages, Head(Output.NOVELTY), deployment=self.deployment)

    def unknown(self, X: Matrix) -> Array | None:
        """Mark the rows that are unlike any trained on, if the model can tell."""
        if self.is_taught and self.guard:
            return np.asarray(self._adapted(X, self.own_scores(X)) == UNKNOWN)
        detector = self.detector
        return None if detector is None else detector.scores(X)[:, 0] > 0

    def _adapted(self, X: Matrix, scores: Array) -> Array:
        """Return each row's class index or `UNKNOWN`, once the examples have had their say."""
        adapter, first = self.adapter, decide(Output.CLASS, scores, self.head.cut)
        assert isinstance(adapter, Adapter)
        if detector := self.detector:
            first = np.where(detector.scores(X)[:, 0] > 0, UNKNOWN, first)

        def answers(rows: slice) -> Array:
            return adapter.answers(adapter.apply(self.embedding(X[rows])), first[rows])

        width = max(len(adapter.counts), int(np.size(X[0]) if self.window else X.shape[1]))
        return stack_blocks(answers, len(first), width)

    def answers(self, X: Matrix) -> Array:
        return self.head.answers(self.scores(X), self.unknown(X) if self.guard else None)

    def most_unusual(self, X: Matrix) -> Array:
        """Return each row's most unusual input: a position in `encoding.inputs`, or a channel."""
        detector = self.detector
        assert detector is not None
        *before, guard = detector.stages
        assert isinstance(guard, OutlierDetector)
        return source_columns(before, guard.most_unusual(apply_stages(before, X)))


def apply_stages(stages: Sequence[Stage], X: Matrix) -> Matrix:
    for stage in stages:
        X = stage.apply(X)
    return X


def source_columns(stages: Sequence[Stage], positions: Array) -> Array:
    """Return, for positions in the stages' output, the input on which each depends most."""
    for stage in reversed(stages):
        if isinstance(stage, Encoding):
            positions = stage.arrays["column"][positions]
        elif isinstance(stage, Affine):
            positions = np.abs(stage.weights).argmax(axis=1)[positions]
        elif isinstance(stage, Window):
            positions = np.array([feature.channel for feature in stage.features])[positions]
    return positions
