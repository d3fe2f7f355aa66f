"""The columns that a packed model may read, in their own units."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import stack_blocks
from leanmargin._fit.forms import SAMPLE_VALUES, Arena
from leanmargin._model.kernels import column_moments
from leanmargin._vectors.few_bits import WholeInputs

MOST_COLUMNS = 1024  # the first projection takes the cube of this
DESCRIBING_ROWS = 4000
SKEW = 1.0  # that of an exponential distribution is 2
ALIKE = 3.0  # spreads within this ratio share a scale, which saves storing one for each


@dataclass(frozen=True)
class Units:
    """The way back from a task's features, which are (value - center) * factor."""

    centers: Array
    factors: Array

    def values(self, X: Matrix, columns: Array | slice) -> Array:
        factors = self.factors[columns]
        values = dense(X[:, columns]) / factors + self.centers[columns]
        # Rounding must not turn a zero into a small number, which a curve would take for its knee.
        values[(-1e-5 / factors < values) & (values < 1e-5 / factors)] = 0
        return np.asarray(values)


class Columns:
    """An arena's candidate columns.

    Attributes:
        inputs: How they are read without curves, and with.
        skewed: Which of them a curve would bend.
        share_a_unit: Whether one scale serves for all.
    """

    def __init__(self, arena: Arena, units: Units) -> None:
        self.X, self.units, positions = arena.X, units, _telling(arena)
        values = units.values(arena.X[:DESCRIBING_ROWS], positions)
        scales = 1 / units.factors[positions]
        self.count, self.share_a_unit = len(positions), scales.max() <= ALIKE * scales.min()
        if self.share_a_unit:
            scales[:] = np.sqrt(values.var(axis=0).mean()) or 1
        centred = values - values.mean(axis=0)
        is_skewed = (centred**2 * centred).mean(axis=0) > SKEW * centred.std(axis=0) ** 3
        is_graded = ((values > 0) & (values < 0.99 * values.max(axis=0))).any(axis=0)
        self.skewed = is_skewed & is_graded & (values.min(axis=0) >= 0)
        self.inputs = [
            WholeInputs.of(values, positions, scales, self.skewed & c) for c in (False, True)
        ]
        self.centred = cache(self._centred)

    def _centred(self, curves: bool) -> Array:
        inputs = self.inputs[curves]

        def block(rows: slice) -> Array:
            return inputs.centred(self.units.values(self.X[rows], inputs.columns))

        return stack_blocks(block, self.X.shape[0], self.count)


def _telling(arena: Arena) -> Array:
    """Return the columns that vary or, of very many, those whose class means differ most."""
    mean, variance = column_moments(arena.X, arena.costs)
    varying, most = np.flatnonzero(variance), min(MOST_COLUMNS, SAMPLE_VALUES // len(arena.rows))
    if len(varying) <= most:
        return varying if len(varying) else np.arange(1)
    between = np.zeros(len(mean))
    for own in (arena.task.labels == label for label in range(arena.task.n_classes)):
        costs = arena.costs[own]
        between += costs.sum() * (column_moments(arena.X[own], costs)[0] - mean) ** 2
    return np.sort(varying[np.argsort(-between[varying] / variance[varying])[:most]])
