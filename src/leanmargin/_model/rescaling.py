"""The two stages that only a user's Pipeline brings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.preprocessing import normalize

from leanmargin._data.arrays import Array, Matrix, dense


@dataclass(frozen=True)
class UnitLength:
    """A row divided by its length. A row of zeros stays."""

    norm: Literal["l1", "l2", "max"]

    def apply(self, X: Matrix) -> Matrix:
        return normalize(X, self.norm)


@dataclass(frozen=True)
class Exponential:
    """exp(x) - offset, which undoes the logarithm of a regressor's target."""

    offset: float

    def apply(self, X: Matrix) -> Array:
        return np.asarray(np.expm1(dense(X)) if self.offset == 1 else np.exp(X) - self.offset)
