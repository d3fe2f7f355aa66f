"""A curve for each feature while it is being learned, in F replicas."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._model.curves import Curves

SMOOTH_KNOTS = 10  # more let a column of measurements fit noise
MOST_KNOTS = 128
ROWS_FOR_A_KNOT = 100
"""A column whose values each recur this often, like a tariff or a code, gets a knot on each."""
VARIATION_COST = 2.0  # of moving one knot a deviation from its neighbour, in rows' costs
ROUNDED_WITHIN = 0.1  # the penalty on smaller moves is quadratic


@dataclass(frozen=True)
class Bends:
    """The knots of all curves end to end, and where each row lies among them.

    Attributes:
        start: The first value at each knot: its rank, standardised over the rows.
        joined: 1 between neighbouring knots of one curve, and 0 between curves.
        lower, share: M x curves. A row lies this share of the way from that knot to the next.
    """

    columns: Array
    knots: tuple[Array, ...]
    start: Array
    joined: Array
    lower: Array
    share: Array

    @classmethod
    def of(cls, X: Array) -> Self | None:
        """Return the bends of the columns with over two values, if there are any."""
        found = {j: knots for j in range(X.shape[1]) if len(knots := _knots(X[:, j])) > 2}
        if not found:
            return None
        places = [np.interp(X[:, j], knots, np.arange(len(knots))) for j, knots in found.items()]
        sizes = np.array([len(knots) for knots in found.values()])
        start = [
            (np.arange(size) - place.mean()) / place.std()
            for size, place in zip(sizes, places, strict=True)
        ]
        place = np.column_stack(places)
        lower = np.minimum(place.astype(np.int32), sizes - 2)
        joined = np.diff(np.repeat(np.arange(len(sizes)), sizes)) == 0
        return cls(
            np.array(list(found)),
            tuple(found.values()),
            np.concatenate(start, dtype=np.float32),
            joined.astype(np.float32),
            (lower + np.cumsum(sizes) - sizes).astype(np.int32),
            (place - lower).astype(np.float32),
        )

    def at(self, values: Array, rows: Array | slice) -> Array:
        """Return F x rows x curves, for F x knots values."""
        lower = self.lower[rows].astype(np.intp)
        curved = np.diff(values).take(lower, axis=1)
        curved *= self.share[rows]
        curved += values.take(lower, axis=1)
        return np.asarray(curved)

    def gradient(self, values: Array, rows: Array | slice, by_curved: Array) -> Array:
        """Chain the derivatives by the curves' outputs, and add the total-variation penalty."""
        replicas = values.shape[1] * np.arange(len(values))[:, None, None]
        lower = (self.lower[rows] + replicas).ravel()
        whole = np.bincount(lower, by_curved.ravel(), values.size).reshape(values.shape)
        upper = np.bincount(lower, (by_curved * self.share[rows]).ravel(), values.size)
        moves = np.diff(values - self.start) * self.joined
        onward = upper.reshape(values.shape)[:, :-1]
        onward += VARIATION_COST * moves / np.sqrt(moves * moves + ROUNDED_WITHIN**2)
        whole[:, :-1] -= onward
        whole[:, 1:] += onward
        return whole

    def curves(self, values: Array, tolerances: Array) -> Curves:
        """Return one replica's curves, without the knots that move them less than `tolerances`."""
        parts = np.split(values.astype(np.float64), np.cumsum([len(k) for k in self.knots])[:-1])
        kept = list(map(_earned, self.knots, parts, tolerances))
        return Curves(
            self.columns,
            tuple(knots[keep] for knots, keep in zip(self.knots, kept, strict=True)),
            tuple(part[keep] for part, keep in zip(parts, kept, strict=True)),
        )


def _knots(column: Array) -> Array:
    distinct, counts = np.unique(column, return_counts=True)
    recurs = len(column) >= ROWS_FOR_A_KNOT * len(distinct)
    if len(distinct) <= (MOST_KNOTS if recurs else SMOOTH_KNOTS):
        return distinct.astype(np.float64)
    # Roots of the counts keep one common value, such as zero, from taking most knots.
    totals = np.cumsum(np.sqrt(counts))
    levels = np.linspace(totals[0], totals[-1], MOST_KNOTS if recurs else SMOOTH_KNOTS)
    return np.unique(distinct[np.searchsorted(totals[:-1], levels)]).astype(np.float64)


def _earned(knots: Array, values: Array, tolerance: float) -> Array:
    """Starting from the ends, keep the knot that is missed most until none is missed much."""
    keep = np.zeros(len(knots), dtype=bool)
    keep[[0, -1]] = True
    while (
        errors := np.abs(np.interp(knots, knots[keep], values[keep]) - values)
    ).max() > tolerance:
        keep[errors.argmax()] = True
    return keep
