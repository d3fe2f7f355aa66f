"""A layer with a piecewise-linear curve for each feature."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._learner.coordinates import widths_of
from leanmargin._learner.network import Examples, Inputs, Layer, Parameters
from leanmargin._model.curves import Curves
from leanmargin._model.predictor import Stage

SMOOTH_KNOTS = 10  # more let a column of measurements fit noise
MOST_KNOTS = 128
ROWS_FOR_A_KNOT = 100
"""A column whose values each recur this often, like a tariff or a code, gets a knot on each."""

CURVE_RATE = 0.025  # of a deviation, per step
VARIATION_COST = 2.0  # of moving one knot a deviation from its neighbour
ROUNDED_WITHIN = 0.1  # the penalty on smaller moves is quadratic
KNOT_EFFECT = 0.01  # a knot that moves z by less, in units of the kernel's radius, is dropped


@dataclass(frozen=True)
class PiecewiseLinear(Layer):
    """It reads what `positions` gives, so it comes first. Its parameter is "knot_values".

    Attributes:
        columns: The features that have a curve. The others pass unchanged.
        start: The first value at each knot of all curves, end to end: its standardised rank.
        offsets: Where each curve's knots begin among those.
        joined: 1 between neighbouring knots of one curve, and 0 between curves.
    """

    columns: Array
    knots: tuple[Array, ...]
    start: Array
    offsets: Array
    joined: Array
    rate_factor: float = 1.0

    @classmethod
    def of(cls, X: Array) -> Self | None:
        """Return curves for the columns with over two values, if there are any."""
        found = {j: knots for j in range(X.shape[1]) if len(knots := _knots(X[:, j])) > 2}
        if not found:
            return None
        start = []
        for column, knots in found.items():
            ranks = np.interp(X[:, column], knots, np.arange(len(knots)))
            start.append((np.arange(len(knots)) - ranks.mean()) / ranks.std())
        sizes = np.array([len(knots) for knots in found.values()])
        joined = np.diff(np.repeat(np.arange(len(sizes)), sizes)) == 0
        return cls(
            np.array(list(found)),
            tuple(found.values()),
            np.concatenate(start, dtype=np.float32),
            np.cumsum(sizes) - sizes,
            joined.astype(np.float32),
        )

    def positions(self, X: Array) -> Array:
        """Return X with each curved value as its place among the knots, counted from 0."""
        positions = X.astype(np.float32)
        for column, knots in zip(self.columns, self.knots, strict=True):
            # Just short of the last knot, so that every place has a knot after it.
            ranks = np.minimum(np.arange(len(knots)), len(knots) - 1.0001)
            positions[:, column] = np.interp(X[:, column], knots, ranks)
        return positions

    def init(self, inputs: Inputs, examples: Examples) -> Parameters:
        return {"knot_values": self.start[None]}

    def rates(self, parameters: Parameters, x: Array) -> Parameters:
        return {"knot_values": np.array(self.rate_factor * CURVE_RATE)}

    def forward(
        self, parameters: Parameters, x: Array, noise: Array | None
    ) -> tuple[Array, tuple[Array, Array]]:
        values, covers_all = parameters["knot_values"], len(self.columns) == x.shape[1]
        places = np.ascontiguousarray(x.T) if covers_all else x.T[self.columns]
        whole = np.floor(places)
        lower, shares = whole.astype(np.intp), places - whole
        lower += self.offsets[:, None]
        # Wrapping spares the check of every index.
        curved = (values[:, 1:] - values[:, :-1]).take(lower, axis=1, mode="wrap")
        curved *= shares
        curved += values.take(lower, axis=1, mode="wrap")
        if covers_all:
            return curved.mT, (lower, shares)
        output = np.empty((len(values), *x.T.shape), values.dtype)
        output[:], output[:, self.columns] = x.T, curved
        return output.mT, (lower, shares)

    def backward(
        self, parameters: Parameters, cache: tuple[Array, Array], grad_output: Array, to_input: bool
    ) -> tuple[Parameters, None]:
        values, (lower, shares), by_feature = parameters["knot_values"], cache, grad_output.mT
        if len(self.columns) < by_feature.shape[1]:
            by_feature = by_feature.take(self.columns, axis=1)
        knots = (lower + values.shape[1] * np.arange(len(values))[:, None, None]).ravel()
        gradient = np.bincount(knots, by_feature.ravel(), values.size)
        upper_part = np.bincount(knots, (by_feature * shares).ravel(), values.size)
        gradient -= upper_part
        gradient[1:] += upper_part[:-1]
        return {"knot_values": gradient.reshape(values.shape)}, None

    def penalty_gradients(self, parameters: Parameters) -> Parameters:
        """The penalty is the smoothed total variation of each curve's change from its start."""
        moves = np.diff(parameters["knot_values"] - self.start) * self.joined
        slopes = VARIATION_COST * moves / np.sqrt(moves * moves + ROUNDED_WITHIN**2)
        gradient = np.zeros_like(parameters["knot_values"])
        gradient[:, :-1] -= slopes
        gradient[:, 1:] += slopes
        return {"knot_values": gradient}

    def freeze(self, parameters: Parameters, following: list[Stage]) -> list[Stage]:
        effects = np.sqrt(widths_of(following[0]))[self.columns]
        parts = np.split(parameters["knot_values"], self.offsets[1:])
        kept = list(map(_earned, self.knots, parts, KNOT_EFFECT / (effects + 1e-9)))
        knots = tuple(own[keep] for own, keep in zip(self.knots, kept, strict=True))
        values = tuple(own[keep] for own, keep in zip(parts, kept, strict=True))
        return [Curves(self.columns, knots, values), *following]


def _knots(column: Array) -> Array:
    distinct, counts = np.unique(column, return_counts=True)
    most = MOST_KNOTS if len(column) >= ROWS_FOR_A_KNOT * len(distinct) else SMOOTH_KNOTS
    if len(distinct) <= most:
        return distinct.astype(np.float64)
    # Roots of the counts keep one common value, such as zero, from taking most knots.
    totals = np.cumsum(np.sqrt(counts))
    levels = np.linspace(totals[0], totals[-1], most)
    return np.unique(distinct[np.searchsorted(totals[:-1], levels)]).astype(np.float64)


def _earned(knots: Array, values: Array, tolerance: float) -> Array:
    """Starting from the ends, keep the knot that is missed most until none is missed much."""
    keep = np.zeros(len(knots), dtype=bool)
    keep[[0, -1]] = True
    while True:
        errors = np.abs(np.interp(knots, knots[keep], values[keep]) - values)
        if errors.max() <= tolerance:
            return keep
        keep[errors.argmax()] = True
