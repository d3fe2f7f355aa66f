"""Problem in, `Solution` out. This module only chooses the route."""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import shared_cores
from leanmargin._lp.columns import StoredColumns, WideProblem, solve_wide
from leanmargin._lp.direct import solve_directly
from leanmargin._lp.flow import FLOW_TOLERANCE, needs_matrix_free, solve_by_flow
from leanmargin._lp.hard_margin import NotSeparableError, solve_hard
from leanmargin._lp.problem import Problem
from leanmargin._lp.screening import solve_screened, worth_screening
from leanmargin._lp.solution import Guess, Settings, Solution, Status
from leanmargin._lp.streamed import StreamedProblem

__all__ = ["METHODS", "NotSeparableError", "Settings", "Solution", "Status", "solve"]

METHODS = ("auto", "ipm", "highs", "dynamics")
WIDE_COLUMNS = 2000


def solve(
    problem: Problem | WideProblem | StreamedProblem,
    settings: Settings | None = None,
    guess: Guess | None = None,
) -> Solution:
    """Solve the program. A `guess` at the weights and intercept only saves time.

    Raises:
        NotSeparableError: If the costs are infinite and errors cannot be avoided.
    """
    settings = settings or Settings()
    with shared_cores():
        if isinstance(problem, StreamedProblem):
            return solve_screened(problem, settings, guess)
        settings = _resolved(problem, settings)
        if np.isinf(problem.costs[0]):
            return _solve_hard(problem, settings)
        if settings.method == "dynamics":
            return solve_by_flow(problem, settings)
        if isinstance(problem, Problem) and _is_wide(problem):
            columns = StoredColumns(problem.features)
            problem = WideProblem(columns, problem.signs, problem.costs, float(problem.alpha))
        if isinstance(problem, WideProblem):
            return solve_wide(problem, settings, _solve_narrow)
        return _solve_narrow(problem, settings, guess)


def _resolved(problem: Problem | WideProblem, settings: Settings) -> Settings:
    """Choose the flow where a factor would be too large, and give it its own tolerance."""
    if settings.method == "auto" and isinstance(problem, Problem) and needs_matrix_free(problem):
        settings = replace(settings, method="dynamics")
    if settings.method == "dynamics" and settings.tol is None:
        settings = replace(settings, tol=FLOW_TOLERANCE)
    return settings


def _is_wide(problem: Problem) -> bool:
    return problem.n_columns > min(WIDE_COLUMNS, max(200, problem.n_rows))


def _solve_narrow(problem: Problem, settings: Settings, guess: Guess | None = None) -> Solution:
    if settings.method != "highs" and worth_screening(problem):
        return solve_screened(problem, settings, guess)
    return solve_directly(problem, settings)


def _solve_hard(problem: Problem | WideProblem, settings: Settings) -> Solution:
    def solve_at_cost(cost: float) -> Solution:
        return solve(replace(problem, costs=np.full(len(problem.signs), cost)), settings)

    def margins_of(solution: Solution) -> Array:
        if isinstance(problem, Problem):
            return problem.margins(solution.weights, solution.intercept)
        used = np.flatnonzero(solution.weights)
        return problem.restricted(used).margins(solution.weights[used], solution.intercept)

    return solve_hard(solve_at_cost, margins_of, problem.alpha, settings.tolerance)
