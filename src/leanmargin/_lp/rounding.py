"""Arithmetic that knows how wrong it can be, for the certificate."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix, dense

EPSILON = float(np.finfo(np.float64).eps)
"""Twice the relative error of one operation."""
UNDERFLOW = 1e-300
"""More than any sum can lose in terms that are too small to represent."""
RUN = 8
"""So many terms are added plainly first. That is several times faster, and loses a bit or two."""
FAR = 100
"""Quartile ranges from zero. Nearer than this, a column loses too few digits to be worth a copy."""
SHORT_BITS = 26
"""Two numbers of this many bits have an exact product."""


@dataclass(frozen=True)
class Sums:
    """The sum of each column of a matrix.

    Attributes:
        errors: The true sums differ from `values` by no more, however many terms cancel.
        sizes: The sums of the terms' absolute values.
    """

    values: Array
    errors: Array
    sizes: Array

    @classmethod
    def of(cls, terms: Matrix) -> "Sums":
        """Sum terms that have each been rounded up to four times already.

        Adding and removing a large power of two leaves each term's leading part on one grid, where
        sums are exact. The remainders are so small that their own rounding hardly counts.
        """
        m, n = terms.shape
        values, columns = (terms.data, terms.indices) if sparse.issparse(terms) else (terms, None)

        def total(part: Array) -> Array:
            return np.asarray(
                np.ones(m) @ part if columns is None else np.bincount(columns, part, n)
            )

        sizes = total(np.abs(values)).astype(np.float64)
        large = np.ldexp(4.0, np.frexp(sizes)[1])
        large = large if columns is None else large[columns]
        leading = values + large
        leading -= large
        sums = total(leading) + total(values - leading)
        errors = (3 + 8 * m * m * EPSILON) * EPSILON * sizes + UNDERFLOW
        return cls(sums.astype(np.float64), errors, sizes)

    @classmethod
    def weighted(cls, features: Matrix, sizes: Matrix, weights: Array) -> "Sums":
        """Return weights @ features, given the features' absolute values too."""
        if sparse.issparse(features):
            return cls.of(sparse.diags_array(weights, format="csr") @ features)
        count, n = len(weights) // RUN, features.shape[1]
        end = count * RUN
        runs = weights[:end].reshape(count, 1, RUN) @ features[:end].reshape(count, RUN, n)
        sums = cls.of(np.vstack([runs[:, 0], weights[end:, None] * features[end:]]))
        totals = np.abs(weights) @ sizes
        return cls(sums.values, sums.errors + (RUN + 2) / 2 * EPSILON * totals, totals)

    @classmethod
    def combined(cls, parts: list["Sums"]) -> "Sums":
        if len(parts) == 1:
            return parts[0]
        outer = cls.of(np.stack([part.values for part in parts]))
        errors = outer.errors + np.sum([part.errors for part in parts], axis=0)
        return cls(outer.values, errors, np.sum([part.sizes for part in parts], axis=0))

    @classmethod
    def joined(cls, parts: list["Sums"]) -> "Sums":
        """Put the sums of different columns side by side."""
        return cls(*np.hstack([[part.values, part.errors, part.sizes] for part in parts]))

    @property
    def most(self) -> Array:
        """The largest absolute values that the true sums can have."""
        return np.asarray(np.abs(self.values) + self.errors)


def moved_intercept(weights: Array, intercept: float, origin: Array) -> float:
    """Return intercept + weights @ origin, rounded only once."""
    used = np.flatnonzero((weights != 0) & (origin != 0))
    plain = float(intercept + weights[used] @ origin[used])
    if not (len(used) and np.isfinite(plain)):
        return plain
    products = (Fraction(weights[j]) * Fraction(origin[j]) for j in used)
    return float(sum(products, Fraction(intercept)))


def shortened(values: Array) -> Array:
    """Round to `SHORT_BITS` significant bits. What is lost fits in as many."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.round(np.ldexp(fractions, SHORT_BITS)), exponents - SHORT_BITS))


def differences(rows: Array, factors: Array) -> Array:
    """Return rows @ factors less the first row's, rounded once, for `shortened` factors.

    They are NaN if a product could leave the range of floats.
    """
    sizes = np.abs(np.append(rows[rows != 0], factors))
    if not 1e-140 < sizes.min() <= sizes.max() < 1e140:
        return np.full(len(rows), np.nan)
    leading = shortened(rows)
    terms = np.hstack([leading * factors, (rows - leading) * factors])
    first = (-terms[0]).tolist()
    return np.array([math.fsum(row + first) for row in terms.tolist()])


def is_constant(rows: Array, factors: Array) -> bool:
    """Say whether rows @ factors is exactly constant, for factors that are already `shortened`."""
    return not differences(np.unique(rows, axis=0), factors).any()


def origin_of(features: Matrix) -> Array:
    """Return typical cells of the columns that lie far from zero, and zero for the others.

    Measuring from there only moves the intercept, and spares the sums a cancellation.
    """
    some = dense(features[:: max(1, features.shape[0] // 16)])
    if not len(some) or sparse.issparse(features):
        return np.zeros(features.shape[1])
    low, middle, high = np.sort(some, axis=0)[[len(some) // 4, len(some) // 2, 3 * len(some) // 4]]
    return np.where(np.abs(middle) > FAR * (high - low), middle, 0.0)


def measured_from(features: Matrix, origin: Array) -> Matrix:
    return dense(features) - origin if origin.any() else features


def score_errors(sizes: Matrix, weights: Array, intercepts: Array) -> Array:
    """Bound the rounding in `measured_from(...) @ weights.T + intercepts`, from abs(features)."""
    n_terms = np.count_nonzero(weights, axis=1).max()
    totals = sizes @ np.abs(weights).max(axis=0) + np.abs(intercepts).max()
    return np.asarray(totals * ((n_terms + 4) * EPSILON / 2 if n_terms else 0.0))
