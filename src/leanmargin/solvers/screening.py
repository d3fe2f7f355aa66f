"""Exact row screening, after Portnoy and Koenker's preprocessing for quantile regression.

Only rows near the margin or the ceiling decide the optimum. Each other group (a class, on one
side of the margin) is replaced by its mean row at the group's total cost. By convexity that can
only lower the objective, so the small problem's bound holds for the whole one; and if no row
ends up on the wrong side, the two objectives are equal.
"""

from dataclasses import replace

import numpy as np

from leanmargin.arrays import Array, dense
from leanmargin.blocks import transposed_product
from leanmargin.problem import Problem
from leanmargin.solvers.direct import solve_directly
from leanmargin.solvers.smoothing import estimate
from leanmargin.solvers.solution import Guess, Settings, Solution, Status, judge


def worth_screening(problem: Problem) -> bool:
    return problem.n_rows > 3 * _band_rows(problem)


def solve_screened(
    problem: Problem, settings: Settings, guess: Guess | None = None
) -> Solution:
    """Solve a soft-margin problem with many more rows than columns."""
    band = _band_rows(problem)
    rough = estimate(problem, band, settings, guess)
    below = rough.margins < 1
    working = _deciding_rows(problem, rough.margins, rough.doubts, band)
    steps = 0
    while working.mean() < 0.7:
        groups = _group_shares(problem, working, below)
        reduced = solve_directly(_reduced(problem, working, groups), settings, rough.guess)
        steps += reduced.steps
        margins = problem.margins(reduced.weights, reduced.intercept)
        objective = problem.objective_at(margins, reduced.weights)
        misplaced = ~working & ((below != (margins < 1)) | (margins > reduced.h))
        exact = objective <= reduced.objective * (1 + 1e-3 * settings.tolerance)
        if exact or not misplaced.any() or reduced.status is Status.ITERATION_LIMIT:
            return replace(
                reduced,
                h=max(1.0, float(margins.max())),
                margin_duals=_spread(reduced.margin_duals, working, groups),
                ceiling_duals=_spread(reduced.ceiling_duals, working, groups),
                objective=objective,
                status=judge(objective, reduced.bound, settings.tolerance, reduced.status),
                steps=steps,
            )
        working |= _thinned(misplaced, int(working.sum()))
        working |= _deciding_rows(problem, margins, rough.doubts, band // 2)
    whole = solve_directly(problem, settings, rough.guess)
    return replace(whole, steps=steps + whole.steps)


def _band_rows(problem: Problem) -> int:
    n = problem.n_columns + 2
    return int(max(300, 4 * n, np.sqrt(problem.n_rows * n)))


def _deciding_rows(problem: Problem, margins: Array, doubts: Array, band: int) -> Array:
    chosen = np.zeros(problem.n_rows, dtype=bool)
    chosen[_smallest(np.abs(margins - 1) / doubts, band)] = True
    chosen[_smallest(-margins, problem.n_columns // 2 + 10)] = True
    chosen[_smallest((margins.max() - margins) / doubts, 2 * problem.n_columns + 10)] = True
    return chosen


def _thinned(misplaced: Array, most: int) -> Array:
    """A wild answer misplaces most rows, and a sample of them is enough to tame it."""
    chosen = np.zeros_like(misplaced)
    rows = np.flatnonzero(misplaced)
    chosen[rows[:: -(-len(rows) // most)]] = True
    return chosen


def _smallest(values: Array, count: int) -> Array:
    return np.argpartition(values, min(count, len(values) - 1))[:count]


def _group_shares(problem: Problem, working: Array, below: Array) -> Array:
    """Return an M x groups matrix: each settled row's share of its group's cost."""
    group = np.where(working, -1, 2 * below + (problem.signs > 0))
    costs = (group == np.arange(4)[:, None]) * problem.costs
    totals = costs.sum(axis=1)
    return np.asarray((costs[totals > 0] / totals[totals > 0, None]).T)


def _reduced(problem: Problem, working: Array, groups: Array) -> Problem:
    rows = np.flatnonzero(working)
    features = dense(problem.features[rows])
    means = transposed_product(problem.features, groups).T
    # Rounding in a mean must not make a constant column vary.
    means = np.where(np.abs(means - features[0]) <= 1e-13 * np.abs(means), features[0], means)
    return Problem(
        np.vstack([features, means]),
        np.concatenate([problem.signs[rows], np.sign(problem.signs @ groups)]),
        np.concatenate([problem.costs[rows], problem.costs @ (groups > 0)]),
        problem.alpha,
    )


def _spread(duals: Array, working: Array, groups: Array) -> Array:
    """Share each group's multiplier among its rows."""
    n_working = len(duals) - groups.shape[1]
    spread = groups @ duals[n_working:]
    spread[working] = duals[:n_working]
    return np.asarray(spread)
