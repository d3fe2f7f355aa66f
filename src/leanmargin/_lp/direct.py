"""One solve on all rows and columns: condition, iterate, move to a vertex."""

from dataclasses import replace

from leanmargin._lp.conditioning import condition
from leanmargin._lp.highs import highs
from leanmargin._lp.ipm import interior_point
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Guess, Iterate, Settings
from leanmargin._lp.vertex import move_to_vertex


def solve_directly(problem: Problem, settings: Settings, guess: Guess | None = None) -> Iterate:
    """Solve a soft-margin problem that is small enough to copy."""
    conditioned = condition(problem)
    if settings.method == "highs":
        found = highs(conditioned.problem, settings)
    else:
        found = interior_point(conditioned.problem, settings, guess and conditioned.convert(*guess))
    weights, intercept = conditioned.restore(
        *move_to_vertex(conditioned.problem, found.weights, found.intercept)
    )
    return replace(found, weights=weights, intercept=intercept)
