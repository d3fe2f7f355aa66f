"""Exact row screening, after Portnoy and Koenker's preprocessing for quantile regression.

Only rows near the margin or the ceiling decide the optimum. Each other group (a class, on one
side of the margin) is replaced by its mean row at the group's total cost. By convexity that can
only lower the objective, so the small problem's bound holds for the whole one; and if no row
ends up on the wrong side, the two objectives are equal.
"""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import transposed_product
from leanmargin._lp import surveys
from leanmargin._lp.direct import solve_directly
from leanmargin._lp.problem import Problem
from leanmargin._lp.smoothing import band_rows, estimate
from leanmargin._lp.solution import Guess, Settings, Solution, Status, judge
from leanmargin._lp.streamed import StreamedProblem

MANY_COLUMNS = 200
"""From here up, the penalised columns that look idle are left out until their price says not."""
IDLE = 0.05  # the share of the estimate's L1 norm that lies in the columns left out
MOST_GROWTH = 32
"""Past this many bands of working rows, a streamed solve stops and reports its gap."""


def worth_screening(problem: Problem) -> bool:
    return problem.n_rows > 3 * band_rows(problem.n_rows, problem.n_columns)


def solve_screened(
    given: Problem | StreamedProblem, settings: Settings, guess: Guess | None = None
) -> Solution:
    """Solve a soft-margin problem with many more rows than columns.

    For a `StreamedProblem`, the multipliers returned are those of the last small problem.
    """
    problem = StreamedProblem.of(given) if isinstance(given, Problem) else given
    band = band_rows(problem.n_rows, problem.n_columns)
    rough = estimate(problem, settings, guess)
    sides, probes = rough.guess, rough.probes()
    working = surveys.deciding_rows(problem, sides, rough.h, probes, band)
    columns = _likely_columns(problem, sides[0])
    guess, steps = sides, 0
    while True:
        small, group_costs = surveys.reduced(problem, working, sides)
        found, wanted = _solve_on_columns(small, columns, settings, guess)
        steps += found.steps
        point = found.weights, found.intercept
        whole = surveys.check(problem, point, found.h, working, sides)
        objective = whole.h + whole.errors + float(problem.penalties @ np.abs(found.weights))
        misplaced = whole.misplaced.numbers
        exact = objective <= found.objective * (1 + 1e-3 * settings.tolerance) or not len(misplaced)
        too_large = given is problem and len(working) > MOST_GROWTH * band
        if (exact and not len(wanted)) or too_large or found.status is Status.ITERATION_LIMIT:
            break
        columns[wanted] = True
        if not exact:
            nearest = surveys.deciding_rows(problem, point, whole.h, probes, band // 2)
            working = np.unique(np.concatenate([working, misplaced, nearest]))
        if objective < small.objective(*guess):
            guess = point
    if isinstance(given, Problem):
        duals = np.stack([found.margin_duals, found.ceiling_duals])
        u, v = surveys.spread(problem, duals, working, sides, group_costs)
        found = replace(found, margin_duals=u, ceiling_duals=v)
    status = judge(objective, found.bound, settings.tolerance, found.status)
    return replace(found, h=whole.h, objective=objective, status=status, steps=steps)


def _likely_columns(problem: StreamedProblem, weights: Array) -> Array:
    if problem.n_columns < MANY_COLUMNS or not problem.penalties.any():
        return np.ones(problem.n_columns, dtype=bool)
    sizes = np.sort(np.abs(weights))
    return np.asarray(np.abs(weights) >= sizes[np.searchsorted(sizes.cumsum(), IDLE * sizes.sum())])


def _solve_on_columns(
    problem: Problem, columns: Array, settings: Settings, guess: Guess
) -> tuple[Solution, Array]:
    """Solve with some columns. Also return the others that would lower the objective."""
    if columns.all():
        return solve_directly(problem, settings, guess), np.flatnonzero(~columns)
    narrow = replace(
        problem, features=problem.features[:, columns], alpha=problem.penalties[columns]
    )
    found = solve_directly(narrow, settings, (guess[0][columns], guess[1]))
    weights = np.zeros(problem.n_columns)
    weights[columns] = found.weights
    u, v = found.margin_duals, found.ceiling_duals
    prices = np.abs(transposed_product(problem.features, problem.signs * (u - v))) / problem.alpha
    prices[columns] = 0
    wanted = np.flatnonzero(prices > 0.9) if prices.max() > 1 else np.zeros(0, dtype=np.intp)
    bound = problem.lower_bound(u, v, found.objective)
    return replace(found, weights=weights, bound=bound), wanted
