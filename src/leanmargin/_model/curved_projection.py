"""A projection in which each feature has a curve for every output."""

from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._model.scoring import Affine

INVERSE_STEPS = 12
INVERSE_TOLERANCE = 1e-6  # of a squared distance, in which a kernel's width is about one


@dataclass(frozen=True)
class CurvedProjection:
    """x @ weights.T + intercept, plus a piecewise-linear curve of each feature in `columns`.

    A curve is flat beyond its first and last knot, so only `weights` continue a trend.

    Attributes:
        weights: D x n.
        columns: Rising positions of features.
        knots: For each curve, K >= 2 strictly rising inputs.
        values: For each curve, its K x D outputs at the knots.
    """

    weights: Array
    intercept: Array
    columns: Array
    knots: tuple[Array, ...]
    values: tuple[Array, ...]

    @classmethod
    def straight(cls, stage: Affine) -> "CurvedProjection":
        return cls(stage.weights, stage.intercept, np.zeros(0, np.int64), (), ())

    @property
    def linear(self) -> Affine:
        return Affine(self.weights, self.intercept)

    def apply(self, X: Matrix) -> Array:
        X = dense(X)
        outputs = self.linear.apply(X)
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            outputs += interpolate(X[:, column], knots, values)
        return outputs

    def term(self, x: Array, column: int) -> Array:
        """Return what these M values of one feature add to the outputs, as M x D."""
        outputs = np.outer(x, self.weights[:, column])
        for index in np.flatnonzero(self.columns == column):
            outputs += interpolate(x, self.knots[index], self.values[index])
        return outputs

    def followed_by(self, stage: Affine) -> "CurvedProjection":
        return replace(
            self,
            weights=stage.weights @ self.weights,
            intercept=stage.weights @ self.intercept + stage.intercept,
            values=tuple(values @ stage.weights.T for values in self.values),
        )

    def inverse(self, outputs: Array, typical: Array) -> Array:
        """Return points within the knots that come close, by Levenberg-Marquardt from `typical`."""
        lows, highs = np.full((2, typical.size), [[-np.inf], [np.inf]])
        for column, knots in zip(self.columns, self.knots, strict=True):
            lows[column], highs[column] = knots[0], knots[-1]
        points = typical.clip(lows, highs).repeat(len(outputs), axis=0)
        errors, damping = outputs - self.apply(points), np.full(len(points), 0.1)
        for _ in range(INVERSE_STEPS):
            losses = np.square(errors).sum(axis=1)
            if losses.max() < INVERSE_TOLERANCE:
                break
            slopes = self._slopes(points)
            descent = np.einsum("md,mdn->mn", errors, slopes)
            slopes *= np.where(descent > 0, points < highs, points > lows)[:, None]
            gram = slopes @ slopes.transpose(0, 2, 1)
            ridge = damping * np.einsum("mdd->m", gram) / outputs.shape[1] + 1e-30
            gram += ridge[:, None, None] * np.eye(outputs.shape[1])
            moves = (np.linalg.solve(gram, errors[:, :, None]) * slopes).sum(axis=1)
            tried = (points + moves).clip(lows, highs)
            left = outputs - self.apply(tried)
            is_closer = np.square(left).sum(axis=1) < losses
            points[is_closer], errors[is_closer] = tried[is_closer], left[is_closer]
            damping *= np.where(is_closer, 0.25, 8)
        return np.asarray(points)

    def input_gamma(self, gamma: Array) -> Array:
        """A curve counts with its mean slope."""
        slopes = self.weights.copy()
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            heights = values + np.outer(knots, self.weights[:, column])
            slopes[:, column] = np.ptp(heights, axis=0) / np.ptp(knots)
        return np.asarray(gamma @ slopes**2)

    def _slopes(self, points: Array) -> Array:
        """Return the M x D x n derivatives at points that lie within the knots."""
        slopes = np.tile(self.weights, (len(points), 1, 1))
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            segments = np.searchsorted(knots[1:-1], points[:, column], side="right")
            slopes[:, :, column] += (np.diff(values, axis=0) / np.diff(knots)[:, None])[segments]
        return slopes


def followed_by(first: Affine | CurvedProjection, second: Affine) -> Affine | CurvedProjection:
    """Return the one stage, of the first's kind, that does the work of both."""
    if isinstance(first, Affine):
        return CurvedProjection.straight(first).followed_by(second).linear
    return first.followed_by(second)


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """Return `np.interp` for each column of the values."""
    places = np.interp(x, knots, np.arange(len(knots)))
    lower = np.searchsorted(knots[1:-1], x, side="right")
    rises = np.diff(values, axis=0).take(lower, axis=0)
    return np.asarray(values.take(lower, axis=0) + (places - lower)[:, None] * rises)
