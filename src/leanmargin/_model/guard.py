"""How far a row lies from all that a model was trained on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import stack_blocks

BYTE = 255
"""The largest weight of a rounded guard, and the most steps that it counts in one feature."""
NO_FLOOR = -1e30  # finite, for files and float32
STEPS_IN_DEVIATION = 16  # at most, which lets one feature count for 16 deviations or more
VECTOR_STEPS = 94  # either side of the middle: an int8, with room to move the origin by 32


@dataclass(frozen=True)
class Guard:
    """One score, distance - limit, which is above zero for an unknown row.

    The distance is sum(gamma * (x - v)**2) for the nearest vector v, plus `runner_up` times that
    for the next. A row with a feature under its floor is allowed no limit, and so is unknown.

    Attributes:
        columns: Rising positions of the n features that are read.
        vectors: B x n, in the features' units.
        floors: For each feature, `NO_FLOOR` if it has none.
        runner_up: 0 or 1/4.
        steps: If given, each feature is rounded to a multiple of its step, and differs from a
            vector by `BYTE` steps at most. A chip then gets the same scores in integers.
    """

    columns: Array
    vectors: Array
    gamma: Array
    floors: Array
    limit: float = 0.0
    runner_up: float = 0.0
    steps: Array | None = None

    def apply(self, X: Matrix) -> Array:
        def scores(rows: slice) -> Array:
            x = self.read(X[rows])
            nearest = np.sort(self.distances(x), axis=1)
            distance = nearest[:, 0] + (self.runner_up and self.runner_up * nearest[:, 1])
            return np.asarray(distance - self.limit * (x >= self.floors).all(axis=1))[:, None]

        return stack_blocks(scores, X.shape[0], max(self.vectors.shape))

    def most_unusual(self, X: Matrix) -> Array:
        """Return each row's first feature under its floor, or else its farthest from the vector."""
        x = self.read(X)
        terms = self._terms(x, self.vectors[self.distances(x).argmin(axis=1)])
        return np.asarray(self.columns[np.where(x < self.floors, np.inf, terms).argmax(axis=1)])

    def read(self, X: Matrix) -> Array:
        x = dense(X[:, self.columns])
        return x if self.steps is None else _on_grid(x, self.steps)

    def distances(self, x: Array) -> Array:
        """Return the M x B distances of what `read` gives."""
        if self.steps is None:
            return np.asarray(cdist(x, self.vectors, "sqeuclidean", w=self.gamma))
        return np.column_stack([self._terms(x, vector).sum(axis=1) for vector in self.vectors])

    def rounded(self) -> "Guard":
        """Return the guard with a byte for each weight and coordinate, and steps of 2**k."""
        if self.steps is not None:
            return self
        fine = 1 / np.sqrt(self.gamma) / STEPS_IN_DEVIATION
        steps = _power_above(np.maximum(fine, np.ptp(self.vectors, axis=0) / 2 / VECTOR_STEPS))
        unit = weight_unit(self.gamma, steps)
        gamma = np.maximum(1, np.rint(self.gamma * steps**2 / unit)) * unit / steps**2
        vectors, floors = _on_grid(self.vectors, steps), _on_grid(self.floors, steps)
        limit = float(np.floor(self.limit / unit) * unit)
        return replace(self, vectors=vectors, gamma=gamma, floors=floors, limit=limit, steps=steps)

    def _terms(self, x: Array, vectors: Array) -> Array:
        gaps = np.abs(x - vectors)
        if self.steps is not None:
            gaps = np.minimum(gaps, BYTE * self.steps)
        return np.asarray(self.gamma * gaps**2)


def weight_unit(gamma: Array, steps: Array) -> float:
    """Return the power of two in which a rounded guard's weights and distances are whole."""
    return float(_power_above((gamma * steps**2).max() / BYTE))


def _on_grid(values: Array, steps: Array) -> Array:
    return np.asarray(np.floor(values / steps + 0.5) * steps)


def _power_above(values: Array) -> Array:
    return np.asarray(2.0 ** np.ceil(np.log2(values)))
