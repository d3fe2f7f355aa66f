"""What the user asked of a training run."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from leanmargin._data.arrays import Array
from leanmargin._evaluation.operating_point import Goal
from leanmargin.export._budget import Rows
from leanmargin.tables import TableEncoder


@dataclass(frozen=True)
class Recipe:
    """The same for every split and for the final model.

    Attributes:
        estimator: Not fitted.
        positive: The class to detect, as the user spelled it.
    """

    estimator: Any
    seed: int = 0
    budget: Any = None
    positive: str | None = None
    goal: Goal | None = None

    def fit(
        self, encoder: TableEncoder, X: Array, y: Array, weights: Array | None, groups: Array | None
    ) -> Any:
        """Return a copy of the estimator, fitted on rows that the encoder has transformed."""
        if self.budget is None:
            return clone(self.estimator).fit(X, y, weights, groups)
        from leanmargin.cli.budget import fit_within

        return fit_within(self.budget, encoder, self.estimator, Rows(X, y, weights, groups))
