"""One solve on all rows and columns: condition, iterate, move to a vertex, verify."""

from leanmargin._lp.conditioning import condition
from leanmargin._lp.highs import highs
from leanmargin._lp.ipm import interior_point
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Guess, Settings, Solution, Status, judge
from leanmargin._lp.vertex import move_to_vertex


def solve_directly(problem: Problem, settings: Settings, guess: Guess | None = None) -> Solution:
    """Solve a soft-margin problem that is small enough to copy."""
    conditioned = condition(problem)
    if settings.method == "highs":
        found = highs(conditioned.problem, settings)
    else:
        found = interior_point(conditioned.problem, settings, guess and conditioned.convert(*guess))
    weights, intercept = conditioned.restore(
        *move_to_vertex(conditioned.problem, found.weights, found.intercept)
    )
    margins = problem.margins(weights, intercept)
    objective = problem.objective_at(margins, weights)
    bound = conditioned.problem.lower_bound(found.margin_duals, found.ceiling_duals, objective)
    bound = max(1.0, bound * (1 - conditioned.doubt))
    if found.out_of_steps:
        failure = Status.ITERATION_LIMIT
    else:
        failure = Status.ILL_CONDITIONED if conditioned.doubt else Status.STALLED
    return Solution(
        weights,
        intercept,
        max(1.0, float(margins.max())),
        found.margin_duals,
        found.ceiling_duals,
        objective,
        bound,
        judge(objective, bound, settings.tolerance, failure),
        found.steps,
    )
