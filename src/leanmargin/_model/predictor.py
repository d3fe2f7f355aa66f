"""The one description of a fitted model, which estimators, the model file and writers share."""

from dataclasses import dataclass
from typing import Protocol

from leanmargin._data.arrays import Array, Matrix
from leanmargin._model.encoding import Encoding
from leanmargin._model.head import Head


class Stage(Protocol):
    """A frozen dataclass of plain data that maps rows of numbers to rows of numbers."""

    def apply(self, X: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class Predictor:
    """Stages that turn a row into scores, and a head that turns scores into answers.

    A writer's predictor starts with an `Encoding`, which names the columns. An estimator's may
    have none, and then takes a matrix, which can be sparse.
    """

    stages: tuple[Stage, ...]
    head: Head

    @property
    def encoding(self) -> Encoding:
        first = self.stages[0]
        assert isinstance(first, Encoding)
        return first

    def scores(self, X: Matrix) -> Array:
        """Return the M x P scores of rows of numbers, such as `Encoding.raw_rows` gives."""
        for stage in self.stages:
            X = stage.apply(X)
        scores: Array = X
        return scores
