"""The hard margin, as a soft margin whose costs are too high to pay.

No multiplier of the hard problem exceeds its optimum, so any greater cost is an exact penalty.
The soft problem's multipliers are feasible for the hard one too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leanmargin._lp.certificate import certify
from leanmargin._lp.columns import WideProblem
from leanmargin._lp.problem import Problem
from leanmargin._lp.solution import Iterate, Settings, Solution, Status

COSTS = np.array([1e3, 1e6, 1e9])  # the lowest that is high enough gives the sharpest answer
MOST_ALPHA = 1e6  # beside more, h is nothing, and no cost within reach would be high enough
LEAST_MARGIN = 1e-6  # less may be rounding around a row that no hyperplane separates


class NotSeparableError(ValueError):
    """No classifier of this form has every training row on its own side."""


def solve_hard(
    problem: Problem | WideProblem,
    settings: Settings,
    search: Callable[[Problem | WideProblem, Settings], Iterate],
) -> Solution:
    """Raise the cost of errors until the optimum makes none."""
    steps, best = 0, None
    alpha = min(float(np.max(problem.alpha)), MOST_ALPHA)
    for cost in COSTS * max(1.0, alpha):
        costs = np.full(len(problem.signs), cost)
        soft = search(replace(problem, costs=costs, alpha=alpha), settings)
        steps += soft.steps
        least = float(problem.margins(soft.weights, soft.intercept).min())
        if least > LEAST_MARGIN:
            weights, intercept = soft.weights / least, soft.intercept / least
            found = replace(soft, weights=weights, intercept=intercept, steps=steps)
            best = certify(problem, found, settings)
            if best.status in (Status.OPTIMAL, Status.ITERATION_LIMIT):
                break
        elif soft.out_of_steps:
            raise NotSeparableError(
                "The solver ran out of steps before it separated the classes, as C=inf requires. "
                "Raise max_iter, or use a finite C."
            )
    if best is None:
        raise NotSeparableError(
            "These classes cannot be separated without error, as the hard margin (C=inf) "
            "requires. Use a finite C, or a more flexible kernel with more vectors."
        )
    return best
