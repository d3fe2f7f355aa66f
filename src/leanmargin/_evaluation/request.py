"""What the user asked of a training run."""

import math
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone

from leanmargin._data.arrays import Array
from leanmargin._evaluation.budget import fit_within
from leanmargin._evaluation.operating_point import Goal
from leanmargin._fit.budget import Budget
from leanmargin._model.deployment import Deployment
from leanmargin.tables import TableEncoder


@dataclass(frozen=True)
class Request:
    """The same for every split and for the final model.

    Attributes:
        estimator: Not fitted.
        positive: The class to detect, as the user spelled it.
        deadline: When the whole run should end, by `time.monotonic`.
    """

    estimator: Any
    seed: int = 0
    budget: Budget | None = None
    positive: str | None = None
    goal: Goal | None = None
    deadline: float = math.inf
    deployment: Deployment = field(default_factory=Deployment)

    def encoder(self, unfitted: TableEncoder) -> TableEncoder:
        """Return a copy to fit. An estimator with no kernel to set does its own scaling."""
        copy: TableEncoder = clone(unfitted)
        copy.set_params(standardize="kernel" in self.estimator.get_params())
        return copy

    def fit(
        self, encoder: TableEncoder, X: Array, y: Array, weights: Array | None, groups: Array | None
    ) -> Any:
        """Return a copy of the estimator, fitted on rows that the encoder has transformed."""
        if self.budget is None:
            weighted = {} if weights is None else {"sample_weight": weights}
            return clone(self.estimator).fit(X, y, groups=groups, **weighted)
        return fit_within(self.budget, encoder, self.estimator, X, y, weights, groups)
