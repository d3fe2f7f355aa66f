"""The fuzzy kernel program on a stream's latest rows, each a candidate vector, kept solved."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from leanmargin._data.arrays import Array
from leanmargin._fit.calibration import HINGE_SLOPE, SLOPE_PRIOR
from leanmargin._fit.config import Config
from leanmargin._fit.membership import class_membership
from leanmargin._fit.scaling import WILD_SHARE
from leanmargin._fit.task import Task
from leanmargin._lp import Solution, Status
from leanmargin._lp.problem import Problem
from leanmargin._lp.resume import resume
from leanmargin._lp.solution import Iterate
from leanmargin._model.kernels import Gaussian, column_moments
from leanmargin._model.scoring import KernelSum

MAX_MEMORY = 5000  # rows, whose kernel matrix takes 200 MB
LEAST_MEMBERSHIP = 1e-6  # the program's costs must be positive
SLOPES = HINGE_SLOPE * 2.0 ** np.arange(-6, 3.25, 0.25)
"""The factors from scores to log odds among which a stream chooses."""
SCALING_MEMORIES = 20  # columns are scaled by a longer past, so that the kernel changes slowly
LEAST_VARIANCE = 1e-200  # the inverse of less could overflow


@dataclass(frozen=True)
class RunningMoments:
    """Each column's mean and variance, over a past that counts as so many rows."""

    count: int
    means: Array
    variances: Array

    def updated(self, remembered: Array, n_new: int, most: int) -> "RunningMoments":
        """Add the last rows in memory, clipped so that one wild cell cannot blind a column."""
        new = remembered[-n_new:]
        if len(remembered) > 2:
            wild = max(1, int(WILD_SHARE * len(remembered)))
            low, high = np.sort(remembered, axis=0)[[wild, -1 - wild]]
            new = new.clip(low - (high - low), high + (high - low))
        means, variances = column_moments(new, np.ones(n_new))
        share, shift = n_new / (self.count + n_new), means - self.means
        means = self.means + share * shift
        variances = (1 - share) * (self.variances + share * shift**2) + share * variances
        variances[variances < 1e-26 * means**2] = 0  # only rounding
        return RunningMoments(min(most, self.count + n_new), means, variances)


@dataclass(frozen=True)
class OnlineState:
    """All that is kept of a stream: M rows, oldest first, and the state of P programs on them.

    Attributes:
        labels: Class indices.
        weights: P x M, each row's weight as a vector.
        multipliers: P x M: a row's u as a share of its cost, or else minus its v.
        slope_losses: The faded log loss of each of `SLOPES`, on rows before they were learned.
    """

    rows: Array
    labels: Array
    moments: RunningMoments
    gamma: Array
    weights: Array
    intercept: Array
    multipliers: Array
    slope_losses: Array

    @classmethod
    def empty(cls, n_columns: int) -> Self:
        rows, labels, by_row = np.zeros((0, n_columns)), np.zeros(0, np.int64), np.zeros((1, 0))
        zeros = np.zeros(n_columns)
        moments = RunningMoments(0, zeros, zeros)
        return cls(rows, labels, moments, zeros, by_row, np.zeros(1), by_row, 0 * SLOPES)

    @property
    def model(self) -> KernelSum:
        used = np.flatnonzero(self.weights.any(axis=0))
        kernel = Gaussian(self.gamma)
        return KernelSum(self.weights[:, used], self.intercept, kernel, self.rows[used])

    @property
    def slope(self) -> float:
        prior = SLOPE_PRIOR * np.log(SLOPES / HINGE_SLOPE) ** 2 / 2
        return float(SLOPES[np.argmin(self.slope_losses + prior)])

    def with_classes(self, positions: Array, n_classes: int) -> Self:
        """Move the known classes to these positions among more. The others start from zero."""
        weights = np.zeros((n_classes if n_classes > 2 else 1, len(self.rows)))
        intercept, multipliers = np.zeros(len(weights)), np.zeros_like(weights)
        if len(positions) > 1:
            sides = np.array([-1.0, 1.0]) if len(positions) == 2 else np.ones(len(positions))
            weights[positions] = sides[:, None] * self.weights
            intercept[positions], multipliers[positions] = sides * self.intercept, self.multipliers
        labels = positions[self.labels]
        return replace(
            self, labels=labels, weights=weights, intercept=intercept, multipliers=multipliers
        )


def slope_losses(state: OnlineState, X: Array, labels: Array, half_life: float) -> Array:
    """Add the log losses of rows that the model has not learned, if it holds their classes."""
    losses: Array = state.slope_losses * 0.5 ** (len(X) / half_life)
    present = np.unique(state.labels)
    known = np.flatnonzero(np.isin(labels, present))
    if len(present) < 2 or not len(known):
        return losses
    scores = state.model.apply(X[known])
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    logs = log_softmax(SLOPES[:, None, None] * scores, axis=2)
    own = logs[:, np.arange(len(known)), labels[known]]
    return np.asarray(losses - own @ _fading(len(X), half_life)[known])


def learn(
    state: OnlineState,
    X: Array,
    labels: Array,
    n_classes: int,
    config: Config,
    memory: int,
    half_life: float,
) -> tuple[OnlineState, list[Solution], Array]:
    """Learn at most `memory` rows. Return the state, each solution, and the rows' memberships."""
    rows = np.concatenate([state.rows, X])[-memory:]
    labels = np.concatenate([state.labels, labels])[-memory:]
    m = len(rows)
    membership = _fading(m, half_life)
    moments = state.moments.updated(rows, len(X), SCALING_MEMORIES * memory)
    kernel = Gaussian(_widths(moments, rows, config.gamma))
    if config.scheme:
        present = np.unique(labels, return_inverse=True)[1]
        scaled, unit = rows * kernel.stretches, Gaussian(np.ones(rows.shape[1]))
        if present.any():
            membership *= class_membership(config.scheme, scaled, present, np.ones(m), unit)
    membership = np.maximum(membership, LEAST_MEMBERSHIP)
    costs = config.C * membership
    task = Task(rows, labels, n_classes, membership, costs, float(config.alpha), np.arange(m))
    features = kernel.against(rows)(rows).T  # it is symmetric, and pivoting reads it by columns

    def carried(values: Array) -> Array:
        return np.append(values, np.zeros(len(X)))[-memory:]

    solutions = []
    for index, signs in enumerate(task.signs):
        problem = task.problem(features, index)
        if np.ptp(signs):
            shares = carried(state.multipliers[index])
            u, v = costs * np.maximum(shares, 0), np.maximum(-shares, 0)
            start = Iterate(carried(state.weights[index]), state.intercept[index], u, v, 0)
            solutions.append(resume(problem, config.settings, start))
        else:
            solutions.append(_constant(problem))

    weights = np.stack([solution.weights for solution in solutions])
    intercept = np.array([solution.intercept for solution in solutions])
    if n_classes > 2:
        # A class that has left the memory scores below anything that the others can.
        is_present = np.bincount(labels, minlength=n_classes) > 0
        lowest = intercept + np.minimum(weights, 0).sum(axis=1)
        intercept[~is_present] = lowest[is_present].max() - 2
    multipliers = np.stack([one.margin_duals / costs - one.ceiling_duals for one in solutions])
    state = OnlineState(
        rows, labels, moments, kernel.gamma, weights, intercept, multipliers, state.slope_losses
    )
    return state, solutions, membership


def _constant(problem: Problem) -> Solution:
    """With rows on one side only, the intercept alone reaches the least objective of all, one."""
    zeros, intercept = np.zeros(problem.n_rows), float(problem.signs[0])
    return Solution(zeros, intercept, 1.0, zeros, zeros, 1.0, 1.0, Status.OPTIMAL, 0)


def _fading(n_rows: int, half_life: float) -> Array:
    return np.asarray(0.5 ** (np.arange(n_rows)[::-1] / half_life))


def _widths(moments: RunningMoments, rows: Array, gamma: float | str) -> Array:
    """Return the widths that `gamma` would be on standardised columns. Constant ones get none."""
    variances = moments.variances
    if not variances.all():  # a column that seldom changes has had all its changes clipped
        variances = np.where(variances > 0, variances, column_moments(rows, np.ones(len(rows)))[1])
    varies = variances > LEAST_VARIANCE
    if isinstance(gamma, str):
        gamma = 1 / max(1, varies.sum())
    return np.asarray(gamma * varies / np.where(varies, variances, 1))
