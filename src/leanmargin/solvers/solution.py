"""What a solver is told, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from leanmargin.arrays import Array

DEFAULT_TOLERANCE = 1e-7


class Status(Enum):
    """How a solve ended."""

    OPTIMAL = "optimal"
    """The verified gap is within the tolerance."""
    ITERATION_LIMIT = "iteration limit"
    """The steps ran out first."""
    STALLED = "stalled"
    """Rounding stopped progress short of the tolerance."""
    ILL_CONDITIONED = "ill-conditioned"
    """Unpenalised columns are so nearly dependent that only the trivial bound holds."""


@dataclass(frozen=True)
class Settings:
    """How to solve. `None` leaves a limit to the method."""

    method: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    progress: Callable[[str], None] = lambda message: None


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
