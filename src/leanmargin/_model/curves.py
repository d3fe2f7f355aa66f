"""A piecewise linear function of each feature."""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense


@dataclass(frozen=True)
class Curves:
    """Feature `columns[i]` is interpolated through `knots[i]` and `values[i]`.

    A curve is flat beyond its first and last knot. The other features pass unchanged.

    Attributes:
        columns: Rising positions of features.
        knots: For each curve, at least two strictly rising inputs.
    """

    columns: Array
    knots: tuple[Array, ...]
    values: tuple[Array, ...]

    def apply(self, X: Matrix) -> Array:
        curved = np.array(dense(X), order="F")
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            curved[:, column] = np.interp(curved[:, column], knots, values)
        return curved
