"""The least-squares Minimal Complexity Machine as a scikit-learn classifier."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from leanmargin._data.arrays import MatrixLike
from leanmargin._estimators import diagnostics
from leanmargin._estimators.base import BaseClassifier, parameters, record
from leanmargin._estimators.inputs import read_rows, recipe_of, refuse_dask
from leanmargin._fit.least_squares import least_squares
from leanmargin._fit.route import run


@parameters
class LeastSquaresMCMClassifier(BaseClassifier):
    """The quick variant of `MCMClassifier`, with a closed form and no search.

    For each class or label against the rest, it minimises
    ``mean(f(x)**2) + sum(c * (y - f(x))**2) + alpha * sum(w**2)``. The first term stands for the
    ceiling h. No weight is driven to zero and no vector is moved, so it needs more vectors.

    Parameters
    ----------
    C : float, default=1.0
        The cost of errors, which must be finite.
    alpha : float, default=0.3
        The weight of the squared norm.
    gamma : "scale" or float, default="scale"
        The kernel's width.
    n_vectors : int or None, default=64
        How many training rows to pick as vectors, greedily, over all classes. None takes them all.

    The other parameters are those of `MCMClassifier`.

    Attributes
    ----------
    Those of `MCMClassifier`, less `size_curve_` and the solver's: `h_`, `objective_`, `gap_`,
    `n_iter_` and `converged_`.
    """

    alpha: float = 0.3
    gamma: float | str = "scale"
    n_vectors: int | None = 64

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to labels or an indicator matrix. `groups` matter only to memberships."""
        for name, searched in ("alpha", "auto"), ("n_vectors", "auto"), ("gamma", "learn"):
            if getattr(self, name) == searched:
                raise ValueError(
                    f'{name}="{searched}" needs MCMClassifier. Give least squares a number.'
                )
        recipe = recipe_of(self, in_memory=True)
        if np.isinf(recipe.C):
            raise ValueError("C must be finite for least squares. A large C gives a close fit.")
        refuse_dask(X)
        outcome = run(read_rows(self, recipe, X, y, sample_weight, groups), recipe, least_squares)
        record(self, outcome)
        diagnostics.warn_about(outcome, getattr(self, "feature_names_in_", None))
        return self
