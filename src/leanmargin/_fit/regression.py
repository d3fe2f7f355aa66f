"""Regression as classification: each row is a point above its target and a point below it.

(phi(x), t / epsilon + 1) is labelled +1 and (phi(x), t / epsilon - 1) is labelled -1. A hyperplane
(w, eta, b) between them predicts -epsilon * (w @ phi(x) + b) / eta, and a residual r gives its two
points the margins eta * (1 + r / epsilon) and eta * (1 - r / epsilon). So errors are free within a
tube of half-width epsilon * |1 - 1 / eta|, which the program chooses along with the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix
from leanmargin._fit.task import Fit, Task
from leanmargin._lp import Settings, Solution, solve
from leanmargin._lp.columns import Columns, WideProblem
from leanmargin._lp.problem import Problem
from leanmargin._lp.streamed import StreamedProblem
from leanmargin._model.kernels import column_moments
from leanmargin._model.scoring import Scoring

TUBE_FACTOR = 1.3  # epsilon over the mean error: about two rows in three then lie outside the tube
LEAST_EPSILON = 1e-3  # less would strain the solver's rounding
LEAST_ETA = 1e-9
GUESSED_ETA = 1.4
PILOT_ROUNDS = 6


def tube_problem(
    features: Matrix, targets: Array, costs: Array, epsilon: float, alpha: float
) -> Problem:
    """Return the program of 2M points. Any block of rows gives its own block of the program."""
    signs = np.repeat([1.0, -1.0], len(targets))
    heights = (np.tile(targets, 2) / epsilon + signs)[:, None]
    if sparse.issparse(features):
        points = sparse.hstack([sparse.vstack([features, features]), heights], format="csr")
    else:
        points = np.block([[features, heights[signs > 0]], [features, heights[signs < 0]]])
    return Problem(points, signs, np.tile(costs, 2), alpha)


def as_predictor(solution: Solution, epsilon: float) -> Solution:
    """Turn the weights and intercept of a separating hyperplane into those of its prediction."""
    eta = solution.weights[-1]
    # Costs too low to pay for eta leave no hyperplane. The prediction is then the centre, zero.
    factor = -epsilon / eta if eta > LEAST_ETA else 0.0
    weights = factor * solution.weights[:-1] + 0.0
    return replace(solution, weights=weights, intercept=factor * solution.intercept)


@dataclass(frozen=True)
class RegressionTask(Task):
    """Its `labels` are the targets, centred and scaled; `epsilon` is in their units."""

    epsilon: float = 1.0

    @property
    def targets(self) -> Array:
        return self.labels[None]

    @property
    def strata(self) -> Array:
        return np.zeros(len(self.labels), dtype=np.intp)

    def problem(self, features: Matrix, index: int) -> Problem:
        return tube_problem(features, self.labels, self.costs, self.epsilon, self.alpha)

    def solve_one(
        self,
        problem: Problem | StreamedProblem,
        settings: Settings,
        guess: Scoring | None,
        index: int,
    ) -> Solution:
        start = None
        if guess:
            factor = -GUESSED_ETA / self.epsilon
            start = np.append(factor * guess.weights[0], GUESSED_ETA), factor * guess.intercept[0]
        return as_predictor(solve(problem, settings, start), self.epsilon)

    def solve_on_columns(self, columns: Columns, settings: Settings) -> list[Solution]:
        no_features = np.zeros((len(self.labels), 0))
        bare = tube_problem(no_features, self.labels, self.costs, self.epsilon, self.alpha)
        doubled = _TubeColumns(columns, bare.features[:, 0])
        wide = WideProblem(doubled, bare.signs, bare.costs, self.alpha)
        return [as_predictor(solve(wide, settings), self.epsilon)]


def target_units(targets: Array, weights: Array) -> tuple[float, float]:
    """Return a centre and a scale for the targets, which a few wild ones do not move."""
    low, center, high = np.quantile(
        targets, [0.0201, 0.5001, 0.9801], weights=weights, method="inverted_cdf"
    )
    tame = targets.clip(low, high) if low < high else targets
    scale = np.sqrt(column_moments(tame[:, None], weights)[1][0])
    return float(center), float(scale or 1.0)


def suited_epsilon(sample: RegressionTask, model: Scoring, total_cost: float) -> float:
    """Return the epsilon that suits a model's errors on a sample of the rows.

    The tube closes when epsilon is the mean cost of errors, ceiling and weights. Any less, and
    only the worst rows would decide the fit.
    """
    errors = np.abs(model.apply(sample.X)[:, 0] - sample.labels)
    overhead = errors.max() + sample.alpha * np.abs(model.weights).sum()
    mean_cost = np.average(errors, weights=sample.costs) + overhead / total_cost
    return max(LEAST_EPSILON, TUBE_FACTOR * float(mean_cost))


def piloted_epsilon(
    sample: RegressionTask, fit: Callable[[RegressionTask], Fit], total_cost: float
) -> float:
    """Without a model to measure, fit the sample again until epsilon stops falling."""
    sample = replace(sample, costs=sample.costs * (total_cost / sample.costs.sum()), epsilon=1.0)
    for _ in range(PILOT_ROUNDS):
        epsilon = suited_epsilon(sample, fit(sample).model, total_cost)
        if epsilon > 0.6 * sample.epsilon:
            break
        sample = replace(sample, epsilon=epsilon)
    return epsilon


@dataclass(frozen=True)
class _TubeColumns:
    """The columns of `tube_problem`, read a few at a time. The heights come last."""

    columns: Columns
    heights: Array

    @property
    def count(self) -> int:
        return self.columns.count + 1

    def take(self, which: Array) -> Array:
        values = np.empty((len(self.heights), len(which)))
        given = which < self.columns.count
        values[:, given] = np.tile(self.columns.take(which[given]), (2, 1))
        values[:, ~given] = self.heights[:, None]
        return values

    def pull(self, residual: Array) -> Array:
        paired = residual.reshape(2, -1).sum(axis=0)
        return np.append(self.columns.pull(paired), self.heights @ residual)
