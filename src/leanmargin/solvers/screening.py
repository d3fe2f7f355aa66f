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

IDLE = 0.05  # the share of the estimate's L1 norm that lies in the columns left out
MANY_COLUMNS = 200
"""From here up, the penalised columns that look idle are left out until their price says not."""


def worth_screening(problem: Problem) -> bool:
    return problem.n_rows > 3 * _band_rows(problem)


def solve_screened(problem: Problem, settings: Settings, guess: Guess | None = None) -> Solution:
    """Solve a soft-margin problem with many more rows than columns."""
    band = _band_rows(problem)
    rough = estimate(problem, band, settings, guess)
    below = rough.margins < 1
    working = _deciding_rows(problem, rough.margins, rough.doubts, band)
    columns = _likely_columns(problem, rough.guess[0])
    guess, steps = rough.guess, 0
    while working.mean() < 0.7:
        groups = _group_shares(problem, working, below)
        small = _reduced(problem, working, groups)
        found, wanted = _solve_on_columns(small, columns, settings, guess)
        steps += found.steps
        margins = problem.margins(found.weights, found.intercept)
        objective = problem.objective_at(margins, found.weights)
        misplaced = ~working & ((below != (margins < 1)) | (margins > found.h))
        exact = objective <= found.objective * (1 + 1e-3 * settings.tolerance)
        settled = (exact or not misplaced.any()) and not len(wanted)
        if settled or found.status is Status.ITERATION_LIMIT:
            return replace(
                found,
                h=max(1.0, float(margins.max())),
                margin_duals=_spread(found.margin_duals, working, groups),
                ceiling_duals=_spread(found.ceiling_duals, working, groups),
                objective=objective,
                status=judge(objective, found.bound, settings.tolerance, found.status),
                steps=steps,
            )
        columns[wanted] = True
        if not exact:
            working |= _thinned(misplaced, int(working.sum()))
            working |= _deciding_rows(problem, margins, rough.doubts, band // 2)
        if objective < problem.objective(*guess):
            guess = found.weights, found.intercept
    whole = solve_directly(problem, settings, guess)
    return replace(whole, steps=steps + whole.steps)


def _likely_columns(problem: Problem, weights: Array) -> Array:
    if problem.n_columns < MANY_COLUMNS or not problem.is_penalised:
        return np.ones(problem.n_columns, dtype=bool)
    sizes = np.sort(np.abs(weights))
    return np.asarray(np.abs(weights) >= sizes[np.searchsorted(sizes.cumsum(), IDLE * sizes.sum())])


def _solve_on_columns(
    problem: Problem, columns: Array, settings: Settings, guess: Guess
) -> tuple[Solution, Array]:
    """Solve with some columns. Also return the others that would lower the objective."""
    if columns.all():
        return solve_directly(problem, settings, guess), np.flatnonzero(~columns)
    narrow = replace(problem, features=problem.features[:, columns])
    found = solve_directly(narrow, settings, (guess[0][columns], guess[1]))
    weights = np.zeros(problem.n_columns)
    weights[columns] = found.weights
    u, v = found.margin_duals, found.ceiling_duals
    prices = np.abs(transposed_product(problem.features, problem.signs * (u - v))) / problem.alpha
    prices[columns] = 0
    wanted = np.flatnonzero(prices > 0.9) if prices.max() > 1 else np.zeros(0, dtype=np.intp)
    bound = problem.lower_bound(u, v, found.objective)
    return replace(found, weights=weights, bound=bound), wanted


def _band_rows(problem: Problem) -> int:
    n = problem.n_columns + 2
    return int(max(300, 2 * n, np.sqrt(problem.n_rows * min(n, 100))))


def _deciding_rows(problem: Problem, margins: Array, doubts: Array, band: int) -> Array:
    """Return the rows nearest the margin and the ceiling, both plainly and for their doubt."""
    chosen = np.zeros(problem.n_rows, dtype=bool)
    for distances, count in (
        (np.abs(margins - 1), band),
        (margins.max() - margins, problem.n_columns // 2 + 20),
    ):
        chosen[_smallest(distances / doubts, count)] = True
        chosen[_smallest(distances, count // 2)] = True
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
