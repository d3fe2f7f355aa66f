"""The hard margin, as a soft margin whose costs are too high to pay.

No multiplier of the hard problem exceeds its optimum, so any greater cost is an exact penalty.
The soft problem is a relaxation, so its bound holds too.
"""

from collections.abc import Callable
from dataclasses import replace

from leanmargin._data.arrays import Array
from leanmargin._lp.solution import Solution, Status, judge

COSTS = (1e3, 1e6, 1e9)


class NotSeparableError(ValueError):
    """No classifier of this form has every training row on its own side."""


def solve_hard(
    solve_at_cost: Callable[[float], Solution],
    margins_of: Callable[[Solution], Array],
    alpha: float | Array,
    tolerance: float,
) -> Solution:
    """Raise the cost of errors until the optimum makes none."""
    steps, best = 0, None
    for cost in COSTS:
        soft = solve_at_cost(cost)
        steps += soft.steps
        margins = margins_of(soft)
        least = float(margins.min())
        if least > 1e-6:
            weights, h = soft.weights / least, float(margins.max()) / least
            objective = h + float((alpha * abs(weights)).sum())
            best = replace(
                soft,
                weights=weights,
                intercept=soft.intercept / least,
                h=h,
                objective=objective,
                status=judge(objective, soft.bound, tolerance, soft.status),
                steps=steps,
            )
            if best.status is not Status.STALLED:
                break
        elif soft.status is Status.ITERATION_LIMIT:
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
