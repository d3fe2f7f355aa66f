"""What a solver is told, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from leanmargin._data.arrays import Array

DEFAULT_TOLERANCE = 1e-6

Guess = tuple[Array, float]
"""Weights and an intercept near the optimum. A guess only saves time."""


class Status(Enum):
    """How a solve ended."""

    OPTIMAL = "optimal"
    """The verified gap is within the tolerance."""
    ITERATION_LIMIT = "iteration limit"
    """The steps ran out first."""
    STALLED = "stalled"
    """Rounding stopped progress short of the tolerance."""
    ILL_CONDITIONED = "ill-conditioned"
    """Unpenalised columns are too nearly dependent for a useful bound to be proven."""


@dataclass(frozen=True)
class Settings:
    """How to solve. `None` leaves a limit to the method."""

    method: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    progress: Callable[[str], None] = lambda message: None

    @property
    def tolerance(self) -> float:
        """The relative gap that counts as optimal for the exact methods."""
        return DEFAULT_TOLERANCE if self.tol is None else self.tol


@dataclass(frozen=True)
class Iterate:
    """Where a method stopped, before anything about it is verified."""

    weights: Array
    intercept: float
    margin_duals: Array
    ceiling_duals: Array
    steps: int
    out_of_steps: bool = False


@dataclass(frozen=True)
class Solution:
    """A classifier, the multipliers that price it, and how far it can be from the optimum.

    `bound` is proven not to exceed the optimum, so `gap` never understates the real one.
    """

    weights: Array
    intercept: float
    h: float
    margin_duals: Array
    ceiling_duals: Array
    objective: float
    bound: float
    status: Status
    steps: int

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)


def relative_gap(objective: float, bound: float) -> float:
    """Return the largest share of `objective` that an optimum can save."""
    return max(0.0, 1 - bound / objective)


def judge(objective: float, bound: float, tolerance: float, otherwise: Status) -> Status:
    """Return OPTIMAL if the gap allows it, and if not, the reason given."""
    if relative_gap(objective, bound) <= tolerance:
        return Status.OPTIMAL
    return Status.STALLED if otherwise is Status.OPTIMAL else otherwise


def certified(
    found: Iterate, h: float, objective: float, bound: float, settings: Settings, unprovable: bool
) -> Solution:
    """Give the verdict. Nothing else says "optimal", and no number that is not finite passes."""
    numbers = np.append(found.weights, [found.intercept, h, objective, bound])
    if not np.isfinite(numbers).all():
        raise ValueError(
            "The values in X, the weights or C are too large for the solver's arithmetic. "
            "Rescale them."
        )
    if relative_gap(objective, bound) <= settings.tolerance:
        status = Status.OPTIMAL
    elif found.out_of_steps:
        status = Status.ITERATION_LIMIT
    else:
        status = Status.ILL_CONDITIONED if unprovable else Status.STALLED
    duals = found.margin_duals, found.ceiling_duals
    return Solution(
        found.weights, found.intercept, h, *duals, objective, bound, status, found.steps
    )
