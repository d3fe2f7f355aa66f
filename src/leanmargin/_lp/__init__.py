"""Problem in, `Solution` out. A method searches a tamed copy; the check is on the original."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._lp.certificate import Multipliers, certify, certify_rows
from leanmargin._lp.columns import WideProblem, solve_wide, whole_basis
from leanmargin._lp.conditioning import tamed_costs
from leanmargin._lp.direct import solve_directly
from leanmargin._lp.flow import FLOW_TOLERANCE, needs_matrix_free, solve_by_flow
from leanmargin._lp.hard_margin import NotSeparableError, solve_hard
from leanmargin._lp.problem import Problem
from leanmargin._lp.rounding import measured_from, moved_intercept, origin_of
from leanmargin._lp.screening import solve_screened, worth_screening
from leanmargin._lp.solution import Guess, Iterate, Settings, Solution, Status
from leanmargin._lp.streamed import StreamedProblem

__all__ = ["METHODS", "NotSeparableError", "Settings", "Solution", "Status", "solve"]

METHODS = ("auto", "ipm", "highs", "dynamics")
WIDE_COLUMNS = 200, 2000
"""Pricing beats a factor of all columns from the second on, or the first if rows are fewer."""
TYPICAL_ROWS = 256  # enough for a median


def solve(
    problem: Problem | WideProblem | StreamedProblem,
    settings: Settings | None = None,
    guess: Guess | None = None,
) -> Solution:
    """Solve the program. A `guess` at the weights and intercept only saves time.

    Raises:
        NotSeparableError: If the costs are infinite and errors cannot be avoided.
        ValueError: If the program's numbers overflow.
    """
    settings = settings or Settings()
    # The check refuses whatever an overflow spoils, so NumPy's warnings would add nothing.
    with shared_cores(), np.errstate(all="ignore"):
        alpha: Any = problem.alpha / settings.h_weight  # every method expects h to weigh one
        if isinstance(problem, StreamedProblem):
            problem = problem.then(partial(_divided, settings.h_weight))
            return _solve_streamed(replace(problem, alpha=alpha), settings, guess)
        if isinstance(problem, WideProblem) and (which := whole_basis(problem, settings)).size:
            solution = solve(problem.restricted(which), settings)
            return replace(solution, weights=problem.widened(which, solution.weights))
        settings, problem = _resolved(problem, settings), replace(problem, alpha=alpha)
        problem = replace(problem, costs=problem.costs / settings.h_weight)
        if np.isinf(problem.costs[0]):
            solution = solve_hard(problem, settings, _search)
        else:
            solution = certify(problem, _search(problem, settings, guess), settings)
        margins = problem.margins(solution.weights, solution.intercept)
        return replace(solution, slacks=np.maximum(0, 1 - margins))


def _divided(h_weight: float, block: Problem) -> Problem:
    return replace(block, costs=block.costs / h_weight, alpha=block.alpha / h_weight)


def _resolved(problem: Problem | WideProblem, settings: Settings) -> Settings:
    """Choose the flow where a factor would be too large, and give it its own tolerance."""
    if settings.method == "auto" and isinstance(problem, Problem) and needs_matrix_free(problem):
        settings = replace(settings, method="dynamics")
    if settings.method == "dynamics" and settings.tol is None:
        settings = replace(settings, tol=FLOW_TOLERANCE)
    return settings


def _search(
    problem: Problem | WideProblem, settings: Settings, guess: Guess | None = None
) -> Iterate:
    m = len(problem.signs)
    if not np.ptp(problem.signs):  # one class alone reaches the least objective without weights
        n = problem.n_columns
        return Iterate(np.zeros(n), float(problem.signs[0]), np.zeros(m), np.zeros(m), 0)
    problem = replace(problem, costs=tamed_costs(problem.costs, float(np.median(problem.costs))))
    if settings.method == "dynamics":
        return solve_by_flow(problem, settings)
    if isinstance(problem, Problem) and problem.n_columns > np.clip(m, *WIDE_COLUMNS):
        problem = WideProblem.of(problem)
    if isinstance(problem, WideProblem):
        return solve_wide(problem, settings, _search_narrow)
    return _search_narrow(problem, settings, guess)


def _search_narrow(problem: Problem, settings: Settings, guess: Guess | None = None) -> Iterate:
    if settings.method == "highs" or not worth_screening(problem):
        return solve_directly(problem, settings)
    rows = StreamedProblem.of(problem)
    found, duals = _screened(rows, origin_of(problem.features), None, settings, guess)
    net = rows.fold(duals, np.concatenate)
    return replace(found, margin_duals=np.maximum(net, 0), ceiling_duals=np.maximum(-net, 0))


def _solve_streamed(problem: StreamedProblem, settings: Settings, guess: Guess | None) -> Solution:
    stride = max(1, problem.n_rows // TYPICAL_ROWS)
    sample = problem.sample(stride)
    origin = origin_of(sample.features)
    cost = float(np.median(sample.costs)) / stride if sample.n_rows else 1.0
    found, duals = _screened(problem, origin, cost, settings, guess)
    return certify_rows(problem, found, duals, origin, settings)


def _screened(
    problem: StreamedProblem,
    origin: Array,
    typical_cost: float | None,
    settings: Settings,
    guess: Guess | None,
) -> tuple[Iterate, Multipliers]:
    """Screening squares the columns, which cancels their digits away if they are far from zero.

    Rows in memory have their costs tamed already, and no `typical_cost`.
    """
    tame = partial(_tamed, origin, typical_cost)
    guess = guess and (guess[0], moved_intercept(*guess, origin))
    found, duals = solve_screened(problem.then(tame), settings, guess, typical_cost is None)
    intercept = moved_intercept(found.weights, found.intercept, -origin)
    return replace(found, intercept=intercept), partial(_after, tame, duals)


def _after(tame: "partial[Problem]", duals: Multipliers, block: Problem, numbers: Array) -> Array:
    return duals(tame(block), numbers)


def _tamed(origin: Array, typical_cost: float | None, block: Problem) -> Problem:
    costs = block.costs if typical_cost is None else tamed_costs(block.costs, typical_cost)
    return replace(block, features=measured_from(block.features, origin), costs=costs)
