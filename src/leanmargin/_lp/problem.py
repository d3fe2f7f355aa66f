"""The linear program as data, with its objective and a lower bound on its optimum.

    minimise    h + sum(c * q) + sum(alpha * |w|)
    subject to  1 <= y * (features @ w + b) + q <= h,  q >= 0

and its dual, in the multipliers u of the margin rows and v of the ceiling rows:

    maximise    1 + sum(u) - sum(v)
    subject to  0 <= u <= c,  v >= 0,  sum(v) <= 1,  sum(y * (u - v)) = 0,
                |features.T @ (y * (u - v))| <= alpha
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import product, transposed_product, weighted_gram

EPSILON = float(np.finfo(np.float64).eps)
MAX_FACTORED_COLUMNS = 5000
"""The widest problem whose n x n matrices are ever formed."""


@dataclass(frozen=True)
class Problem:
    """One two-class program over M rows and n columns.

    Attributes:
        features: M x n. The rows themselves, or their kernel values against n vectors.
        signs: M labels, each -1.0 or 1.0.
        costs: M positive costs of error. All infinite for the hard margin.
        alpha: The L1 weight: one number, or one for each column.
    """

    features: Matrix
    signs: Array
    costs: Array
    alpha: float | Array = 0.0

    @property
    def n_rows(self) -> int:
        return int(self.features.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.features.shape[1])

    @property
    def penalties(self) -> Array:
        """The L1 weight of each column."""
        return np.broadcast_to(np.asarray(self.alpha, dtype=np.float64), self.n_columns)

    @property
    def is_penalised(self) -> bool:
        return bool(np.any(self.alpha))

    @property
    def is_hard(self) -> bool:
        return bool(np.isinf(self.costs[0]))

    def margins(self, weights: Array, intercept: float) -> Array:
        """Return y * f(x) for each row."""
        return np.asarray(self.signs * (product(self.features, weights) + intercept))

    def objective(self, weights: Array, intercept: float) -> float:
        """Return the objective with the best h and q for these weights."""
        return self.objective_at(self.margins(weights, intercept), weights)

    def objective_at(self, margins: Array, weights: Array) -> float:
        """Return the objective of weights whose margins are already known."""
        if self.is_hard:
            errors = 0.0 if margins.min() >= 1 - 1e-9 else np.inf
        else:
            errors = self.costs @ np.maximum(0, 1 - margins)
        return float(max(1.0, margins.max()) + errors + self.penalties @ np.abs(weights))

    def constant_objective(self) -> float:
        """Return the objective of the best classifier that ignores the features."""
        positive = self.signs > 0
        return 1 + 2 * float(min(self.costs[positive].sum(), self.costs[~positive].sum()))

    def lower_bound(self, margin_duals: Array, ceiling_duals: Array, objective: float) -> float:
        """Return a bound on the optimum that holds whatever the multipliers are.

        A nearly feasible point proves nothing, since a tiny excess in a column's constraint can
        meet a huge weight. So the point is either shrunk until it is feasible, or charged for its
        excess at the largest weights that an optimum can have. `objective` is any value that some
        classifier attains. The trivial bound is 1.
        """
        u, v = self.balanced_duals(margin_duals, ceiling_duals)
        gain = float(u.sum() - v.sum())
        if not gain > 0:
            return 1.0
        residual = self.signs * (u - v)
        pull = np.abs(transposed_product(self.features, residual))
        pull += 2 * EPSILON * np.linalg.norm(residual) * self.column_norms
        excess = np.maximum(0, pull - self.penalties)
        over = excess > 0
        shrink = float(np.min(self.penalties[over] / pull[over], initial=1.0))
        proven = shrink * gain
        size = float(np.linalg.norm(excess))
        if proven < (1 - 1e-9) * gain:
            proven = max(proven, gain - size * self._reach(objective))
        if proven < (1 - 1e-8) * gain and (room := self._least_singular_value(u) - size) > 0:
            # With high costs h says little, but sum(u * |f|) <= 2 * objective + size * |w|.
            proven = max(proven, gain - size * 2 * objective / room)
        return 1 + proven - 8 * EPSILON * float(u.sum() + v.sum())

    def balanced_duals(self, margin_duals: Array, ceiling_duals: Array) -> tuple[Array, Array]:
        """Shrink multipliers until they meet every dual constraint but those of the columns."""
        u = np.clip(margin_duals, 0, self.costs)
        v = np.maximum(ceiling_duals, 0)
        v /= max(1.0, v.sum())
        positive = self.signs > 0
        up = np.where(positive, u, v).sum()
        down = np.where(positive, v, u).sum()
        if up != down:
            ratio, heavier = min(up, down) / max(up, down), positive == (up > down)
            u, v = np.where(heavier, ratio * u, u), np.where(heavier, v, ratio * v)
        return u, v

    @cached_property
    def column_norms(self) -> Array:
        if sparse.issparse(self.features):
            return np.asarray(np.sqrt(self.features.power(2).sum(axis=0))).ravel()
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", self.features, self.features)))

    def _reach(self, objective: float) -> float:
        """Bound the Euclidean norm of the weights of any classifier this good.

        Margins are at most `objective` and their errors cost at most `objective`, which bounds
        the scores; the least singular value turns that into a bound on the weights.
        """
        if self._least_stretch == 0:
            return np.inf
        scores = np.linalg.norm(self._relative_costs) + 1 / np.median(self.costs)
        return float(objective * scores / self._least_stretch)

    @cached_property
    def _relative_costs(self) -> Array:
        """A cheap row bounds its score only loosely, so it counts for less."""
        if self.is_hard:
            return np.ones(self.n_rows)
        return np.asarray(np.minimum(1, self.costs / np.median(self.costs)))

    @cached_property
    def _least_stretch(self) -> float:
        return self._least_singular_value(self._relative_costs)

    def _least_singular_value(self, row_scales: Array) -> float:
        """Of [features, 1] with scaled rows; zero where rounding could hide its true size."""
        if self.n_columns >= min(self.n_rows, MAX_FACTORED_COLUMNS):
            return 0.0
        design = np.column_stack([dense(self.features), np.ones(self.n_rows)])
        gram = weighted_gram(design, row_scales**2)
        least = linalg.eigvalsh(gram, subset_by_index=(0, 0))[0]
        return float(np.sqrt(max(0.0, least - 8 * EPSILON * np.trace(gram))))
