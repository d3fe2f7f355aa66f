"""Columns that a bound may leave out, because the others already span them."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from leanmargin._data.arrays import Array
from leanmargin._lp.rounding import EPSILON, differences, is_constant, shortened

SUSPECT = 1e-10
"""A column is tested for dependence if the others leave less than this share of it."""
SUM_ROUNDING = 2 * EPSILON  # of the terms' sizes: less than the check charges a score for rounding


def independent_columns(
    unit: Array, norms: Array, read: Callable[[Array], Array], is_unpenalised: bool
) -> Array:
    """Leave out columns that are a combination of the others. Nearly is not enough.

    Args:
        unit: The R factor of the columns and the intercept's, scaled by their `norms`.
        read: Returns the distinct rows of some columns.
    """
    n = len(norms)
    level = unit[:, -1:]
    triangle, order = linalg.qr(
        unit[:, :-1] - level @ (level.T @ unit[:, :-1]), mode="r", pivoting=True
    )
    rank = int((np.abs(triangle.diagonal()) > SUSPECT).sum())
    for place in range(rank, n - 1):
        shares = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, place])
        involved = np.flatnonzero(np.abs(shares) > 100 * SUSPECT)
        columns = np.append(order[involved], order[place])
        rows, factors = read(columns), np.append(shares[involved], -1) / norms[columns]
        # Copying a column rounds nothing, so the least difference between two is data.
        may_be_rounded = is_unpenalised and len(involved) > 1
        if not (_cancel(rows, factors) or (may_be_rounded and _is_rounded_sum(rows, factors))):
            return np.arange(n)
    return np.append(order[:rank], n - 1)


def _cancel(columns: Array, factors: Array) -> bool:
    """Say whether simple multiples of the columns, near `factors`, add up to an exact constant.

    A column of two values spans what its indicator does, which is how scaled one-hot columns pass.
    """
    low, high = columns.min(axis=0), columns.max(axis=0)
    two_valued = ((columns == low) | (columns == high)).all(axis=0)
    factors = factors * np.where(two_valued & (low < high), high - low, 1)
    columns = np.where(two_valued, columns == high, columns)
    return is_constant(columns, shortened(factors / np.abs(factors).min()))


def _is_rounded_sum(rows: Array, factors: Array) -> bool:
    """Say whether the last column is a weighted sum of the others, as float64 would work it out.

    What is left of it is lost in the rounding of any score that has weights large enough to use it.
    """
    factors = shortened(factors / factors[-1])
    terms = rows * factors
    left = differences(rows, factors)  # mostly the error of the factors, which the fit removes
    if not np.isfinite(left).all():
        return False
    others = np.column_stack([terms[:, :-1] - terms[:, :-1].mean(axis=0), np.ones(len(rows))])
    others /= np.linalg.norm(others, axis=0)
    left -= others @ np.linalg.lstsq(others, left)[0]
    sizes = np.abs(terms).sum(axis=1)
    return bool((np.abs(left) <= SUM_ROUNDING * (sizes + np.median(sizes)) / 2).all())
